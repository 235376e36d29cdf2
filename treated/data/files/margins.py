"""Rows around a table's data: titles, Markdown's fences and rules, units and totals."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import takewhile

from treated.data.files.cells import Cells, columns_of, filled, is_blank, word_count
from treated.data.files.columns import MOST_TITLE_ROWS
from treated.data.files.headers import bare
from treated.data.files.origin import Origin
from treated.data.labels import missing_labels

NumberedRow = tuple[int, list[str]]

_FENCE = re.compile(r"(```|~~~)\w*\s*")
_RULE_OR_UNIT = re.compile(r":?[-=]{3}[-=+ ]*:?|\([^()]{1,20}\)|\[[^\[\]]{1,20}\]")
_TOTAL = re.compile(
    r"\W*((grand |sub-?)?totals?|sum|count|average|\d+ (rows?|records?)( selected| affected)?)"
    r"( (of )?(rows|records|count))?[\W\d]*(rows|records)?\W*",
    re.IGNORECASE,
)
_TYPE = re.compile(
    r"(?i)(free[ -]?)?text|str(ing)?|(n?var)?char(acters)?(\(\w+\))?|words|int(eger|\d+)?|float\d*"
    r"|number|numeric|bool(ean)?|date(time)?|class|categor(y|ical)|nominal|label|units?|types?"
)
_MOST_FOOTER_ROWS = 5
_MOST_DESCRIPTIONS = 2  # as survey tools write


def count_titles(rows: Sequence[list[str]]) -> int:
    """Leading rows of a table without a header that hold neither a text nor a class."""
    columns = columns_of(rows, max(map(len, rows), default=0))
    for place, cells in enumerate(rows[:MOST_TITLE_ROWS]):
        pairs = [(cell.strip(), c) for cell, c in zip(cells, columns, strict=False) if cell.strip()]
        if len(pairs) > 1 or any(c.are_prose or c.counts[cell] > 1 for cell, c in pairs):
            return place if len(columns) > 1 else 0
    return 0


def count_descriptions(header: list[str], rows: Sequence[list[str]]) -> int:
    """Rows right under the header that give each column's unit, type or meaning."""
    if filled(header) < 2 or not rows:
        return 0
    columns = columns_of(rows[_MOST_DESCRIPTIONS:], len(header))
    return len(list(takewhile(lambda row: _describes(row, columns), rows[:_MOST_DESCRIPTIONS])))


def _describes(cells: list[str], columns: Sequence[Cells]) -> bool:
    """A row of data has an id, a number or a class like those of the others."""
    pairs = [(cell.strip(), c) for cell, c in zip(cells, columns, strict=False) if cell.strip()]
    typed = [(cell, c) for cell, c in pairs if c.counts and (c.are_classes or c.are_codes)]
    if any(column.could_hold(cell) for cell, column in typed):
        return False
    strangers = [cell for cell, c in typed if c.counts.total() >= 3 and not missing_labels({cell})]
    has_only_units = not cells[0].strip() and all(c.are_numbers for _, c in pairs)
    has_only_types = all(_TYPE.fullmatch(cell) for cell, _ in pairs)
    return (
        (len(strangers) > 1 and any(column.are_codes for _, column in typed))
        or any(map(_TYPE.fullmatch, strangers))
        or has_only_units
        or (has_only_types and (len(pairs) > 1 or not cells[0].strip()))
    )


def left_out(number: int, cells: Sequence[str], origin: Origin) -> None:
    origin.warn(f"a row of no data was left out: {_shown(cells)}.", number, times=2)


def without_ornaments(
    rows: Iterable[NumberedRow], top: Sequence[list[str]], origin: Origin
) -> Iterator[NumberedRow]:
    """Leave out code fences, and a rule or a row of units right under the header."""
    # In a table of one column, any of these could be a text.
    is_wide = bool(top) and len(top[-1]) > 1
    may_be_fenced = is_wide or not top or any(map(_is_fence, top))
    for number, cells in rows:
        is_under_header = is_wide and number == len(top) + 1
        if (may_be_fenced and _is_fence(cells)) or (is_under_header and _is_rule_or_units(cells)):
            left_out(number, cells, origin)
        else:
            yield number, cells


def without_footer(
    rows: Iterable[NumberedRow], columns: Sequence[Cells], origin: Origin
) -> Iterator[NumberedRow]:
    """A row of totals is held back, and left out if no row of data follows it."""
    held: list[NumberedRow] = []
    for number, cells in rows:
        # "total" may be a text, but then its row is full and has one of the table's classes.
        if is_total(cells) and not _is_like_data(cells, columns) and len(held) < _MOST_FOOTER_ROWS:
            held.append((number, cells))
            continue
        yield from held
        held = []
        yield number, cells
    for number, cells in held:
        origin.warn(f"this row of totals was left out: {_shown(cells)}.", number)


def is_total(cells: Sequence[str]) -> bool:
    words = (cell for cell in map(str.strip, cells) if cell)
    first = next(words, "")
    is_named = len(first) < 60 and bool(_TOTAL.fullmatch(first))
    return is_named and all(re.match(r"[\W_]*\d|=|-+$", cell) for cell in words)


def _is_like_data(cells: Sequence[str], columns: Sequence[Cells]) -> bool:
    if len(columns) == 1:
        return not any(map(str.isdigit, cells[0]))
    known = (column.counts[cell.strip()] for cell, column in zip(cells, columns, strict=False))
    return filled(cells) == len(columns) and any(known)


def _is_fence(cells: Sequence[str]) -> bool:
    return len(cells) == 1 and bool(_FENCE.fullmatch(cells[0]))


def _is_rule_or_units(cells: Sequence[str]) -> bool:
    return all(map(_RULE_OR_UNIT.fullmatch, bare(cells)))


def _shown(cells: Sequence[str]) -> str:
    return repr(" ".join(bare(cells))[:60])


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
