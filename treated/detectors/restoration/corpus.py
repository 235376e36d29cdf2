"""Clean texts as one array of word numbers."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import count
from typing import Self

import numpy as np
from numpy.typing import NDArray

from treated.detectors.restoration.pairs import Ints, pair_keys
from treated.lazy import cached_property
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

    @classmethod
    def encode(cls, texts: Sequence[str]) -> Self:
        """Number the words of `texts`, and stop at the text that reaches `MAX_TOKENS`."""
        numbers: dict[str, int] = defaultdict(count().__next__)
        stream = [numbers[word] for word in RESERVED][:1]
        text_count = 0
        for text in texts:
            stream.extend(map(numbers.__getitem__, words(text)))
            stream.append(BOUNDARY)
            text_count += 1
            if len(stream) >= MAX_TOKENS:
                break
        return cls(list(numbers), np.array(stream, dtype=np.int64), text_count)

    def head(self, tokens: int) -> "Corpus":
        """The first texts, up to the one that reaches this many tokens."""
        boundaries = np.flatnonzero(self.stream == BOUNDARY)
        count = min(int(np.searchsorted(boundaries, tokens)), self.text_count)
        return Corpus(self.words, self.stream[: boundaries[count] + 1], count)

    @property
    def pairs(self) -> Ints:
        """The key of each word with the next."""
        return pair_keys(self.stream[:-1], self.stream[1:])

    @property
    def pair_texts(self) -> Ints:
        """The text that each of `pairs` belongs to."""
        return np.cumsum(self.stream[:-1] == BOUNDARY) - 1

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
