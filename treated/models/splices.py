"""An edit to a text, as an edit to its token ids, without reading the text again."""

import re
from bisect import bisect_left, bisect_right
from itertools import accumulate, chain
from typing import NamedTuple

from treated.models.vocabulary import Vocabulary
from treated.text import Edit

_SPACE = re.compile(r"(\s+)")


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
        self._max_length = vocabulary.max_length
        # Chunks and gaps alternate. Only the first and last chunks can be empty.
        parts = _SPACE.split(text)
        bounds = list(accumulate(map(len, parts), initial=0))
        self._starts, self._ends = bounds[::2], bounds[1::2]
        self._chunk_ids = list(map(vocabulary.ids, parts[::2]))
        self._first_ids = list(accumulate(map(len, self._chunk_ids), initial=0))
        self.ids = list(chain.from_iterable(self._chunk_ids))
        read = min(len(self.ids), self._max_length)
        self._unchanged = Splice(read, read, ())

    def splice(self, edit: Edit) -> Splice:
        """All edits that the network cannot see give one and the same splice."""
        start, end, replacement = edit
        # Chunks that only touch the edit count too: it may join them to its own characters.
        first, stop = bisect_left(self._ends, start), bisect_right(self._starts, end)
        if first < stop:
            before = self.text[self._starts[first] : start]
            replacement = before + replacement + self.text[end : self._ends[stop - 1]]
        place, new = self._first_ids[first], self._look_up(replacement)
        if place >= self._max_length or (stop == first + 1 and new == self._chunk_ids[first]):
            return self._unchanged
        return Splice(place, self._first_ids[stop], new)
