"""How the lines at the top of a file divide into cells, if they do."""

import csv
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from treated.data.files.cells import Cells, columns_of, is_blank
from treated.data.files.columns import Request, is_usual_header
from treated.data.files.headers import header_by_names
from treated.data.files.origin import MAX_LINE_CHARACTERS, MAX_TEXT_CHARACTERS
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
