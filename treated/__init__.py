"""Detect adversarial text.

`run` benchmarks a classifier against attacks, and `Guard` protects it in production. Subclass
`Attack` or `Detector` to add your own. The LightningModules are in `treated.training`, and
docs/configuration.md lists the whole public surface.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from treated.errors import UserError, needing

if TYPE_CHECKING:
    from treated.attacks.base import Attack, Goal
    from treated.detectors.base import Detector, FitData, Repair, Scores, Suspect
    from treated.guard import Guard, Verdict
    from treated.pipeline.api import run

__version__ = "0.2.0"
__all__ = [
    "Attack",
    "Detector",
    "FitData",
    "Goal",
    "Guard",
    "Repair",
    "Scores",
    "Suspect",
    "UserError",
    "Verdict",
    "run",
]
_HOMES = {
    **dict.fromkeys(["Attack", "Goal"], "treated.attacks.base"),
    **dict.fromkeys(
        ["Detector", "FitData", "Repair", "Scores", "Suspect"], "treated.detectors.base"
    ),
    **dict.fromkeys(["Guard", "Verdict"], "treated.guard"),
    "run": "treated.pipeline.api",
}


def __getattr__(name: str) -> Any:
    # Imported on first use, so that `treated --help` does not wait for PyTorch.
    if name not in _HOMES:
        raise AttributeError(f"module 'treated' has no attribute {name!r}")
    with needing(f"treated.{name}"):
        return getattr(import_module(_HOMES[name]), name)
