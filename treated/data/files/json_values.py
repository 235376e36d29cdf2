"""JSON and JSON Lines, one value at a time, so that a long array is never held whole."""

import json
import re
from collections.abc import Iterator, Sequence
from typing import Any

from treated.data.files.columns import Column, Record, from_mappings, is_header
from treated.data.files.origin import MAX_LINE_CHARACTERS, Origin

_NOT_SPACE = re.compile(r"[^\s\ufeff\x1a]")


def read_json(pieces: Iterator[str], wanted: Sequence[Column], origin: Origin) -> Iterator[Record]:
    return from_mappings(_objects(pieces, wanted, origin), wanted, origin)


def json_values(pieces: Iterator[str], origin: Origin) -> Iterator[tuple[int, Any]]:
    """The items of an array, numbered from 1, or else one value after another, by their lines."""
    scanner = _Scanner(pieces, origin)
    if not scanner.take("["):
        while scanner.has_more():
            yield scanner.line, scanner.value()
        return
    number = 0
    while not scanner.take("]"):
        if number and not scanner.take(","):
            raise origin.error("the array lacks a ',' or its closing ']'.", line=scanner.line)
        if scanner.take("]"):  # after a trailing comma
            break
        number += 1
        yield number, scanner.value()
    if scanner.has_more():
        raise origin.error("there is more after the end of the array.", line=scanner.line)


def _objects(
    pieces: Iterator[str], wanted: Sequence[Column], origin: Origin
) -> Iterator[tuple[int, dict[str, Any]]]:
    for index, (number, value) in enumerate(json_values(pieces, origin)):
        table = _table_inside(value, wanted) if index == 0 and isinstance(value, dict) else None
        for row, item in [(number, value)] if table is None else enumerate(table, 1):
            if isinstance(item, str):
                item = {wanted[0].given or wanted[0].role: item}
            if not isinstance(item, dict):
                raise origin.error('a row must be an object, such as {"text": "..."}.', row)
            yield row, item


def _table_inside(value: dict[str, Any], wanted: Sequence[Column]) -> list[Any] | None:
    """The rows of an object that is a whole table, in the layouts that pandas and APIs write."""
    parts = list(value.values())
    if is_header(list(value), wanted):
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


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    value = dict(pairs)
    if len(value) < len(pairs):
        raise ValueError("an object has the same key twice")
    return value


class _Scanner:
    def __init__(self, pieces: Iterator[str], origin: Origin) -> None:
        self._pieces = pieces
        self._origin = origin
        self._decoder = json.JSONDecoder(object_pairs_hook=_without_repeats)
        self._text = ""
        self._at = 0
        self.line = 1

    def has_more(self) -> bool:
        """Skip white space, waiting for input if need be."""
        while not (match := _NOT_SPACE.search(self._text, self._at)):
            self._move_to(len(self._text))
            if not self._read(1):
                return False
        self._move_to(match.start())
        return True

    def take(self, mark: str) -> bool:
        found = self.has_more() and self._text[self._at] == mark
        self._at += found
        return found

    def value(self) -> Any:
        self.has_more()
        while True:
            try:
                value, end = self._decoder.raw_decode(self._text, self._at)
            except json.JSONDecodeError as error:
                self._read_on_after(error)
            except (ValueError, RecursionError) as error:
                raise self._origin.error(f"this JSON is unusable: {error}.", self.line) from error
            else:
                self._move_to(end)
                return value

    def _read_on_after(self, error: json.JSONDecodeError) -> None:
        """Get more of an unfinished value, or refuse a broken one."""
        held = len(self._text) - self._at
        # No token spans two lines, so a fault before the end of a whole line is real.
        broken = self._text.endswith(("\n", "\r")) and error.pos < len(self._text)
        if not broken and held > MAX_LINE_CHARACTERS:
            raise self._origin.error(
                f"one JSON value is longer than the limit of {MAX_LINE_CHARACTERS:,} characters. "
                "A large table must be an array of rows, or JSON Lines.",
                self.line,
            )
        # Doubling keeps the repeated parsing of a large value linear.
        wish = min(held, MAX_LINE_CHARACTERS + 1 - held) if held > 4096 else 1
        if broken or not self._read(wish):
            cause = error.msg.removesuffix(" at").removesuffix(" starting")
            raise self._origin.error(f"this is not valid JSON ({cause}).", self.line) from error

    def _read(self, least: int) -> bool:
        parts, size = [self._text[self._at :]], 0
        while size < least and (piece := next(self._pieces, None)) is not None:
            parts.append(piece)
            size += len(piece)
        self._text, self._at = "".join(parts), 0
        return size > 0

    def _move_to(self, end: int) -> None:
        passed = self._text[self._at : end]
        self.line += passed.count("\n") or passed.count("\r")
        self._at = end
