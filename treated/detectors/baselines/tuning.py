"""Choosing a baseline's free settings on attacked validation texts."""

import random
from collections.abc import Mapping
from itertools import cycle, islice
from typing import TypeVar

import numpy as np

from treated.classifiers.base import Classifier, Floats, flaggable
from treated.detectors.base import FitData

FEWEST_HONEST_TEXTS = 20

Setting = TypeVar("Setting")


def paired_texts(classifier: Classifier, data: FitData) -> list[str]:
    """A clean text for each attack, then the attacks. Empty if there is nothing to tune on."""
    clean = [original for original, _ in data.attacked]
    if clean and data.protect:  # an original is then never flagged
        clean = list(islice(cycle(honest_texts(classifier, data, len(clean))), len(clean)))
    return clean and clean + [attack for _, attack in data.attacked]


def honest_texts(classifier: Classifier, data: FitData, most: int) -> list[str]:
    """Validation texts that could raise a false alarm. Empty if `protect` leaves too few."""
    texts = flaggable(classifier, data.validation, data.protect)
    if data.protect and len(set(texts)) < FEWEST_HONEST_TEXTS:
        return []
    return random.Random(data.seed).sample(texts, min(len(texts), most))


def best_setting(scores: Mapping[Setting, Floats], fpr: float) -> Setting:
    """From each setting's scores of `paired_texts`. A tie goes to the first: the authors' own."""
    return max(scores, key=lambda setting: _merit(*np.split(scores[setting], 2), fpr=fpr))


def _merit(clean: Floats, attacks: Floats, *, fpr: float) -> float:
    """AUROC plus TPR: results show both, and a setting can do well by one alone."""
    from sklearn.metrics import roc_auc_score

    auroc = roc_auc_score(np.repeat([0, 1], len(clean)), np.concatenate([clean, attacks]))
    tpr = np.mean(attacks > np.quantile(clean, 1 - fpr, method="higher"))
    return round(float(auroc + tpr), 9)
