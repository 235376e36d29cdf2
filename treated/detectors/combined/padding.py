"""Two checks for harmless text that was added to drown the rest, or to push it out of sight.

Both read the whole normalised text, past the classifier's truncation.
"""

import math
import re
from dataclasses import dataclass, replace
from functools import partial
from typing import ClassVar, Self

import numpy as np

from treated.classifiers.base import Floats, Ints, Prediction
from treated.detectors.base import Repair, Suspect
from treated.detectors.combined.analysis import AnalyzedText, word_pattern
from treated.detectors.combined.check import (
    PASSING,
    SILENT,
    Check,
    CheckData,
    Finding,
    FittedCheck,
    Inquiry,
    Measured,
)
from treated.detectors.combined.normalize.alphabet import UNSPACED
from treated.detectors.combined.readings import repair_of
from treated.detectors.combined.synthetic import padded
from treated.lazy import cached_property

MEASURED = 0.2  # the share of honest texts that the padding check asks the classifier about

_ADDED_SPACE = re.compile(f"(?<=[{UNSPACED}]) (?=[{UNSPACED}])")


@dataclass(frozen=True)
class WindowCheck(Check):
    """Does any window get a target label? With m_w the highest margin of k windows:

    score = (min(m_w + lead, m_w - m - least_gain) - chance_gain · log k) / spread
    """

    name = "window"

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
        parts = Parts(text, self.long_word)
        windows = parts.windows(self.step)
        if not windows and not (parts.words and text.analyzer.classifier.truncates(text.typed)):
            return None
        windows.append(parts.worst_window)
        return Inquiry(list(map(parts.joined, windows)), partial(self._finding, parts, windows))

    def _finding(self, parts: "Parts", windows: list[Ints], answers: Prediction) -> Finding:
        margins = list(map(parts.text.margin_of, answers.probabilities))
        at = int(np.argmax(margins))
        score = min(margins[at] + self.lead, margins[at] - parts.text.margin - self.least_gain)
        score -= self.chance_gain * math.log(min(len(windows), self.many_windows))
        repair = partial(parts.repair, windows[at], answers.probabilities[at])
        return Finding(score / self.spread, repair) if score > 0 else SILENT


@dataclass(frozen=True, kw_only=True)
class PaddingCheck(FittedCheck):
    """Does the text hold a target's words, and harmless ones that outweigh them?

    It must be both: a text that the classifier simply gets wrong holds no harmless words.
    """

    name, weight, protecting_weight = "padding", 0.02, 0.2
    prior: ClassVar = {
        "keywords": 0.7,
        "margin of the worst window": 0.5,
        "margin of the worst words": 1.0,
        "margin of the worst stretch": 1.0,
        "harmless words": 0.5,
        "margin": 0.5,
        "revealed keywords": 0.5,
    }

    floor: float = 0.0  # of the keywords' strength, which a text must exceed
    long_word: int = 15  # as in the window check
    harmless_words: int = 3  # a search adds the most harmless words

    @classmethod
    def fit(cls, fitting: CheckData) -> Self:
        strengths = [text.strength for text in fitting.analyzed(fitting.honest) if text.escaped]
        passing = MEASURED if fitting.analyzer.is_one_sided else PASSING
        check = cls(floor=float(np.quantile(strengths or [0], 1 - passing)))
        return check.trained(
            fitting, fitting.fooling(padded), fitting.analyzed(fitting.materials.harmless)
        )

    def measure(self, text: AnalyzedText) -> Inquiry[Measured | None] | None:
        if text.strength <= self.floor:
            return None
        parts = Parts(text, self.long_word)
        asked = [parts.worst_window, parts.worst_words, parts.worst_stretch]
        harmless = -np.minimum(np.sort(parts.importances)[: self.harmless_words], 0).sum()

        def conclude(answers: Prediction) -> Measured:
            margins = list(map(text.margin_of, answers.probabilities))
            at = next((at for at, margin in enumerate(margins) if margin > 0), 0)
            features = [
                text.strength,
                *map(math.asinh, [*margins, harmless / text.norms.margin_unit, text.margin]),
                text.strength - text.typed_strength,
            ]
            return Measured(features, partial(parts.repair, asked[at], answers.probabilities[at]))

        return Inquiry(list(map(parts.joined, asked)), conclude)


class Parts:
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
        start = int(stretch_sums(self.importances, self._size).argmax())
        return self._readable(np.arange(start, start + self._size))

    @property
    def worst_words(self) -> Ints:
        """The most important words, in their order, wherever they stand."""
        return self._readable(np.sort(np.argsort(-self.importances, kind="stable")[: self._size]))

    @property
    def worst_stretch(self) -> Ints:
        """The run of words, up to a window's, whose importances have the highest sum."""
        window = self.worst_window
        totals = np.append(0, self.importances[window].cumsum())
        end = int((totals - np.minimum.accumulate(totals)).argmax())
        return window[int(totals[: end + 1].argmin()) : end]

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
    def importances(self) -> Floats:
        return np.array(list(map(self.text.importance, self.words)), dtype=float)

    def _readable(self, part: Ints) -> Ints:
        """Words that are many tokens long could push the rest past the classifier's truncation,
        which a plain function does not declare."""
        text = self.joined(part)
        if len(text) > self._long_word * len(part) or self.text.analyzer.classifier.truncates(text):
            return part[self.importances[part] > 0]
        return part


def _window_importance(text: AnalyzedText) -> float:
    importances = text.analyzer.words.importances.take(text.tokens, axis=0)
    towards = importances[:, text.target] - importances[:, text.label]
    return float(stretch_sums(towards, text.norms.width).max())


def stretch_sums(values: Floats, stretch: int) -> Floats:
    """The sum of each run of `stretch` values, by its start; of them all, if they are fewer."""
    if stretch >= len(values):
        return values.sum(keepdims=True)
    totals = values.cumsum()
    sums = totals[stretch - 1 :].copy()
    sums[1:] -= totals[:-stretch]
    return sums
