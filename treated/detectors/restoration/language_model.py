"""An interpolated Kneser-Ney bigram model, which backs off to a general word list.

P(b | a) = max(count(a, b) - DISCOUNT, 0) / count(a) + fallback(a) * continuation(b)
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from treated.detectors.restoration.corpus import UNSEEN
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
    def fit(cls, stream: Ints, ranks: Floats) -> Self:
        """`ranks` holds each word's place in a list sorted by frequency, or `UNLISTED_RANK`."""
        size = len(ranks)
        listed = 1 / (np.log(UNLISTED_RANK) * (ranks + ZIPF_OFFSET))
        pairs = pair_keys(stream[:-1], stream[1:])
        # A pair that is never asked for keeps the table from being empty.
        keys, counts = np.unique(np.append(pairs, UNSEEN << 32 | size), return_counts=True)
        first, second = split_keys(keys)
        totals = np.bincount(first, counts, size)
        totals[UNSEEN] = 0
        successors = np.bincount(first, minlength=size)
        predecessors = np.bincount(second, minlength=size)[:size]

        def smoothed(frequencies: NDArray[np.number]) -> Floats:
            kept = np.maximum(frequencies - DISCOUNT, 0)
            prior = PRIOR_TOKENS + DISCOUNT * np.count_nonzero(frequencies)
            return (kept + prior * listed) / (kept.sum() + prior)

        divisors = np.maximum(totals, 1)
        return cls(
            counts=totals.astype(np.float32),
            log_listed=np.log(listed).astype(np.float32),
            log_unigram=np.log(smoothed(totals)).astype(np.float32),
            continuation=smoothed(predecessors).astype(np.float32),
            fallback=np.where(totals, DISCOUNT * successors / divisors, 1).astype(np.float32),
            keys=keys,
            seen=((counts - DISCOUNT) / divisors[first]).astype(np.float32),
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
