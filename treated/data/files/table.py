"""What CSV files and worksheets share: a header below any title, then rows of cells."""

from collections.abc import Iterable, Iterator, Sequence

from treated.data.files.columns import (
    MOST_TITLE_ROWS,
    Column,
    Record,
    find_columns,
    is_header,
    is_usual_header,
    plain_name,
)
from treated.data.files.origin import Origin
from treated.errors import UserError

NumberedRow = tuple[int, list[str]]


def is_blank(cells: Sequence[str]) -> bool:
    return not any(cell.strip() for cell in cells)


def named_width(header: Sequence[str]) -> int:
    """Up to the last column that has a name; spreadsheets save empty columns beyond it."""
    return max(index for index, name in enumerate(header) if name.strip()) + 1


def could_be_header(cells: Sequence[str], wanted: Sequence[Column]) -> bool:
    """A lone cell such as `Exported review text` is a title, unless the user named that column."""
    filled = [cell for cell in cells if cell.strip()]
    is_title = len(filled) == 1 and len(filled[0].split()) > 2 and not wanted[0].given
    return not is_title and is_header(cells, wanted)


def outranks(later: Sequence[str], earlier: Sequence[str], wanted: Sequence[Column]) -> bool:
    """Whether `earlier` was only a title, such as `Reviews`, over the real header."""
    if not could_be_header(later, wanted) or is_usual_header(earlier):
        return False
    is_text = [[plain_name(cell) for cell in _bare(row)] == ["text"] for row in (later, earlier)]
    return is_usual_header(later) or is_text == [True, False]


def two_headers(origin: Origin, header_row: int, row: int) -> UserError:
    cause = f"this looks like the header, but so does row {header_row}."
    return origin.error(f"{cause} Delete the rows above the header.", row)


def table_records(
    above: Sequence[list[str]],
    header: list[str],
    rows: Iterable[NumberedRow],
    wanted: Sequence[Column],
    origin: Origin,
) -> Iterator[Record]:
    """Records of the `rows` below `header`, which has the rows `above` over it."""
    header_row = len(above) + 1
    places = find_columns(header, wanted, origin, header_row)
    if titles := sum(not is_blank(cells) for cells in above):
        origin.warn(f"this is the header; rows above it were left out: {titles}.", header_row)
    bare_header = _bare(header)
    for number, cells in rows:
        # In a file of one column, `""` is how an empty text is written.
        if is_blank(cells) and not len(cells) == len(header) == 1:
            continue
        if len(bare_header) > 1 and _bare(cells) == bare_header:
            origin.warn("the header is repeated, and its repeats were left out.", number)
            continue
        if number <= MOST_TITLE_ROWS and len(header) > 1 and outranks(cells, header, wanted):
            raise two_headers(origin, header_row, number)
        for column in wanted:
            if column.required and places[column.role] >= len(cells):
                raise origin.error(
                    f"the row ends before its {column.role} column. "
                    "A text with a line break must be in double quotes.",
                    number,
                )
        yield Record(number, {role: cells[i] for role, i in places.items() if i < len(cells)})


def _bare(cells: Sequence[str]) -> list[str]:
    return [bare for cell in cells if (bare := cell.strip('\ufeff" '))]
