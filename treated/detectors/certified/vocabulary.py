"""The words that the reference model weighs, and which of them any word can be turned into."""

from collections.abc import Iterable, Sequence, Set
from dataclasses import dataclass
from functools import cache
from itertools import chain, repeat
from typing import Self

import numpy as np
from numpy.typing import NDArray

from treated.data import lexicons
from treated.detectors.certified.changes import (
    is_spared,
    neighbour_tables,
    split_words,
    swappable,
    synonyms,
)
from treated.detectors.certified.stop_words import STOP_WORDS
from treated.lazy import cached_property

Ints = NDArray[np.int64]
UNKNOWN_ROW = 0  # any word that is not listed; it is spelt "", which no word is


@dataclass(frozen=True)
class Choices:
    """Place p can hold any of the vocabulary's rows in `words[offsets[p]:offsets[p + 1]]`."""

    offsets: Ints
    words: Ints

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def merged(self, places: Ints, counts: Ints) -> "Choices":
        """New places, each with all the choices of the next so many of `places`."""
        starts = self.offsets[places]
        sizes = self.offsets[places + 1] - starts
        offsets = np.append(0, sizes.cumsum())[np.append(0, counts.cumsum())]
        return Choices(offsets, self.words[ranges(starts, sizes)])


def ranges(starts: Ints, sizes: Ints) -> Ints:
    """`range(start, start + size)` for each start and size, end to end."""
    return np.arange(sizes.sum()) + np.repeat(starts - sizes.cumsum() + sizes, sizes)


@dataclass(frozen=True)
class SwapGraph:
    """Each row of `words` is a place in `choices`.

    The first `known` rows are the vocabulary, and only they are choices. The later rows are the
    unknown words that can become known ones, apart from regular inflections of listed words.
    """

    words: list[str]
    known: int
    choices: Choices
    endings: Sequence[Sequence[str]]  # of those inflections, each with its base form's

    @classmethod
    def build(cls, common: Sequence[str], changes: Sequence[str]) -> Self:
        """The vocabulary is `common` and its synonyms, so that a rare synonym is evidence too."""
        tables = neighbour_tables(changes)

        @cache
        def outcomes(word: str) -> set[str]:
            # A base form need not be a word: that of "o'ing" is "o'", whose word is "o".
            own = {word, *split_words(word), *synonyms(word, changes, tables)}
            return own | {""} if "unknown" in changes and not is_spared(word, changes) else own

        rarer = set().union(*map(outcomes, common)).difference(common, [""])
        rows = {word: row for row, word in enumerate(["", *common, *sorted(rarer)])}
        sources = _wordnet_sources(rows.keys()) if "wordnet" in changes else set()
        sources.update(word for table in tables for word in table if table[word])
        sources.update(STOP_WORDS, map(swappable, STOP_WORDS))
        words = [*rows, *sorted(sources.difference(rows))]
        targets = [sorted({rows.get(new, UNKNOWN_ROW) for new in outcomes(word)}) for word in words]
        offsets = np.cumsum([0, *map(len, targets)])
        flat = np.array([row for own in targets for row in own], dtype=np.int64)
        endings = lexicons.wordnet().endings() if "wordnet" in changes else []
        return cls(words, len(rows), Choices(offsets, flat), endings)

    @cached_property
    def vocabulary(self) -> frozenset[str]:
        return frozenset(self.words[: self.known])

    @cached_property
    def _rows(self) -> dict[str, int]:
        return {word: row for row, word in enumerate(self.words)}

    def known_rows(self, words: Iterable[str]) -> Ints:
        rows = self._listed_rows(words)
        return np.where(rows < self.known, rows, UNKNOWN_ROW)

    def choices_of(self, words: Sequence[str]) -> Choices:
        """What each of these words can become, itself included."""
        rows = self._listed_rows(words)
        unlisted = np.flatnonzero(rows == UNKNOWN_ROW)
        bases = [self._base_forms(words[place]) for place in unlisted.tolist()]
        counts = np.ones(len(rows), dtype=np.int64)
        counts[unlisted] += np.fromiter(map(len, bases), np.int64)
        rows = np.insert(rows, np.repeat(unlisted, counts[unlisted] - 1), [*chain(*bases)])
        return self.choices.merged(rows, counts)

    def _listed_rows(self, words: Iterable[str]) -> Ints:
        return np.fromiter(map(self._rows.get, words, repeat(UNKNOWN_ROW)), np.int64)

    def _base_forms(self, word: str) -> list[int]:
        """An unlisted word has no synonyms in the vocabulary but those of its base forms."""
        forms = (word.removesuffix(old) + new for old, new in self.endings if word.endswith(old))
        return [self._rows[form] for form in map(swappable, forms) if form in self._rows]


def _wordnet_sources(vocabulary: Set[str]) -> set[str]:
    """At least the base forms and irregular forms that have a synonym in `vocabulary`."""
    wordnet = lexicons.wordnet()
    spellings = [
        name for name, word in _punctuated_lemmas() if {word, swappable(word)} & vocabulary
    ]
    # Sharing a sense is symmetric, so the lemmas that lead to a word are its own synonyms.
    found = {
        name.lower() for word in [*vocabulary, *spellings] for name in wordnet.lemma_names_of(word)
    }
    return found | {form for form, bases in wordnet.irregular_forms() if found & {*bases}}


@cache
def _punctuated_lemmas() -> list[tuple[str, str]]:
    """WordNet's one-word lemmas that are more than their word, such as "mr.", with that word."""
    names = lexicons.wordnet().all_lemma_names()
    odd = (name for name in names if not (name[0].isalnum() and name[-1].isalnum()))
    return [(name, words[0]) for name in odd if len(words := split_words(name)) == 1]
