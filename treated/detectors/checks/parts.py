"""The parts of a text that the classifier is asked about: windows, and its worst words alone."""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from treated.detectors.base import Repair, Suspect
from treated.detectors.checks.cases import Case
from treated.detectors.checks.mixture import stretch_sums
from treated.detectors.checks.repairs import as_repair, telling
from treated.detectors.plain.alphabet import UNSPACED
from treated.detectors.restoration.pairs import Ints
from treated.lazy import cached_property
from treated.models.classifier import Floats

LONG_WORD = 15  # characters, on average

_WORD = re.compile(rf"[{UNSPACED}]|[^\s{UNSPACED}]{{1,40}}")
_ADDED_SPACE = re.compile(f"(?<=[{UNSPACED}]) (?=[{UNSPACED}])")


def split_words(text: str) -> list[str]:
    return _WORD.findall(text)


class Parts:
    """Parts of a case's plain reading, each given as the places of its words."""

    def __init__(self, case: Case) -> None:
        self.case, self.width = case, case.norms.width
        self.words = split_words(case.reading.plain.text)

    def text(self, part: Ints) -> str:
        text = " ".join([self.words[place] for place in part.tolist()])
        return text if text.isascii() else _ADDED_SPACE.sub("", text)

    def windows(self) -> list[Ints]:
        """They overlap by a third and cover the text, so they hold 1.5 times its words."""
        last = len(self.words) - self.width
        starts = [*range(0, last, max(self.width * 2 // 3, 1)), last] if last > 0 else []
        return [np.arange(start, start + self.width) for start in starts]

    @cached_property
    def worst_window(self) -> Ints:
        """The window whose words pull hardest towards the rival."""
        size = self._size
        start = int(stretch_sums(self._pulls, size).argmax())
        return self._readable(np.arange(start, start + size))

    @cached_property
    def worst_words(self) -> Ints:
        """The words that pull hardest, in their order, wherever they stand."""
        return self._readable(np.sort(np.argsort(-self._pulls, kind="stable")[: self._size]))

    def repair(self, part: Ints, answer: Floats) -> Repair:
        """The plain text and the part's label. A suspect with no original marks the part."""
        case, plain = self.case, self.case.reading.plain
        repair = as_repair(case, telling(case, plain).edits, answer)
        spans = [match.span() for match in _WORD.finditer(plain.text)]
        runs = np.split(part, np.flatnonzero(np.diff(part) > 1) + 1) if len(part) else []
        typed = plain.typed_spans((spans[run[0]][0], spans[run[-1]][1]) for run in runs)
        marks = [Suspect(case.text[start:end], start, end, None) for start, end in typed]
        return replace(repair, suspects=_merged(repair.suspects, marks))

    @property
    def _size(self) -> int:
        return min(self.width, len(self.words))

    @cached_property
    def _pulls(self) -> Floats:
        return np.array(list(map(self.case.pull, self.words)), dtype=float)

    def _readable(self, part: Ints) -> Ints:
        """Words that are many tokens long could push the rest past the classifier's truncation,
        which a plain function does not declare."""
        text = self.text(part)
        if len(text) > LONG_WORD * len(part) or self.case.knowledge.classifier.truncates(text):
            return part[self._pulls[part] > 0]
        return part


def _merged(changes: Sequence[Suspect], marks: list[Suspect]) -> tuple[Suspect, ...]:
    """In text order. Suspects do not overlap, so a mark gives way to a change inside it."""
    apart = [
        mark
        for mark in marks
        if not any(change.start < mark.end and mark.start < change.end for change in changes)
    ]
    return tuple(sorted([*changes, *apart], key=lambda suspect: suspect.start))
