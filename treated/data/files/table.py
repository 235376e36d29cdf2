"""What CSV files and worksheets share: a header below any title, then rows of cells."""

from collections.abc import Iterable, Iterator, Sequence

from treated.data.files.columns import (
    MOST_TITLE_ROWS,
    Column,
    Record,
    find_columns,
    is_usual_header,
)
from treated.data.files.origin import Origin

NumberedRow = tuple[int, list[str]]


def is_blank(cells: Sequence[str]) -> bool:
    return not any(cell.strip() for cell in cells)


def named_width(header: Sequence[str]) -> int:
    """Up to the last column that has a name; spreadsheets save empty columns beyond it."""
    return max(index for index, name in enumerate(header) if name.strip()) + 1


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
        if number <= MOST_TITLE_ROWS and not is_usual_header(header) and is_usual_header(cells):
            raise origin.error(
                f"this looks like the header, but so does row {header_row}. "
                "Delete the rows above the header, or name the columns.",
                number,
            )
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
