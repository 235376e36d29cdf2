"""GradMask: Moon, Joty and Chi (2022), "Gradient-Guided Token Masking", KDD.

score = (max_k [P(y | text) - P(y | text with token k masked)])^2

where y is the predicted class, and k runs over the three tokens at which the loss for y has the
largest gradient. A rise in probability counts as no drop.
"""

from collections.abc import Sequence
from heapq import nlargest
from typing import cast

import numpy as np

from treated.detectors.base import Detector
from treated.models.classifier import Floats, WhiteBox
from treated.text import Edit

MASKED_TOKENS = 3


class GradMask(Detector):
    needs = frozenset({"white_box"})

    def score(self, texts: Sequence[str]) -> Floats:
        return np.array([self._largest_drop(self.read_part(text)) for text in texts]) ** 2

    def _largest_drop(self, text: str) -> float:
        gradients = cast(WhiteBox, self.classifier).token_gradients(text)
        masks = [
            Edit(token.start, token.end, self.classifier.unknown_token)
            for token in nlargest(MASKED_TOKENS, gradients, key=lambda token: token.norm)
        ]
        probabilities = self.classifier([text, *(mask.apply(text) for mask in masks)])
        predicted = probabilities[:, probabilities[0].argmax()]
        return float(predicted[0] - predicted.min())
