"""Linear classifiers, built unlike the victim, so that an attack on it carries over poorly."""

import warnings
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Self

import numpy as np

from treated.detectors.restoration.corpus import Corpus
from treated.detectors.restoration.language_model import Singles
from treated.detectors.restoration.originals import Reading
from treated.detectors.restoration.pairs import Ints, PairIndex, pair_keys
from treated.models.classifier import Floats

if TYPE_CHECKING:
    from scipy.sparse import csr_matrix

MAX_PAIR_WEIGHTS = 500_000


@dataclass(frozen=True)
class Opinion:
    """Class scores are the bias plus the weights of a text's distinct words and word pairs."""

    bias: Singles  # [classes]
    word_weights: Singles  # [words, classes]
    keys: Ints  # sorted pairs
    pair_weights: Singles  # [pairs, classes]

    @classmethod
    def from_ngrams(cls, corpus: Corpus, labels: Ints, classes: int, size: int) -> Self:
        """Logistic regression on naive-Bayes log-count ratios (Wang and Manning 2012)."""
        pairs = corpus.pairs
        keys, columns, counts = np.unique(pairs, return_inverse=True, return_counts=True)
        kept = np.sort(np.argsort(-counts, kind="stable")[: MAX_PAIR_WEIGHTS // classes])
        present = _presence(corpus, columns, len(keys))[:, kept]
        from scipy.sparse import hstack

        present = hstack([_presence(corpus, corpus.stream[1:], size), present], format="csr")
        weights = np.zeros((present.shape[1] + 1, classes), dtype=np.float32)
        for label in _fitted_classes(labels, classes):
            inside, outside = (present.T @ rows + 1 for rows in (labels == label, labels != label))
            ratios = np.log(inside / inside.sum()) - np.log(outside / outside.sum())
            scaled = present.copy()
            scaled.data = ratios[scaled.indices]
            weights[:, label] = _regress(scaled, labels == label, 0.1) * np.append(ratios, 1)
        return cls(weights[-1], weights[:size], keys[kept], weights[size:-1])

    @classmethod
    def from_vectors(cls, corpus: Corpus, labels: Ints, classes: int, vectors: Singles) -> Self:
        """Logistic regression on summed word vectors, which knows words that the corpus lacks."""
        sums = _presence(corpus, corpus.stream[1:], len(vectors)).astype(np.float32) @ vectors
        centre = sums.mean(0)
        weights = np.zeros((vectors.shape[1] + 1, classes), dtype=np.float32)
        for label in _fitted_classes(labels, classes):
            weights[:, label] = _regress(sums - centre, labels == label, 0.3)
        no_pairs = np.zeros(1, dtype=np.int64), np.zeros((1, classes), dtype=np.float32)
        return cls(weights[-1] - centre @ weights[:-1], vectors @ weights[:-1], *no_pairs)

    def scores(self, stream: Ints) -> Floats:
        pairs = self._of_pairs(np.unique(pair_keys(stream[:-1], stream[1:])))
        return self.bias + self.word_weights[np.unique(stream)].sum(0, np.float64) + pairs.sum(0)

    def removals(self, reading: Reading) -> Floats:
        """The change in the class scores when each site is taken out, [sites, classes]."""
        stream = reading.stream
        pairs = self._of_pairs(pair_keys(stream[:-1], stream[1:]))
        so_far = np.cumsum(self.word_weights[stream[:-1]] + pairs, axis=0, dtype=np.float64)
        return so_far[reading.first - 1] - so_far[reading.after - 1] - pairs[reading.first - 1]

    def insertions(self, reading: Reading, sites: Ints, words: Ints) -> Singles:
        """The further change when each of `words` then fills its site, [words, classes]."""
        left, right = reading.stream[reading.first[sites] - 1], reading.stream[reading.after[sites]]
        pairs = self._of_pairs(pair_keys(left, words)) + self._of_pairs(pair_keys(words, right))
        return self.word_weights[words] + pairs

    @cached_property
    def _index(self) -> PairIndex:
        return PairIndex(self.keys)

    def _of_pairs(self, keys: Ints) -> Singles:
        places, found = self._index.find(keys)
        return self.pair_weights[places] * found[:, None]


def _presence(corpus: Corpus, columns: Ints, width: int) -> "csr_matrix":
    from scipy.sparse import csr_matrix

    entries = np.ones(len(columns), dtype=bool), (corpus.pair_texts, columns)
    return csr_matrix(entries, shape=(corpus.text_count, width)).astype(np.float64)


def _fitted_classes(labels: Ints, classes: int) -> list[int]:
    """Each class is fitted against the rest; of two classes, the first keeps a score of 0."""
    return [c for c in range(classes == 2, classes) if 0 < np.sum(labels == c) < len(labels)]


def _regress(features: "csr_matrix | Singles", targets: Ints, strength: float) -> Floats:
    """The weights, then the bias."""
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.linear_model import LogisticRegression

    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        model = LogisticRegression(C=strength, max_iter=60).fit(features, targets)
    return np.append(model.coef_, model.intercept_)
