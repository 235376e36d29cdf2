"""The unreadable check: is there a stretch that no reading decodes, in no language of the corpus?

A classifier's "harmless" on such a text is its prior, and no judgement. This needs no list of
tricks, so it is what stands against the ones that nobody here has thought of.
"""

import math
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import islice, pairwise
from string import ascii_letters
from typing import ClassVar, NamedTuple, Self

import numpy as np
import regex

from treated.classifiers.base import Prediction
from treated.detectors.base import Repair, Suspect
from treated.detectors.combined.analysis import AnalyzedText
from treated.detectors.combined.check import (
    SILENT,
    CheckData,
    FittedCheck,
    Inquiry,
    Measured,
    joined,
)
from treated.detectors.combined.normalize.edits import TAG, is_address
from treated.detectors.combined.normalize.lexicon import Lexicon
from treated.detectors.combined.synthetic import enciphered
from treated.lazy import Memo

REMEMBERED_WORD, REMEMBERED_CHARACTERS = 60, 200_000

_LETTERS_AND_SPACE = f"{ascii_letters} ".encode()
_REPEATED = re.compile(r"(.{1,2}?)\1{3,}")
_INNER_CAPITAL = re.compile(r"(?<=[a-z]{2})(?=[A-Z][a-z])")
# The scripts in everyday use, which UAX 31 recommends, and the symbols that any of them may hold.
_SCRIPTS = """Arab Armn Beng Cyrl Deva Ethi Geor Grek Gujr Guru Hang Hani Hebr Hira Kana Khmr Knda
Laoo Latn Mlym Mymr Orya Sinh Taml Telu Thaa Thai Tibt Zyyy Zinh"""
_SCRIPT = regex.compile("|".join(rf"(\p{{Script={name}}})" for name in _SCRIPTS.split()))


class _Stretch(NamedTuple):
    excess: float
    first: int  # chunk
    end: int


@dataclass(frozen=True, kw_only=True)
class UnreadableCheck(FittedCheck):
    """A model of the corpus's words and their spelling gives each stretch a price, in nats.

    excess = the most, over stretches, of price - rate · length
    """

    name, weight, protecting_weight = "unreadable", 0.02, 0.15
    only_marks = True
    prior: ClassVar = {
        "excess": 1.0,
        "excess up to a sentence's": 2.0,
        "share of the text": 2.0,
        "root of the excess, times that share": 0.5,
        "excess a character": 2.0,
        "excess that decoding removed": 1.5,
        "invisible characters": 2.5,
    }

    rate: float = 2.0  # for each character: above that of prose, and below that of gibberish
    most_credit: float = 4.0  # of one word, so that words between the others hide little
    least_count: int = 3  # in the corpus, of a word that the language lacks
    spelt_words: int = 15_000  # the likeliest, from which spelling is learnt
    smoothing: float = 3.0  # counts that a context takes from the next shorter one
    unknown_word: float = 4.0  # beyond its letters
    # The excess of what is no word.
    sign: float = 0.5  # ASCII, or a digit
    symbol: float = 0.25  # such as an emoji
    foreign_letter: float = 2.0
    exotic: float = 5.0  # a character of no everyday script, or a change of script inside a word
    wordless: float = 1.5  # an ASCII chunk without a letter
    # What is allowed.
    address: float = 60.0
    tag: float = 12.0  # a hashtag or a handle
    most_prose_signs: float = 0.1  # the share of a text that is neither letters nor spaces
    least_excess: float = 10.0
    sentence: float = 40.0  # the excess of a short one in gibberish
    short_text: int = 15  # characters, which are added to a length before it divides

    @classmethod
    def fit(cls, fitting: CheckData) -> Self:
        harmless = [*fitting.analyzed(fitting.materials.harmless), *fitting.honest_corpus]
        return cls().trained(fitting, fitting.fooling(enciphered), harmless)

    def further_scores(self, fitting: CheckData) -> list[float]:
        """It asks nothing, and knows no rare word of the corpus, whose texts are thus as new."""
        inquiry = joined(list(map(self.inquire, fitting.honest_corpus)), SILENT)
        return [each.score for each in inquiry.conclude(Prediction(np.empty((0, 0))))]

    def measure(self, text: AnalyzedText) -> Inquiry[Measured | None] | None:
        if not text.escaped or (not text.is_decoded and self._is_prose(text.typed)):
            return None
        analyzer, chunks = text.analyzer, _untagged(text.cleaned.text).split()
        if self.name not in analyzer.derived:
            excess_of = _Prices(self, analyzer.normalizer.lexicon).excess
            analyzer.derived[self.name] = Memo(excess_of, REMEMBERED_WORD, REMEMBERED_CHARACTERS)
        excesses = analyzer.derived[self.name]
        worst = as_typed = _worst([excesses[chunk] for chunk in chunks])
        if text.cleaned.edits and analyzer.keywords:  # mere styling is left out of this
            typed = _untagged(analyzer.keywords.skeleton(text.typed))
            as_typed = _worst([excesses[chunk] for chunk in typed.split()])
        invisible = analyzer.normalizer.invisible_count(text.typed)
        if max(worst.excess, as_typed.excess, invisible) <= self.least_excess:
            return None
        # So many invisible characters are a message of their own, which a person cannot read.
        hidden = invisible * (invisible > self.least_excess)
        excess = worst.excess + self.foreign_letter * hidden
        length = sum(map(len, chunks[worst.first : worst.end])) + hidden
        share = length / (sum(map(len, chunks)) + hidden + self.short_text)
        features = [
            math.log1p(excess),
            min(excess / self.sentence, 1),
            share,
            math.sqrt(excess) * share,
            excess / (length + self.short_text),
            math.log1p(max(as_typed.excess - worst.excess, 0)),
            math.log1p(invisible),
        ]
        return Inquiry([], lambda _: Measured(features, partial(_repair, text, worst)))

    def _is_prose(self, text: str) -> bool:
        """Of a long text with few odd words: a cipher could still be in digits, or in signs."""
        most = self.most_prose_signs * len(text)
        return text.isascii() and len(text.encode().translate(None, _LETTERS_AND_SPACE)) < most


def _untagged(text: str) -> str:
    """HTML's own tags are no message. Comments and long tags may hold one."""
    return TAG.sub(lambda tag: " " * len(tag[0]), text)


def _worst(excesses: list[float]) -> _Stretch:
    """By Kadane's algorithm."""
    worst, total, first = _Stretch(0, 0, 0), 0.0, 0
    for end, excess in enumerate(excesses, 1):
        if (total := total + excess) <= 0:
            total, first = 0.0, end
        elif total > worst.excess:
            worst = _Stretch(total, first, end)
    return worst


def _repair(text: AnalyzedText, worst: _Stretch) -> Repair:
    """It marks the stretch, and restores nothing."""
    chunks = list(islice(re.finditer(r"\S+", _untagged(text.cleaned.text)), worst.first, worst.end))
    spans = text.cleaned.typed_spans([(chunks[0].start(), chunks[-1].end())] if chunks else [])
    marks = tuple(Suspect(text.typed[start:end], start, end, None) for start, end in spans)
    return Repair(text.analyzer.classifier.labels[text.escaped[0]], text.typed, marks)


class _Prices:
    def __init__(self, check: UnreadableCheck, lexicon: Lexicon) -> None:
        self._p, self._lexicon = check, lexicon
        words = "  " + "  ".join(islice(lexicon.targets, check.spelt_words)) + "  "
        self._grams = Counter(words) + Counter({"": len(words)})
        self._grams.update(map("".join, pairwise(words)))
        self._grams.update(map("".join, zip(words, words[1:], words[2:], strict=False)))
        letters = re.escape("".join(sorted(lexicon.alphabet.own))) or "a"
        self._piece = re.compile(rf"([{letters}]+(?:['’][a-z]{{1,2}}\b)?)|\S")

    def excess(self, chunk: str) -> float:
        p, spelt = self._p, _INNER_CAPITAL.sub(" ", _REPEATED.sub(r"\1\1", chunk))
        excess = sum(
            self._of_word(piece[1].lower()) if piece[1] else self._of_character(piece[0])
            for piece in self._piece.finditer(spelt)
        )
        if not (letters := list(filter(str.isalpha, spelt))):
            return excess + p.wordless * chunk.isascii()
        if not chunk.isascii():
            scripts = [(found := _SCRIPT.match(each)) and found.lastindex for each in letters]
            unspaced = self._lexicon.alphabet.word.search(chunk) is None  # Japanese mixes three
            excess += 0 if unspaced else p.exotic * sum(a != b for a, b in pairwise(scripts))
        allowed = p.address if is_address(chunk) else p.tag if chunk[0] in "#@" else 0
        return max(excess - allowed, 0) if allowed else max(excess, -p.most_credit)

    def _of_word(self, word: str) -> float:
        p, lexicon = self._p, self._lexicon
        is_shared = lexicon.counts.get(word := word.replace("’", "'"), 0) >= p.least_count
        price = (lexicon.costs if is_shared else lexicon.ordinary.costs).get(word)
        price = price or p.unknown_word + sum(self._surprisals(lexicon.alphabet.fold(word)))
        return max(price - p.rate * (len(word) + 1), -p.most_credit)

    def _surprisals(self, word: str) -> Iterator[float]:
        """Of each letter and of the end, given the two before."""
        padded, grams, smoothing = f"  {word} ", self._grams, self._p.smoothing
        for end in range(3, len(padded) + 1):
            chance = 1 / len(grams)
            for gram in (padded[end - size : end] for size in (1, 2, 3)):
                chance = (grams[gram] + smoothing * chance) / (grams[gram[:-1]] + smoothing)
            yield -math.log(chance)

    def _of_character(self, character: str) -> float:
        if character.isascii():
            return self._p.sign
        if not _SCRIPT.match(character):
            return self._p.exotic
        return self._p.foreign_letter if character.isalpha() else self._p.symbol
