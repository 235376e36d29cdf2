"""Detectors by name, what each can run on, and their stored versions."""

from collections.abc import Mapping
from dataclasses import replace
from difflib import get_close_matches
from inspect import isabstract
from pathlib import Path

from treated.classifiers.base import Classifier, WhiteBox
from treated.detectors.base import Detector, FitData, Proof
from treated.detectors.options import Watched, options_text
from treated.detectors.sketch import Sketch
from treated.detectors.storage import read_json, read_options, write_json, write_options
from treated.errors import UserError
from treated.plugins import import_object, is_import_path

_BUILT_IN = {
    "treated": "treated.detectors.treated:Treated",
    "treated-margin": "treated.detectors.treated:TreatedMargin",
    "stm": "treated.detectors.treated:Stm",
    "confidence": "treated.detectors.baselines.confidence:Confidence",
    "fgws": "treated.detectors.baselines.fgws:Fgws",
    "gradmask": "treated.detectors.baselines.gradmask:GradMask",
    "wdr": "treated.detectors.baselines.wdr:Wdr",
    "rde": "treated.detectors.baselines.rde:Rde",
    "mlmd": "treated.detectors.baselines.mlmd:Mlmd",
    "channel": "treated.detectors.channel:Channel",
    "certified": "treated.detectors.combined.certified.check:Certified",
    "combined": "treated.detectors.combined.detector:Combined",
}
NAMES = tuple(_BUILT_IN)
HEADER = "detector.json"


def detector_class(detector: str | type[Detector]) -> type[Detector]:
    """The class for a built-in name, `module:Class` or a class. A module is imported only now."""
    cls = _import_detector(detector) if isinstance(detector, str) else detector
    if not (isinstance(cls, type) and issubclass(cls, Detector)) or isabstract(cls):
        raise UserError(f"{detector!r} is not a subclass of treated.Detector with a score method.")
    versions(cls)
    return cls


def _import_detector(name: str) -> object:
    path = _BUILT_IN.get(name, name)
    if not is_import_path(path):
        hint = "".join(f" Did you mean {near!r}?" for near in get_close_matches(name, NAMES, n=1))
        raise UserError(
            f"Unknown detector {name!r}.{hint} Use one of {', '.join(NAMES)}, or module:Class."
        )
    return import_object(path, "detector")


def detector_name(detector: Detector | type[Detector]) -> str:
    """The built-in name, or `module:Class`. A loaded earlier version has its successor's name."""
    cls = (detector.loaded_as or type(detector)) if isinstance(detector, Detector) else detector
    path = f"{cls.__module__}:{cls.__name__}"
    return next((name for name, known in _BUILT_IN.items() if known == path), path)


def versions(cls: type[Detector]) -> dict[int, type[Detector]]:
    """The class that loads each version of a detector, oldest first."""
    previous = vars(cls).get("previous")  # a parent's earlier version lacks this class's changes
    if previous and previous.version >= cls.version:
        raise UserError(f"{cls.__name__}.version must be above that of its `previous`.")
    return (versions(previous) if previous else {}) | {cls.version: cls}


def proof_of(detector: Detector) -> Proof | None:
    """A parent's proof says nothing of a subclass's own `score`."""
    nearest = next(vars(cls) for cls in type(detector).__mro__ if {"score", "proof"} & {*vars(cls)})
    return detector.proof() if "proof" in nearest else None


def unmet_need(cls: type[Detector], classifier: Classifier) -> str | None:
    """Why the detector cannot run on this classifier, or None if it can."""
    if "references" in cls.needs and classifier.reference_count < 2:
        return "it needs a model trained with reference models, and this one has none"
    if "ensemble" in cls.needs and classifier.reference_count < 2:
        return "it needs separately trained reference models, and this model comes with none"
    if "white_box" in cls.needs and not isinstance(classifier.raw, WhiteBox):
        return "it needs the network's gradients or features, which a function or an export hides"
    return None


def check_needs(cls: type[Detector], classifier: Classifier, name: str) -> None:
    if reason := unmet_need(cls, classifier):
        raise UserError(f"Cannot use the detector {name}: {reason}.")


def fit_detector(cls: type[Detector], classifier: Classifier, data: FitData) -> Detector:
    options = Watched(data.options)
    try:
        detector = cls.fit(classifier, replace(data, options=options))
    except TypeError as error:
        if not any(f"unexpected keyword argument {key!r}" in str(error) for key in options):
            raise
        raise UserError(
            f"The detector {detector_name(cls)} cannot take its options: {error}."
        ) from error
    if options.unread:
        raise UserError(
            f"The detector {detector_name(cls)} was given the option {min(options.unread)!r}, "
            "which its `fit` did not read from data.options."
        )
    if data.options:
        notes = [detector.variant, f"with {options_text(data.options)}"]
        detector.variant = ", ".join(filter(None, notes))
    detector.fitted_with = data.options
    detector.fitted_on = Sketch.of([*data.corpus, *data.validation])
    return detector


def save_detector(detector: Detector, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    detector.save(folder)
    write_options(folder, detector.fitted_with)
    header = {"version": detector.version, "variant": detector.variant}
    write_json(folder / HEADER, header | {"fitted_on": detector.fitted_on.bits})


def load_detector(
    cls: type[Detector],
    classifier: Classifier,
    folder: Path,
    earlier: Mapping[int, type[Detector]] | None = None,
) -> Detector:
    """Load with the version that saved it: a threshold holds only for that version's scores."""
    header = read_json(folder / HEADER)
    stored, known = header["version"], {**(earlier or {}), **versions(cls)}
    if stored not in known:
        raise _unknown_version(cls, stored, sorted(known), folder)
    check_needs(known[stored], classifier, detector_name(cls))
    detector = known[stored].load(classifier, folder)
    detector.variant, detector.loaded_as = header["variant"], cls
    detector.fitted_on = Sketch(header.get("fitted_on", ""))
    detector.fitted_with = read_options(folder)
    return detector


def _unknown_version(cls: type[Detector], stored: int, known: list[int], folder: Path) -> UserError:
    name = detector_name(cls)
    if stored > cls.version:
        fix = f"Upgrade {'treated' if name in NAMES else cls.__name__}"
    elif name in NAMES:
        fix = "Install the release that saved it"
    else:
        fix = f"Set {cls.__name__}.previous to the class of version {stored}"
    return UserError(
        f"{folder} holds version {stored} of the detector {name}, but the installed one reads "
        f"only version {' or '.join(map(str, known))}. {fix}, or calibrate the guard again."
    )
