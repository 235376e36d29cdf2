"""Boosted trees that tell attacks from clean texts, by rows in the order of `paired_texts`.

They are kept as plain arrays: scikit-learn fits them, but can only pickle them.
"""

from collections.abc import Sequence
from itertools import chain
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from treated.classifiers.base import Floats
from treated.detectors.base import FitData


class Trees(NamedTuple):
    """All trees' nodes, end to end. A leaf is its own child on both sides."""

    roots: NDArray[np.int64]
    feature: NDArray[np.int64]
    threshold: Floats
    left: NDArray[np.int64]
    right: NDArray[np.int64]
    value: Floats

    @classmethod
    def from_booster(cls, booster: Any) -> Self:
        """Copy a two-class `GradientBoostingClassifier(init="zero")`."""
        trees = [estimator.tree_ for estimator in booster.estimators_[:, 0]]
        sizes = [tree.node_count for tree in trees]
        roots = np.cumsum([0, *sizes[:-1]])
        offsets = np.repeat(roots, sizes)

        def joined(name: str) -> NDArray[Any]:
            return np.concatenate([getattr(tree, name).ravel() for tree in trees])

        leaf = joined("children_left") < 0
        itself = np.arange(len(leaf))
        return cls(
            roots=roots,
            feature=np.where(leaf, 0, joined("feature")),
            threshold=joined("threshold"),
            left=np.where(leaf, itself, joined("children_left") + offsets),
            right=np.where(leaf, itself, joined("children_right") + offsets),
            value=booster.learning_rate * joined("value"),
        )

    def log_odds(self, rows: Floats) -> Floats:
        rounded = rows.astype(np.float32)  # as scikit-learn does before it compares
        nodes = np.tile(self.roots, (len(rows), 1))
        while (self.left[nodes] != nodes).any():
            features = np.take_along_axis(rounded, self.feature[nodes], axis=1)
            nodes = np.where(features <= self.threshold[nodes], self.left[nodes], self.right[nodes])
        return self.value[nodes].sum(-1)


AUTHORS = "29 trees"  # the size, step and sampling of the XGBoost in both WDR's and MLMD's code
BOOSTERS: dict[str, dict[str, float | str]] = {
    AUTHORS: {"n_estimators": 29, "learning_rate": 0.34, "subsample": 0.61, "max_features": 0.64},
    "200 trees": {"n_estimators": 200, "max_features": "sqrt"},
    "100 stumps": {"n_estimators": 100, "max_depth": 1, "max_features": 0.25},
}
_FOLDS = 5


def held_out_scores(rows: Floats, texts: Sequence[str], data: FitData) -> dict[str, Floats]:
    """By booster, from trees that saw no form of the text. Empty if the attacks are too few."""
    from sklearn.model_selection import GroupKFold, cross_val_predict

    sides = texts[: len(data.attacked)], [original for original, _ in data.attacked]
    if min(len(set(side)) for side in sides) < _FOLDS:
        return {}
    sources = {text: place for place, text in enumerate(chain(*sides))}
    groups = [sources[text] for text in chain(*sides)]
    folds = list(GroupKFold(_FOLDS).split(rows, groups=groups))
    return {
        name: cross_val_predict(
            _booster(name, data.seed), rows, _targets(rows), cv=folds, method="decision_function"
        )
        for name in BOOSTERS
    }


def fit_trees(booster: str, rows: Floats, seed: int) -> Trees:
    return Trees.from_booster(_booster(booster, seed).fit(rows, _targets(rows)))


def _booster(name: str, seed: int) -> Any:
    from sklearn.ensemble import GradientBoostingClassifier

    return GradientBoostingClassifier(init="zero", random_state=seed, **BOOSTERS[name])


def _targets(rows: Floats) -> list[int]:
    return np.repeat([0, 1], len(rows) // 2).tolist()
