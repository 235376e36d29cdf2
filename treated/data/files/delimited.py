"""CSV and TSV, with whichever delimiter the header uses."""

import csv
import re
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import count, islice
from typing import NamedTuple

from treated.data.files.columns import MOST_TITLE_ROWS, Column, Record, missing_column
from treated.data.files.origin import MAX_LINE_CHARACTERS, Origin
from treated.data.files.table import (
    NumberedRow,
    could_be_header,
    is_blank,
    named_width,
    outranks,
    table_records,
    two_headers,
)

DELIMITERS = "\t,;|"
_NO_DELIMITER = "\ud800"  # a lone surrogate, which decoded text never holds
_LONGEST_HEADER = 100_000
_TOO_LONG = f"a quoted cell is not closed within the limit of {MAX_LINE_CHARACTERS:,} characters."
_BAD_QUOTE = "a quoted cell is not closed, or has a quote inside that is not doubled."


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
    rows = _rows(feed, header, len(above) + 1, wanted, origin)
    yield from table_records(above, header.names, rows, wanted, origin)


def split_header(text: str) -> Header:
    """`text` cut by whichever delimiter gives the most cells."""
    readings = []
    for delimiter in _NO_DELIMITER + DELIMITERS if len(text) <= _LONGEST_HEADER else "":
        with suppress(csv.Error):
            names = next(csv.reader([text], delimiter=delimiter, skipinitialspace=True), [])
            spaced = delimiter != "\t" and 0 < text.count(delimiter) == text.count(f"{delimiter} ")
            readings.append(Header(names, delimiter, spaced, text))
    nothing = Header([text[:100]], _NO_DELIMITER, False, text)
    return max(readings, key=lambda reading: len(reading.names), default=nothing)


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
            raise csv.Error(_TOO_LONG)
        line = self._returned.popleft() if self._returned else next(self._lines)
        self.taken.append(line)
        self._size += len(line)
        return line

    def start_row(self) -> None:
        self.first_line += len(self.taken)
        self.taken, self._size = [], 0

    def keep_first_line(self) -> str:
        self._give_back(keep=1)
        return self.taken[0]

    def peek_past_blanks(self) -> str:
        lines = islice(self, MOST_TITLE_ROWS)
        line = next((line for line in lines if line.strip(f"{DELIMITERS} \r\n")), "")
        self._give_back(keep=0)
        self.start_row()
        return line

    def _give_back(self, keep: int) -> None:
        while len(self.taken) > keep:
            self._returned.appendleft(self.taken.pop())


def _find_header(
    feed: _Feed, wanted: Sequence[Column], origin: Origin
) -> tuple[list[list[str]], Header]:
    above: list[list[str]] = []
    while len(above) <= MOST_TITLE_ROWS and (text := next(feed, None)) is not None:
        # A wrapped cell goes on over the next lines. A stray quote in a title never closes.
        while _has_open_cell(text) and len(feed.taken) < 10 and (line := next(feed, None)):
            text += line
        if _has_open_cell(text):
            text = feed.keep_first_line()
        feed.start_row()
        if re.fullmatch(r'"?sep=."?\s*', text):  # Excel's hint, which it does not show as a row
            continue
        header = split_header(text)
        if could_be_header(header.names, wanted) and not outranks(
            split_header(feed.peek_past_blanks()).names, header.names, wanted
        ):
            return above, header
        above.append(header.names)
    raise missing_column(above, wanted, origin)


def _has_open_cell(text: str) -> bool:
    return text.count('"') % 2 == 1 and bool(re.search(rf'(^|[{DELIMITERS}] ?)"[^"]*\Z', text))


def _rows(
    feed: _Feed, header: Header, header_row: int, wanted: Sequence[Column], origin: Origin
) -> Iterator[NumberedRow]:
    delimiter, width = header.delimiter, named_width(header.names)
    reader = csv.reader(feed, delimiter=delimiter, skipinitialspace=header.spaced, strict=True)
    for number in count(header_row + 1):
        feed.start_row()
        try:
            cells = next(reader, None)
        except csv.Error as error:
            # Many TSV files have no quoting at all, and a text in one may well start with a quote.
            if delimiter != "\t" or '"' in header.text:
                raise origin.error(
                    _TOO_LONG if str(error) == _TOO_LONG else _BAD_QUOTE,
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
        # Under a header of one column a row is never cut, so a later header would pass as a text.
        if (
            delimiter == _NO_DELIMITER
            and number <= MOST_TITLE_ROWS
            and outranks(split_header(feed.taken[0]).names, header.names, wanted)
        ):
            raise two_headers(origin, header_row, number)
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
