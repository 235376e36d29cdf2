"""Choosing a baseline's free settings on attacked validation texts."""

from collections.abc import Mapping
from typing import TypeVar

import numpy as np

from treated.classifiers.base import Floats
from treated.detectors.base import FitData

Setting = TypeVar("Setting")


def paired_texts(data: FitData) -> list[str]:
    """The originals, then their attacks."""
    return [pair[side] for side in (0, 1) for pair in data.attacked]


def best_setting(scores: Mapping[Setting, Floats], fpr: float) -> Setting:
    """From each setting's scores of `paired_texts`. A tie goes to the first: the authors' own."""
    return max(scores, key=lambda setting: _merit(*np.split(scores[setting], 2), fpr=fpr))


def _merit(clean: Floats, attacks: Floats, *, fpr: float) -> float:
    """AUROC plus TPR: results show both, and a setting can do well by one alone."""
    from sklearn.metrics import roc_auc_score

    auroc = roc_auc_score(np.repeat([0, 1], len(clean)), np.concatenate([clean, attacks]))
    tpr = np.mean(attacks > np.quantile(clean, 1 - fpr, method="higher"))
    return round(float(auroc + tpr), 9)
