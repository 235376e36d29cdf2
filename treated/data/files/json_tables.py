"""The rows among JSON values: the values themselves, or a table that one of them holds."""

from collections.abc import Iterator, Sequence
from itertools import chain, islice
from typing import Any

from treated.data.files.cells import word_count
from treated.data.files.columns import MOST_TITLE_ROWS, Column, is_header
from treated.data.files.origin import Origin
from treated.data.labels import listed

_DEEPEST_TABLE = 6


def json_rows(
    values: Iterator[tuple[int, Any]], wanted: Sequence[Column], origin: Origin, *, is_series: bool
) -> Iterator[tuple[int, dict[str, Any]]]:
    """In a series of values, an object with a text is a row, whatever else it holds."""
    for number, item in _items(values, wanted, origin, is_series):
        if isinstance(item, str):
            item = {wanted[0].given or wanted[0].role: item}
        if not isinstance(item, dict):
            raise origin.error('a row must be an object, such as {"text": "..."}.', number)
        yield number, item


def take_page(unfinished: Any, wanted: Sequence[Column]) -> dict[str, list[Any]] | None:
    """Take the finished rows out of a large export, so that it is never held whole."""
    found = _arrays_of_rows(unfinished, wanted)
    if len(found) != 1 or _is_row(unfinished, wanted):
        return None
    [(key, [*finished, last])] = found.items()
    # The last row may be unfinished, and it takes a whole one to find the array again.
    rows = list(chain(*finished, last[:-2]))
    for array in finished:
        array.clear()
    del last[:-2]
    return {key: rows} if rows else None


def joined_pieces(value: object) -> str | None:
    """A text that chat programs write as a list of its plain and its styled or linked pieces."""
    if not isinstance(value, list) or not any(isinstance(piece, dict) for piece in value):
        return None
    pieces = [
        piece.get("text", "") if isinstance(piece, dict) and "type" in piece else piece
        for piece in value
    ]
    return "".join(pieces) if all(isinstance(piece, str) for piece in pieces) else None


def _is_row(item: dict[str, Any], wanted: Sequence[Column], ranks: int | None = None) -> bool:
    keys = list(item)
    return any(
        isinstance(item[key], str) or (not key.endswith("s") and joined_pieces(item[key]))
        for key in (keys[index] for index in chain(*wanted[0].ranked(keys)[:ranks]))
    )


def _arrays_of_rows(value: Any, wanted: Sequence[Column]) -> dict[str, list[list[Any]]]:
    """By their keys, the arrays in an export whose objects have the wanted text.

    There may be several under one key, as where each chat has its `messages`.
    """
    found: dict[str, list[list[Any]]] = {}

    def search(parent: dict[str, Any], depth: int) -> None:
        for key, part in parent.items() if depth <= _DEEPEST_TABLE else ():
            if isinstance(part, dict) and not _is_row(part, wanted):
                search(part, depth + 1)
            elif isinstance(part, list):
                objects = [item for item in part if isinstance(item, dict)]
                if any(_is_row(item, wanted) for item in objects[:MOST_TITLE_ROWS]):
                    found.setdefault(key, []).append(part)
                elif not any(map(_has_a_sentence, objects[:MOST_TITLE_ROWS])):
                    for item in objects:
                        search(item, depth + 1)

    if isinstance(value, dict) and not _is_row(value, wanted, ranks=1):
        search(value, 1)
    return found


def _has_a_sentence(item: dict[str, Any]) -> bool:
    """It may then be a row whose text has an unusual name."""
    return any(isinstance(part, str) and word_count(part) > 6 for part in item.values())


def _items(
    values: Iterator[tuple[int, Any]], wanted: Sequence[Column], origin: Origin, is_series: bool
) -> Iterator[tuple[int, Any]]:
    seen = list(islice(values, 1))
    first: Any = seen[0][1] if seen else None
    key = next(iter(_arrays_of_rows(first, wanted)), None)
    if key and wanted[1].required and wanted[1].matches(list(first)):
        key = None  # a labelled conversation: its turns have no labels of their own
    # A `description` beside `comments` is a row's text among other rows, and a title if alone.
    if key and _is_row(first, wanted):
        seen += islice(values, 0 if is_series else 1)
        key = None if is_series or len(seen) > 1 else key
    if key:
        yield from enumerate(_rows_of_pages(chain(seen, values), key, wanted, origin), 1)
        return
    table = _table_inside(first, wanted) if isinstance(first, dict) else None
    yield from seen[:1] if table is None else enumerate(table, 1)
    yield from chain(seen[1:], values)


def _rows_of_pages(
    pages: Iterator[tuple[int, Any]], key: str, wanted: Sequence[Column], origin: Origin
) -> Iterator[Any]:
    origin.say(f"the rows are read from {key!r}.")
    for number, page in pages:
        found = _arrays_of_rows(page, wanted)
        if others := sorted(found.keys() - {key}):
            raise origin.error(f"several arrays could hold the rows: {listed([key, *others])}.")
        if not found and not (isinstance(page, dict) and page.get(key) == []):
            raise origin.error(f"there are no rows under {key!r}, as there were before.", number)
        yield from chain(*found.get(key, []))


def _table_inside(value: dict[str, Any], wanted: Sequence[Column]) -> list[Any] | None:
    """The rows of an object that is a whole table, in the layouts that pandas and APIs write."""
    parts = list(value.values())
    if is_header(list(value), wanted):
        if _is_row(value, wanted):
            return None
        if all(isinstance(part, list) and len(part) == len(parts[0]) for part in parts):
            return [dict(zip(value, row, strict=True)) for row in zip(*parts, strict=True)]
        if all(isinstance(part, dict) and part.keys() == parts[0].keys() for part in parts):
            return [{name: column[key] for name, column in value.items()} for key in parts[0]]
        return None
    names, rows = value.get("columns"), value.get("data")
    if (
        isinstance(names, list)
        and isinstance(rows, list)
        and all(isinstance(row, list) and len(row) == len(names) for row in rows)
    ):
        return [dict(zip(map(str, names), row, strict=True)) for row in rows]
    if parts and all(isinstance(part, dict) for part in parts):
        return [{"id": key, **part} for key, part in value.items()]
    lists = [part for part in parts if isinstance(part, list) and part]
    tables = [part for part in lists if isinstance(part[0], dict)]
    return tables[0] if len(tables) == 1 else None
