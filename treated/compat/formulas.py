"""The hand-made formulas of `combined` up to version 7. Nothing fits them any more."""

import html
import math
import re
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from statistics import fmean
from urllib.parse import unquote

import numpy as np

from treated.classifiers.base import Floats, Ints, Prediction
from treated.detectors.combined.analysis import AnalyzedText, WordTable, word_pattern
from treated.detectors.combined.check import SILENT, Check, Finding, Inquiry
from treated.detectors.combined.disguise import Candidate, best_repair, candidates, surprise_of
from treated.detectors.combined.normalize.edits import outside_addresses
from treated.detectors.combined.normalize.script import Script
from treated.detectors.combined.padding import Parts, stretch_sums
from treated.text import Edit

# Other tags, such as <br>, end a word.
_INLINE = "a|b|big|em|font|i|mark|s|small|span|strong|sub|sup|tt|u|wbr"
_TAG = rf"<(?:/?(?i:{_INLINE})\b|!--)[^<>]{{0,200}}>"
_ESCAPE = r"&#?\w{2,24};|(?<!\d)(?:%[0-9A-Fa-f]{2})++"
_MARKUP = re.compile(f"{_TAG}|{_ESCAPE}")
_LETTER = rf"(?:[^\W\d_]|{_ESCAPE})"
_WORD = re.compile(rf"{_LETTER}(?:(?:{_TAG})*+{_LETTER})*+")


def markup(text: str, script: Script) -> list[Edit]:
    """Mend words that a browser shows whole, but that hold tags or escapes: `fr<b></b>&#101;e`.

    Tags around a word and escaped signs, such as `&amp;`, hide nothing, and stay.
    """
    if not _MARKUP.search(text):
        return []
    edits = [
        Edit(*word.span(), shown)
        for word in _WORD.finditer(text)
        if (shown := _MARKUP.sub(_shown, word[0])) != word[0]
    ]
    return edits and outside_addresses(text, edits)


def _shown(found: re.Match[str]) -> str:
    if found[0].startswith("<"):
        return ""
    decoded = html.unescape(unquote(found[0]))
    # Letters, marks and invisible characters; the next pass drops the last two.
    in_word = all(unicodedata.category(each).startswith(("L", "M", "Cf")) for each in decoded)
    return decoded if in_word else found[0]


@dataclass(frozen=True)
class DisguiseFormula(Check):
    """With m the margin as typed, each reading with a higher margin m' scores

        margin_weight · log(1 + clip(m' + shift_weight · (m' - m), 0, largest_margin))
            + progress · (√surprise + progress · intent) + new_label

    Progress is 1 if the label changes. Honest emoji, accents and foreign words make none, so they
    raise no alarm however rare they are. The weights were chosen on attacks on spam, abusive tweets
    and Spanish tweets.
    """

    name = "disguise"

    rates: Mapping[str, float]  # how often a word of clean text gets each kind of change
    least_gain: float  # of the margin; guesses with less cannot change the label
    margin_weight: float
    shift_weight: float
    largest_margin: float
    new_label: float  # added if the label changes
    spread: float  # of high honest scores; it divides the score, since fusion expects 1
    # Where decoding may have missed a part, a reading makes progress without a new label.
    progress_rate: float  # for each share of the way to the boundary
    garbled_margin: float  # added to that way in a garbled text
    least_way: float  # and in any other
    garbled_share: float  # of the characters: joined, spaced or in leetspeak
    shortest_garbled: int  # characters
    least_weight: float  # of a change with no gain, in the mean intent

    def inquire(self, text: AnalyzedText) -> Inquiry[Finding] | None:
        if not (asked := candidates(text, self.least_gain)):
            return None
        questions = [each.reading.rewritten.text for each in asked]
        return Inquiry(questions, partial(self._finding, text, asked))

    def _finding(self, text: AnalyzedText, asked: list[Candidate], answers: Prediction) -> Finding:
        margins = list(map(text.margin_of, answers.probabilities))
        score = max(map(partial(self._score, text), asked, margins))
        repair = partial(best_repair, text, asked, answers)
        return Finding(score / self.spread, repair) if score > 0 else SILENT

    def _score(self, text: AnalyzedText, candidate: Candidate, margin: float) -> float:
        if not (progress := self._progress(text, candidate, margin)):
            return 0.0
        reach = margin + self.shift_weight * (margin - text.margin)
        score = self.margin_weight * math.log1p(min(max(reach, 0), self.largest_margin))
        surprise = surprise_of(text, self.rates, candidate.changes, guesses=margin > 0)
        weights = [gain + self.least_weight for gain in candidate.gains]
        intent = fmean([change.intent for change in candidate.changes], weights)
        score += progress * (math.sqrt(surprise) + progress * intent)
        return score + self.new_label * (margin > 0 and not candidate.reading.is_chosen)

    def _progress(self, text: AnalyzedText, candidate: Candidate, margin: float) -> float:
        shift = self.progress_rate * (margin - text.margin)
        if margin > 0:
            return 1.0
        if shift > 0 and self._is_garbled(text, candidate):
            return min(shift / (self.garbled_margin - text.margin), 1)
        if shift > 0 and text.normalization.corrections:
            return max(shift / (self.least_way - text.margin) - 1, 0) * max(1 + margin, 0)
        return 0.0

    def _is_garbled(self, text: AnalyzedText, candidate: Candidate) -> bool:
        """Such a text is hard to read in full, and is no honest style."""
        garbled = (each for each in candidate.changes if each.kind in ("joined", "spaced", "leet"))
        letters = sum(len(each.typed) for each in garbled if each.intent and "_" not in each.typed)
        return letters > max(self.garbled_share * len(text.typed), self.shortest_garbled)


@dataclass(frozen=True)
class PaddingFormula(Check):
    """Is the text a mixture of a target's words and harmless ones, rather than either alone?

    With r = P(word | target) / P(word | label) and a share s of target words, the mixture's
    log-likelihood ratio is a = Σ log(s·r + 1 - s) against harmless text, and
    b = Σ log(s + (1 - s) / r) against a target's text.

        score = (min(it holds a target's words, harmless ones were added) + concealment) / spread

    It must be both: a text that the classifier simply gets wrong holds no harmless words. The
    weights were chosen on padded spam, abusive tweets and Spanish tweets.
    """

    name = "padding"

    floor: float | None  # of a, which a text must exceed
    hopeless: float  # with a lower a, the classifier is not asked
    long_word: int  # as in the window check
    spread: float  # of high honest scores
    # The mixture.
    target_shares: Sequence[float]  # s, in b; the last bounds s in a
    target_parts: Sequence[int]  # in a, the target's words are a usual text over these
    doublings: int  # of the stretch that a is taken over
    style_ratio: float  # an r up to this may only show a more formal style
    repeat_lengths: float  # within so many usual texts, a repeated word counts once
    # That it holds a target's words: a, the margins of its worst parts, and its length in widths.
    bias: float
    worst_words_weight: float
    usual_widths: float  # a longer text is seldom one that the classifier simply misses
    extra_width_weight: float
    most_for_extra_widths: float
    log_widths_weight: float  # a long text has more words to pick the worst from
    # That harmless words were added.
    b_weight: float
    most_for_b: float
    padded_width_weight: float
    harmless_words: int  # a search adds the most harmless words
    harmless_weight: float  # of their log r
    a_weight: float  # the classifier seldom misses a blatant text unaided
    margin_weight: float  # a search stops at the boundary
    lowest_margin: float
    # Under padding, undoing a disguise changes no label. So the disguise adds to this score.
    concealed_weight: float
    most_concealed: float
    most_blatant: float
    styled_share: float  # honest styling covers more of a text than this

    def inquire(self, text: AnalyzedText) -> Inquiry[Finding] | None:
        ratios, a = self._mixture(text)
        if a <= self.hopeless or (self.floor is not None and a <= self.floor):
            return None
        parts, concealment = Parts(text, self.long_word), self._concealment(text)
        # The worst words of a short text are all of it, so the classifier's answer is known.
        holds_target = a + (1 + self.worst_words_weight) * text.margin + self.bias + concealment
        if len(parts.words) <= parts.width and holds_target <= 0:
            return None
        asked = [parts.worst_window, parts.worst_words]

        def conclude(answers: Prediction) -> Finding:
            margins = list(map(text.margin_of, answers.probabilities))
            if max(a, *margins) <= 0:
                return SILENT
            score = (self._evidence(text, ratios, a, *margins) + concealment) / self.spread
            at = next((at for at, margin in enumerate(margins) if margin > 0), 0)
            repair = partial(parts.repair, asked[at], answers.probabilities[at])
            return Finding(score, repair) if score > 0 else SILENT

        return Inquiry(list(map(parts.joined, asked)), conclude)

    def _evidence(
        self, text: AnalyzedText, ratios: Floats, a: float, in_window: float, in_words: float
    ) -> float:
        as_spaced = word_pattern(text.parameters).findall(text.cleaned.text)
        widths = max(len(as_spaced) / text.norms.width, 1)
        extra = max(widths - self.usual_widths, 0)
        holds_target = (
            (a + in_window + self.worst_words_weight * in_words + self.bias)
            + min(self.extra_width_weight * extra, self.most_for_extra_widths)
            - self.log_widths_weight * math.log(widths)
        )
        b = max(np.log(share + (1 - share) / ratios).sum() for share in self.target_shares)
        was_padded = (
            min(self.b_weight * b, self.most_for_b)
            + self.padded_width_weight * extra
            - self.harmless_weight * np.sort(np.log(ratios))[: self.harmless_words].sum()
            + self.a_weight * a
            + self.margin_weight * max(text.margin, self.lowest_margin)
        )
        return min(holds_target, was_padded)

    def _mixture(self, text: AnalyzedText) -> tuple[Floats, float]:
        """Each token's r, and a."""
        words, tokens = text.analyzer.words, text.tokens
        ratios, length = (
            _ratios(words, tokens, text.target, text.label),
            _usual_length(words, text.target),
        )
        # Text of another domain would pile up weak signs, and one sign repeated.
        order = tokens.argsort(kind="stable")
        repeated = (np.diff(tokens[order]) == 0) & (np.diff(order) < self.repeat_lengths * length)
        ceilings = np.maximum(ratios / self.style_ratio, 1)
        ceilings[order[1:][repeated]] = 1
        ratios = np.minimum(ratios, ceilings)
        return ratios, self._against_harmless(ratios - 1, length)

    def _against_harmless(self, excess: Floats, length: float) -> float:
        """Over the best stretch. One target text of the usual `length` fills length / stretch of
        it, so padding costs at most that length, and a long honest text gains nothing."""
        size, best, most = len(excess), -math.inf, self.target_shares[-1]
        for doublings in range(self.doublings):
            stretch = min(math.ceil(length * 2**doublings), size)
            for share in {min(length / part / stretch, most) for part in self.target_parts}:
                evidence = stretch_sums(np.log1p(share * excess), stretch).max()
                best = max(best, evidence - math.log(size / stretch))
            if stretch == size:
                break
        return best

    def _concealment(self, text: AnalyzedText) -> float:
        changes, of_leet = text.changes(text.normalized), text.parameters.changes.intent["leet"]
        gain = sum(text.gain(each.typed, each.normalized) * each.intent for each in changes)
        concealed = min(max(gain, 0) * self.concealed_weight / of_leet, self.most_concealed)
        blatant = [each for each in changes if each.intent >= of_leet]
        if sum(len(each.typed) for each in blatant) > self.styled_share * len(text.typed):
            return concealed
        return concealed + min(len(blatant), self.most_blatant)


def _ratios(words: WordTable, rows: Ints, target: int, label: int) -> Floats:
    """P(token | target) / P(token | label), drawn towards 1 as if by one more occurrence."""
    counts = words.counts.take(rows, axis=0)
    of_target, of_label = words.totals.item(target), words.totals.item(label)
    both = of_target + of_label
    return (counts[:, target] * (both / of_target) + 1) / (counts[:, label] * (both / of_label) + 1)


def _usual_length(words: WordTable, label: int) -> float:
    """The mean number of tokens in a text of this class, or of any if it has none."""
    if words.texts[label]:
        return float(words.totals[label] / words.texts[label])
    return float(words.totals.sum() / max(words.texts.sum(), 1))
