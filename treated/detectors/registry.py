"""Detectors by name, what each can run on, and their folders."""

from difflib import get_close_matches
from importlib import import_module
from inspect import isabstract
from pathlib import Path
from typing import TypeVar

from treated.detectors.base import Detector
from treated.detectors.storage import read_json, write_json
from treated.errors import UserError
from treated.models.classifier import Classifier, WhiteBox

_BUILT_IN = {
    "treated": "treated.detectors.vote:Treated",
    "treated-margin": "treated.detectors.margin:TreatedMargin",
    "stm": "treated.detectors.vote:Stm",
    "confidence": "treated.detectors.confidence:Confidence",
    "fgws": "treated.detectors.fgws:Fgws",
    "gradmask": "treated.detectors.gradmask:GradMask",
    "wdr": "treated.detectors.wdr:Wdr",
    "rde": "treated.detectors.rde:Rde",
    "channel": "treated.detectors.channel:Channel",
    "combined": "treated.detectors.combined:Combined",
}
NAMES = tuple(_BUILT_IN)
_HEADER = "detector.json"

D = TypeVar("D", bound=Detector)


def detector_class(name: str) -> type[Detector]:
    """The class of a built-in name, or of `module:Class`. Its module is imported only now."""
    module, _, attribute = _BUILT_IN.get(name, name).partition(":")
    if not all(part.isidentifier() for part in [*module.split("."), attribute]):
        hint = "".join(f" Did you mean {near!r}?" for near in get_close_matches(name, NAMES, n=1))
        raise UserError(
            f"Unknown detector {name!r}.{hint} Use one of {', '.join(NAMES)}, or module:Class."
        )
    try:
        cls = getattr(import_module(module), attribute)
    except (ImportError, AttributeError, SyntaxError) as error:
        raise UserError(f"Cannot import the detector {name!r}: {error}") from error
    if not (isinstance(cls, type) and issubclass(cls, Detector)) or isabstract(cls):
        raise UserError(
            f"{name!r} is not a subclass of treated.detectors.base.Detector with a score method."
        )
    return cls


def detector_name(cls: type[Detector]) -> str:
    path = f"{cls.__module__}:{cls.__name__}"
    return next((name for name, known in _BUILT_IN.items() if known == path), path)


def unmet_need(cls: type[Detector], classifier: Classifier) -> str | None:
    """Why the detector cannot run on this classifier, or None if it can."""
    if "references" in cls.needs and classifier.reference_count < 2:
        return "it needs a model trained with reference models, and this one has none"
    if "ensemble" in cls.needs and classifier.reference_count < 2:
        return "it needs separately trained reference models, and this model comes with none"
    if "white_box" in cls.needs and not isinstance(classifier, WhiteBox):
        return "it needs the network's gradients or features, which a plain function hides"
    return None


def save_detector(detector: Detector, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    detector.save(folder)
    write_json(folder / _HEADER, {"version": detector.version, "variant": detector.variant})


def load_detector(cls: type[D], classifier: Classifier, folder: Path) -> D:
    header = read_json(folder / _HEADER)
    # Another version scores on another scale, so a stored threshold would no longer hold.
    if header["version"] != cls.version:
        raise UserError(
            f"{folder} holds version {header['version']} of the detector {detector_name(cls)}, "
            f"but version {cls.version} is installed. Calibrate the guard again, "
            "or install the release that saved it."
        )
    detector = cls.load(classifier, folder)
    detector.variant = header["variant"]
    return detector
