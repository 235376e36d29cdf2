"""Cells past the last named column: notes, or what an unquoted delimiter cut off a text."""

import re
from collections import Counter
from collections.abc import Sequence

from treated.data.files.cells import Cells, is_blank, word_count
from treated.data.files.origin import Origin


class Overflow:
    """`text` and `last` are the places of the text and of the last column with a name."""

    def __init__(
        self,
        body: Sequence[list[str]],
        columns: Sequence[Cells],
        text: int,
        last: int,
        delimiter: str | None,
        origin: Origin,
    ) -> None:
        self._text, self._last, self._delimiter, self._origin = text, last, delimiter, origin
        self._columns = columns
        # Most rows may hold the delimiter, so the usual row is one with nothing past the names.
        tidy = Counter(len(cells) for cells in body if is_blank(cells[last + 1 :]))
        self._width = max(tidy, key=tidy.__getitem__, default=len(columns))
        # In prose a space follows a comma, and no one starts a note with one.
        self._cuts_texts = any(map(self._is_cut, body))

    def mended(self, number: int, cells: list[str]) -> list[str]:
        text, is_extra = self._text, not is_blank(cells[self._last + 1 :])
        if self._delimiter and text == self._last:
            if is_extra and (self._cuts_texts or self._is_cut(cells)):
                cause = f"a text was cut at an unquoted {self._delimiter!r}, and is read whole."
                self._origin.warn(cause, number)
                end = max(index for index, cell in enumerate(cells) if cell.strip())
                return [*cells[:text], self._delimiter.join(cells[text : end + 1])]
        elif self._delimiter and self._is_shifted(cells, is_extra):
            raise self._origin.error(
                f"the row has {len(cells)} cells, but the header names {self._last + 1}. "
                f"A text that holds {self._delimiter!r} must be in double quotes.",
                number,
            )
        if is_extra:
            self._origin.warn("cells in columns without a name were not read.", number, times=10)
        return cells

    def _is_cut(self, cells: list[str]) -> bool:
        is_long = len(cells) > self._width and not is_blank(cells[self._last + 1 :])
        return is_long or bool(re.match(r" \S", "".join(cells[self._last + 1 : self._last + 2])))

    def _is_shifted(self, cells: list[str], is_extra: bool) -> bool:
        """Whether the cell after the text is the rest of it."""
        cell, column = cells[self._text + 1], self._columns[self._text + 1]
        is_known = column.counts[cell.strip()] > 1 and not column.are_prose
        if is_known or not word_count(cell):
            return False
        is_long = len(cells) > self._width
        is_amiss = cell.startswith(" ") or column.are_classes or column.are_numbers
        return sum([is_long, is_extra, is_amiss]) > 1  # each alone is common in sound files
