"""Too little support from a reference whose worst case is known: as a check, and on its own."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from treated.classifiers.base import Classifier, Floats, Prediction
from treated.detectors.base import Detector, FitData, Proof, Scores, predicted
from treated.detectors.combined.analysis import AnalyzedText
from treated.detectors.combined.certified.changes import settle_changes
from treated.detectors.combined.certified.fitting import can_train, fit_reference
from treated.detectors.combined.certified.reference import Reference
from treated.detectors.combined.check import Check, CheckData, Finding, Inquiry

_log = logging.getLogger(__name__)
_UNPROVED = "without the certified check, which needs PyTorch Lightning to train"


@dataclass(frozen=True)
class CertifiedCheck(Check):
    """Nothing may silence it or lower its score, or the guard's proof would not hold."""

    name, share, protecting_share = "certified", 0.5, 0.39
    repaired_by = "swap"

    reference: Reference

    @classmethod
    def fit(cls, fitting: CheckData) -> Self | None:
        data = fitting.data
        if not (
            changes := settle_changes(data.certify, data.lexicons, protecting=bool(data.protect))
        ):
            return None
        if data.certify is None and not can_train():  # a proof that was asked for is refused
            _log.warning("Warning: this guard is calibrated %s.", _UNPROVED)
            fitting.notes.append(_UNPROVED)
            return None
        return cls(fit_reference(fitting.analyzer.classifier, data, changes))

    def inquire_all(
        self, texts: Sequence[AnalyzedText], prediction: Prediction
    ) -> Inquiry[list[Finding]]:
        scores = self.reference.score([text.typed for text in texts], prediction.probabilities)
        return Inquiry([], lambda _: list(map(Finding, scores.tolist())))

    def save(self, folder: Path) -> dict[str, Any]:
        self.reference.save(folder)
        return {}

    @classmethod
    def load(cls, stored: dict[str, Any], folder: Path, classifier: Classifier) -> Self:
        return cls(Reference.load(folder))


class Certified(Detector):
    """The certified check alone. It is this project's own method: see docs/proofs.md.

        score(x) = -support_c(x), where c is the victim's label

    The most support that allowed changes can win for each label is known exactly, so many texts are
    proved safe, whatever the victim is.
    """

    needs = frozenset({"corpus", "lexicons", "certify"})

    def __init__(self, classifier: Classifier, reference: Reference) -> None:
        super().__init__(classifier)
        self.reference = reference
        self.variant = "" if reference.changes else "no changes for a proof to cover"

    @classmethod
    def fit(cls, classifier: Classifier, data: FitData) -> Self:
        changes = settle_changes(data.certify, data.lexicons, protecting=bool(data.protect))
        return cls(classifier, fit_reference(classifier, data, changes))

    def score(self, texts: Sequence[str]) -> Floats:
        probabilities = predicted(self.classifier.without_references(), texts).probabilities
        return Scores.of(self.reference.score(texts, probabilities), probabilities)

    def proof(self) -> Proof | None:
        return self.reference.proof()

    def save(self, folder: Path) -> None:
        self.reference.save(folder)

    @classmethod
    def load(cls, classifier: Classifier, folder: Path) -> Self:
        return cls(classifier, Reference.load(folder))
