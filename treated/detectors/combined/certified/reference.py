"""The reference model: a weight for each word and a bonus for each common pair, for each class.

    support_c(x) = (Σ_i u_c[word_i] + Σ_i v_c[word_i, word_i+1]) / √n + b_c,   v ≥ 0
    worst_c(x)   = max of support_c over every choice of swaps, by Viterbi's algorithm

Against insertion, no weight is above 0, and there are no pairs and no √n: an added word cannot
raise the support.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import chain, pairwise
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from treated.classifiers.base import Floats, Ints
from treated.detectors.base import Proof
from treated.detectors.combined.certified.changes import (
    UNKNOWN_ROW,
    Choices,
    SwapGraph,
    counted_words,
    has_settled_words,
    has_swaps,
    ranges,
    split_words,
)
from treated.detectors.combined.keywords import UNIT, Skeleton
from treated.detectors.storage import read_arrays, read_json, write_arrays, write_json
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


def best_gains(
    choices: Choices, links: Links, weights: NDArray[np.int32], bonuses: NDArray[np.int32]
) -> Ints:
    """[places, classes]: how much each place adds to the best total of the places up to it.

    A total is the `weights` of the chosen words, plus the `bonuses` of the pairs that they make.
    Links join neighbouring places, in order. No bonus is negative, so a choice that no link leads
    to simply follows the best choices before it.
    """
    place = np.repeat(np.arange(len(choices)), np.diff(choices.offsets))
    waves = [
        (links.first[wave], links.second[wave], links.pair[wave])
        for wave in _waves(place[links.second], len(choices))
    ]
    gains = np.empty((len(choices), weights.shape[1]), dtype=np.int64)
    for label, (weight, bonus) in enumerate(zip(weights.T, bonuses.T, strict=True)):
        own = weight[choices.words].astype(np.int64)
        added = own.copy()  # by each choice, after the words that suit it best
        best = np.maximum.reduceat(own, choices.offsets[:-1])
        for first, second, pair in waves:
            linked = added[first] - best[place[first]] + bonus[pair] + own[second]
            np.maximum.at(added, second, linked)
            np.maximum.at(best, place[second], linked)
        gains[:, label] = best
    return gains


def _waves(ends: Ints, places: int) -> list[Ints]:
    """Groups of links, given the place where each ends. A group needs only the groups before it."""
    chain_starts = np.arange(places)
    chain_starts[ends] = 0
    depths = ends - np.maximum.accumulate(chain_starts)[ends]
    order = np.argsort(depths, kind="stable")
    return [order[start:end] for start, end in pairwise(np.cumsum(np.bincount(depths)))]


_CHARACTERS_AT_ONCE = 100_000  # it bounds the memory
_TABLES, _WORDS = "reference.safetensors", "reference.json"
_LEARNT = ("weights", "bonuses", "bias")


@dataclass(frozen=True)
class Reference:
    changes: Sequence[str]
    graph: SwapGraph
    pairs: Pairs
    weights: NDArray[np.int32]  # u, [vocabulary, classes]
    bonuses: NDArray[np.int32]  # v, [pairs, classes]
    bias: Floats
    skeleton: Skeleton  # it changes nothing unless `characters` is among the changes

    def support(self, texts: Sequence[str]) -> Floats:
        """[texts, classes]. Each text is read whole, wherever the victim stops."""
        return self._summed(texts, self._gains)

    def worst_support(self, texts: Sequence[str]) -> Floats:
        """[texts, classes]: no allowed change to a text has more support than this."""
        worst = self._summed(texts, self._best_gains)
        if has_swaps(self.changes):
            worst[[not self._is_settled(text) for text in texts]] = np.inf
        return worst

    def _is_settled(self, text: str) -> bool:
        """A word has the synonyms of its spelling as typed, which its skeleton may lack."""
        return has_settled_words(text) and split_words(text) == split_words(self.skeleton(text))

    def score(self, texts: Sequence[str], probabilities: Floats) -> Floats:
        """Minus the support for the label that the victim gave."""
        return -self.support(texts)[np.arange(len(texts)), probabilities.argmax(1)]

    def proof(self) -> Proof | None:
        if not self.changes:
            return None
        return Proof(
            tuple(self.changes), lambda texts: -self.worst_support(texts), self.graph.vocabulary
        )

    def _gains(self, words: list[str], firsts: Ints) -> NDArray[np.int32]:
        rows = self.graph.known_rows(words)
        gains = self.weights.take(rows, axis=0)
        listed, pairs = self.pairs.find(rows[firsts], rows[firsts + 1])
        gains[firsts[listed]] += self.bonuses.take(pairs, axis=0)
        return gains

    def _best_gains(self, words: list[str], firsts: Ints) -> Ints:
        choices = self.graph.choices_of(words)
        links = self.pairs.links(choices, firsts, firsts + 1)
        return best_gains(choices, links, self.weights, self.bonuses)

    def _summed(
        self, texts: Sequence[str], gains_of: Callable[[list[str], Ints], NDArray[np.integer]]
    ) -> Floats:
        """`gains_of` takes several texts' words end to end, and the places that begin a pair."""
        sums = np.zeros((len(texts), len(self.bias)))
        batch = np.cumsum([len(text) for text in texts]) // _CHARACTERS_AT_ONCE
        for part in np.split(np.arange(len(texts)), np.flatnonzero(np.diff(batch)) + 1):
            split = [counted_words(self.skeleton(texts[at]), self.changes) for at in part]
            lengths = np.fromiter(map(len, split), np.int64)
            part, lengths = part[lengths > 0], lengths[lengths > 0]
            gains = gains_of(list(chain.from_iterable(split)), followed(lengths))
            totals = np.add.reduceat(gains, lengths.cumsum() - lengths, dtype=np.int64)
            sums[part] = totals * (UNIT * word_share(lengths, self.changes))[:, None]
        return sums + self.bias

    def save(self, folder: Path) -> None:
        graph = self.graph
        listed = {"changes": self.changes, "words": graph.words, "endings": graph.endings}
        write_json(folder / _WORDS, listed | {"skeleton": self.skeleton.table})
        arrays = {name: getattr(self, name) for name in _LEARNT} | {"pairs": self.pairs.keys}
        arrays |= {"offsets": graph.choices.offsets, "choices": graph.choices.words}
        write_arrays(folder / _TABLES, arrays)

    @classmethod
    def load(cls, folder: Path) -> Self:
        listed, arrays = read_json(folder / _WORDS), read_arrays(folder / _TABLES)
        known, choices = len(arrays["weights"]), Choices(arrays["offsets"], arrays["choices"])
        graph = SwapGraph(listed["words"], known, choices, listed["endings"])
        weights, bonuses, bias = (arrays[name] for name in _LEARNT)
        skeleton = Skeleton(listed.get("skeleton", {}))
        return cls(
            listed["changes"],
            graph,
            Pairs(arrays["pairs"], known),
            weights,
            bonuses,
            bias,
            skeleton,
        )


def in_units(weights: Floats) -> NDArray[np.int32]:
    return np.round(weights / UNIT).astype(np.int32)


def word_share(lengths: Ints, changes: Sequence[str]) -> Floats:
    """What one word counts for in texts of these lengths."""
    if "insertion" in changes:
        return np.ones(len(lengths))
    return 1 / np.sqrt(np.maximum(lengths, 1))
