"""A corpus as word numbers, and its interpolated Kneser-Ney bigram model.

    P(b | a) = max(count(a, b) - DISCOUNT, 0) / count(a) + fallback(a) * continuation(b)

The model backs off to a general word list. A pair that may not be stored leaves its whole count to
the fallback.
"""

import sys
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import repeat
from typing import Self

import numpy as np
from numpy.typing import NDArray

from treated.classifiers.base import Floats, Ints, Singles
from treated.lazy import cached_property
from treated.privacy import shared_counts
from treated.text import words

_GOLDEN = np.uint64(0x9E3779B97F4A7C15)  # Fibonacci hashing
_SLOTS_A_KEY = 3
_FEW_KEYS = 100  # up to here a binary search is quicker, since it takes fewer calls
_LAST = np.iinfo(np.uint64).max


def pair_keys(first: Ints, second: Ints) -> Ints:
    """One number for each pair, which sorts by the first word."""
    return first.astype(np.int64, copy=False) << 32 | second


def split_keys(keys: Ints) -> tuple[Ints, Ints]:
    return keys >> 32, keys & 0xFFFFFFFF


class PairIndex:
    """A hash table with linear probing, kept in the order of the hashes.

    Distinct keys have distinct hashes. An empty slot repeats the next hash, which ends a probe.
    """

    def __init__(self, keys: Ints) -> None:
        self._size = np.uint64(_SLOTS_A_KEY * len(keys) + 1)
        hashes = keys.view(np.uint64) * _GOLDEN
        order, ranks = hashes.argsort(), np.arange(len(keys))
        homes = self._homes(hashes[order])
        slots = np.maximum.accumulate(homes - ranks) + ranks
        self._probes = np.arange(1, (slots - homes).max(initial=0) + 2)
        # Each slot's key, or the next one; `len(keys)` after the last.
        counts = np.diff(slots, prepend=-1, append=int(self._size) + 2 * len(self._probes))
        self._places = np.append(order, len(keys)).astype(np.int32).repeat(counts)
        self._hashes = np.append(hashes, _LAST)[self._places]

    def _homes(self, hashes: NDArray[np.uint64]) -> Ints:
        return ((hashes >> 32) * self._size >> 32).view(np.int64)

    def find(self, wanted: Ints) -> NDArray[np.int32]:
        """Where each wanted key is among the keys, or their number if it is not one of them."""
        hashes = wanted.view(np.uint64) * _GOLDEN
        slots = (
            self._hashes.searchsorted(hashes) if len(hashes) <= _FEW_KEYS else self._probe(hashes)
        )
        slots[self._hashes.take(slots) != hashes] = -1
        return self._places.take(slots)

    def _probe(self, hashes: NDArray[np.uint64]) -> Ints:
        slots = self._homes(hashes)
        later = (self._hashes.take(slots) < hashes).nonzero()[0]
        probed = self._hashes.take(slots[later, None] + self._probes)
        slots[later] += (probed >= hashes[later, None]).argmax(1) + 1
        return slots


BOUNDARY = 0  # stands before and after every text
UNSEEN = 1  # any word outside the vocabulary
RESERVED = ("<boundary>", "<unseen>")  # no token can be spelt like these
MAX_TOKENS = 8_000_000  # bounds the time and memory of a fit


@dataclass(frozen=True)
class Corpus:
    words: list[str]
    stream: Ints  # the texts end to end, with a boundary around each
    text_count: int
    fewest_texts: int  # that must share a word, or a pair of words, for it to be stored

    @classmethod
    def encode(cls, texts: Sequence[str], fewest_texts: int) -> Self:
        """Number the words of `texts`, and stop at the text that reaches `MAX_TOKENS`."""
        read: list[str] = []
        split: dict[str, list[str]] = {}
        size = 1
        for text in texts:
            read.append(text)
            split[text] = list(map(sys.intern, words(text)))
            if (size := size + len(split[text]) + 1) >= MAX_TOKENS:
                break
        listed = [*RESERVED, *shared_counts(read, split.__getitem__, fewest_texts)]
        numbers = {word: number for number, word in enumerate(listed)}
        stream = [BOUNDARY]
        for text in read:
            stream += [*map(numbers.get, split[text], repeat(UNSEEN)), BOUNDARY]
        return cls(listed, np.array(stream, dtype=np.int64), len(read), fewest_texts)

    def head(self, tokens: int) -> "Corpus":
        """The first texts, up to the one that reaches this many tokens."""
        boundaries = np.flatnonzero(self.stream == BOUNDARY)
        count = min(int(np.searchsorted(boundaries, tokens)), self.text_count)
        return replace(self, stream=self.stream[: boundaries[count] + 1], text_count=count)

    @property
    def pairs(self) -> Ints:
        """The key of each word with the next."""
        return pair_keys(self.stream[:-1], self.stream[1:])

    @property
    def pair_texts(self) -> Ints:
        """The text that each of `pairs` belongs to."""
        return np.cumsum(self.stream[:-1] == BOUNDARY) - 1

    @cached_property
    def shared_pairs(self) -> Ints:
        """The keys that may be stored, sorted. Rarer pairs would chain into sentences."""
        texts = np.split(self.pairs, np.flatnonzero(self.stream == BOUNDARY)[1:-1])
        distinct = {text.tobytes(): text for text in texts}.values()
        keys, counts = np.unique(np.concatenate([*map(np.unique, distinct)]), return_counts=True)
        return keys[counts >= self.fewest_texts]

    @cached_property
    def novel(self) -> NDArray[np.bool_]:
        """For each text, whether it adds a pair of words, with the longest texts taken first.

        SST-2 lists every phrase of a sentence, which would make each rare word look common.
        """
        pairs, texts = self.pairs, self.pair_texts
        lengths = np.bincount(texts, minlength=self.text_count)
        order = np.argsort(-lengths[texts], kind="stable")
        inner = (self.stream[:-1] != BOUNDARY) & (self.stream[1:] != BOUNDARY)
        order = order[inner[order]]
        _, first = np.unique(pairs[order], return_index=True)
        novel = np.zeros(self.text_count, dtype=bool)
        novel[texts[order[first]]] = True
        return novel

    @cached_property
    def novel_stream(self) -> Ints:
        """`stream`, with the `novel` texts only."""
        return np.append(self.stream[:-1][self.novel[self.pair_texts]], BOUNDARY)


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
