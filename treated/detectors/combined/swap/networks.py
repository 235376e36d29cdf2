"""The swap check's small networks and their optimiser, in NumPy, so that fitting needs no torch."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from treated.classifiers.base import Floats, Ints, Singles, softmax
from treated.detectors.combined.swap.channel import Positions
from treated.lazy import cached_property
from treated.products import product

MEAN_MEMORY, SQUARE_MEMORY, EPSILON = 0.9, 0.999, 1e-8


class Adam:
    """With decoupled weight decay (Loshchilov and Hutter 2019). It changes `weights` in place, and
    its learning rate falls linearly to 0 over `steps`."""

    def __init__(
        self, weights: Sequence[Singles], rate: float, steps: int, decay: float = 0.0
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
        optimiser, pull = Adam(learnt, SCORER_LEARNING_RATE, steps), 2 * decay / max(len(inputs), 1)
        for _ in range(steps):
            rows = random.integers(len(inputs), size=SCORER_BATCH)
            batch = inputs[rows]
            hidden = np.maximum(batch @ inner + inner_bias, 0)
            # The gradients of the weighted cross-entropy, from the output back.
            errors = sigmoid(batch @ direct + hidden @ outer + bias) - truths[rows]
            errors *= weights[rows] / SCORER_BATCH
            hidden_errors = np.outer(errors, outer) * (hidden > 0)
            gradients = [
                batch.T @ hidden_errors + pull * inner,
                hidden_errors.sum(0),
                errors @ batch + pull * (direct - prior * scale),
                errors @ hidden + pull * outer,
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


WIDTH, HIDDEN = 48, 128
CONTEXT_MOST_STEPS, CONTEXT_BATCH = 800, 256
CONTEXT_LEARNING_RATE, WEIGHT_DECAY = 0.015, 0.1
INITIAL_SPREADS = 0.3, 0.07, 0.01, 0.07  # of the projection, then of each layer
SUBSAMPLING = 0.02  # a word is drawn with a weight of min(1, SUBSAMPLING / sqrt(P(word)))


@dataclass(frozen=True)
class ContextModel:
    """How well a word fits its context, by word vectors, so that unseen word pairs count too.

        PMI(word, context) = code(word) · MLP(the codes of the two words on each side)

    A code is a learnt projection of the word's vector. Training is contrastive (InfoNCE), so the
    product estimates pointwise mutual information, up to a constant for each context.
    """

    codes: NDArray[np.float16]  # [words, WIDTH]
    inner: Singles
    inner_bias: Singles
    outer: Singles

    @classmethod
    def fit(cls, stream: Ints, vectors: Singles, log_unigram: Singles, seed: int) -> Self:
        """Learn to pick each context's own word from the words of its batch."""
        random = np.random.default_rng(seed)
        # Frequent words are seldom attacked, so they are seldom drawn.
        weights = np.minimum(1, SUBSAMPLING * np.exp(-log_unigram / 2))[stream].astype(np.float64)
        steps = min(CONTEXT_MOST_STEPS, 2 * len(stream) // CONTEXT_BATCH) if vectors.any() else 0
        places = random.choice(len(stream), (steps, CONTEXT_BATCH), p=weights / weights.sum())
        windows = stream[np.add.outer(places, [0, -2, -1, 1, 2]) % len(stream)]
        shapes = [(vectors.shape[1], WIDTH), (4 * WIDTH, HIDDEN), (HIDDEN,), (HIDDEN, WIDTH)]
        learnt = [
            random.normal(0, spread, shape).astype(np.float32)
            for shape, spread in zip(shapes, INITIAL_SPREADS, strict=True)
        ]
        optimiser = Adam(learnt, CONTEXT_LEARNING_RATE, steps, WEIGHT_DECAY)
        for window in windows:
            optimiser.step(gradients(vectors[window], *learnt))
        projection, *layers = learnt
        return cls((vectors @ projection).astype(np.float16), *layers)

    def pmi(self, stream: Ints, positions: Positions, owners: Ints, words: Ints) -> Singles:
        """For each of `words`, at the position that `owners` gives for it."""
        first, after = positions.first, positions.after
        # Two places beyond a text lies the next one's boundary.
        neighbours = stream.take(np.array([first - 2, first - 1, after, after + 1]).T, mode="clip")
        around = self._codes.take(neighbours, axis=0).reshape(-1, len(self.inner))
        hidden = product(around, self.inner)
        hidden += self.inner_bias
        expected = product(np.maximum(hidden, 0, out=hidden), self.outer)
        return np.einsum("wd,wd->w", expected.take(owners, axis=0), self._codes.take(words, axis=0))

    @cached_property
    def _codes(self) -> Singles:
        return self.codes.astype(np.float32)


def gradients(
    windows: Singles, projection: Singles, inner: Singles, inner_bias: Singles, outer: Singles
) -> list[Singles]:
    """Of the InfoNCE loss. `windows` holds each word's vector, then its four neighbours'."""
    size, vectors = len(windows), windows.reshape(-1, windows.shape[2])
    own, around = np.split((vectors @ projection).reshape(size, -1), [projection.shape[1]], axis=1)
    hidden = np.maximum(around @ inner + inner_bias, 0)
    expected = hidden @ outer
    errors = (softmax(expected @ own.T) - np.eye(size, dtype=np.float32)) / size
    expected_errors = errors @ own
    hidden_errors = (expected_errors @ outer.T) * (hidden > 0)
    code_errors = np.hstack([errors.T @ expected, hidden_errors @ inner.T])
    return [
        vectors.T @ code_errors.reshape(len(vectors), -1),
        around.T @ hidden_errors,
        hidden_errors.sum(0),
        hidden.T @ expected_errors,
    ]
