"""Finding a table's header among its top rows, or finding that it has none."""

from collections import Counter
from collections.abc import Sequence

from treated.data.files.cells import columns_of, filled, is_blank, is_number, word_count
from treated.data.files.columns import (
    LABEL,
    MOST_TITLE_ROWS,
    TEXT,
    Column,
    Request,
    is_header,
    is_usual_header,
    missing_column,
    plain_name,
)
from treated.data.files.origin import Origin
from treated.data.labels import listed
from treated.errors import option

Rows = Sequence[list[str]]


def header_by_names(top: Rows, request: Request) -> int | None:
    """The place of the first row that names the wanted columns and is no row of data."""
    wanted = request.by_name
    for place, cells in enumerate([] if request.header is False else top[: MOST_TITLE_ROWS + 1]):
        if could_be_header(cells, wanted):
            below = [row for row in top[place + 1 :] if not is_blank(row)]
            certain = request.names_a_column or is_usual_header(cells) or _is_text(cells)
            if below and outranks(below[0], cells, wanted):
                continue
            if certain or not _is_among_data(top[:place], cells, below, wanted):
                return place
    return None


def header_by_cells(top: Rows, request: Request, origin: Origin) -> int | None:
    """The place of a header of unusual names, or None if the table starts with data."""
    rows = [cells for cells in top if not is_blank(cells)]
    if request.header is False and rows and not request.names_a_column:
        return None
    if not rows or request.names_a_column:
        given = [column for column in request.by_name if column.given]
        place = header_by_names(top, Request(given, request.header)) if given else None
        if place is None:
            raise missing_column(top[: MOST_TITLE_ROWS + 1], given or request.columns, origin)
        return place
    [(usual, _)] = Counter(map(filled, rows)).most_common(1)
    # Titles are narrower than the table, and a header may leave its index column unnamed.
    first = next(row for row in rows if filled(row) >= min(usual, max(2, usual - 1)))
    verdict = request.header or _differs_from(first, rows[rows.index(first) + 1 :], request)
    if verdict is None:
        raise origin.error(
            f"it is not clear whether {listed(first)} is a header. If it is, name the text column "
            f"with {request.columns[0].setting}. "
            f"If not, pass {option(config='data.header=false', flag='--no-header')}.",
            top.index(first) + 1,
        )
    return top.index(first) if verdict else None


def could_be_header(cells: Sequence[str], wanted: Sequence[Column]) -> bool:
    """A lone cell such as `Exported review text` is a title, unless the user named that column."""
    is_title = filled(cells) == 1 and len("".join(cells).split()) > 2 and not wanted[0].given
    return not is_title and is_header(cells, wanted)


def outranks(later: Sequence[str], earlier: Sequence[str], wanted: Sequence[Column]) -> bool:
    """Whether `earlier` was only a title, such as `Reviews`, over the real header."""
    if is_usual_header(earlier) or not could_be_header(later, wanted):
        return False
    return is_usual_header(later) or (_is_text(later) and not _is_text(earlier))


def bare(cells: Sequence[str]) -> list[str]:
    return [name for cell in cells if (name := cell.strip('\ufeff" '))]


def _is_text(cells: Sequence[str]) -> bool:
    return [plain_name(cell) for cell in bare(cells)] == ["text"]


def _is_among_data(above: Rows, cells: list[str], below: Rows, wanted: Sequence[Column]) -> bool:
    """Whether a row only happens to end in a column's name, as in `ham, send me a text`."""
    others = [row for row in (*above, *below) if bare(row) != bare(cells)]
    columns = columns_of(others, len(cells))
    repeats = any(c.counts[cell.strip()] > 1 for cell, c in zip(cells, columns, strict=True))
    named = [cells[index] for index in wanted[0].matches(cells)]
    is_phrase = all(len(name.split()) > 1 for name in named)
    follows_its_like = bool(above) and filled(above[-1]) >= filled(cells)
    if is_phrase:
        return repeats or follows_its_like or any(map(is_number, cells))
    return repeats and (follows_its_like or (len(cells) == 2 and not is_number("".join(cells[1:]))))


def _is_sentence(cell: str) -> bool:
    """Unlike a column's name, which is short, or a question as on a form."""
    if cell.endswith(("?", ":")):
        return False
    words = word_count(cell)
    is_phrase = words > 1 and " " in cell
    return words > 3 or (is_phrase and (cell[0].islower() or cell.endswith((".", "!"))))


def _differs_from(first: list[str], below: Rows, request: Request) -> bool | None:
    """Whether `first` is unlike the rows below it, as a header is. None if that is unclear."""
    names = [cell.strip() for cell in first]
    if bare(names) == [str(n) for n in range(max(2, filled(names)))]:  # as pandas numbers them
        return True
    rows = [row for row in below if bare(row) != bare(first)]
    pairs = list(zip(names, columns_of(rows, len(names)), strict=True))
    if any(
        (cells.counts[name] and not cells.are_prose) or (cells.are_numbers and is_number(name))
        for name, cells in pairs
    ):
        return False
    words = [name for name in names if len(name.split()) == 1]
    if TEXT.matches(words) or LABEL.matches(words):
        return True
    stands_out = any(
        name and (cells.are_classes or (cells.are_codes and cells.counts and word_count(name)))
        for name, cells in pairs
    )
    has_prose = any(_is_sentence(name) for name, cells in pairs if cells.are_prose or not rows)
    if stands_out != has_prose:
        return stands_out
    has_position = any(column.position for column in request.columns)
    return False if has_position and not stands_out else None
