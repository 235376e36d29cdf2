"""Bytes to lines, as they arrive: gzip, encodings, line ends, and the limit on a line's size."""

import codecs
import re
import zlib
from collections.abc import Iterable, Iterator
from io import BufferedIOBase
from itertools import chain

from treated.data.files.origin import MAX_LINE_CHARACTERS, Origin

CHUNK = 1 << 16
GZIP_MAGIC = b"\x1f\x8b"

# Byte-order marks, the longer first; then the zero bytes that Latin letters have in UTF-16.
_WIDE_ENCODINGS = [
    (rb"\xff\xfe\0\0|\0\0\xfe\xff", "utf-32"),
    (rb"\xff\xfe|\xfe\xff", "utf-16"),
    (rb"[^\0]\0[^\0]\0", "utf-16-le"),
    (rb"\0[^\0]\0[^\0]", "utf-16-be"),
]
# Windows-1252 can decode nearly anything, but Western text has no zero bytes, no bytes that it
# leaves undefined, and no long runs of accented letters.
_NOT_WESTERN = re.compile(rb"[\0\x81\x8d\x8f\x90\x9d]|[\xc0-\xff]{5}|[\xa1-\xff]{8}")
# Python's csv module writes CR CR LF on Windows unless it is told not to.
_LINE = re.compile(rb"[^\r\n]*+(?:\r{0,2}\n|\r)|[^\r\n]+")
_LAST_CHARACTER = re.compile(rb"[^\x80-\xbf][\x80-\xbf]{0,3}\Z")


def read_chunks(stream: BufferedIOBase) -> Iterator[bytes]:
    """Whatever has arrived, without waiting for a full buffer."""
    return iter(lambda: stream.read1(CHUNK), b"")


def peek(chunks: Iterator[bytes]) -> tuple[bytes, Iterator[bytes]]:
    """Enough leading bytes to tell a format by, and all of the chunks again."""
    head = b""
    for chunk in chunks:
        head += chunk
        if len(head) >= 8 or b"\n" in head:
            break
    return head, chain([head], chunks)


def gunzip(chunks: Iterable[bytes], origin: Origin) -> Iterator[bytes]:
    member = zlib.decompressobj(wbits=31)
    try:
        for chunk in chunks:
            while chunk:
                if member.eof:  # `cat a.gz b.gz` is one valid file
                    member = zlib.decompressobj(wbits=31)
                yield member.decompress(chunk, CHUNK)
                chunk = member.unused_data if member.eof else member.unconsumed_tail
    except zlib.error as error:
        raise origin.error(f"the gzip data is damaged ({error}).") from error
    if not member.eof:
        raise origin.error("the gzip data is cut short.")


def decode(chunks: Iterator[bytes], origin: Origin) -> Iterator[str]:
    """Text in pieces: each is a line with its line end, or a part of a very long line."""
    head, chunks = peek(chunks)
    wide = next((name for start, name in _WIDE_ENCODINGS if re.match(start, head)), None)
    if wide:
        chunks = _as_utf8(chunks, wide, origin)
    encoding = None  # settled by the first line that is not ASCII
    line = 1
    for index, piece in enumerate(_pieces(chunks)):
        if piece.isascii():
            text = piece.decode()
        else:
            text, found = _decode_piece(piece, origin, line)
            if encoding not in (None, found):
                raise origin.error(
                    f"this line is {found}, but an earlier one is {encoding}: the file mixes "
                    "encodings or is damaged. Save it as UTF-8.",
                    line=line,
                )
            if found != "UTF-8":
                origin.warn(f"this is not UTF-8, so the file is read as {found}.", line=line)
            encoding = found
        yield text if index else text.lstrip("\ufeff")
        line += piece.endswith((b"\n", b"\r"))


def whole_lines(pieces: Iterable[str], origin: Origin) -> Iterator[str]:
    """Lines with their line ends. One that is too long is refused before the rest of it is read."""
    parts: list[str] = []
    size = 0
    line = 1
    for piece in pieces:
        parts.append(piece)
        size += len(piece)
        if size > MAX_LINE_CHARACTERS:
            raise origin.error(
                f"the line is longer than the limit of {MAX_LINE_CHARACTERS:,} characters.",
                line=line,
            )
        if piece.endswith(("\n", "\r")):
            yield "".join(parts)
            parts, size, line = [], 0, line + 1
    if size:
        yield "".join(parts)


def _as_utf8(chunks: Iterable[bytes], encoding: str, origin: Origin) -> Iterator[bytes]:
    try:
        for text in codecs.iterdecode(chunks, encoding):
            yield text.encode()
    except UnicodeError as error:
        raise origin.error(f"it starts as {encoding.upper()}, but is damaged ({error}).") from error


def _pieces(chunks: Iterable[bytes]) -> Iterator[bytes]:
    rest = b""
    for chunk in chunks:
        rest += chunk
        # A final CR may be the first half of a line end, so it waits for the next chunk.
        waiting = 2 if rest.endswith(b"\r\r") else 1 if rest.endswith(b"\r") else 0
        settled = len(rest) - waiting
        cut = max(rest.rfind(b"\n"), rest.rfind(b"\r", 0, settled)) + 1
        if not cut and settled > CHUNK:
            last = _LAST_CHARACTER.search(rest, settled - 4, settled)
            cut = last.start() if last else settled
        yield from _LINE.findall(rest, 0, cut)
        rest = rest[cut:]
    yield from _LINE.findall(rest)


def _decode_piece(piece: bytes, origin: Origin, line: int) -> tuple[str, str]:
    try:
        return piece.decode(), "UTF-8"
    except UnicodeDecodeError as error:
        if _NOT_WESTERN.search(piece):
            raise origin.error(
                "this is not text in UTF-8, UTF-16 or Windows-1252. Save the file as UTF-8.",
                line=line,
            ) from error
        return piece.decode("cp1252"), "Windows-1252"
