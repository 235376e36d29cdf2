"""A small model that may be held monotone, and its optimiser: in NumPy, so as to need no torch."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from treated.classifiers.base import Floats
from treated.lazy import cached_property
from treated.products import product

MEAN_MEMORY, SQUARE_MEMORY, EPSILON = 0.9, 0.999, 1e-8


class Adam:
    """With decoupled weight decay (Loshchilov and Hutter 2019). It changes `weights` in place, and
    its learning rate falls linearly to 0 over `steps`."""

    def __init__(
        self, weights: Sequence[NDArray[np.floating]], rate: float, steps: int, decay: float = 0.0
    ) -> None:
        self._moments = [(each, np.zeros_like(each), np.zeros_like(each)) for each in weights]
        self._rate, self._steps, self._decay, self._taken = rate, steps, decay, 0

    def step(self, gradients: Sequence[NDArray[np.floating]]) -> None:
        rate = self._rate * (1 - self._taken / self._steps)
        self._taken += 1
        for (weight, mean, square), gradient in zip(self._moments, gradients, strict=True):
            mean += (1 - MEAN_MEMORY) * (gradient - mean)
            square += (1 - SQUARE_MEMORY) * (gradient**2 - square)
            spread = np.sqrt(square / (1 - SQUARE_MEMORY**self._taken)) + EPSILON
            weight *= 1 - rate * self._decay
            weight -= rate / (1 - MEAN_MEMORY**self._taken) * mean / spread


SCORER_MOST_STEPS, SCORER_BATCH = 600, 512
SCORER_LEARNING_RATE = 0.03
LEAST_SCALE = 0.3  # so that a feature that hardly varied in training cannot swamp the others


@dataclass(frozen=True)
class Scorer:
    """A perceptron with one hidden layer and a skip connection, on standardised features x.

    log-odds = x · direct + relu(x · inner + inner_bias) · outer + bias
    """

    centre: Floats
    scale: Floats
    inner: Floats
    inner_bias: Floats
    direct: Floats
    outer: Floats
    bias: Floats

    @classmethod
    def fit(
        cls,
        features: Floats,
        truths: NDArray[np.bool_],
        weights: Floats,
        *,
        prior: Floats,
        width: int,
        monotone: bool,
        seed: int,
        decay: float,
    ) -> Self:
        """An L2 penalty of `decay` / rows pulls towards the linear model with weights `prior`.

        If `monotone`, no increase in a feature can lower the output.
        """
        size = len(prior)
        centre, scale = np.zeros(size), np.ones(size)
        if len(features):
            centre, scale = features.mean(0), np.maximum(features.std(0), LEAST_SCALE)
        random = np.random.default_rng(seed)
        base_rate = (weights @ truths + 1) / (weights.sum() + 2)
        spread = random.normal(0, size**-0.5, (size, width))
        start = [spread, np.zeros(width), prior * scale, np.zeros(width)]
        start.append(np.log([base_rate / (1 - base_rate)]))
        learnt = [array.astype(np.float32) for array in start]
        inner, inner_bias, direct, outer, bias = learnt
        inputs = ((features - centre) / scale).astype(np.float32, order="C")

        steps = min(SCORER_MOST_STEPS, len(inputs))
        optimiser, penalty = (
            Adam(learnt, SCORER_LEARNING_RATE, steps),
            2 * decay / max(len(inputs), 1),
        )
        for _ in range(steps):
            rows = random.integers(len(inputs), size=SCORER_BATCH)
            batch = inputs[rows]
            hidden = np.maximum(batch @ inner + inner_bias, 0)
            # The gradients of the weighted cross-entropy, from the output back.
            errors = sigmoid(batch @ direct + hidden @ outer + bias) - truths[rows]
            errors *= weights[rows] / SCORER_BATCH
            hidden_errors = np.outer(errors, outer) * (hidden > 0)
            gradients = [
                batch.T @ hidden_errors + penalty * inner,
                hidden_errors.sum(0),
                errors @ batch + penalty * (direct - prior * scale),
                errors @ hidden + penalty * outer,
                errors.sum(keepdims=True),
            ]
            optimiser.step(gradients)
            if monotone:
                for layer in (inner, direct, outer):
                    layer.clip(min=0, out=layer)
        return cls(centre, scale, *(layer.astype(np.float64) for layer in learnt))

    def __call__(self, features: Floats) -> Floats:
        """The log-odds of each row."""
        inner, inner_bias, direct, bias = self._unstandardised
        hidden = product(features, inner)
        hidden += inner_bias
        return features @ direct + np.maximum(hidden, 0, out=hidden) @ self.outer + bias

    @cached_property
    def _unstandardised(self) -> tuple[Floats, Floats, Floats, Floats]:
        """The same layers, for the features as they come."""
        inner, direct = self.inner / self.scale[:, None], self.direct / self.scale
        return (
            inner,
            self.inner_bias - self.centre @ inner,
            direct,
            self.bias - self.centre @ direct,
        )


def sigmoid(log_odds: Floats) -> Floats:
    return (1 + np.tanh(log_odds / 2)) / 2
