"""The detector `confidence`."""

from collections.abc import Sequence

from treated.classifiers.base import Floats
from treated.detectors.base import Detector, Scores, predicted


class Confidence(Detector):
    """The victim's own uncertainty: the baseline of Hendrycks and Gimpel (2017), arXiv 1610.02136.

    score = 1 - max_c P(c | text)
    """

    def score(self, texts: Sequence[str]) -> Floats:
        probabilities = predicted(self.classifier, texts).probabilities
        return Scores.of(1 - probabilities.max(-1), probabilities)
