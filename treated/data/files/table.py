"""Records from rows of cells, as in CSV and worksheets, or from rows that carry their keys."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice
from typing import Any

from treated.data.files.cells import columns_of, is_blank
from treated.data.files.choice import Choice
from treated.data.files.columns import (
    MOST_TITLE_ROWS,
    Record,
    Request,
    no_such_column,
    plain_name,
)
from treated.data.files.headers import bare, outranks
from treated.data.files.margins import (
    NumberedRow,
    count_descriptions,
    count_titles,
    is_total,
    left_out,
    without_footer,
    without_ornaments,
)
from treated.data.files.origin import Origin
from treated.data.files.overflow import Overflow
from treated.data.files.sampling import sample_of
from treated.errors import UserError


def table_records(
    top: Sequence[list[str]],
    rows: Iterator[NumberedRow],
    request: Request,
    origin: Origin,
    delimiter: str | None = None,
) -> Iterator[Record]:
    """`top` is the header with any titles above it, or nothing; `rows` are all that follow."""
    header = top[-1] if top else []
    if titles := sum(not is_blank(cells) for cells in top[:-1]):
        origin.warn(f"this is the header; rows above it were left out: {titles}.", len(top))
    rows = without_ornaments(_data_rows(rows, top, request, origin), top, origin)
    sample, rows = sample_of(rows, request.sample_rows, origin)
    seen = [cells for _, cells in sample]
    above = count_descriptions(header, seen) if header else count_titles(seen)
    if above and not header:
        origin.warn(f"the table starts here; rows above were left out: {above}.", sample[above][0])
    for number, cells in sample[: above if header else 0]:
        left_out(number, cells, origin)
    seen, rows = seen[above:], islice(rows, above, None)
    names = header or [""] * max(map(len, seen), default=1)
    body = [cells for cells in seen if not is_total(cells)] or seen
    choice = Choice(names, body, request.columns, origin, len(top) or None)
    columns = columns_of(body, len(names))
    needed = [(c.role, choice.places.get(c.role, 0)) for c in request.columns if c.required]
    # Cells to the right of these have no name.
    last = max(*choice.places.values(), *(i for i, name in enumerate(header) if name.strip()), 0)
    texts = [place for role, place in needed if role != "label"]
    overflow = Overflow(body, columns, max(texts), last, delimiter, origin)
    for number, cells in without_footer(rows, columns, origin):
        for role, place in needed:
            if place >= len(cells):
                raise origin.error(
                    f"the row ends before its {role} column. "
                    "A text with a line break must be in double quotes.",
                    number,
                )
        if header and len(cells) <= last:
            origin.warn("a row has fewer cells than the header.", number)
        elif header and len(cells) > last + 1:
            cells = overflow.mended(number, cells)
        yield choice.record(number, cells)


def mapping_records(
    rows: Iterator[tuple[int, Mapping[str, Any]]], request: Request, origin: Origin
) -> Iterator[Record]:
    """The first row's keys are the columns. No later row falls back on another key."""
    sample, rows = sample_of(rows, request.sample_rows, origin)
    if not sample:
        return
    first_number, first = sample[0]
    names = list(first)
    cells = [[row.get(name) for name in names] for _, row in sample]
    choice = Choice(names, cells, request.columns, origin, first_number)
    for number, row in rows:
        if row.keys() == first.keys():
            yield choice.record(number, [row[name] for name in names])
            continue
        keys = list(row)
        by_name = {plain_name(key): value for key, value in row.items()}
        record = choice.record(number, [row.get(n, by_name.get(plain_name(n))) for n in names])
        for column in request.columns:
            place = choice.places.get(column.role)
            if place is not None and plain_name(names[place]) in by_name:
                continue
            found = [keys[index] for index in column.matches(keys)]
            if not column.required:
                record.values.pop(column.role, None)
                if found and (place is not None or not column.matches(names)):
                    record.values[column.role] = row[found[0]]
            elif place is not None and found:
                cause = f"the {column.role} is under {found[0]!r} here, but under {names[place]!r}"
                raise origin.error(f"{cause} in the rows before.", number)
            elif place is not None:
                raise no_such_column(column, keys, origin, number)
        yield record


def two_headers(origin: Origin, header_row: int, row: int) -> UserError:
    cause = f"this looks like the header, but so does row {header_row}."
    return origin.error(f"{cause} Delete the rows above the header.", row)


def _data_rows(
    rows: Iterable[NumberedRow], top: Sequence[list[str]], request: Request, origin: Origin
) -> Iterator[NumberedRow]:
    header = top[-1] if top else []
    bare_header, wanted = bare(header), request.by_name
    for number, cells in rows:
        # In a file of one column, `""` is how an empty text is written.
        if is_blank(cells) and not len(cells) == len(header) == 1:
            continue
        if len(bare_header) > 1 and bare(cells) == bare_header:
            origin.warn("the header is repeated, and its repeats were left out.", number)
            continue
        if number <= MOST_TITLE_ROWS and len(header) > 1 and outranks(cells, header, wanted):
            raise two_headers(origin, len(top), number)
        yield number, cells
