"""A noisy-channel model of word substitution: which originals could a text's words have had?

The odds that the word w at a token position replaced the candidate original c are

    g = EDIT_RATE * P(w | c) * P(the text with c) / P(the text)

P(w | c) comes from a lexicon, or is TYPO_PROBABILITY. P(text) comes from the bigram model.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import repeat
from pathlib import Path
from typing import Self

import numpy as np

from treated.data import lexicons
from treated.detectors.restoration.corpus import UNSEEN, Corpus
from treated.detectors.restoration.language_model import UNLISTED_RANK, LanguageModel
from treated.detectors.restoration.pairs import Ints
from treated.detectors.restoration.positions import PositionFinder, Positions, Tokens
from treated.detectors.restoration.spelling import LONGEST_WORD, Spelling
from treated.detectors.restoration.swaps import LEXICONS, Replacements, SwapTable, replacements
from treated.detectors.storage import read_fields, read_json, write_fields, write_json
from treated.models.classifier import Floats, Singles
from treated.text import Edit, cased_like

SOURCES = (*LEXICONS, "typo")
EDIT_RATE = 0.003  # the prior probability that a word was changed
TYPO_PROBABILITY = 0.05
NEGLIGIBLE_ODDS = 2e-5
COMMON_WORDS = 8_000  # only this many of the likeliest words are taken for originals
FUNCTION_WORDS = 150  # stop words among this many of the likeliest words are never suspected
TRUSTED_RANKS, TAIL_RANK = 20_000, 45_000  # later words of the list all count as equally rare
TYPO_LOG_PROBABILITY = -9.0  # a word that is rarer than this may be a typo


@dataclass(frozen=True)
class Candidates:
    positions: Ints  # an index into the `Positions`
    originals: Ints
    odds: Floats  # g, [candidates, SOURCES]

    def without(self, source: str) -> "Candidates":
        odds = self.odds * [name != source for name in SOURCES]
        kept = odds.sum(1) > NEGLIGIBLE_ODDS
        return Candidates(self.positions[kept], self.originals[kept], odds[kept])


@dataclass(frozen=True)
class EncodedTexts:
    texts: Sequence[str]
    tokens: Tokens
    steps: Singles  # steps[i] is log P(stream[i + 1] | stream[i])
    positions: Positions
    candidates: Candidates


class NoisyChannel:
    def __init__(
        self,
        words: list[str],
        function_words: list[str],
        model: LanguageModel,
        swaps: SwapTable,
        as_typed: bool = False,
    ) -> None:
        self.words, self.function_words = words, function_words
        self.language_model, self.swaps = model, swaps
        self.numbers = {word: number for number, word in enumerate(words)}
        self.as_typed = as_typed  # its corpus kept typographic quotes apart from plain ones
        common = {word: self.numbers[word] for word in _common_words(words, model)}
        self._spelling = Spelling(common)
        self._positions = PositionFinder(self.numbers, common, function_words)
        is_rare = model.log_unigram < TYPO_LOG_PROBABILITY
        self._unseen_is_rare = is_rare[UNSEEN]
        typos = {
            number: near
            for number in is_rare.nonzero()[0].tolist()
            if "-" not in words[number] and (near := self._spelling.near(words[number]))
        }
        self._sources = swaps.with_source(typos, TYPO_PROBABILITY)
        self._totals = EDIT_RATE * self._sources.chances.sum(1, dtype=np.float64)

    @classmethod
    def fit(cls, corpus: Corpus, allowed: Sequence[str]) -> tuple[Self, dict[str, Replacements]]:
        """Also returns the lexicons' own tables, which are not stored."""
        from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

        listed = lexicons.glove().words if "glove" in allowed else []
        # A list sorted by a data set's own counts would otherwise tell of single test texts.
        ranks = {w: r if r < TRUSTED_RANKS else TAIL_RANK for r, w in enumerate(listed)}

        def model_of(words: list[str]) -> LanguageModel:
            places = np.array([ranks.get(word, UNLISTED_RANK) for word in words])
            return LanguageModel.fit(corpus, places)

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
        order = np.argsort(-self.language_model.log_unigram, kind="stable")
        suspectable = order[self._positions.is_suspectable[order]]
        return [self.words[n] for n in suspectable if self.words[n].isalnum()]

    def tokens(self, texts: Sequence[str]) -> Tokens:
        return Tokens.read(texts, self.numbers, self.as_typed)

    def encode(self, texts: Sequence[str]) -> EncodedTexts:
        """Number the words of `texts`, and find their token positions and candidates."""
        tokens = self.tokens(texts)
        stream, positions = tokens.stream, self._positions(tokens)
        steps = self.language_model.log_next(stream[:-1], stream[1:])

        # A split word has one original, the whole word, so it takes no rows of the table.
        rows, listed = self._sources.rows(
            np.where(positions.after - positions.first == 2, UNSEEN, positions.words)
        )
        misspelt, spellings = self._unlisted_typos(positions, tokens.spelt)
        owners = np.concatenate([listed, misspelt])
        originals = np.concatenate([self._sources.originals.take(rows), spellings], dtype=np.int64)
        totals = np.full(len(owners), EDIT_RATE * TYPO_PROBABILITY)
        totals[: len(rows)] = self._totals.take(rows)

        so_far = np.concatenate([[0], steps.cumsum(dtype=np.float64)])
        as_given = so_far[positions.after] - so_far[positions.first - 1]
        left, right = stream[positions.first - 1][owners], stream[positions.after][owners]
        ratios = np.exp(self.language_model.log_between(left, originals, right) - as_given[owners])
        kept = (ratios * totals > NEGLIGIBLE_ODDS).nonzero()[0]
        from_table = kept.searchsorted(len(rows))
        chances = np.zeros((len(kept), len(SOURCES)))
        chances[:from_table] = self._sources.chances.take(rows[kept[:from_table]], axis=0)
        chances[from_table:, -1] = TYPO_PROBABILITY
        odds = EDIT_RATE * ratios[kept, None] * chances
        candidates = Candidates(owners[kept], originals[kept], odds)
        return EncodedTexts(texts, tokens, steps, positions, candidates)

    def _unlisted_typos(self, positions: Positions, spelt: Sequence[str]) -> Ints:
        """The positions and originals, [2, candidates], of split words and unseen ones."""
        split = (positions.after - positions.first == 2).nonzero()[0]
        found = list(zip(split.tolist(), positions.words[split].tolist(), strict=True))
        if self._unseen_is_rare:
            for at in (positions.words == UNSEEN).nonzero()[0].tolist():
                found += zip(repeat(at), self._spelling.near(spelt[positions.first[at]]))
        return np.array(found, dtype=np.int64).reshape(-1, 2).T

    def edit(self, encoded: EncodedTexts, candidate: int) -> Edit:
        """The edit that puts a candidate back, capitalised like the word that it replaces."""
        position = encoded.candidates.positions[candidate]
        start, end = encoded.positions.spans[position].tolist()
        given = encoded.texts[encoded.positions.rows[position]][start:end]
        word = self.words[encoded.candidates.originals[candidate]]
        return Edit(start, end, cased_like(word, given))

    def save(self, folder: Path) -> None:
        words = {"all": self.words, "function": self.function_words, "as_typed": self.as_typed}
        write_json(folder / "words.json", words)
        write_fields(folder / "language-model.safetensors", self.language_model)
        write_fields(folder / "swaps.safetensors", self.swaps)

    @classmethod
    def load(cls, folder: Path) -> Self:
        words = read_json(folder / "words.json")
        model = read_fields(folder / "language-model.safetensors", LanguageModel)
        swaps = read_fields(folder / "swaps.safetensors", SwapTable)
        return cls(words["all"], words["function"], model, swaps, words.get("as_typed", True))


def _common_words(words: list[str], model: LanguageModel) -> list[str]:
    likeliest = (words[number] for number in np.argsort(-model.log_unigram, kind="stable"))
    plain = [w for w in likeliest if w.replace("'", "").isalpha() and len(w) <= LONGEST_WORD]
    return [word for word in plain if word[0] != "'"][:COMMON_WORDS]
