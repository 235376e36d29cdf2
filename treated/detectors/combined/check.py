"""The contract of a check."""

import math
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, field
from itertools import accumulate
from pathlib import Path
from typing import Any, ClassVar, Generic, NamedTuple, Self, TypeVar

import numpy as np

from treated.classifiers.base import Classifier, Prediction
from treated.detectors.base import FitData, Repair
from treated.detectors.combined.analysis import AnalyzedText, Analyzer
from treated.detectors.combined.parameters import restored
from treated.lazy import cached_property

Found = TypeVar("Found")

PASSING, FEWEST_SCREENED = 0.025, 50  # the share of honest texts that pass a screen, given so many


class Finding(NamedTuple):
    score: float  # on the check's own scale; above 0, in a check that is sometimes SILENT
    repair: Callable[[], Repair | None] = lambda: None  # called for flagged texts only


SILENT = Finding(-math.inf)  # the check has nothing against the text


class Inquiry(NamedTuple, Generic[Found]):
    """Texts for the classifier, and what a check makes of the answers, in the same order."""

    questions: Sequence[str]
    conclude: Callable[[Prediction], Found]


@dataclass(frozen=True)
class CheckData:
    """What a check is fitted on. The analyzer has not seen `honest` and `protected`."""

    data: FitData
    analyzer: Analyzer
    honest: Sequence[str]
    protected: Sequence[str]  # clean texts that the classifier gives a protected label
    notes: list[str] = field(default_factory=list)  # for the detector's `variant`

    def screen_floor(self, statistic: Callable[[AnalyzedText], float]) -> float | None:
        """A value that few honest texts exceed, so that a check can skip the others.

        Under `protect` there is none. Without it, the checks that screen have small shares, and
        could flag only extreme texts anyway.
        """
        if self.data.protect or len(self.honest) < FEWEST_SCREENED:
            return None
        return float(np.quantile(list(map(statistic, self._analyzed)), 1 - PASSING))

    @cached_property
    def _analyzed(self) -> list[AnalyzedText]:
        return list(map(self.analyzer, self.honest, self.analyzer.classifier(self.honest)))


@dataclass(frozen=True)
class Check:
    """One reason to flag a text. A subclass is a dataclass, and a bundle stores its fields.

    Attributes:
        name: What `verdict.reasons`, `shares` and a bundle call it.
        share: Its default share of the false alarms. Those of all checks are scaled to sum to 1.
        protecting_share: The same, for a guard with `protect`.
        repaired_by: The check whose repair stands for this one's.
    """

    name: ClassVar[str]
    share: ClassVar[float]
    protecting_share: ClassVar[float]
    repaired_by: ClassVar[str | None] = None

    @classmethod
    def fit(cls, fitting: CheckData) -> Self | None:
        """None leaves the check out of this guard."""
        return cls()

    def inquire(self, text: AnalyzedText) -> Inquiry[Finding] | None:
        """Called for each text that has targets. None means that the check is silent."""
        raise NotImplementedError

    def inquire_all(
        self, texts: Sequence[AnalyzedText], prediction: Prediction
    ) -> Inquiry[list[Finding]]:
        """Override this in place of `inquire` to work on a whole batch, which is never empty."""
        inquiries = [self.inquire(text) if text.targets else None for text in texts]
        ends = list(accumulate(len(each.questions) if each else 0 for each in inquiries))

        def conclude(answers: Prediction) -> list[Finding]:
            return [
                each.conclude(answers.rows(slice(end - len(each.questions), end)))
                if each
                else SILENT
                for each, end in zip(inquiries, ends, strict=True)
            ]

        return Inquiry([asked for each in inquiries if each for asked in each.questions], conclude)

    def save(self, folder: Path) -> dict[str, Any]:
        """Write any large tables into `folder`, and return the rest as JSON values."""
        return asdict(self)

    @classmethod
    def load(cls, stored: dict[str, Any], folder: Path, classifier: Classifier) -> Self:
        return restored(cls, stored)
