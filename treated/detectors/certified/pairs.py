"""The pairs of adjacent words that the reference weighs, and where swaps can make them."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from treated.detectors.certified.vocabulary import UNKNOWN_ROW, Choices, Ints, ranges
from treated.lazy import cached_property

_TRIES_AT_ONCE = 500_000  # combinations of two choices; it bounds the memory
_SIEVE_SIZE = 1_000_003


class Links(NamedTuple):
    """One entry for each way to make a listed pair of the choices at two places."""

    couple: Ints  # which two places, of those that were asked about
    first: Ints  # indices into the choices' `words`
    second: Ints
    pair: Ints


@dataclass(frozen=True)
class Pairs:
    keys: Ints  # first * size + second, sorted; a pair's row is its place here
    size: int  # of the vocabulary

    @classmethod
    def commonest(cls, firsts: Ints, seconds: Ints, size: int, least: int, most: int) -> Self:
        known = (firsts != UNKNOWN_ROW) & (seconds != UNKNOWN_ROW)
        keys, counts = np.unique(firsts[known] * size + seconds[known], return_counts=True)
        ranked = np.argsort(-counts, kind="stable")[:most]
        return cls(np.sort(keys[ranked[counts[ranked] >= least]]), size)

    def __len__(self) -> int:
        return len(self.keys)

    @property
    def members(self) -> tuple[Ints, Ints]:
        """The first and the second word of each pair."""
        return np.divmod(self.keys, self.size)

    def find(self, firsts: Ints, seconds: Ints) -> tuple[Ints, Ints]:
        """Which of these couples of words are listed, and their rows."""
        keys = firsts * self.size + seconds
        likely = np.flatnonzero(self._sieve[keys % _SIEVE_SIZE])
        rows = np.searchsorted(self.keys[:-1], keys[likely])
        listed = self.keys[rows] == keys[likely]
        return likely[listed], rows[listed]

    def links(self, choices: Choices, firsts: Ints, seconds: Ints) -> Links:
        """The listed pairs that the choices at each of `firsts` make with those at `seconds`."""
        opens, closes = (np.flatnonzero(each[choices.words]) for each in self._in_a_pair)
        first_bounds = np.searchsorted(opens, choices.offsets)
        second_bounds = np.searchsorted(closes, choices.offsets)
        heights, widths = np.diff(first_bounds)[firsts], np.diff(second_bounds)[seconds]
        tries = np.cumsum(heights * widths)
        cuts = np.flatnonzero(np.diff(tries // _TRIES_AT_ONCE)) + 1
        found = []
        for part in np.split(np.arange(len(firsts)), cuts):
            couple = np.repeat(part, heights[part])
            first = opens[ranges(first_bounds[firsts[part]], heights[part])]
            second = closes[ranges(second_bounds[seconds[couple]], widths[couple])]
            couple, first = np.repeat(couple, widths[couple]), np.repeat(first, widths[couple])
            listed, pair = self.find(choices.words[first], choices.words[second])
            found.append((couple[listed], first[listed], second[listed], pair))
        return Links(*map(np.concatenate, zip(*found, strict=True)))

    @cached_property
    def _sieve(self) -> NDArray[np.bool_]:
        """Most keys are not listed, and their remainders show it sooner than a search would."""
        return np.bincount(self.keys % _SIEVE_SIZE, minlength=_SIEVE_SIZE) > 0

    @cached_property
    def _in_a_pair(self) -> list[NDArray[np.bool_]]:
        """Whether each word is the first of any pair, and whether it is the second of any."""
        return [np.bincount(words, minlength=self.size) > 0 for words in self.members]


def followed(lengths: Ints) -> Ints:
    """Of the words of texts laid end to end, the places of all but each text's last."""
    return ranges(np.cumsum(lengths) - lengths, np.maximum(lengths - 1, 0))
