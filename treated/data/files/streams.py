"""Reading what has arrived from a file or a pipe, without waiting for more."""

import codecs
import gzip
import io
import re
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import chain
from typing import Any

import chardet

from treated.data.files.origin import (
    MAX_LINE_CHARACTERS,
    MAX_PACKING,
    MOST_UNCHECKED_BYTES,
    ROW_BYTES,
    Origin,
)

BLOCK = 1 << 16


class Stream(io.RawIOBase):
    """Chunks as a file whose `read` gives what has arrived, without waiting for more."""

    def __init__(self, chunks: Iterable[bytes]) -> None:
        self._chunks, self._rest = filter(None, chunks), memoryview(b"")
        self.given = 0  # bytes so far

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        rest = self._rest or memoryview(next(self._chunks, b""))
        size = min(len(buffer), len(rest))
        buffer[:size], self._rest = rest[:size], rest[size:]
        self.given += size
        return size


def read_bytes(file: Any, origin: Origin) -> tuple[bytes, Iterator[bytes]]:
    """The first lines that have arrived, and then the whole content; gunzipped if need be."""
    head, chunks = peek(iter(partial(file.read1, BLOCK), b""), size=2)
    if head.startswith(b"\x1f\x8b"):
        chunks = _gunzipped(Stream(chunks), origin)
    return peek(chunks, size=BLOCK, live=not file.seekable())


def _gunzipped(packed: Stream, origin: Origin) -> Iterator[bytes]:
    """What packs too well is held back, so a bomb is refused before its rows take any time."""
    held, size = [], 0
    for chunk in iter(partial(gzip.GzipFile(fileobj=packed).read1, BLOCK), b""):
        held.append(chunk)
        size += len(chunk) + ROW_BYTES * max(chunk.count(b"\n"), chunk.count(b"\r"))
        origin.check_packing(size, packed.given)
        if size <= MAX_PACKING * packed.given // 2 or size > MOST_UNCHECKED_BYTES:
            yield from held
            held = []
    yield from held


def whole_lines(pieces: Iterable[str], origin: Origin) -> Iterator[str]:
    """Lines with their line ends. One that is too long is refused before the rest of it is read."""
    line, number = "", 1
    for piece in pieces:
        line += piece
        if len(line) > MAX_LINE_CHARACTERS:
            cause = f"the line is longer than the limit of {MAX_LINE_CHARACTERS:,} characters."
            raise origin.error(cause, line=number)
        if line.endswith(("\n", "\r")):
            yield line
            line, number = "", number + 1
    if line:
        yield line


def _ends_a_line(head: bytes) -> bool:
    """In UTF-16, a line end has two bytes."""
    return head.rstrip(b"\0").endswith(b"\n") and not (b"\0" in head and len(head) % 2)


def peek(
    chunks: Iterator[bytes], *, size: int, live: bool = False
) -> tuple[bytes, Iterator[bytes]]:
    """The start, and then all chunks again. A `live` source is not waited for past a line end."""
    head = b""
    for chunk in chunks:
        head += chunk
        if len(head) >= size or (live and _ends_a_line(head)):
            break
    return head, chain([head], chunks)


_ASCII_LINES = re.compile(rb"[\x01-\x7f]*\n(?!\0)|")


def encoding_of(sample: bytes) -> str:
    return chardet.detect(sample, prefer_superset=True)["encoding"] or "utf-8"


def decode(chunks: Iterator[bytes], origin: Origin, *, live: bool = False) -> Iterator[str]:
    """Text in pieces: each is a line with its line end, or a part of a very long line."""
    stream = Stream(_as_utf8(chunks, origin, live))
    text = io.TextIOWrapper(stream, "utf-8-sig", newline="")  # type: ignore[type-var]
    line = 1
    try:
        for piece in iter(partial(text.readline, BLOCK), ""):
            yield piece
            line += piece.endswith(("\n", "\r"))
    except UnicodeDecodeError as error:
        raise origin.error(
            "this is not text in one encoding: the file mixes them, or is damaged. "
            "Save it as UTF-8.",
            line=line + error.object[: error.start].count(b"\n"),
        ) from error


def _as_utf8(chunks: Iterator[bytes], origin: Origin, live: bool) -> Iterator[bytes]:
    """ASCII says nothing of the encoding and passes as it is, so a pipe is not held up."""
    for place, chunk in enumerate(chunks):
        if chunk.isascii() and (place or 0 not in chunk[:2]):  # UTF-16 starts with a zero byte
            yield chunk
            continue
        head, rest = peek(chain([chunk], chunks), size=2 * BLOCK, live=live)
        sample = _ASCII_LINES.sub(b"", head, count=1)
        encoding = encoding_of(sample)
        if not encoding.lower().startswith("utf"):
            words = [w for w in sample.decode(encoding, "ignore").split() if not w.isascii()]
            origin.warn(
                f"this is not UTF-8, so the file is read as {encoding}. "
                f"If {' '.join(words)[:60]!r} is not what it says, save it as UTF-8."
            )
        yield from map(str.encode, codecs.iterdecode(rest, encoding))
