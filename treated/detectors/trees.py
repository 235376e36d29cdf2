"""Gradient-boosted trees as plain arrays: scikit-learn fits them, but can only pickle them."""

from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from treated.models.classifier import Floats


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
