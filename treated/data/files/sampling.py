"""Looking at some rows before all are read, in bounded memory however large the rows are."""

import pickle
import tempfile
from array import array
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, islice
from typing import Any, TypeVar

from treated.data.files.cells import CELL_START, spread
from treated.data.files.columns import MOST_TITLE_ROWS
from treated.data.files.origin import MAX_COLUMNS, MAX_TEXT_CHARACTERS, Origin
from treated.errors import UserError

T = TypeVar("T")
Numbered = tuple[int, Any]  # a row's number, and its cells in a list or by their keys

_MOST_HELD = 16_000_000  # in bytes, roughly
_CELL_SIZE = 60


def look_ahead(
    rows: Iterator[T], count: int, size: Callable[[T], int], most_size: int
) -> tuple[list[T], Iterator[T]]:
    """The first rows, and all rows again. A fault among them waits until its row is reached."""
    sample: list[T] = []
    try:
        for row in islice(rows, count):
            sample.append(row)
            most_size -= size(row)
            if most_size < 0:
                break
    except UserError as fault:
        if not sample:
            raise
        return sample, _ending_in(fault, sample)
    return sample, chain(sample, rows)


def sample_of(
    rows: Iterator[Numbered], count: int | None, origin: Origin
) -> tuple[list[Numbered], Iterator[Numbered]]:
    """The first `count` rows, and all rows again. With None, the first and some from all over."""
    rows = _not_too_wide(rows, origin)
    if count is not None:
        return look_ahead(rows, count, _size, _MOST_HELD)
    spool = _spool(rows)
    return next(spool), spool


def _not_too_wide(rows: Iterable[Numbered], origin: Origin) -> Iterator[Numbered]:
    for number, cells in rows:
        if len(cells) > MAX_COLUMNS:
            raise origin.too_many_columns(number)
        yield number, cells


def _spool(rows: Iterable[Numbered]) -> Iterator[Any]:
    """The sample, then each row. Rows wait on disk: it is not yet known which cells to keep."""
    with tempfile.SpooledTemporaryFile(_MOST_HELD) as file:
        starts, width = array("q", [0]), 1
        for row in rows:
            if len(stored := pickle.dumps(row)) > MAX_TEXT_CHARACTERS:
                stored = pickle.dumps(_cut(row, MAX_TEXT_CHARACTERS + 1))  # still too long a text
            starts.append(starts[-1] + file.write(stored))
            width = max(width, len(row[1]))
        count = len(starts) - 1

        def load(place: int) -> Numbered:
            file.seek(starts[place])
            return pickle.loads(file.read(starts[place + 1] - starts[place]))

        places = {*range(min(count, MOST_TITLE_ROWS + 1)), *spread(count, width)}
        yield [_cut(load(place), CELL_START, flat=True) for place in sorted(places)]
        yield from map(load, range(count))


def _cut(row: Numbered, length: int, *, flat: bool = False) -> Numbered:
    def start(cell: object) -> object:
        if isinstance(cell, str):
            return cell[:length]
        return None if flat and not isinstance(cell, int | float) else cell

    number, cells = row
    if isinstance(cells, dict):
        return number, {key: start(cell) for key, cell in cells.items()}
    return number, list(map(start, cells))


def _size(row: Numbered) -> int:
    size, cells = 0, [row[1]]
    while cells and size <= _MOST_HELD:
        cell = cells.pop()
        size += _CELL_SIZE + (len(cell) if isinstance(cell, str | bytes) else 0)
        if isinstance(cell, list | dict):
            cells += cell.values() if isinstance(cell, dict) else cell
    return size


def _ending_in(fault: UserError, rows: Iterable[T]) -> Iterator[T]:
    yield from rows
    raise fault
