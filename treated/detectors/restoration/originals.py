"""The words that may have stood where a text's words stand, and their odds."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Self

import numpy as np

from treated.data import lexicons
from treated.detectors.restoration.corpus import BOUNDARY, UNSEEN, Corpus
from treated.detectors.restoration.language_model import UNLISTED_RANK, LanguageModel, Singles
from treated.detectors.restoration.pairs import Ints
from treated.detectors.restoration.spelling import LONGEST_WORD, Spelling
from treated.detectors.restoration.swaps import LEXICONS, Replacements, SwapTable, replacements
from treated.models.classifier import Floats
from treated.text import Edit, token_columns

SOURCES = (*LEXICONS, "typo")
EDIT_RATE = 0.003  # the prior chance that a word was changed
TYPO_CHANCE = 0.05
NEGLIGIBLE_ODDS = 2e-5
COMMON_WORDS = 8_000  # only this many of the likeliest words are taken for originals
FUNCTION_WORDS = 150  # stop words among this many of the likeliest words are never suspected
TRUSTED_RANKS, TAIL_RANK = 20_000, 45_000  # later words of the list all count as equally rare
RARE = -9.0  # a word whose log probability is below this may be a typo


@dataclass(frozen=True)
class Sites:
    """Where a text may have been changed: words, hyphenated words, and words split by a space."""

    first: Ints  # a site's tokens are stream[first:after]
    after: Ints
    spans: Ints  # [sites, 2], in characters
    words: Ints


@dataclass(frozen=True)
class Candidates:
    sites: Ints
    originals: Ints
    odds: Floats  # of the original against the site's word, by each of SOURCES

    def without(self, source: str) -> "Candidates":
        odds = self.odds * [name != source for name in SOURCES]
        kept = odds.sum(1) > NEGLIGIBLE_ODDS
        return Candidates(self.sites[kept], self.originals[kept], odds[kept])


@dataclass(frozen=True)
class Reading:
    text: str
    stream: Ints  # word numbers, between two boundaries
    steps: Singles  # steps[i] is log P(stream[i + 1] | stream[i])
    sites: Sites
    candidates: Candidates


class Originals:
    def __init__(
        self, words: list[str], function_words: list[str], model: LanguageModel, swaps: SwapTable
    ) -> None:
        self.words, self.function_words = words, function_words
        self.model, self.swaps = model, swaps
        self.numbers = {word: number for number, word in enumerate(words)}
        self._common = {word: self.numbers[word] for word in _common_words(words, model)}
        self._spelling = Spelling(self._common)
        self._is_site = np.array([word[0].isalnum() for word in words])
        self._is_site[[self.numbers[word] for word in function_words]] = False
        self._is_site[UNSEEN] = True

    @classmethod
    def fit(cls, corpus: Corpus, allowed: Sequence[str]) -> tuple[Self, dict[str, Replacements]]:
        """Also returns the lexicons' own tables, which are not stored."""
        from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

        listed = lexicons.glove().words if "glove" in allowed else []
        # A list sorted by a data set's own counts would otherwise tell of single test texts.
        ranks = {w: r if r < TRUSTED_RANKS else TAIL_RANK for r, w in enumerate(listed)}

        def model_of(words: list[str]) -> LanguageModel:
            places = np.array([ranks.get(word, UNLISTED_RANK) for word in words])
            return LanguageModel.fit(corpus.novel_stream, places)

        words = list(dict.fromkeys([*corpus.words, *listed]))
        common = _common_words(words, model_of(words))
        tables = {name: replacements(name, common) for name in LEXICONS if name in allowed}
        swapped_in = (w for table in tables.values() for others in table.values() for w in others)
        words = list(dict.fromkeys([*words, *swapped_in]))
        model = model_of(words)
        swaps = SwapTable.build(tables, {w: n for n, w in enumerate(words)}, model.log_unigram)
        function_words = [word for word in common[:FUNCTION_WORDS] if word in ENGLISH_STOP_WORDS]
        return cls(words, function_words, model, swaps), tables

    def content_words(self) -> list[str]:
        """The words that an attack might put in, the likeliest first."""
        order = np.argsort(-self.model.log_unigram, kind="stable")
        return [self.words[n] for n in order[self._is_site[order]] if self.words[n].isalnum()]

    def read(self, text: str) -> Reading:
        words, starts, ends = token_columns(text)
        spelt = ["", *words, ""]
        number = self.numbers.get
        stream = np.array([number(word, UNSEEN) for word in spelt])
        stream[[0, -1]] = BOUNDARY
        sites = self._sites(stream, spelt, np.array([0, *starts, 0]), np.array([0, *ends, 0]))
        steps = self.model.log_next(stream[:-1], stream[1:])

        owners, originals, chances = self._proposals(sites, spelt)
        so_far = np.concatenate([[0], np.cumsum(steps, dtype=np.float64)])
        as_given = so_far[sites.after] - so_far[sites.first - 1]
        left, right = stream[sites.first - 1][owners], stream[sites.after][owners]
        ratios = np.exp(self.model.log_between(left, originals, right) - as_given[owners])
        kept = np.flatnonzero(
            ratios * (chances @ np.full(len(SOURCES), EDIT_RATE)) > NEGLIGIBLE_ODDS
        )
        odds = EDIT_RATE * ratios[kept, None] * chances[kept]
        return Reading(text, stream, steps, sites, Candidates(owners[kept], originals[kept], odds))

    def _sites(self, stream: Ints, spelt: Sequence[str], starts: Ints, ends: Ints) -> Sites:
        joined = []
        for place, (word, following) in enumerate(pairwise(spelt[1:-1]), 1):
            if following == "-":
                whole = f"{word}-{spelt[place + 2]}"
                if whole in self.numbers and ends[place + 2] - starts[place] == len(whole):
                    joined.append((place, place + 3, self.numbers[whole]))
            elif word + following in self._common:
                joined.append((place, place + 2, self._common[word + following]))
        single = np.flatnonzero(self._is_site[stream])
        first, after, words = np.concatenate(
            [[single, single + 1, stream[single]], np.array(joined, np.int64).reshape(-1, 3).T], 1
        )
        return Sites(first, after, np.stack([starts[first], ends[after - 1]], axis=1), words)

    def _proposals(self, sites: Sites, spelt: Sequence[str]) -> tuple[Ints, Ints, Singles]:
        """Each candidate's site, its word, and P(the site's word | it) by each of SOURCES."""
        lengths = sites.after - sites.first
        rows, owners = self.swaps.rows(np.where(lengths == 2, UNSEEN, sites.words))
        rare = np.flatnonzero((lengths == 1) & (self.model.log_unigram[sites.words] < RARE))
        typo_owners = np.flatnonzero(lengths == 2).tolist()
        typo_originals = sites.words[typo_owners].tolist()
        for site, place in zip(rare.tolist(), sites.first[rare].tolist(), strict=True):
            near = self._spelling.near(spelt[place])
            typo_owners += [site] * len(near)
            typo_originals += near
        chances = np.zeros((len(rows) + len(typo_owners), len(SOURCES)), dtype=np.float32)
        chances[: len(rows), :-1] = self.swaps.chances.take(rows, axis=0)
        chances[len(rows) :, -1] = TYPO_CHANCE
        return (
            np.concatenate([owners, np.array(typo_owners, np.int64)]),
            np.concatenate([self.swaps.originals[rows], np.array(typo_originals, np.int64)]),
            chances,
        )

    def edit(self, reading: Reading, candidate: int) -> Edit:
        """The edit that puts a candidate back, capitalised like the word that it replaces."""
        start, end = reading.sites.spans[reading.candidates.sites[candidate]].tolist()
        given, word = reading.text[start:end], self.words[reading.candidates.originals[candidate]]
        if given.isupper() and len(given) > 1:
            return Edit(start, end, word.upper())
        return Edit(start, end, word.capitalize() if given[0].isupper() else word)


def _common_words(words: list[str], model: LanguageModel) -> list[str]:
    likeliest = (words[number] for number in np.argsort(-model.log_unigram, kind="stable"))
    plain = [w for w in likeliest if w.replace("'", "").isalpha() and len(w) <= LONGEST_WORD]
    return [word for word in plain if word[0] != "'"][:COMMON_WORDS]
