"""The detector class and the classifier for a bundle: its own, or the caller's."""

from pathlib import Path
from typing import Any

from treated.detectors import registry
from treated.detectors.base import Detector
from treated.errors import UserError, option
from treated.models.classifier import Classifier
from treated.models.decision import Decision, deciding, decision_of, describe, own_decision
from treated.models.sources import load_stored


def stored_detector_class(
    folder: Path, stored: str, given: str | type[Detector] | None
) -> type[Detector]:
    if given is None:
        if stored not in registry.NAMES:
            how = option(
                python="Guard.load(folder, detector=YourDetector)", flag="--detector module:Class"
            )
            raise UserError(
                f"The guard in {folder} uses the custom detector {stored!r}, and a bundle never "
                f"imports code. Pass the class: {how}."
            )
        return registry.detector_class(stored)
    kind = registry.detector_class(given)
    name = registry.detector_name(kind)
    # Only the class's name must match: its module may have been __main__, or have moved.
    if name.rpartition(":")[2] != stored.rpartition(":")[2]:
        raise UserError(f"The guard in {folder} uses the detector {stored!r}, not {name!r}.")
    return kind


def stored_classifier(folder: Path, manifest: dict[str, Any], device: str) -> Classifier:
    if not manifest["stores_classifier"]:
        how = option(
            python="Guard.load(folder, classifier=your_function)", flag="--classifier module:name"
        )
        raise UserError(
            f"The guard in {folder} was calibrated on a Python function, which is never stored. "
            f"Pass it again: {how}."
        )
    return load_stored(folder / "classifier", device=device)


def decision_record(classifier: Classifier) -> dict[str, Any]:
    decision = decision_of(classifier)
    return {**decision._asdict(), "own": decision == own_decision(classifier.raw)}


def with_stored_decision(
    model: Classifier, manifest: dict[str, Any], folder: Path, allow_other: bool
) -> Classifier:
    """An estimator's threshold changes no probability, so the fingerprint does not show it."""
    own = own_decision(model)
    record = dict(manifest["decision"])
    follows, stored = record.pop("own"), Decision(**record)
    if not follows:
        return deciding(model, stored)
    if (own.threshold, own.positive) != (stored.threshold, stored.positive) and not allow_other:
        raise UserError(
            f"The guard in {folder} was calibrated on a classifier that gives "
            f"{describe(stored, model.labels)}, but this one gives {describe(own, model.labels)}. "
            "Give the original, or calibrate a new guard."
        )
    return deciding(model, own)
