"""The stage that calibrates a detector's threshold, which makes it a guard."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from treated.detectors.registry import load_detector
from treated.guard import Guard
from treated.guard.calibration import calibrated_threshold, threshold_texts
from treated.guard.protection import flaggable
from treated.hashing import json_digest
from treated.models.classifier import Classifier
from treated.pipeline.stages.cache import StageCache
from treated.pipeline.stages.detector import FittedDetector
from treated.pipeline.stages.victim import Model
from treated.store import write_atomically


@dataclass(frozen=True)
class CachedGuard:
    name: str
    digest: str
    load: Callable[[Classifier], Guard]  # takes the victim; picklable, for worker processes


def threshold_stage(
    cache: StageCache,
    detector: FittedDetector,
    victim: Model,
    texts: Sequence[str],
    repeats: Sequence[str],
    fpr: float,
    protected: Sequence[int],
) -> CachedGuard:
    """`texts` are honest, and nothing was fitted on them. `repeats` are as in `Splits`."""
    if detector.kind.votes:
        return _cached_guard(detector, 0.0, None, protected)

    def build(folder: Path) -> None:
        loaded = load_detector(detector.kind, victim.classifier, detector.folder)
        counted = threshold_texts(victim.classifier, texts, fpr, protected)
        threshold = calibrated_threshold(
            loaded, counted, fpr, flaggable(victim.classifier, repeats, protected)
        )
        write_atomically(folder / "threshold.json", json.dumps(threshold))

    key = {
        "detector": detector.digest,
        "fpr": fpr,
        "texts": json_digest([list(texts), list(repeats)]),
        "protect": protected,
    }
    stage = cache.stage("threshold", f"Calibrating {detector.name}", key, build)
    threshold = json.loads((stage.path / "threshold.json").read_text())
    return _cached_guard(detector, threshold, fpr, protected)


def _cached_guard(
    detector: FittedDetector, threshold: float, fpr: float | None, protected: Sequence[int]
) -> CachedGuard:
    digest = json_digest([detector.digest, threshold, fpr, protected])
    return CachedGuard(detector.name, digest, partial(_load, detector, threshold, fpr, protected))


def _load(
    detector: FittedDetector,
    threshold: float,
    fpr: float | None,
    protected: Sequence[int],
    victim: Classifier,
) -> Guard:
    loaded = load_detector(detector.kind, victim, detector.folder)
    return Guard(loaded, threshold, fpr, protect=[victim.labels[place] for place in protected])
