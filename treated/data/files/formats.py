"""Opening a file or a pipe, and choosing its reader by its content and its name."""

import re
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from io import BufferedIOBase
from itertools import chain
from pathlib import Path
from typing import IO, cast

from treated.data.files.columns import MOST_TITLE_ROWS, Column, Record, is_header, is_usual_header
from treated.data.files.decoding import GZIP_MAGIC, decode, gunzip, peek, read_chunks, whole_lines
from treated.data.files.delimited import read_delimited, split_header
from treated.data.files.json_values import read_json
from treated.data.files.origin import Origin

STANDARD_INPUT = "-"

_ZIP_MAGIC = b"PK\x03\x04"
_PARQUET_MAGIC = re.compile(rb"PAR1[^ -~\t\r\n]")
_UNREADABLE = {
    b"\xd0\xcf\x11\xe0": "an old or password-protected Office file. Save it as xlsx or CSV",
    b"%PDF-": "a PDF file. Save its rows as CSV",
    b"\xfd7zX": "compressed with xz. Unpack it, or use gzip",
    b"(\xb5/\xfd": "compressed with zstd. Unpack it, or use gzip",
    b"BZh91AY": "compressed with bzip2. Unpack it, or use gzip",
}
_JSON_START = re.compile(r'\s*(\{\s*("[^"]*"\s*:|$)|\[\s*(\{|"[^"]*"\s*(,|\]\s*$)|\]?\s*$))')
_SEPARATOR_HINT = re.compile(r"sep=.\s*")


def origin_of(path: str | Path) -> Origin:
    return Origin("standard input" if str(path) == STANDARD_INPUT else str(path))


@contextmanager
def explaining_os_errors(origin: Origin) -> Iterator[None]:
    try:
        yield
    except FileNotFoundError as error:
        raise Origin(str(error.filename or origin.name)).error("no such file.") from error
    except OSError as error:
        raise origin.error(f"it cannot be read ({error}).") from error


def read_records(path: str | Path, wanted: Sequence[Column], origin: Origin) -> Iterator[Record]:
    """The wanted columns of each row; the first of `wanted` is what a plain line stands for."""
    with explaining_os_errors(origin), ExitStack() as stack:
        piped = str(path) == STANDARD_INPUT
        file = sys.stdin.buffer if piped else stack.enter_context(open(path, "rb"))
        head, chunks = peek(read_chunks(cast(BufferedIOBase, file)))
        if gzipped := head.startswith(GZIP_MAGIC):
            head, chunks = peek(gunzip(chunks, origin))
        for magic, description in _UNREADABLE.items():
            if head.startswith(magic):
                raise origin.error(f"this is {description}.")
        suffix = Path(str(path).lower().removesuffix(".gz")).suffix

        if head.startswith(_ZIP_MAGIC) or _PARQUET_MAGIC.match(head):
            # Both formats keep their index at the end, so they need a file that can seek.
            if gzipped or not file.seekable():
                copy = stack.enter_context(tempfile.TemporaryFile())
                copy.writelines(chunks)
                yield from _read_binary(copy, head, wanted, origin)
            else:
                yield from _read_binary(file, head, wanted, origin)
        elif suffix in (".xlsx", ".parquet"):
            raise origin.error(f"despite its name, this is not a {suffix} file.")
        else:
            yield from _read_text(decode(chunks, origin), suffix, wanted, origin)


def _read_binary(
    file: IO[bytes], head: bytes, wanted: Sequence[Column], origin: Origin
) -> Iterator[Record]:
    # Imported here because their libraries are slow to load.
    if head.startswith(_ZIP_MAGIC):
        from treated.data.files.workbook import read_workbook

        return read_workbook(file, wanted, origin)
    from treated.data.files.parquet import read_parquet

    return read_parquet(file, wanted, origin)


def _read_text(
    pieces: Iterator[str], suffix: str, wanted: Sequence[Column], origin: Origin
) -> Iterator[Record]:
    # Only the first line with content is looked at, so that a pipe's first row is not held up.
    leading = []
    for piece in pieces:
        leading.append(piece)
        if piece.strip() or len(leading) > MOST_TITLE_ROWS:
            break
    first = leading[-1] if leading else ""
    pieces = chain(leading, pieces)

    if suffix in (".json", ".jsonl", ".ndjson") or _JSON_START.match(first):
        return read_json(pieces, wanted, origin)
    lines = whole_lines(pieces, origin)
    needs_columns = any(c.given for c in wanted) or sum(c.required for c in wanted) > 1
    if suffix in (".csv", ".tsv", ".tab") or needs_columns or _SEPARATOR_HINT.fullmatch(first):
        return read_delimited(lines, wanted, origin)
    if _starts_a_table(first, suffix, wanted, origin):
        return read_delimited(lines, wanted, origin)
    return _plain_lines(lines, wanted[0].role, origin)


def _plain_lines(lines: Iterator[str], role: str, origin: Origin) -> Iterator[Record]:
    for number, line in enumerate(lines, 1):
        if number <= MOST_TITLE_ROWS and is_usual_header(split_header(line).names):
            origin.warn(
                "this looks like a table's header, but each line is being read as one text. "
                "To read a table that has a title, name its column with --text-column.",
                number,
            )
        yield Record(number, {role: line.rstrip("\r\n")})


def _starts_a_table(first: str, suffix: str, wanted: Sequence[Column], origin: Origin) -> bool:
    """Whether the first line of a file of unknown kind is a header, rather than a text."""
    names = split_header(first).names
    has_phrases = any(" " in name.strip() for name in names)
    has_prose_commas = ", " in first or "; " in first
    if is_usual_header(names):
        return not (has_phrases and has_prose_commas)
    lone_word_in_txt = len(names) == 1 and suffix == ".txt"
    if has_phrases or has_prose_commas or lone_word_in_txt or not is_header(names, wanted):
        return False
    origin.warn(f"the first line, {first.strip()[:60]!r}, is read as a header.")
    return True
