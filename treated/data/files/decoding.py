"""Bytes to text, in the encoding that chardet finds."""

import codecs
import io
import re
from collections.abc import Iterator
from functools import partial
from itertools import chain

import chardet

from treated.data.files.origin import Origin
from treated.data.files.streams import BLOCK, Stream, peek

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
