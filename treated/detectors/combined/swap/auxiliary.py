"""Auxiliary classifiers: linear models unlike the victim, so that attacks on it transfer poorly.

    score(class) = bias + the sum of the weights of the text's distinct words and word pairs

NGRAMS is logistic regression on naive-Bayes log-count ratios (Wang and Manning 2012). VECTORS is
logistic regression on summed word vectors, so it knows words that the corpus lacks.
"""

import warnings
from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

import numpy as np

from treated.classifiers.base import Floats, Ints, Singles
from treated.detectors.combined.swap.channel import Tokens
from treated.detectors.combined.swap.language_model import Corpus, PairIndex, pair_keys, split_keys
from treated.lazy import cached_property

if TYPE_CHECKING:
    from scipy.sparse import csr_matrix

NGRAMS, VECTORS = 0, 1
MAX_PAIR_WEIGHTS = 500_000
NGRAMS_C, VECTORS_C = 0.1, 0.3  # scikit-learn's C, the inverse of the L2 penalty
MAX_ITERATIONS = 60


@dataclass(frozen=True)
class AuxiliaryClassifiers:
    bias: Singles  # [2, classes]
    word_weights: Singles  # [words, 2, classes]
    keys: Ints  # sorted pairs
    pair_weights: Singles  # [pairs, classes], for NGRAMS

    @classmethod
    def fit(cls, corpus: Corpus, labels: Ints, classes: int, vectors: Singles) -> Self:
        from scipy.sparse import hstack

        size = len(vectors)
        keys, columns, counts = np.unique(corpus.pairs, return_inverse=True, return_counts=True)
        ranked = np.argsort(-counts, kind="stable")
        kept = np.sort(
            ranked[np.isin(keys, corpus.shared_pairs)[ranked]][: MAX_PAIR_WEIGHTS // classes]
        )
        words = _presence(corpus, corpus.stream[1:], size)
        ngrams = hstack([words, _presence(corpus, columns, len(keys))[:, kept]], format="csr")
        sums = words @ vectors
        centre = sums.mean(0)

        bias = np.zeros((2, classes), dtype=np.float32)
        word_weights = np.zeros((size, 2, classes), dtype=np.float32)
        pair_weights = np.zeros((len(kept), classes), dtype=np.float32)
        # Each class is fitted against the rest; of two classes, the first keeps scores of 0.
        for label in range(classes == 2, classes):
            members = labels == label
            if members.all() or not members.any():
                continue
            inside, outside = (ngrams.T @ rows + 1 for rows in (members, ~members))
            ratios = np.log(inside / inside.sum()) - np.log(outside / outside.sum())
            scaled = ngrams.copy()
            scaled.data = ratios[scaled.indices]
            weights, bias[NGRAMS, label] = logistic_regression(scaled, members, NGRAMS_C)
            word_weights[:, NGRAMS, label], pair_weights[:, label] = np.split(
                weights * ratios, [size]
            )
            weights, offset = logistic_regression(sums - centre, members, VECTORS_C)
            word_weights[:, VECTORS, label] = vectors @ weights
            bias[VECTORS, label] = offset - centre @ weights
        return cls(bias, word_weights, keys[kept], pair_weights)

    def scores(self, tokens: Tokens) -> Floats:
        """[texts, 2, classes]."""
        stream, count = tokens.stream, len(tokens.bounds) - 1
        places = self._places(stream[:-1], stream[1:])
        places[tokens.bounds[1:-1] - 1] = len(self.keys)  # from one text to the next
        scores = self.bias + _distinct_sums(self.word_weights, stream, tokens.rows, count)
        scores[:, NGRAMS] += _distinct_sums(self._pair_weights, places, tokens.rows[:-1], count)
        return scores

    def support(
        self, left: Ints, words: Ints, right: Ints, label: int | Ints, target: int | Ints
    ) -> Singles:
        """What each word, between its neighbours, adds to `label` over `target`: [2, words]."""
        classes = self.bias.shape[1]

        def lead(weights: Singles, rows: Ints) -> Singles:
            starts = rows * classes
            return weights.take(starts + label) - weights.take(starts + target)

        places = self._places(np.concatenate([left, words]), np.concatenate([words, right]))
        before, after = lead(self._pair_weights, places.reshape(2, -1))
        support = lead(self.word_weights, 2 * words + np.array([[NGRAMS], [VECTORS]]))
        support[NGRAMS] += before + after
        return support

    def _places(self, first: Ints, second: Ints) -> Ints:
        return self._index.find(pair_keys(first, second)).astype(np.int64)

    @cached_property
    def _index(self) -> PairIndex:
        return PairIndex(self.keys)

    @cached_property
    def _pair_weights(self) -> Singles:
        """With a last row of zeros, for any other pair."""
        return np.pad(self.pair_weights, [(0, 1), (0, 0)])


def _distinct_sums(weights: Singles, items: Ints, rows: Ints, count: int) -> Floats:
    """For each of `count` rows, none of them empty, the sum of its distinct items' weights."""
    keys = np.sort(pair_keys(rows, items))
    rows, items = split_keys(keys[np.concatenate([[True], keys[1:] != keys[:-1]])])
    starts = rows.searchsorted(np.arange(count))
    return np.add.reduceat(weights.take(items, axis=0), starts, dtype=np.float64)


def _presence(corpus: Corpus, columns: Ints, width: int) -> "csr_matrix":
    from scipy.sparse import csr_matrix

    entries = np.ones(len(columns), dtype=bool), (corpus.pair_texts, columns)
    return csr_matrix(entries, shape=(corpus.text_count, width)).astype(np.float32)


def logistic_regression(
    features: "csr_matrix | Singles | Floats", truths: Ints, inverse_penalty: float
) -> tuple[Floats, float]:
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.linear_model import LogisticRegression

    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        model = LogisticRegression(C=inverse_penalty, max_iter=MAX_ITERATIONS).fit(features, truths)
    return model.coef_[0], model.intercept_[0]
