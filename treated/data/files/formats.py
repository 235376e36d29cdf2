"""Opening a file or a pipe, and choosing its reader by its content and its name."""

import re
import sys
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import IO

from treated.data.files.columns import (
    MOST_TITLE_ROWS,
    SAMPLE_ROWS,
    Record,
    Request,
    is_usual_header,
)
from treated.data.files.delimited import Layout, find_layout, is_table, read_delimited, split_line
from treated.data.files.json_files import read_json
from treated.data.files.mail import MAIL_SUFFIXES, is_mail, read_mail
from treated.data.files.origin import MAX_COLUMNS, Origin
from treated.data.files.streams import decode, read_bytes, whole_lines
from treated.data.files.table import look_ahead
from treated.data.labels import listed
from treated.errors import needing

FASTTEXT_LINE = re.compile(r"^\s*__label__[^\s,;]+\s|\s__label__\S+\s*$")
_LABEL = re.compile(r"(?<!\S)__label__(\S+)(?: , |\s*)")  # fastText's own examples have a comma


def read_plain_lines(lines: Iterable[str], origin: Origin) -> Iterator[Record]:
    origin.say("each line is read as one text.")
    for number, line in _numbered(lines):
        if number <= MOST_TITLE_ROWS and line and is_usual_header(split_line(line)):
            origin.warn(
                "this looks like a table's header, but each line is being read as one text. "
                "To read a table, name its column with --text-column.",
                number,
            )
        yield Record(number, {"text": line})


def read_fasttext(lines: Iterable[str], request: Request, origin: Origin) -> Iterator[Record]:
    origin.say("lines are read as fastText's: the label follows `__label__`, the rest is the text.")
    labelled = any(column.role == "label" and column.required for column in request.columns)
    for number, line in _numbered(lines):
        labels = _LABEL.findall(line)
        if labelled and len(set(labels)) > 1:
            cause = f"the line is in several classes: {listed(labels)}. A text needs one label."
            raise origin.error(cause, number)
        if line.strip():
            text = _LABEL.sub("", line).strip(" \t")
            yield Record(
                number, {"text": text, "label": labels[0] if len(set(labels)) == 1 else ""}
            )


def _numbered(lines: Iterable[str]) -> Iterator[tuple[int, str]]:
    number, previous = 0, ""
    for line in lines:
        # CR CR LF, which Python writes on Windows unless it is told not to, is one line end.
        if not (previous.endswith("\r") and line in ("\n", "\r\n")):
            number += 1
            yield number, line.rstrip("\r\n")
        previous = line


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
_TABLE_SUFFIXES = (".csv", ".tsv", ".tab")
_JSON_START = re.compile(r'\s*(\{\s*("[^"]*"\s*:|$)|\[\s*(\{|"[^"]*"\s*(,|\]\s*$)|\]?\s*$))')
_SEPARATOR_HINT = re.compile(r'"?sep=."?\s*')
_MOST_TOP_CHARACTERS = 1 << 20


def origin_of(path: str | Path, *, quiet: bool = False) -> Origin:
    return Origin("standard input" if str(path) == STANDARD_INPUT else str(path), quiet=quiet)


def suffix_of(path: str | Path) -> str:
    return Path(str(path).lower().removesuffix(".gz")).suffix


def read_records(path: str | Path, request: Request, origin: Origin) -> Iterator[Record]:
    """The wanted columns of each row."""
    with origin.explaining_errors(), ExitStack() as stack:
        piped = str(path) == STANDARD_INPUT
        file = sys.stdin.buffer if piped else stack.enter_context(open(path, "rb"))
        head, chunks = read_bytes(file, origin)
        for magic, description in _UNREADABLE.items():
            if head.startswith(magic):
                raise origin.error(f"this is {description}.")
        suffix = suffix_of(path)

        if head.startswith(_ZIP_MAGIC) or _PARQUET_MAGIC.match(head):
            # Both formats keep their index at the end, so they need a file that can seek.
            if not (file.seekable() and _starts_with(file, head)):
                file = stack.enter_context(tempfile.TemporaryFile())
                file.writelines(chunks)
            yield from _read_binary(file, head, request, origin)
        elif suffix in (".xlsx", ".parquet"):
            raise origin.error(f"despite its name, this is not a {suffix} file.")
        elif suffix in MAIL_SUFFIXES or (suffix not in _TABLE_SUFFIXES and is_mail(head)):
            yield from read_mail(head, chunks, request, origin)
        else:
            # A pipe is judged by the lines that have arrived: more may never come.
            live = not file.seekable() and request.sample_rows is not None
            arrived = min(max(1, head.count(b"\n")), SAMPLE_ROWS) if live else None
            pieces = decode(chunks, origin, live=live)
            yield from _read_text(pieces, suffix, arrived, request, origin)


def _starts_with(file: IO[bytes], head: bytes) -> bool:
    """False for a file that was gunzipped."""
    place = file.tell()
    file.seek(0)
    start = file.read(4)
    file.seek(place)
    return head.startswith(start)


def _read_binary(
    file: IO[bytes], head: bytes, request: Request, origin: Origin
) -> Iterator[Record]:
    # Imported here because their libraries are slow to load.
    if head.startswith(_ZIP_MAGIC):
        from treated.data.files.workbook import read_workbook

        return read_workbook(file, request, origin)
    with needing("A Parquet file", "Install pyarrow, or save the file as CSV."):
        from treated.data.files.parquet import read_parquet

    return read_parquet(file, request, origin)


def _read_text(
    pieces: Iterator[str], suffix: str, arrived: int | None, request: Request, origin: Origin
) -> Iterator[Record]:
    leading = []
    for piece in pieces:
        leading.append(piece)
        if piece.strip() or len(leading) > MOST_TITLE_ROWS:
            break
    first = leading[-1] if leading else ""
    is_hint = bool(_SEPARATOR_HINT.fullmatch(first))  # Excel's, which it does not show as a row
    pieces = chain([] if is_hint else leading, pieces)

    if suffix in (".json", ".jsonl", ".ndjson") or _JSON_START.match(first):
        request = replace(request, sample_rows=1) if arrived else request
        return read_json(first, pieces, request, origin, has_lines=suffix in (".jsonl", ".ndjson"))
    lines = whole_lines(pieces, origin)
    if FASTTEXT_LINE.search(first) and request.columns[0].role == "text":
        return read_fasttext(lines, request, origin)

    layout, lines = _look_at_top(lines, max(1, arrived - is_hint) if arrived else None, request)
    if layout.width > MAX_COLUMNS and (layout.header is not None or suffix in _TABLE_SUFFIXES):
        raise origin.too_many_columns()
    needs_columns = any(c.given for c in request.columns) or request.columns[1].required
    is_declared = suffix in _TABLE_SUFFIXES or is_hint or request.header
    if not (
        is_declared
        or needs_columns
        or is_table(layout)
        or _has_terse_header(layout, suffix, origin)
    ):
        return read_plain_lines(lines, origin)
    if arrived:  # the last row may have arrived in part
        request = replace(request, sample_rows=max(1, len(layout.body) - 1))
    return read_delimited(lines, layout, request, origin, tsv=suffix in (".tsv", ".tab"))


def _look_at_top(
    lines: Iterator[str], arrived: int | None, request: Request
) -> tuple[Layout, Iterator[str]]:
    top, lines = look_ahead(lines, arrived or SAMPLE_ROWS, len, _MOST_TOP_CHARACTERS)
    layout = find_layout(top, request)
    # A header that the user has named is worth waiting for.
    if request.names_a_column and layout.header is None and arrived == len(top) <= MOST_TITLE_ROWS:
        return _look_at_top(lines, len(top) + 1, request)
    return layout, lines


def _has_terse_header(layout: Layout, suffix: str, origin: Origin) -> bool:
    """Whether a file of unknown kind starts with a line such as `text`, or `from,message`."""
    if layout.header is None or any(map(any, layout.rows[: layout.header])):
        return False
    line = "".join(layout.lines[layout.header]).strip()
    if " " in line or (layout.width == 1 and suffix == ".txt"):
        return False
    origin.warn(f"the first line, {line[:60]!r}, is read as a header.")
    return True
