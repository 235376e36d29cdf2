"""The stage that fits a detector."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from treated import text
from treated.data import resources
from treated.detectors.base import Detector, FitData
from treated.detectors.combined.certified.changes import NEIGHBOUR_TABLES
from treated.detectors.registry import detector_class, load_detector, save_detector
from treated.errors import UserError
from treated.hashing import json_digest
from treated.pipeline.plugins import Plugin
from treated.pipeline.stages.cache import StageCache
from treated.pipeline.stages.victim import Model

_COMPARED_TEXTS = 20


@dataclass(frozen=True)
class FittedDetector:
    name: str
    kind: type[Detector]
    folder: Path
    digest: str  # covers its code, victim and data too


def detector_stage(
    cache: StageCache, detector: Plugin, victim: Model, data: FitData, ensemble: Model | None
) -> FittedDetector:
    """`data` must hold only what the detector needs, since all of it is in the key."""
    kind = detector_class(detector.source)
    key = {
        "detector": [detector.name, kind.version, detector.code_digest],
        "tokens": text.VERSION,
        "victim": victim.digest,
        "ensemble": ensemble and ensemble.digest,
        "data": _data_key(data),
    }

    def build(folder: Path) -> None:
        given = replace(data, ensemble=ensemble.classifier if ensemble else None)
        fitted = kind.fit(victim.classifier, given)
        save_detector(fitted, folder)
        _check_nothing_is_lost(fitted, folder, data)

    stage = cache.stage("detector", f"Fitting {detector.name}", key, build)
    digest = json_digest([key, stage.digest])
    return FittedDetector(detector.name, kind, stage.path, digest)


def _data_key(data: FitData) -> dict[str, Any]:
    key = {name: json_digest(value) for name, value in vars(data).items()}
    key["lexicons"] = json_digest({name: resources.fingerprint(name) for name in data.lexicons})
    if "counterfitted" in (data.certify or ()):
        key["neighbours"] = json_digest(list(map(resources.fingerprint, NEIGHBOUR_TABLES)))
    if data.proofreader:
        from treated.models.hub import fingerprint  # transformers is slow to import

        key["proofreader"] = fingerprint(data.proofreader)
    return key


def _check_nothing_is_lost(fitted: Detector, folder: Path, data: FitData) -> None:
    """Later stages load the detector from its folder, so what it does not save is forgotten."""
    kind = type(fitted)
    defined = {name for base in kind.__mro__ if base is not Detector for name in vars(base)}
    if "fit" not in defined or "load" in defined:
        return
    texts = [*data.validation[:_COMPARED_TEXTS], "A text."]
    try:
        loaded = load_detector(kind, fitted.classifier, folder)
        kept = np.allclose(loaded.score(texts), fitted.score(texts))
    except (TypeError, AttributeError):
        kept = False
    if not kept:
        raise UserError(
            f"{kind.__name__} learns in `fit`, so it needs `save(folder)` and "
            "`load(classifier, folder)` to keep what it learnt. docs/adding-a-detector.md has an "
            "example."
        )
