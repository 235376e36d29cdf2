"""JSON and JSON Lines, one value at a time, so that a long array is never held whole."""

import json
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

import ijson

from treated.data.files.columns import Record, Request
from treated.data.files.json_tables import json_rows, take_page
from treated.data.files.origin import MAX_JSON_VALUES, MAX_LINE_CHARACTERS, Origin
from treated.data.files.streams import BLOCK, whole_lines
from treated.data.files.table import mapping_records
from treated.errors import UserError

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
