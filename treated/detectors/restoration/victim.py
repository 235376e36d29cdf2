"""How the victim is questioned: by margins, and within a budget."""

from collections.abc import Sequence

import numpy as np

from treated.models.classifier import Classifier, Floats, Prediction
from treated.text import Edit

LOWEST_LOG = -30.0  # a classifier may answer with probabilities of exactly 0


def has_fast_edits(classifier: Classifier) -> bool:
    return type(classifier).predict_edits is not Classifier.predict_edits


def class_scores(prediction: Prediction) -> Floats:
    """Log probabilities, [texts, classes]; the references' mean, which saturates less, if any."""
    probabilities = prediction.references
    if probabilities is None:
        probabilities = prediction.probabilities[:, None]
    return np.log(np.maximum(probabilities, np.exp(LOWEST_LOG))).mean(1)


def lead(scores: Floats, label: int) -> Floats:
    """How far `label` is ahead of its best rival, along the last axis."""
    rivals = scores.copy()
    rivals[..., label] = -np.inf
    return scores[..., label] - rivals.max(-1)


def question(classifier: Classifier, text: str, edits: Sequence[Edit]) -> Prediction:
    """Row 0 answers for the text as it is, and the rest for each edit alone."""
    return classifier.predict_edits(text, [Edit(0, 0, ""), *edits])
