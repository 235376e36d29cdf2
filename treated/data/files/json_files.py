"""JSON and JSON Lines: the rows among their values, read one at a time."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import chain, islice
from typing import Any

import ijson

from treated.data.files.cells import word_count
from treated.data.files.columns import MOST_TITLE_ROWS, Column, Record, Request, is_header
from treated.data.files.origin import MAX_JSON_VALUES, MAX_LINE_CHARACTERS, Origin
from treated.data.files.streams import BLOCK, whole_lines
from treated.data.files.table import mapping_records
from treated.data.labels import listed
from treated.errors import UserError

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


_PADDING = " \t\r\n\ufeff\x1a"
_NOT_PADDING = re.compile(f"[^{_PADDING}]")
# Python writes NaN, which is not JSON. A quote after a letter cannot be inside a string.
_NOT_A_NUMBER = re.compile(r'":(?<=\w":)\s*(NaN|-?Infinity)')
_NESTING = {"start_map": 1, "start_array": 1, "end_map": -1, "end_array": -1}
_VALUES = {"start_map", "start_array", "string", "number", "boolean", "null"}
_STRING = re.compile(r'"[^"\\]*+(?:\\.[^"\\]*+)*+"?')
_PAGE = 1 << 20  # characters


class _Object(dict[str, Any]):
    __slots__ = ()

    def __setitem__(self, key: str, value: Any) -> None:
        if key in self:
            raise _KeyTwice
        super().__setitem__(key, value)


class _KeyTwice(ValueError):
    def __str__(self) -> str:
        return "an object has the same key twice"


def _object_of(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(made := dict(pairs)) < len(pairs):
        raise _KeyTwice
    return made


def read_json(
    first: str, pieces: Iterator[str], request: Request, origin: Origin, *, has_lines: bool
) -> Iterator[Record]:
    """`first` is the first of `pieces` that is not blank. `has_lines` is what the name says."""
    start = first.strip(_PADDING)
    is_whole = start.endswith(("}", '"')) if len(first) < BLOCK else has_lines
    if is_whole and not start.startswith("["):
        values = _line_values(whole_lines(pieces, origin), origin)
    else:
        values = _streamed_values(pieces, start.startswith("["), request, origin)
    # Whether a second value follows cannot be waited for on a pipe.
    is_series = has_lines or request.sample_rows == 1
    rows = json_rows(values, request.by_name, origin, is_series=is_series)
    return mapping_records(rows, request, origin)


def _line_values(lines: Iterable[str], origin: Origin) -> Iterator[tuple[int, Any]]:
    decoder = json.JSONDecoder(object_pairs_hook=_object_of)
    for number, line in enumerate(lines, 1):
        if len(line) > MAX_JSON_VALUES and _has_too_many_values(line):
            raise _too_large(f"{MAX_JSON_VALUES:,} values", origin, number)
        end = 0
        while start := _NOT_PADDING.search(line, end):  # a line may hold several values
            try:
                value, end = decoder.raw_decode(line, start.start())
            except (ValueError, RecursionError) as error:
                cause = getattr(error, "msg", error)
                raise origin.error(f"this is not valid JSON ({cause}).", number) from error
            yield number, value


def _has_too_many_values(line: str) -> bool:
    """Each takes far more memory than its characters do. Commas in strings do not count."""

    def has_too_many(text: str) -> bool:
        return sum(text.count(mark) for mark in ",[{" if mark in text) > MAX_JSON_VALUES

    return has_too_many(line) and has_too_many(_STRING.sub("", line))


def _streamed_values(
    pieces: Iterable[str], in_array: bool, request: Request, origin: Origin
) -> Iterator[tuple[int, Any]]:
    """The items of an array, or else one value after another."""
    builder, number, held, parts = ijson.ObjectBuilder(_Object), 1, 0, 0
    depth, due = 0, _PAGE
    for size, events in _events(pieces, in_array, origin):
        held += size
        for event, value in events:
            before, depth = depth, depth + _NESTING.get(event, 0)
            if min(before, depth) >= in_array:
                try:
                    builder.event(event, value)
                except _KeyTwice as error:
                    raise origin.error(f"this is not valid JSON ({error}).", number) from error
                parts += event in _VALUES
                if depth == in_array:
                    yield number, builder.value
                    builder, number, held, parts = ijson.ObjectBuilder(_Object), number + 1, 0, 0
        may_be_table = number == 1 and not in_array
        if may_be_table and held > due:
            due *= 2
            if page := take_page(builder.value, request.by_name):
                yield number, page
                held, parts, due = 0, 0, _PAGE
        if held > MAX_LINE_CHARACTERS:
            raise _too_large(f"{MAX_LINE_CHARACTERS:,} characters", origin, number)
        if parts > (most := MAX_JSON_VALUES * (4 if may_be_table else 1)):
            raise _too_large(f"{most:,} values", origin, number)


def _events(
    pieces: Iterable[str], in_array: bool, origin: Origin
) -> Iterator[tuple[int, list[tuple[str, Any]]]]:
    """The length of each piece, and what has been parsed with it."""
    events = ijson.sendable_list()
    # The C backends turn half an emoji, as in a tweet that was cut short, into a question mark.
    backend = ijson.get_backend("python")
    parser = backend.basic_parse_coro(events, use_float=True, multiple_values=not in_array)
    waiting: list[str] = []
    try:
        for piece in pieces:
            # The parser lets go of its buffer only where its input ends between two tokens.
            if end := max(piece.rfind("}"), piece.rfind('",')) + 1:
                text, waiting = "".join([*waiting, piece[:end]]), []
                text = _NOT_A_NUMBER.sub('":null', text)
                # In slices where it is dense, so that too many values are noticed in time.
                step = BLOCK if text.count(",") > BLOCK else len(text)
                for at in range(0, len(text), step):
                    parser.send(text[at : at + step].encode())
                    yield 0, events
                    events.clear()
            waiting.append(piece[end:])
            yield len(piece), events
        parser.send(re.sub(r"^,\s*\]$", "]", "".join(waiting).strip(_PADDING)).encode() or b" ")
        parser.close()
        yield 0, events
    except UserError:
        raise
    except (ijson.JSONError, ValueError) as error:
        raise origin.error(f"this is not valid JSON ({error}).") from error
    finally:
        with suppress(ijson.JSONError):  # it complains of input that is left unfinished
            parser.close()


def _too_large(limit: str, origin: Origin, number: int) -> UserError:
    return origin.error(
        f"one JSON value is past the limit of {limit}. "
        "A large table must be an array of rows, or JSON Lines.",
        number,
    )
