"""Rows come as their bytes arrive, in constant memory, and oversized input is refused early."""

import gzip
import io
import json
import sys
import tracemalloc
from itertools import chain, repeat
from types import SimpleNamespace

import pandas as pd
import pytest

from treated.data.files import MAX_LINE_CHARACTERS, MAX_TEXT_CHARACTERS, read_rows
from treated.errors import UserError

DATE = b"Mon Jan  1 10:00:00 2024"


class Pipe(io.BufferedIOBase):
    """Gives one chunk a read, and counts the bytes that were asked for."""

    def __init__(self, chunks):
        self.chunks = iter(chunks)
        self.sent = 0

    def read1(self, size=-1):
        chunk = next(self.chunks, b"")
        self.sent += len(chunk)
        return chunk


@pytest.fixture
def pipe(monkeypatch):
    def connect(chunks):
        monkeypatch.setattr(sys, "stdin", SimpleNamespace(buffer=Pipe(chunks)))
        return sys.stdin.buffer

    return connect


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (b"a\n", b"b\n"),
        (b"id,text\r\n1,a\r\n", b"2,b\r\n"),
        (b"text\na\n", b"b\n"),
        (b'{"text": "a"}\n', b'{"text": "b"}\n'),
        (b'{\n "text": "a"\n}\n', b'{\n "text": "b"\n}\n'),
        (b'[\n{"text": "a"},\n', b'{"text": "b"}]'),
        ("a\n".encode("utf-16"), "b\n".encode("utf-16")[2:]),
        ("id,text,\u0142\n1,a,\n".encode("cp1250"), b"2,b,\n"),
        (b"From a %s\nSubject: a\n\nFrom b %s\n" % (DATE, DATE), b"Subject: b\n"),
        (gzip.compress(b"a\n", mtime=0), gzip.compress(b"b\n", mtime=0)),
    ],
)
def test_a_row_is_given_before_the_next_has_arrived(pipe, first, second):
    source = pipe([first, second])
    rows = read_rows("-", labelled=False)
    assert next(rows).text == "a"
    assert source.sent == len(first)
    assert [row.text for row in rows] == ["b"]


TABLE = 'id,text\r\n1,"é\r\n😀"\r\n2,b\r\n'


@pytest.mark.parametrize(
    "content",
    [
        TABLE.encode("utf-8-sig"),
        TABLE.encode("utf-16"),
        gzip.compress(TABLE.encode(), mtime=0),
        pd.DataFrame({"text": ["é\r\n😀", "b"]}).to_parquet(),
    ],
    ids=["utf-8", "utf-16", "gzip", "parquet"],
)
def test_bytes_may_arrive_one_at_a_time(pipe, content):
    pipe(bytes([byte]) for byte in content)
    assert [row.text for row in read_rows("-", labelled=False)] == ["é\r\n😀", "b"]


@pytest.mark.parametrize(
    ("start", "filler"),
    [
        (b"", b"x"),
        (b"id,text\n1,", b"x"),
        (b'id,text\n1,"', b"x" * 1023 + b"\n"),
        (b'{"text": "', b"x"),
        (b'[{"text": "', b"x"),
    ],
    ids=["plain", "csv", "csv-unclosed", "jsonl", "json"],
)
def test_an_endless_row_is_refused_at_the_limit(pipe, start, filler):
    source = pipe(chain([start or filler], repeat(filler * (65_536 // len(filler)))))
    with pytest.raises(UserError, match=r"^standard input, (line|row) \d.*limit of 16,000,000"):
        list(read_rows("-", labelled=False))
    assert source.sent < 1.02 * MAX_LINE_CHARACTERS


@pytest.mark.parametrize(
    ("name", "line"),
    [
        ("a.txt", lambda text: text),
        ("a.csv", lambda text: f'text\n"{text}"'),
        ("a.jsonl", lambda text: json.dumps({"text": text})),
        ("a.txt.gz", lambda text: text),
    ],
)
def test_the_text_limit_is_exact(tmp_path, name, line):
    def read(text):
        content = line(text).encode()
        (tmp_path / name).write_bytes(gzip.compress(content) if "gz" in name else content)
        return [row.text for row in read_rows(tmp_path / name, labelled=False)]

    longest = "a" + "😀" * (MAX_TEXT_CHARACTERS - 1)
    assert read(longest) == [longest]
    with pytest.raises(UserError, match=r"row \d: the text is longer than the limit of 1,000,000"):
        read(longest + "a")


@pytest.mark.parametrize(
    ("start", "row", "end"),
    [
        (b"", b"%s\n", b""),
        (b"id,text\n", b"1,%s\n", b""),
        (b"", b'{"text": "%s"}\n', b""),
        (b"[", b'{"text": "%s"},', b"]"),
    ],
    ids=["plain", "csv", "jsonl", "json"],
)
def test_memory_does_not_grow_with_the_rows(pipe, start, row, end):
    def peak(chunks):
        pipe(filter(None, chain([start], repeat(row % (b"word " * 200) * 50, chunks), [end])))
        tracemalloc.start()
        try:
            assert sum(1 for _ in read_rows("-", labelled=False)) == 50 * chunks
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert peak(80) < 1.2 * peak(8)
