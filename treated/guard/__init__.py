"""A classifier, a detector and a calibrated threshold, ready to deploy."""

from treated.guard.guard import Guard, Verdict

__all__ = ["Guard", "Verdict"]
