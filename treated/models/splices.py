"""An edit to a text, as an edit to its token ids, without reading the text again."""

import re
from bisect import bisect_left, bisect_right
from typing import NamedTuple

import numpy as np

from treated.models.vocabulary import Vocabulary
from treated.text import Edit

_CHUNK = re.compile(r"\S+")


class Splice(NamedTuple):
    """Put `new` in place of `ids[start:end]`."""

    start: int
    end: int
    new: tuple[int, ...]


class SplitText:
    """A text's ids, untruncated, and where each chunk between white space lies in both."""

    def __init__(self, text: str, vocabulary: Vocabulary) -> None:
        self.text = text
        self._look_up = vocabulary.ids
        self._starts: list[int] = []
        self._ends: list[int] = []
        self._first_ids = [0]
        ids: list[int] = []
        for chunk in _CHUNK.finditer(text):
            start, end = chunk.span()
            self._starts.append(start)
            self._ends.append(end)
            ids += vocabulary.ids(chunk[0])
            self._first_ids.append(len(ids))
        self.ids = np.array(ids, dtype=np.int64)

    def splice(self, edit: Edit) -> Splice:
        start, end, replacement = edit
        # Chunks that only touch the edit count too: it may join them to its own characters.
        first, stop = bisect_left(self._ends, start), bisect_right(self._starts, end)
        if first < stop:
            before = self.text[self._starts[first] : start]
            replacement = before + replacement + self.text[end : self._ends[stop - 1]]
        return Splice(self._first_ids[first], self._first_ids[stop], self._look_up(replacement))
