"""Clean texts as one array of word numbers."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import repeat
from typing import Self

import numpy as np
from numpy.typing import NDArray

from treated.detectors.restoration.pairs import Ints, pair_keys
from treated.lazy import cached_property
from treated.privacy import shared_counts
from treated.text import words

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
