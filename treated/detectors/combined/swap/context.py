"""How well a word fits its neighbours: a small network, in NumPy."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from treated.classifiers.base import Ints, Singles, softmax
from treated.detectors.combined.scorer import Adam
from treated.detectors.combined.swap.channel import Positions
from treated.lazy import cached_property
from treated.products import product

WIDTH, HIDDEN, AT_ONCE = 48, 128, 2048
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
        expected = np.empty((len(first), self.outer.shape[1]), np.float32)
        found = np.empty(len(words), np.float32)
        for part in _blocks(len(first)):
            around = self._codes.take(neighbours[part], axis=0).reshape(-1, len(self.inner))
            hidden = product(around, self.inner)
            hidden += self.inner_bias
            expected[part] = product(np.maximum(hidden, 0, out=hidden), self.outer)
        for part in _blocks(len(words)):
            codes = self._codes.take(words[part], axis=0)
            found[part] = np.einsum("wd,wd->w", expected.take(owners[part], axis=0), codes)
        return found

    @cached_property
    def _codes(self) -> Singles:
        return self.codes.astype(np.float32)


def _blocks(size: int) -> list[slice]:
    """So that a long text takes little memory."""
    return [slice(start, start + AT_ONCE) for start in range(0, size, AT_ONCE)]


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
