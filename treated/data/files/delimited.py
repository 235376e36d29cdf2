"""The rows of CSV and TSV files."""

import csv
import re
from collections import Counter, deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import count, islice, pairwise

from treated.data.files.cells import Cells, columns_of, is_blank
from treated.data.files.columns import (
    MOST_TITLE_ROWS,
    SAMPLE_ROWS,
    Record,
    Request,
    is_usual_header,
)
from treated.data.files.headers import header_by_cells, header_by_names, outranks
from treated.data.files.origin import (
    MAX_COLUMNS,
    MAX_LINE_CHARACTERS,
    MAX_LINES,
    MAX_TEXT_CHARACTERS,
    Origin,
)
from treated.data.files.table import NumberedRow, table_records, two_headers
from treated.lazy import cached_property

DELIMITERS = "\t,;|"
NO_DELIMITER = "\ud800"  # a lone surrogate, which decoded text never holds
# In prose, a space follows each of these marks, except in a number such as 1,500.
_NOT_PUNCTUATION = re.compile(r"[,;|](?!(?<=\d,)\d{3}\b)\S")


@dataclass(frozen=True)
class Layout:
    """The top of a file, cut by one delimiter."""

    delimiter: str
    rows: list[list[str]]
    lines: list[list[str]]  # of each row
    header: int | None = None  # its place among the rows

    @cached_property
    def start(self) -> int:
        return 0 if self.header is None else self.header + 1

    @cached_property
    def body(self) -> list[list[str]]:
        return [cells for cells in self.rows[self.start :] if not is_blank(cells)]

    @cached_property
    def width(self) -> int:
        if self.header is not None:
            return len(self.rows[self.header])
        return max(Counter(map(len, self.body)).most_common(1), default=(1, 0))[0]

    @cached_property
    def columns(self) -> list[Cells]:
        """Without the first row, which may be a header of unusual names."""
        return columns_of([row for row in self.body if len(row) == self.width][1:], self.width)

    @cached_property
    def regularity(self) -> float:
        """The share of rows that have the table's width, not counting titles."""
        widths = [len(cells) for cells in self.body]
        if self.width not in widths or self.width == 1:
            return 0
        titles = widths.index(self.width) if self.header is None else 0
        return widths.count(self.width) / len(widths[titles:])


def find_layout(top: Sequence[str], request: Request) -> Layout:
    """The reading with the widest header of known names, or else with the most regular rows."""
    top = list(map(_manageable, top))
    used = [delimiter for delimiter in DELIMITERS if any(delimiter in line for line in top)]
    if len(top) > 2 and all("\t" in line for line in top if line.strip()):
        used = ["\t"]
    readings = [_cut(top, delimiter) for delimiter in (NO_DELIMITER, *used)]
    regular = max(readings, key=lambda reading: round(reading.regularity, 1))
    named = [replace(r, header=header_by_names(r.rows, request)) for r in readings]
    best = max(named, key=lambda reading: 0 if reading.header is None else reading.width)
    # Uncut, a row such as `ham,text` would pass for the header of a single column.
    if best.header is not None and (best.width > 1 or len(split_line(top[best.header])) == 1):
        return best
    if regular.regularity >= 0.7:
        return regular
    return best if best.header is not None else readings[0]


def is_table(layout: Layout) -> bool:
    """Whether lines that could each be a text are clearly the rows of a table."""
    if layout.header is not None:
        names, line = layout.rows[layout.header], "".join(layout.lines[layout.header])
        is_prose = re.search("[,;] ", line) and any(" " in name.strip() for name in names)
        return not is_prose and (
            layout.regularity > 0.5 or (is_usual_header(names) and not layout.header)
        )
    rows = [cells for cells in layout.body if len(cells) == layout.width]
    if layout.regularity < 0.9 or len(rows) < max(3, 0.8 * len(layout.body)):
        return False
    lines = ["".join(lines) for lines in layout.lines]
    if layout.delimiter != "\t" and not any(map(_NOT_PUNCTUATION.search, lines)):
        return False
    return any(cells.are_classes or cells.are_codes for cells in layout.columns)


def split_line(line: str) -> list[str]:
    """`line` cut by whichever delimiter gives the most cells."""
    return max((_cut([line[:10_000]], delimiter).rows[0] for delimiter in DELIMITERS), key=len)


def next_cells(reader: Iterator[list[str]]) -> list[str] | None:
    """The csv module's limit on a cell is far below ours, and belongs to the whole process."""
    before = csv.field_size_limit(2 * MAX_LINE_CHARACTERS)
    try:
        return next(reader, None)
    finally:
        csv.field_size_limit(before)


def _manageable(line: str) -> str:
    """Millions of cells would take gigabytes, and the first show that there are too many."""
    is_dense = sum(map(line.count, DELIMITERS)) > MAX_TEXT_CHARACTERS
    return line[:MAX_TEXT_CHARACTERS] if is_dense else line


def _cut(top: Sequence[str], delimiter: str) -> Layout:
    rows, lines, at = [], [], 0
    while at < len(top):
        reader = csv.reader(top[at:], delimiter=delimiter, skipinitialspace=True, strict=True)
        try:
            cells, size = next_cells(reader) or [], reader.line_num
        except csv.Error:  # a stray quote, perhaps in a title
            cells, size = top[at].rstrip("\r\n").split(delimiter), 1
        rows.append(cells)
        lines.append(list(top[at : at + size]))
        at += size
    return Layout(delimiter, rows, lines)


_TOO_LONG = (
    f"a quoted cell is not closed within the limit of {MAX_LINE_CHARACTERS:,} characters "
    f"or {MAX_LINES:,} lines."
)
_BAD_QUOTE = "a quoted cell is not closed, or has a quote inside that is not doubled."
_QUOTE_IN_BARE_CELL = re.compile(r'^(("[^"]*+"|[^"\t]*+)\t)*[^"\t]++"')
_DOUBLED_QUOTE = re.compile(r'(^|\t)"[^"\t]*+(""[^"\t]*+)+"(\t|\s*$)')


def read_delimited(
    lines: Iterator[str], layout: Layout, request: Request, origin: Origin, *, tsv: bool
) -> Iterator[Record]:
    if layout.header is None:
        layout = replace(layout, header=header_by_cells(layout.rows, request, origin))
    skipped = sum(map(len, layout.lines[: layout.start]))
    feed = _Feed(islice(lines, skipped, None), layout.delimiter, first_line=skipped + 1)
    rows = _rows(feed, layout, request, origin, tsv or layout.delimiter == "\t")
    yield from table_records(layout.rows[: layout.start], rows, request, origin, _joint(layout))


class _PastLimit(Exception):
    pass


class _Feed:
    """Lines for the csv module. It remembers those of the current row, and can give them back."""

    def __init__(self, lines: Iterator[str], delimiter: str, first_line: int) -> None:
        self._lines, self._delimiter = lines, delimiter
        self._returned: deque[str] = deque()
        self._size = self._delimiters = 0
        self.taken: list[str] = []
        self.first_line = first_line

    def __iter__(self) -> "_Feed":
        return self

    def __next__(self) -> str:
        if self._size > MAX_LINE_CHARACTERS or len(self.taken) > MAX_LINES:
            raise _PastLimit(_TOO_LONG)
        line = self._returned.popleft() if self._returned else next(self._lines)
        self.taken.append(line)
        self._size += len(line)
        if self._size > MAX_TEXT_CHARACTERS:
            self._delimiters += line.count(self._delimiter)
            if self._delimiters > 2 * MAX_TEXT_CHARACTERS:  # before a cell is made of each
                raise _PastLimit(f"there are more columns than the limit of {MAX_COLUMNS:,}.")
        return line

    def start_row(self) -> None:
        self.first_line += len(self.taken)
        self.taken, self._size, self._delimiters = [], 0, 0

    def keep_first_line(self) -> str:
        self._returned.extendleft(reversed(self.taken[1:]))
        del self.taken[1:]
        return self.taken[0]


def _rows(
    feed: _Feed, layout: Layout, request: Request, origin: Origin, tabbed: bool
) -> Iterator[NumberedRow]:
    delimiter, width = layout.delimiter, layout.width
    header = "" if layout.header is None else "".join(layout.lines[layout.header])
    # Many TSV files have no quoting at all, and a text in one may well start with a quote.
    may_be_unquoted = tabbed and '"' not in header
    spaced = _joint(layout) != delimiter
    unquoted = csv.reader(feed, delimiter=delimiter, quoting=csv.QUOTE_NONE)
    reader = csv.reader(feed, delimiter=delimiter, skipinitialspace=spaced, strict=True)
    if may_be_unquoted and _has_no_quoting(layout):
        reader = unquoted
    for number in count(layout.start + 1):
        feed.start_row()
        try:
            cells, fault = next_cells(reader), None
        except csv.Error:
            cells, fault = [], _BAD_QUOTE
        except _PastLimit as error:
            raise origin.error(str(error), number, line=feed.first_line) from error
        if cells is None:
            return
        line = feed.first_line
        joins_rows = len(feed.taken) > 1 and _are_rows(feed.taken, layout)
        is_stray = joins_rows and '"' not in header and _is_stray(feed.taken, layout, tabbed)
        if may_be_unquoted and (fault or is_stray):
            origin.warn("from here on, quotes are read as part of the text.", number, line=line)
            cells, reader = feed.keep_first_line().rstrip("\r\n").split(delimiter), unquoted
        elif is_stray:
            origin.warn("a stray quote is read as part of the text.", number, line=line)
            cells = feed.keep_first_line().rstrip("\r\n").split(delimiter)
        elif fault:
            raise origin.error(fault, number, line=line)
        elif joins_rows and (tabbed or width > 1):
            cause = f"a quote joined {len(feed.taken)} lines that look like rows into one text."
            origin.warn(f"{cause} Check for a stray quote.", number, line=line, times=10)
        if cells == ["\x1a"]:  # the end-of-file mark of old Windows programs
            continue
        # Under a header of one column a row is never cut, so a later header would pass as a text.
        is_uncut = header and delimiter == NO_DELIMITER and number <= MOST_TITLE_ROWS
        if is_uncut and outranks(split_line(feed.taken[0]), split_line(header), request.by_name):
            raise two_headers(origin, layout.start, number)
        if not is_blank(cells[width:]):
            others = "the header has" if header else "most rows have"
            raise origin.error(
                f"the row has {len(cells)} cells, but {others} {width}. "
                f"A text that holds {delimiter!r} must be in double quotes.",
                number,
                line=line,
            )
        yield number, cells


def _joint(layout: Layout) -> str:
    """In `a, b, c` the space belongs to the delimiter."""
    mark = layout.delimiter
    rows = layout.lines[1:] if layout.header is None else [layout.lines[layout.header]]
    seen = "".join(map("".join, rows))
    return mark + " " * (mark != "\t" and 0 < seen.count(mark) == seen.count(f"{mark} "))


def _are_rows(lines: Sequence[str], layout: Layout) -> bool:
    rows = (line.split(layout.delimiter) for line in lines if line.strip())
    return all(len(cells) == layout.width and cells[-1].strip('"\r\n') for cells in rows)


def _is_stray(lines: Sequence[str], layout: Layout, tabbed: bool) -> bool:
    """Whether lines that a quote joins, and that each have a row's cells, are rows.

    A text's lines seldom have a tab each, but may well have a comma each. So in CSV it takes ids
    that count up, or the table's classes.
    """
    rows = [line.split(layout.delimiter) for line in lines[:SAMPLE_ROWS] if line.strip()]
    for index, column in enumerate(layout.columns):
        cells = [row[index].strip() for row in rows]
        if cells[0].startswith('"'):
            continue
        ids = [int(cell) for cell in cells if re.fullmatch("[0-9]{1,18}", cell)]
        count_up = len(ids) == len(cells) and all(b == a + 1 for a, b in pairwise(ids))
        if count_up or (column.are_classes and all(cell in column.counts for cell in cells)):
            return True
        # Two lines may be a text with a tab in it, so their other cells must be alike.
        are_alike = len(set(cells)) == 1 or Cells(cells).are_codes
        is_varied = 1 < len(column.counts) == column.counts.total() and not column.are_codes
        if tabbed and (len(rows) > 2 or are_alike or is_varied):
            return True
    return False


def _has_no_quoting(layout: Layout) -> bool:
    """A program that quotes would have quoted every cell with a quote in it, and doubled that."""
    rows = layout.lines[layout.start :]
    lines = [line for row in rows for line in row if line.strip()]
    return (
        layout.delimiter == "\t"
        and any(_QUOTE_IN_BARE_CELL.search(row[0]) for row in rows)
        and not any(map(_DOUBLED_QUOTE.search, lines))
        and len({line.count("\t") for line in lines}) == 1
    )
