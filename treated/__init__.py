"""Detect adversarial text. The names in `__all__` are the whole public Python surface."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from treated.errors import UserError

if TYPE_CHECKING:
    from treated.detectors.base import Detector, FitData, Repair, Suspect
    from treated.guard import Guard, Verdict

__version__ = "0.1.0"
__all__ = ["Detector", "FitData", "Guard", "Repair", "Suspect", "UserError", "Verdict"]


def __getattr__(name: str) -> Any:
    # Imported on first use, so that `treated --help` does not wait for PyTorch.
    if name not in __all__:
        raise AttributeError(f"module 'treated' has no attribute {name!r}")
    home = "treated.guard" if name in ("Guard", "Verdict") else "treated.detectors.base"
    return getattr(import_module(home), name)
