"""The words that may have stood where a text's words stand, and their odds."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from treated.data import lexicons
from treated.detectors.restoration.corpus import BOUNDARY, UNSEEN, Corpus
from treated.detectors.restoration.language_model import UNLISTED_RANK, LanguageModel, Singles
from treated.detectors.restoration.pairs import Ints
from treated.detectors.restoration.spelling import LONGEST_WORD, Spelling
from treated.detectors.restoration.swaps import LEXICONS, Replacements, SwapTable, replacements
from treated.text import Edit, tokens

SOURCES = (*LEXICONS, "typo")
TYPO_CHANCE = 0.05
COMMON_WORDS = 8_000  # only this many of the likeliest words are taken for originals
RARE = -9.0  # a word whose log probability is below this may be a typo


@dataclass(frozen=True)
class Reading:
    """A text's sites, and the candidate originals of each.

    A site is a word, a hyphenated word, or two tokens that make a word when they are joined.
    """

    text: str
    stream: Ints  # word numbers, between two boundaries
    steps: Singles  # steps[i] is log P(stream[i + 1] | stream[i])
    # For each site:
    first: Ints  # its tokens are stream[first:after]
    after: Ints
    spans: Ints  # [sites, 2], in characters
    words: Ints
    # For each candidate:
    sites: Ints
    originals: Ints
    chances: Singles  # P(the site's word | the original), [candidates, SOURCES]
    log_ratios: Singles  # log P(the text with the original) - log P(the text)


class Originals:
    def __init__(self, words: list[str], model: LanguageModel, swaps: SwapTable) -> None:
        self.words, self.model, self.swaps = words, model, swaps
        self.numbers = {word: number for number, word in enumerate(words)}
        self._common = {word: self.numbers[word] for word in _common_words(words, model)}
        self._spelling = Spelling(self._common)
        self._is_word = np.array([word[0].isalnum() for word in words])
        self._is_word[UNSEEN] = True

    @classmethod
    def fit(cls, corpus: Corpus, allowed: Sequence[str]) -> tuple[Self, dict[str, Replacements]]:
        """Also returns the lexicons' own tables, which are not stored."""
        listed = lexicons.glove().words if "glove" in allowed else []
        ranks = {word: rank for rank, word in enumerate(listed)}
        pairs = corpus.distinct_pairs()

        def model_of(words: list[str]) -> LanguageModel:
            return LanguageModel.fit(pairs, np.array([ranks.get(w, UNLISTED_RANK) for w in words]))

        words = list(dict.fromkeys([*corpus.words, *listed]))
        common = _common_words(words, model_of(words))
        tables = {name: replacements(name, common) for name in LEXICONS if name in allowed}
        swapped_in = (w for table in tables.values() for others in table.values() for w in others)
        words = list(dict.fromkeys([*words, *swapped_in]))
        model = model_of(words)
        numbers = {word: number for number, word in enumerate(words)}
        return cls(words, model, SwapTable.build(tables, numbers, model.log_unigram)), tables

    def read(self, text: str) -> Reading:
        found = list(tokens(text))
        spelt = ["", *(token.word for token in found), ""]
        stream = np.array([BOUNDARY, *(self.numbers.get(t.word, UNSEEN) for t in found), BOUNDARY])
        starts = np.array([0, *(token.start for token in found), 0])
        ends = np.array([0, *(token.end for token in found), 0])

        single = np.flatnonzero(self._is_word[stream])
        rare = self.model.log_unigram[stream] < RARE
        joined = self._joined(spelt, rare, starts, ends)
        first = np.concatenate([single, joined[:, 0]])
        after = np.concatenate([single + 1, joined[:, 1]])
        words = np.concatenate([stream[single], joined[:, 2]])

        rows, sites = self.swaps.rows(np.where(after - first == 2, UNSEEN, words))
        typos = [
            (site, original)
            for site, place in enumerate(single.tolist())
            if rare[place]
            for original in self._spelling.near(spelt[place])
        ]
        typos += [(site, words[site]) for site in np.flatnonzero(after - first == 2)]
        typo_sites, typo_originals = np.array(typos, dtype=np.int64).reshape(-1, 2).T
        chances = np.zeros((len(rows) + len(typos), len(SOURCES)), dtype=np.float32)
        chances[: len(rows), :-1] = self.swaps.chances[rows]
        chances[len(rows) :, -1] = TYPO_CHANCE
        sites = np.concatenate([sites, typo_sites])
        originals = np.concatenate([self.swaps.originals[rows], typo_originals])

        steps = self.model.log_next(stream[:-1], stream[1:])
        so_far = np.concatenate([[0], np.cumsum(steps, dtype=np.float64)])
        log_ratios = (
            self.model.log_next(stream[first - 1][sites], originals)
            + self.model.log_next(originals, stream[after][sites])
            - (so_far[after] - so_far[first - 1])[sites]
        )
        spans = np.stack([starts[first], ends[after - 1]], axis=1)
        return Reading(
            text, stream, steps, first, after, spans, words, sites, originals, chances, log_ratios
        )

    def _joined(self, spelt: list[str], rare: NDArray[np.bool_], starts: Ints, ends: Ints) -> Ints:
        """(first, after, word) for listed hyphenated words, and for words split by a space."""
        sites = []
        for place in range(1, len(spelt) - 2):
            if spelt[place + 1] == "-":
                whole = f"{spelt[place]}-{spelt[place + 2]}"
                if whole in self.numbers and ends[place + 2] - starts[place] == len(whole):
                    sites.append((place, place + 3, self.numbers[whole]))
            elif (whole := spelt[place] + spelt[place + 1]) in self._common:
                sites.append((place, place + 2, self._common[whole]))
        return np.array(sites, dtype=np.int64).reshape(-1, 3)

    def edits(self, reading: Reading, candidates: Ints) -> list[Edit]:
        """The edits that put each candidate back, capitalised like the word that it replaces."""
        spans = reading.spans[reading.sites[candidates]].tolist()
        return [
            Edit(start, end, _cased(self.words[original], reading.text[start:end]))
            for (start, end), original in zip(
                spans, reading.originals[candidates].tolist(), strict=True
            )
        ]


def _cased(word: str, like: str) -> str:
    if like.isupper() and len(like) > 1:
        return word.upper()
    return word.capitalize() if like[0].isupper() else word


def _common_words(words: list[str], model: LanguageModel) -> list[str]:
    likeliest = (words[number] for number in np.argsort(-model.log_unigram, kind="stable"))
    plain = [w for w in likeliest if w.replace("'", "").isalpha() and len(w) <= LONGEST_WORD]
    return [word for word in plain if word[0] != "'"][:COMMON_WORDS]
