"""An interpolated Kneser-Ney bigram model, which backs off to a general word list.

P(b | a) = max(count(a, b) - DISCOUNT, 0) / count(a) + fallback(a) * continuation(b)

A pair that may not be stored leaves its whole count to the fallback.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from treated.detectors.restoration.corpus import UNSEEN, Corpus
from treated.detectors.restoration.pairs import Ints, PairIndex, pair_keys, split_keys
from treated.lazy import cached_property
from treated.models.classifier import Floats, Singles

DISCOUNT = 0.8
PRIOR_TOKENS = 30_000  # the word list counts as a corpus of this size
UNLISTED_RANK = 300_000  # where a word that is in no list is taken to rank
ZIPF_OFFSET = 3  # by Zipf's law, P(word) is proportional to 1 / (rank + ZIPF_OFFSET)


@dataclass(frozen=True)
class LanguageModel:
    counts: Singles  # of each word in the corpus
    log_listed: Singles  # each word's probability by its rank in the word list alone
    log_unigram: Singles
    continuation: Singles  # the distribution that unseen pairs fall back on
    fallback: Singles  # the share of that distribution after each word
    keys: Ints  # the pairs seen, sorted
    seen: Singles  # their discounted probabilities

    @classmethod
    def fit(cls, corpus: Corpus, ranks: Floats) -> Self:
        """`ranks` holds each word's place in a list sorted by frequency, or `UNLISTED_RANK`."""
        size, stream = len(ranks), corpus.novel_stream
        listed = 1 / (np.log(UNLISTED_RANK) * (ranks + ZIPF_OFFSET))
        pairs = pair_keys(stream[:-1], stream[1:])
        keys, counts = np.unique(pairs, return_counts=True)
        first, second = split_keys(keys)
        totals = np.bincount(first, counts, size).astype(np.float64)
        predecessors = np.bincount(second, minlength=size)
        totals[UNSEEN] = predecessors[UNSEEN] = 0  # it stands for one word, not for all rare ones
        kept = np.isin(keys, corpus.shared_pairs) & (first != UNSEEN) & (second != UNSEEN)
        divisors = np.maximum(totals, 1)
        seen = (counts[kept] - DISCOUNT) / divisors[first[kept]]

        def smoothed(frequencies: NDArray[np.number]) -> Floats:
            kept = np.maximum(frequencies - DISCOUNT, 0)
            prior = PRIOR_TOKENS + DISCOUNT * np.count_nonzero(frequencies)
            return (kept + prior * listed) / (kept.sum() + prior)

        return cls(
            counts=totals.astype(np.float32),
            log_listed=np.log(listed).astype(np.float32),
            log_unigram=np.log(smoothed(totals)).astype(np.float32),
            continuation=smoothed(predecessors).astype(np.float32),
            fallback=(1 - np.bincount(first[kept], seen, size)).astype(np.float32),
            # A pair that is never asked for keeps the table from being empty.
            keys=np.append(keys[kept], size << 32),
            seen=np.append(seen, 0).astype(np.float32),
        )

    @cached_property
    def _index(self) -> PairIndex:
        return PairIndex(self.keys)

    @cached_property
    def _seen(self) -> Singles:
        return np.pad(self.seen, (0, 1))  # for any other pair

    def log_next(self, first: Ints, second: Ints) -> Singles:
        """log P(second | first)."""
        seen = self._seen.take(self._index.find(pair_keys(first, second)))
        return np.log(seen + self.fallback.take(first) * self.continuation.take(second))

    def log_between(self, left: Ints, words: Ints, right: Ints) -> Singles:
        """log P(word | left) + log P(right | word)."""
        steps = self.log_next(np.concatenate([left, words]), np.concatenate([words, right]))
        return steps[: len(words)] + steps[len(words) :]
