"""CSV and TSV, with whichever delimiter the header uses."""

import csv
import re
from collections import deque
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from treated.data.files.columns import MOST_TITLE_ROWS, Column, Record, is_header, missing_column
from treated.data.files.origin import MAX_LINE_CHARACTERS, Origin
from treated.data.files.table import NumberedRow, is_blank, named_width, table_records

DELIMITERS = "\t,;|"
_NO_DELIMITER = "\ud800"  # a lone surrogate, which decoded text never holds
_LONGEST_HEADER = 100_000


class Header(NamedTuple):
    names: list[str]
    delimiter: str
    spaced: bool  # `a, b, c`: the space belongs to the delimiter
    text: str


def read_delimited(
    lines: Iterator[str], wanted: Sequence[Column], origin: Origin
) -> Iterator[Record]:
    # The module's limit is process-wide and far below ours, which `_Feed` enforces.
    csv.field_size_limit(max(csv.field_size_limit(), 2 * MAX_LINE_CHARACTERS))
    feed = _Feed(lines)
    above, header = _find_header(feed, wanted, origin)
    rows = _rows(feed, header, len(above) + 1, origin)
    yield from table_records(above, header.names, rows, wanted, origin)


def header_readings(text: str) -> list[Header]:
    """The ways to cut `text` into cells, the one with the most cells first."""
    readings = []
    for delimiter in _NO_DELIMITER + DELIMITERS if len(text) <= _LONGEST_HEADER else "":
        try:
            names = next(csv.reader([text], delimiter=delimiter, skipinitialspace=True), [])
        except csv.Error:
            continue
        spaced = delimiter != "\t" and 0 < text.count(delimiter) == text.count(f"{delimiter} ")
        readings.append(Header(names, delimiter, spaced, text))
    return sorted(readings, key=lambda reading: -len(reading.names))


class _Feed:
    """Lines for the csv module. It remembers those of the current row, and can give them back."""

    def __init__(self, lines: Iterator[str]) -> None:
        self._lines = lines
        self._returned: deque[str] = deque()
        self._size = 0
        self.taken: list[str] = []
        self.first_line = 1

    def __iter__(self) -> "_Feed":
        return self

    def __next__(self) -> str:
        if self._size > MAX_LINE_CHARACTERS:
            raise csv.Error("the row is too long")
        line = self._returned.popleft() if self._returned else next(self._lines)
        self.taken.append(line)
        self._size += len(line)
        return line

    def start_row(self) -> None:
        self.first_line += len(self.taken)
        self.taken, self._size = [], 0

    def keep_first_line(self) -> str:
        while len(self.taken) > 1:
            self._returned.appendleft(self.taken.pop())
        return self.taken[0]


def _find_header(
    feed: _Feed, wanted: Sequence[Column], origin: Origin
) -> tuple[list[list[str]], Header]:
    above: list[list[str]] = []
    while len(above) <= MOST_TITLE_ROWS and (text := next(feed, None)) is not None:
        # A wrapped cell goes on over the next lines. A stray quote in a title never closes.
        while text.count('"') % 2 and len(feed.taken) < 10 and (line := next(feed, None)):
            text += line
        if text.count('"') % 2:
            text = feed.keep_first_line()
        feed.start_row()
        if re.fullmatch(r'"?sep=."?\s*', text):  # Excel's hint, which it does not show as a row
            continue
        readings = header_readings(text)
        if readings and is_header(readings[0].names, wanted) and not _is_title(readings[0], wanted):
            return above, readings[0]
        above.append(readings[0].names if readings else [text])
    raise missing_column(above, wanted, origin)


def _is_title(header: Header, wanted: Sequence[Column]) -> bool:
    """A lone cell of several words, such as `Exported review text`, unless the user named it."""
    filled = [name for name in header.names if name.strip()]
    return len(filled) == 1 and len(filled[0].split()) > 2 and not any(c.given for c in wanted)


def _rows(feed: _Feed, header: Header, number: int, origin: Origin) -> Iterator[NumberedRow]:
    delimiter, width = header.delimiter, named_width(header.names)
    reader = csv.reader(feed, delimiter=delimiter, skipinitialspace=header.spaced, strict=True)
    while True:
        feed.start_row()
        number += 1
        try:
            cells = next(reader, None)
        except csv.Error as error:
            # Many TSV files have no quoting at all, and a text in one may well start with a quote.
            if delimiter != "\t" or '"' in header.text:
                raise origin.error(
                    "a quoted cell is not closed, or has a quote inside that is not doubled.",
                    number,
                    line=feed.first_line,
                ) from error
            origin.warn("from here on, quotes are read as part of the text.", number)
            cells = feed.keep_first_line().rstrip("\r\n").split("\t")
            reader = csv.reader(feed, delimiter="\t", quoting=csv.QUOTE_NONE)
        if cells is None:
            return
        if cells == ["\x1a"]:  # the end-of-file mark of old Windows programs
            continue
        _check_shape(cells, width, feed, header, number, origin)
        yield number, cells


def _check_shape(
    cells: list[str], width: int, feed: _Feed, header: Header, number: int, origin: Origin
) -> None:
    if not is_blank(cells[width:]):
        raise origin.error(
            f"the row has {named_width(cells)} cells, but the header has {width}. "
            f"A text that holds {header.delimiter!r} must be in double quotes.",
            number,
            line=feed.first_line,
        )
    if len(cells) < width and not is_blank(cells):
        origin.warn("a row has fewer cells than the header.", number, line=feed.first_line)
    if len(feed.taken) > 1 < width and all(
        line.count(header.delimiter) == width - 1 for line in feed.taken
    ):
        origin.warn(
            "a quoted text runs over lines that look like rows; check for a stray quote.",
            number,
            line=feed.first_line,
        )
