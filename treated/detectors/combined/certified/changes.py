"""What a proof covers: what a word is, and what an attacker may put in its place.

These rules are the proof's definition, so stored guards rest on them: add a change, and alter none.
"""

import re
from collections.abc import Iterable, Sequence, Set
from dataclasses import dataclass
from functools import cache
from itertools import chain, repeat
from typing import Self

import numpy as np

from treated.classifiers.base import Ints
from treated.data import lexicons
from treated.detectors.combined.keywords import Skeleton
from treated.errors import UserError, names_from, option
from treated.lazy import cached_property

# On NLTK's list, scikit-learn's and TextFooler's.
_ON_EVERY_LIST = """
a about above after again against all am an and any are as at been before being below between both
but by can down during for from he her here hers herself him himself his how i if in into is it its
itself me more most my myself no nor not now of off on once only or other our ours ourselves out
over same she such than that the their them themselves then there these they this those through to
too under until up was we were what when where which while who whom why with you your yours
yourself yourselves
"""
# TextFooler, which takes counter-fitted neighbours, swaps these.
_NOT_ON_TEXTFOOLERS = """
be because do each few further had has have own re should so some very will
"""

WITHOUT_NEIGHBOURS = frozenset(_ON_EVERY_LIST.split())
STOP_WORDS = WITHOUT_NEIGHBOURS.union(_NOT_ON_TEXTFOOLERS.split())


CHANGES = ("wordnet", "counterfitted", "unknown", "insertion", "characters", "stopwords")
SYNONYMS = ("wordnet", "counterfitted")  # each needs the lexicon of its name
NEIGHBOUR_TABLES = ("counterfitted", "counterfitted-genetic")

Table = dict[str, list[str]]

# TextAttack's words, so that each of its swaps turns one word into one word and leaves the others
# alone. It counts three look-alikes of punctuation as letters. Here a Han character is a word.
_HAN = "\u4e00-\u9fff"
_LETTER = f"(?:[^\\W_{_HAN}]|[\u02d7`\u00d7])"
_WORD = re.compile(f"{_LETTER}++(?:['_*@-]++{_LETTER}++)*+|[{_HAN}]")
_ASCII_WORD = re.compile("[a-zA-Z0-9`]++(?:['_*@-]++[a-zA-Z0-9`]++)*+")  # the same, but quicker
_HAN_CHARACTER, _OTHER_LETTER = re.compile(f"[{_HAN}]"), re.compile(_LETTER)
_DIGITS = str.maketrans("123456789", "000000000")


def split_words(text: str) -> list[str]:
    """In lower case, but "The" for "The" or "THE": attacks swap stop words that have capitals."""
    # Split first, since İ in lower case is a letter and a mark.
    found = (_ASCII_WORD if text.isascii() else _WORD).findall(text)
    return [word if word.islower() else swappable(word.lower()) for word in found]


def counted_words(text: str, changes: Sequence[str]) -> list[str]:
    """Against insertion alone, a word counts once, whatever its case and its digits.

    So a new phone number is known by its shape. With swaps, which can turn two words into the same
    one, counting once would be unsound.
    """
    words = split_words(text)
    if "insertion" in changes and not has_swaps(changes):
        return list(dict.fromkeys(word.lower().translate(_DIGITS) for word in words))
    return words


def has_swaps(changes: Sequence[str]) -> bool:
    return not {*SYNONYMS, "unknown"}.isdisjoint(changes)


def rests_on_keywords(changes: Sequence[str]) -> bool:
    """Keywords count a word once, which is unsound with swaps: they can turn two words into one."""
    return "insertion" in changes and not has_swaps(changes)


def swappable(word: str) -> str:
    """The spelling of a lower-case word that every change may replace."""
    return word.capitalize() if word in STOP_WORDS else word


def is_spared(word: str, changes: Sequence[str], stop_words: Set[str] = STOP_WORDS) -> bool:
    return word in stop_words and "stopwords" not in changes


def has_settled_words(text: str) -> bool:
    """Beside Han characters, TextAttack splits other words by context, which no proof follows."""
    return text.isascii() or not (_HAN_CHARACTER.search(text) and _OTHER_LETTER.search(text))


def synonyms(word: str, changes: Sequence[str], tables: Sequence[Table] = ()) -> set[str]:
    """The other words that the lexicons in `changes` offer for one of `split_words`."""
    entries: list[str] = []
    if "wordnet" in changes and not is_spared(word, changes):
        entries += lexicons.wordnet_synonyms(word)
    if not is_spared(word, changes, WITHOUT_NEIGHBOURS):
        for entry in (new for table in tables for new in table.get(word.lower(), ())):
            # Attacks match the replaced word's case, and that can respell: ß becomes SS.
            entries += [entry] if entry.isascii() else [entry, entry.upper(), entry.capitalize()]
    if "characters" in changes:
        entries += [Skeleton.fit()(entry) for entry in entries if not entry.isascii()]
    # An entry of several words, such as I.T.C., is no swap of one word: attacks skip it too.
    offered = {words[0].lower() for words in map(_WORD.findall, entries) if len(words) == 1}
    return offered.union(map(swappable, offered)) - {word}


def neighbour_tables(changes: Sequence[str]) -> list[Table]:
    return [
        lexicons.neighbour_table(name) for name in NEIGHBOUR_TABLES if "counterfitted" in changes
    ]


def settle_changes(
    asked: Sequence[str] | None, allowed_lexicons: Sequence[str], *, protecting: bool
) -> tuple[str, ...]:
    """The changes to cover. None means the usual ones, which `protecting` decides."""
    if asked is None:
        asked = ["wordnet"] * ("wordnet" in allowed_lexicons)
        asked = ["insertion", "characters"] if protecting else asked
    certify, allowed, protect = (
        option(python=key.rpartition(".")[2], config=key, flag=f"--{key.rpartition('.')[2]}")
        for key in ("detect.certify", "detect.lexicons", "protect")
    )
    asked = names_from(CHANGES, asked, certify)
    for name in SYNONYMS:
        if name in asked and name not in allowed_lexicons:
            raise UserError(
                f"{certify} names {name}, which is not among the detector's lexicons. "
                f"Add it to {allowed}, or take it out of {certify}."
            )
    if "insertion" in asked and not protecting:
        raise UserError(
            f"A proof against insertion needs {protect}, since added words can honestly change a "
            f"label. Name the labels to protect, or take insertion out of {certify}."
        )
    if list(asked) == ["stopwords"]:
        raise UserError(f"In {certify}, stopwords only widens other changes. Name one too.")
    return tuple(name for name in CHANGES if name in asked)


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
