"""Two checks for harmless text that was added to drown the rest, or to push it out of sight.

Both read the whole normalised text, past the classifier's truncation.
"""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np

from treated.classifiers.base import Floats, Ints, Prediction
from treated.detectors.base import Repair, Suspect
from treated.detectors.combined.analysis import AnalyzedText, word_pattern
from treated.detectors.combined.check import SILENT, Check, CheckData, Finding, Inquiry
from treated.detectors.combined.normalize.alphabet import UNSPACED
from treated.detectors.combined.readings import repair_of
from treated.lazy import cached_property

_ADDED_SPACE = re.compile(f"(?<=[{UNSPACED}]) (?=[{UNSPACED}])")


@dataclass(frozen=True)
class WindowCheck(Check):
    """Does any window get a target label? With m_w the highest margin of k windows:

    score = (min(m_w + lead, m_w - m - least_gain) - chance_gain · log k) / spread
    """

    name, share, protecting_share = "window", 0.02, 0.04

    floor: float | None = None  # of a window's summed importance, which a text must exceed
    step: float = 2 / 3  # from one window to the next, as a share of their width
    long_word: int = 15  # characters, on average; such words could pass the truncation
    lead: float = 1.0
    least_gain: float = 1.0  # a text that the classifier only just misses gains little from a cut
    chance_gain: float = 0.3  # of an honest text's best window
    many_windows: int = 50  # k counts up to this
    spread: float = 0.5  # of high honest scores

    @classmethod
    def fit(cls, fitting: CheckData) -> Self:
        return cls(fitting.screen_floor(_window_importance))

    def inquire(self, text: AnalyzedText) -> Inquiry[Finding] | None:
        if self.floor is not None and _window_importance(text) <= self.floor:
            return None
        parts = _Parts(text, self.long_word)
        windows = parts.windows(self.step)
        if not windows and not (parts.words and text.analyzer.classifier.truncates(text.typed)):
            return None
        windows.append(parts.worst_window)
        return Inquiry(list(map(parts.joined, windows)), partial(self._finding, parts, windows))

    def _finding(self, parts: "_Parts", windows: list[Ints], answers: Prediction) -> Finding:
        margins = list(map(parts.text.margin_of, answers.probabilities))
        at = int(np.argmax(margins))
        score = min(margins[at] + self.lead, margins[at] - parts.text.margin - self.least_gain)
        score -= self.chance_gain * math.log(min(len(windows), self.many_windows))
        repair = partial(parts.repair, windows[at], answers.probabilities[at])
        return Finding(score / self.spread, repair) if score > 0 else SILENT


@dataclass(frozen=True)
class PaddingCheck(Check):
    """Is the text a mixture of a target's words and harmless ones, rather than either alone?

    With r = P(word | target) / P(word | label) and a share s of target words, the mixture's
    log-likelihood ratio is a = Σ log(s·r + 1 - s) against harmless text, and
    b = Σ log(s + (1 - s) / r) against a target's text.

        score = (min(it holds a target's words, harmless ones were added) + concealment) / spread

    It must be both: a text that the classifier simply gets wrong holds no harmless words. The
    weights were chosen on padded spam, abusive tweets and Spanish tweets.
    """

    name, share, protecting_share = "padding", 0.02, 0.1

    floor: float | None = None  # of a, which a text must exceed
    hopeless: float = -3.0  # with a lower a, the classifier is not asked
    long_word: int = 15  # as in the window check
    spread: float = 3.0  # of high honest scores
    # The mixture.
    target_shares: Sequence[float] = (0.2, 0.5, 0.8)  # s, in b; the last bounds s in a
    target_parts: Sequence[int] = (1, 3)  # in a, the target's words are a usual text over these
    doublings: int = 8  # of the stretch that a is taken over
    style_ratio: float = 1.5  # an r up to this may only show a more formal style
    repeat_lengths: float = 2.0  # within so many usual texts, a repeated word counts once
    # That it holds a target's words: a, the margins of its worst parts, and its length in widths.
    bias: float = 3.0
    worst_words_weight: float = 2.0
    usual_widths: float = 1.25  # a longer text is seldom one that the classifier simply misses
    extra_width_weight: float = 14.0
    most_for_extra_widths: float = 7.0
    log_widths_weight: float = 5.0  # a long text has more words to pick the worst from
    # That harmless words were added.
    b_weight: float = 0.5
    most_for_b: float = 10.0
    padded_width_weight: float = 20.0
    harmless_words: int = 3  # a search adds the most harmless words
    harmless_weight: float = 0.6  # of their log r
    a_weight: float = 0.1  # the classifier seldom misses a blatant text unaided
    margin_weight: float = 4.0  # a search stops at the boundary
    lowest_margin: float = -1.0
    # Under padding, undoing a disguise changes no label. So the disguise adds to this score.
    concealed_weight: float = 1.5
    most_concealed: float = 6.0
    most_blatant: float = 3.0
    styled_share: float = 2 / 3  # honest styling covers more of a text than this

    @classmethod
    def fit(cls, fitting: CheckData) -> Self:
        check = cls()
        return cls(fitting.screen_floor(lambda text: check._mixture(text)[1]))

    def inquire(self, text: AnalyzedText) -> Inquiry[Finding] | None:
        ratios, a = self._mixture(text)
        if a <= self.hopeless or (self.floor is not None and a <= self.floor):
            return None
        parts, concealment = _Parts(text, self.long_word), self._concealment(text)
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
            words.ratios(tokens, text.target, text.label),
            words.usual_length(text.target),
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
                evidence = _stretch_sums(np.log1p(share * excess), stretch).max()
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


class _Parts:
    """Parts of a normalised text, each given as the places of its words."""

    def __init__(self, text: AnalyzedText, long_word: int) -> None:
        self.text, self.width, self._long_word = text, text.norms.width, long_word
        self._pattern = word_pattern(text.parameters)
        self.words = self._pattern.findall(text.normalized.text)
        self._size = min(self.width, len(self.words))

    def joined(self, part: Ints) -> str:
        text = " ".join([self.words[place] for place in part.tolist()])
        return text if text.isascii() else _ADDED_SPACE.sub("", text)

    def windows(self, step: float) -> list[Ints]:
        """They cover the text. One that fits in a window has none."""
        last = len(self.words) - self.width
        starts = [*range(0, last, max(int(self.width * step), 1)), last] if last > 0 else []
        return [np.arange(start, start + self.width) for start in starts]

    @property
    def worst_window(self) -> Ints:
        """The window whose words are the most important."""
        start = int(_stretch_sums(self._importances, self._size).argmax())
        return self._readable(np.arange(start, start + self._size))

    @property
    def worst_words(self) -> Ints:
        """The most important words, in their order, wherever they stand."""
        return self._readable(np.sort(np.argsort(-self._importances, kind="stable")[: self._size]))

    def repair(self, part: Ints, answer: Floats) -> Repair:
        """The normalised text and the part's label. A suspect with no original marks the part."""
        typed, normalized = self.text.typed, self.text.normalized
        repair = repair_of(self.text, normalized, answer)
        spans = [match.span() for match in self._pattern.finditer(normalized.text)]
        runs = np.split(part, np.flatnonzero(np.diff(part) > 1) + 1) if len(part) else []
        marks = [
            Suspect(typed[start:end], start, end, None)
            for start, end in normalized.typed_spans(
                (spans[r[0]][0], spans[r[-1]][1]) for r in runs
            )
            # Suspects do not overlap, so a mark gives way to a change inside it.
            if not any(change.start < end and start < change.end for change in repair.suspects)
        ]
        suspects = sorted([*repair.suspects, *marks], key=lambda suspect: suspect.start)
        return replace(repair, suspects=tuple(suspects))

    @cached_property
    def _importances(self) -> Floats:
        return np.array(list(map(self.text.importance, self.words)), dtype=float)

    def _readable(self, part: Ints) -> Ints:
        """Words that are many tokens long could push the rest past the classifier's truncation,
        which a plain function does not declare."""
        text = self.joined(part)
        if len(text) > self._long_word * len(part) or self.text.analyzer.classifier.truncates(text):
            return part[self._importances[part] > 0]
        return part


def _window_importance(text: AnalyzedText) -> float:
    importances = text.analyzer.words.importances.take(text.tokens, axis=0)
    towards = importances[:, text.target] - importances[:, text.label]
    return float(_stretch_sums(towards, text.norms.width).max())


def _stretch_sums(values: Floats, stretch: int) -> Floats:
    """The sum of each run of `stretch` values, by its start; of them all, if they are fewer."""
    if stretch >= len(values):
        return values.sum(keepdims=True)
    totals = values.cumsum()
    sums = totals[stretch - 1 :].copy()
    sums[1:] -= totals[:-stretch]
    return sums
