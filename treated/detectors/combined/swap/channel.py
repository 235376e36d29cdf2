"""A noisy-channel model of word substitution: which originals could a text's words have had?

The odds that the word w at a token position replaced the candidate original c are

    g = edit_rate * P(w | c) * P(the text with c) / P(the text)

P(w | c) comes from a lexicon, or is `typo_probability`. P(text) comes from the bigram model.
"""

from collections.abc import Callable, Container, Iterable, Mapping, Sequence, Set
from dataclasses import dataclass
from itertools import chain, repeat
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import NDArray
from rapidfuzz.distance import OSA

from treated.classifiers.base import Floats, Ints, Singles
from treated.data import lexicons
from treated.data.lexicons import NeighbourSearch
from treated.detectors.base import Repair, Suspect
from treated.detectors.combined.parameters import SwapParameters
from treated.detectors.combined.swap.language_model import (
    BOUNDARY,
    RESERVED,
    UNLISTED_RANK,
    UNSEEN,
    Corpus,
    LanguageModel,
    pair_keys,
    split_keys,
)
from treated.detectors.storage import read_fields, read_json, write_fields, write_json
from treated.lazy import cached_property
from treated.text import Edit, apply_edits, cased_like, token_columns


def _shortened(word: str) -> list[str]:
    return [word, *[word[:place] + word[place + 1 :] for place in range(len(word))]]


class Spelling:
    """Two words that are one edit apart share a form with at most one letter left out."""

    def __init__(
        self, numbers: Mapping[str, int], lengths: range, ordinary: Container[str] = ()
    ) -> None:
        """The `ordinary` words are never typos."""
        self._numbers, self._lengths, self._ordinary = numbers, lengths, ordinary

    @cached_property
    def _by_form(self) -> dict[str, tuple[str, ...]]:
        by_form: dict[str, tuple[str, ...]] = {}
        for word in self._numbers:
            for form in set(_shortened(word)):
                by_form[form] = (*by_form.get(form, ()), word)
        return by_form

    def near(self, word: str) -> tuple[int, ...]:
        """The words that a deletion, insertion, substitution or transposition turns into `word`."""
        if len(word) not in self._lengths or word in self._ordinary:
            return ()
        others = set(chain.from_iterable(filter(None, map(self._by_form.get, _shortened(word)))))
        near = [self._numbers[other] for other in others if OSA.distance(word, other) == 1]
        return tuple(sorted(near))


LEXICONS = ("wordnet", "counterfitted", "glove")
GLOVE_NEIGHBOURS = 30
GLOVE_SCALE, GLOVE_OFFSET = 2.0, 5  # P(neighbour | word) = 1 / (SCALE * (rank + OFFSET))
MOST_ORIGINALS, LEAST_LOG_ODDS = 12, -4  # which of a word's possible originals are kept

Replacements = dict[str, list[str]]  # a word, to the words that might be put in its place


def replacements(lexicon: str, originals: Sequence[str]) -> Replacements:
    if lexicon == "glove":
        return _glove_neighbours(originals)
    related: Callable[[str], Iterable[str] | None] = lexicons.wordnet_synonyms
    if lexicon == "counterfitted":
        related = lexicons.neighbour_table("counterfitted").get
    listed = {word: {other.lower() for other in related(word) or ()} - {word} for word in originals}
    return {word: sorted(others) for word, others in listed.items() if others}


def _glove_neighbours(originals: Sequence[str]) -> Replacements:
    glove = lexicons.glove()
    rows = {word: row for row, word in enumerate(glove.words)}
    known = [word for word in originals if word in rows]
    search = NeighbourSearch(glove.vectors, cosine=True)
    # Dropping the word beforehand would order ties differently, and so change fitted detectors.
    nearest = search.nearest([rows[w] for w in known], GLOVE_NEIGHBOURS + 1, own=True).tolist()
    return {
        word: [glove.words[row] for row in others if row != rows[word]]
        for word, others in zip(known, nearest, strict=True)
    }


@dataclass(frozen=True)
class SwapTable:
    """For each word w, the originals c that list it, with P(w | c) under each lexicon."""

    offsets: Ints  # the rows of w are offsets[w]:offsets[w + 1]
    originals: NDArray[np.int32]
    chances: Singles  # [rows, LEXICONS]

    @classmethod
    def build(
        cls, tables: Mapping[str, Replacements], numbers: Mapping[str, int], log_unigram: Singles
    ) -> Self:
        entries = [
            (numbers[other], numbers[word], LEXICONS.index(name), 1 / inverse)
            for name, table in tables.items()
            for word, others in table.items()
            for other, inverse in zip(
                others, _inverse_probabilities(name, len(others)), strict=True
            )
        ]
        columns = np.array(entries).reshape(-1, 4).T
        word, original, lexicon = columns[:3].astype(np.int64)
        keys, rows = np.unique(pair_keys(word, original), return_inverse=True)
        chances = np.zeros((len(keys), len(LEXICONS)))
        chances[rows, lexicon] = columns[3]
        word, original = split_keys(keys)

        odds = np.log(chances.sum(1)) + log_unigram[original] - log_unigram[word]
        order = np.lexsort((-odds, word))
        place = np.arange(len(order)) - np.searchsorted(word, word[order])
        kept = order[(place < MOST_ORIGINALS) & (odds[order] > LEAST_LOG_ODDS)]
        offsets = np.searchsorted(word[kept], np.arange(len(numbers) + 1))
        return cls(offsets, original[kept].astype(np.int32), chances[kept].astype(np.float32))

    def with_source(self, originals: Mapping[int, Sequence[int]], chance: float) -> Self:
        """With one more column of chances, and after each word's rows, those of its `originals`."""
        sizes = np.diff(self.offsets)
        added = np.repeat(list(originals), list(map(len, originals.values()))).astype(np.int64)
        words = np.concatenate([np.arange(len(sizes)).repeat(sizes), added])
        chances = np.pad(self.chances, [(0, len(added)), (0, 1)])
        chances[len(self.chances) :, -1] = chance
        listed = np.append(self.originals, np.fromiter(chain(*originals.values()), np.int32))
        order = words.argsort(kind="stable")
        offsets = words[order].searchsorted(np.arange(len(self.offsets)))
        return type(self)(offsets, listed[order], chances[order])

    def rows(self, words: Ints) -> tuple[Ints, Ints]:
        """Every row of every word, and for each row the place in `words` that it is for."""
        starts = self.offsets[words]
        sizes = self.offsets[words + 1] - starts
        owners = np.arange(len(words)).repeat(sizes)
        return np.arange(len(owners)) + (starts - sizes.cumsum() + sizes).repeat(sizes), owners


def _inverse_probabilities(lexicon: str, size: int) -> list[float]:
    """For each listed word. GloVe's near neighbours are likelier than its far ones."""
    if lexicon == "glove":
        return [GLOVE_SCALE * (rank + GLOVE_OFFSET) for rank in range(size)]
    return [size] * size


def describe_lexicons(allowed: Sequence[str]) -> str:
    """A detector's `variant`: empty if it had every lexicon."""
    had = [name for name in LEXICONS if name in allowed]
    missing = [name for name in LEXICONS if name not in allowed]
    if not missing:
        return ""
    return f"fitted with {' and '.join(had) or 'no lexicon'}, without {' or '.join(missing)}"


@dataclass(frozen=True)
class Tokens:
    """Several texts end to end, each between two boundaries of its own."""

    spelt: list[str]
    stream: Ints  # word numbers
    spans: Ints  # [tokens, 2], in the characters of the token's own text
    bounds: Ints  # text i is stream[bounds[i]:bounds[i + 1]]
    rows: Ints  # the text of each token

    @classmethod
    def read(cls, texts: Sequence[str], numbers: Mapping[str, int], as_typed: bool) -> Self:
        boundary = RESERVED[BOUNDARY]
        spelt, starts, ends, bounds = [], [], [], [0]
        for text in texts:
            words, own_starts, own_ends = token_columns(text, as_typed)
            spelt += [boundary, *words, boundary]
            starts += [0, *own_starts, 0]
            ends += [0, *own_ends, 0]
            bounds.append(len(spelt))
        size, limits = len(spelt), np.array(bounds)
        stream = np.fromiter(map(numbers.get, spelt, repeat(UNSEEN)), np.int64, size)
        spans = np.fromiter(starts + ends, np.int64, 2 * size).reshape(2, size).T
        return cls(
            spelt, stream, spans, limits, np.arange(len(texts)).repeat(limits[1:] - limits[:-1])
        )


@dataclass(frozen=True)
class Positions:
    """Words, hyphenated words, and words split by a space, text after text."""

    first: Ints  # a position's tokens are stream[first:after]
    after: Ints
    spans: Ints  # [positions, 2], in characters
    words: Ints
    rows: Ints  # the text of each


class PositionFinder:
    def __init__(
        self, numbers: Mapping[str, int], common: Mapping[str, int], function_words: Sequence[str]
    ) -> None:
        self._numbers, self._common = numbers, common
        self.is_suspectable = np.array([word[0].isalnum() for word in numbers])
        self.is_suspectable[[numbers[word] for word in function_words]] = False
        self.is_suspectable[UNSEEN] = True
        cuts = [(word, at) for word in common for at in range(1, len(word))]
        self._may_begin = self._marked({word[:at] for word, at in cuts})
        self._may_end = self._marked({word[at:] for word, at in cuts})

    def _marked(self, parts: Set[str]) -> np.ndarray:
        marked = np.zeros(len(self._numbers), dtype=bool)
        marked[[UNSEEN, *(self._numbers.get(part, UNSEEN) for part in parts)]] = True
        return marked

    def __call__(self, tokens: Tokens) -> Positions:
        single = self.is_suspectable[tokens.stream].nonzero()[0]
        first, after, words = single, single + 1, tokens.stream[single]
        if joined := sorted(self._hyphenated(tokens) + self._split(tokens)):
            columns = np.concatenate([[first, after, words], np.array(joined).T], axis=1)
            first, after, words = columns[:, tokens.rows[columns[0]].argsort(kind="stable")]
        spans = np.array([tokens.spans[first, 0], tokens.spans[after - 1, 1]]).T
        return Positions(first, after, spans, words, tokens.rows[first])

    def _hyphenated(self, tokens: Tokens) -> list[tuple[int, int, int]]:
        numbers, spelt, spans = self._numbers, tokens.spelt, tokens.spans
        found = []
        for at in (tokens.stream == numbers.get("-", UNSEEN)).nonzero()[0].tolist():
            whole = "".join(spelt[at - 1 : at + 2])
            is_word = spelt[at] == "-" and whole in numbers
            if is_word and spans[at + 1, 1] - spans[at - 1, 0] == len(whole):
                found.append((at - 1, at + 2, numbers[whole]))
        return found

    def _split(self, tokens: Tokens) -> list[tuple[int, int, int]]:
        spelt, common = tokens.spelt, self._common
        possible = self._may_begin[tokens.stream[:-1]] & self._may_end[tokens.stream[1:]]
        return [
            (at, at + 2, common[whole])
            for at in possible.nonzero()[0].tolist()
            if (whole := spelt[at] + spelt[at + 1]) in common
        ]


SOURCES = (*LEXICONS, "typo")
_SOURCES = "swaps-and-typos.safetensors"
FUNCTION_WORDS = 150  # stop words among this many of the likeliest words are never suspected
TRUSTED_RANKS, TAIL_RANK = 20_000, 45_000  # later words of the list all count as equally rare


@dataclass(frozen=True)
class Candidates:
    positions: Ints  # an index into the `Positions`
    originals: Ints
    odds: Floats  # g, [candidates, SOURCES]

    def without(self, source: str, negligible_odds: float) -> "Candidates":
        odds = self.odds * [name != source for name in SOURCES]
        kept = odds.sum(1) > negligible_odds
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
        parameters: SwapParameters,
        ordinary: Container[str] = (),
        sources: SwapTable | None = None,
    ) -> None:
        """`sources` is `swaps` with the typos, which take long to find."""
        self.words, self.function_words = words, function_words
        self.language_model, self.swaps = model, swaps
        self.numbers = {word: number for number, word in enumerate(words)}
        self.parameters = p = parameters
        common = {word: self.numbers[word] for word in _common_words(words, model, p)}
        self._spelling = Spelling(common, range(p.shortest_typo, p.longest_word + 1), ordinary)
        self._positions = PositionFinder(self.numbers, common, function_words)
        is_rare = model.log_unigram < p.typo_log_probability
        self._unseen_is_rare = is_rare[UNSEEN]
        self._sources = sources or swaps.with_source(self._typos(is_rare), p.typo_probability)
        self._totals = p.edit_rate * self._sources.chances.sum(1, dtype=np.float64)

    def _typos(self, is_rare: NDArray[np.bool_]) -> dict[int, tuple[int, ...]]:
        return {
            number: near
            for number in is_rare.nonzero()[0].tolist()
            if "-" not in self.words[number] and (near := self._spelling.near(self.words[number]))
        }

    @classmethod
    def fit(
        cls,
        corpus: Corpus,
        allowed: Sequence[str],
        parameters: SwapParameters,
        ordinary: Container[str] = (),
    ) -> tuple[Self, dict[str, Replacements]]:
        """Also returns the lexicons' own tables, which are not stored."""
        from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

        listed = lexicons.glove().words if "glove" in allowed else []
        # A list sorted by a data set's own counts would otherwise tell of single test texts.
        ranks = {w: r if r < TRUSTED_RANKS else TAIL_RANK for r, w in enumerate(listed)}

        def model_of(words: list[str]) -> LanguageModel:
            places = np.array([ranks.get(word, UNLISTED_RANK) for word in words])
            return LanguageModel.fit(corpus, places)

        words = list(dict.fromkeys([*corpus.words, *listed]))
        common = _common_words(words, model_of(words), parameters)
        tables = {name: replacements(name, common) for name in LEXICONS if name in allowed}
        swapped_in = (w for table in tables.values() for others in table.values() for w in others)
        words = list(dict.fromkeys([*words, *swapped_in]))
        model = model_of(words)
        swaps = SwapTable.build(tables, {w: n for n, w in enumerate(words)}, model.log_unigram)
        function_words = [word for word in common[:FUNCTION_WORDS] if word in ENGLISH_STOP_WORDS]
        return cls(words, function_words, model, swaps, parameters, ordinary), tables

    def content_words(self) -> list[str]:
        """The words that an attack might put in, the likeliest first."""
        order = np.argsort(-self.language_model.log_unigram, kind="stable")
        suspectable = order[self._positions.is_suspectable[order]]
        return [self.words[n] for n in suspectable if self.words[n].isalnum()]

    def tokens(self, texts: Sequence[str]) -> Tokens:
        return Tokens.read(texts, self.numbers, self.parameters.as_typed)

    def encode(self, texts: Sequence[str]) -> EncodedTexts:
        """Number the words of `texts`, and find their token positions and candidates."""
        tokens, p = self.tokens(texts), self.parameters
        stream, positions = tokens.stream, self._positions(tokens)
        steps = self.language_model.log_next(stream[:-1], stream[1:])

        # A split word has one original, the whole word, so it takes no rows of the table.
        rows, listed = self._sources.rows(
            np.where(positions.after - positions.first == 2, UNSEEN, positions.words)
        )
        misspelt, spellings = self._unlisted_typos(positions, tokens.spelt)
        owners = np.concatenate([listed, misspelt])
        originals = np.concatenate([self._sources.originals.take(rows), spellings], dtype=np.int64)
        totals = np.full(len(owners), p.edit_rate * p.typo_probability)
        totals[: len(rows)] = self._totals.take(rows)

        so_far = np.concatenate([[0], steps.cumsum(dtype=np.float64)])
        as_given = so_far[positions.after] - so_far[positions.first - 1]
        left, right = stream[positions.first - 1][owners], stream[positions.after][owners]
        ratios = np.exp(self.language_model.log_between(left, originals, right) - as_given[owners])
        kept = (ratios * totals > p.negligible_odds).nonzero()[0]
        from_table = kept.searchsorted(len(rows))
        chances = np.zeros((len(kept), len(SOURCES)))
        chances[:from_table] = self._sources.chances.take(rows[kept[:from_table]], axis=0)
        chances[from_table:, -1] = p.typo_probability
        odds = p.edit_rate * ratios[kept, None] * chances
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
        write_json(folder / "words.json", {"all": self.words, "function": self.function_words})
        write_fields(folder / "language-model.safetensors", self.language_model)
        write_fields(folder / "swaps.safetensors", self.swaps)
        write_fields(folder / _SOURCES, self._sources)

    @classmethod
    def load(cls, folder: Path, parameters: SwapParameters, ordinary: Container[str] = ()) -> Self:
        words = read_json(folder / "words.json")
        model = read_fields(folder / "language-model.safetensors", LanguageModel)
        swaps = read_fields(folder / "swaps.safetensors", SwapTable)
        stored = folder / _SOURCES
        sources = read_fields(stored, SwapTable) if stored.exists() else None
        return cls(words["all"], words["function"], model, swaps, parameters, ordinary, sources)


def _common_words(words: list[str], model: LanguageModel, p: SwapParameters) -> list[str]:
    likeliest = (words[number] for number in np.argsort(-model.log_unigram, kind="stable"))
    plain = [w for w in likeliest if w.replace("'", "").isalpha() and len(w) <= p.longest_word]
    return [word for word in plain if word[0] != "'"][: p.common_words]


def without_overlaps(edits: Iterable[Edit]) -> list[Edit]:
    """In text order; of edits that overlap, the one given first is kept."""
    kept: list[Edit] = []
    for edit in edits:
        if all(edit.end <= other.start or other.end <= edit.start for other in kept):
            kept.append(edit)
    return sorted(kept)


def repair_by(text: str, label: str | int, edits: Sequence[Edit], unknown_token: str) -> Repair:
    """An edit to the unknown token marks a suspect whose original is unknown: its word stays."""
    suspects = tuple(
        Suspect(text[start:end], start, end, None if original == unknown_token else original)
        for start, end, original in edits
    )
    known = [edit for edit in edits if edit.replacement != unknown_token]
    return Repair(label, apply_edits(text, known), suspects)
