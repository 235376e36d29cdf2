"""The detector `gradmask`."""

from collections.abc import Sequence
from heapq import nlargest
from pathlib import Path
from typing import ClassVar, Self, cast

import numpy as np

from treated.classifiers.base import Classifier, Floats, WhiteBox
from treated.console import passing_bar
from treated.detectors.base import Detector, FitData
from treated.detectors.baselines.tuning import best_setting, paired_texts
from treated.detectors.storage import read_json, write_json
from treated.text import Edit

MASKED_TOKENS = 1
TRIED_COUNTS = (MASKED_TOKENS, 2, 3, 5, 10)
_SETTINGS = "settings.json"


class GradMask(Detector):
    """GradMask: Moon, Joty and Chi (2022), "Gradient-Guided Token Masking", KDD.

        score = (max_k [P(y | text) - P(y | text with token k masked)])^2

    where y is the predicted class, and k runs over the K tokens at which the loss for y has the
    largest gradient. A rise in probability is squared like a drop. K is 1 unless it is tuned.
    """

    needs = frozenset({"white_box", "attacks"})
    attacks_optional = True
    allowed_options: ClassVar = {"masked_tokens": range(1, 513)}
    version = 2

    def __init__(self, classifier: Classifier, masked_tokens: int = MASKED_TOKENS) -> None:
        super().__init__(classifier)
        self.masked_tokens = masked_tokens

    @classmethod
    def fit(cls, classifier: Classifier, data: FitData) -> Self:
        detector = cls(classifier, **data.options)
        if not data.options and (texts := paired_texts(classifier, data)):
            with passing_bar("Tuning gradmask", len(texts), iterable=texts) as bar:
                drops = [detector._drops(text, max(TRIED_COUNTS)) for text in bar]
            scores = {count: _scores(drops, count) for count in TRIED_COUNTS}
            detector.masked_tokens = best_setting(scores, data.fpr)
            if detector.masked_tokens != MASKED_TOKENS:
                detector.variant = f"tuned to {detector.masked_tokens} masked tokens"
        return detector

    def score(self, texts: Sequence[str]) -> Floats:
        count = self.masked_tokens
        return _scores([self._drops(text, count) for text in texts], count)

    def _drops(self, text: str, count: int) -> Floats:
        return masked_drops(
            self.classifier, text, count, cast(WhiteBox, self.classifier.raw).mask_token
        )

    def save(self, folder: Path) -> None:
        write_json(folder / _SETTINGS, {"masked_tokens": self.masked_tokens})

    @classmethod
    def load(cls, classifier: Classifier, folder: Path) -> Self:
        return cls(classifier, **read_json(folder / _SETTINGS))


def masked_drops(classifier: Classifier, text: str, count: int, mask: str) -> Floats:
    """The drop in probability with each token masked alone, steepest gradient first."""
    text = classifier.read_part(text)
    gradients = cast(WhiteBox, classifier.raw).token_gradients(text)
    steepest = nlargest(count, gradients, key=lambda token: token.norm)
    masked = [Edit(token.start, token.end, mask).apply(text) for token in steepest]
    probabilities = classifier([text, *masked])
    predicted = probabilities[:, probabilities[0].argmax()]
    return predicted[0] - predicted[1:]


def _scores(drops: Sequence[Floats], count: int) -> Floats:
    return np.array([max(own[:count], default=0.0) for own in drops]) ** 2
