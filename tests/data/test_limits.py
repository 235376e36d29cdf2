"""Files that would take minutes or gigabytes are refused, or read in bounded memory."""

import gzip
import io
import json
import tracemalloc
import zipfile

import openpyxl
import pyarrow
import pyarrow.parquet
import pytest

from treated.data.files import read_rows
from treated.errors import UserError


def workbook(rows, declared=None):
    book = openpyxl.Workbook()
    book.active.append(["text"])
    book.save(plain := io.BytesIO())
    out = io.BytesIO()
    with zipfile.ZipFile(plain) as old, zipfile.ZipFile(out, "w", zipfile.ZIP_DEFLATED) as new:
        for name in old.namelist():
            new.writestr(name, old.read(name).replace(b"</sheetData>", rows + b"</sheetData>"))
        if declared:
            new.getinfo("xl/worksheets/sheet1.xml").file_size = declared
    return out.getvalue()


def parquet(**columns):
    pyarrow.parquet.write_table(pyarrow.table(columns), out := io.BytesIO(), compression="zstd")
    return out.getvalue()


def repeated(value, count):
    return pyarrow.DictionaryArray.from_arrays(pyarrow.repeat(0, count), [value])


def wide(count):
    return "text," + ",".join(f"c{n}" for n in range(count)) + "\na b" + ",0" * count + "\n"


MAIL = "From: a@example.org\nSubject: a\n"
MIXED = "Content-Type: multipart/mixed; boundary=b{0}\n\n--b{0}\n"
PACKED = "unpacks to more than the limit of 200 times its size"
REFUSED = {
    "cells.xlsx": (lambda: workbook(b"<row>" + b"<c/>" * 400_000 + b"</row>"), PACKED),
    "gigabytes.xlsx": (lambda: workbook(b"", 2 * 10**9), "limit of 1,000,000,000 bytes"),
    "far-cells.xlsx": (lambda: workbook(b'<row><c r="XFD2"/></row>' * 300), PACKED),
    "lines.txt.gz": (lambda: gzip.compress(b"a\n" * 400_000), PACKED),
    "rows.parquet": (lambda: parquet(text=repeated("a", 400_000)), PACKED),
    "open-quote.csv": (lambda: 'text\n"' + "a\n" * 1_000_002, "or 1,000,000 lines"),
    "wide.csv": (lambda: wide(20_000), "more columns than the limit of 20,000"),
    "wide-row.csv": (lambda: "id,text\n1,a\n" + "," * 3_000_000, "more columns than the limit"),
    "wide.jsonl": (lambda: json.dumps(dict.fromkeys(["text", *range(20_000)], "")), "more columns"),
    "values.jsonl": (lambda: json.dumps({"text": "a", "b": [0] * 500_000}), "500,000 values"),
    "parts.eml": (lambda: MAIL + MIXED.format(0) + "\na\n--b0\n" * 1_000, "1,000 parts"),
    "deep.eml": (lambda: MAIL + "".join(map(MIXED.format, range(30))), "nested 20 deep"),
    "header.eml": (lambda: MAIL + "Content-Type: " + ";" * 10_001, "10,000 characters in its"),
    "tags.eml": (lambda: MAIL + "Content-Type: text/html\n\n" + "<a " * 200_001, "HTML tags"),
    "large.eml": (lambda: MAIL + "\n" + "a" * 50_000_000, "limit of 50,000,000 bytes"),
}


@pytest.mark.parametrize("name", REFUSED)
def test_a_file_past_a_limit_is_refused(tmp_path, name):
    make, cause = REFUSED[name]
    content = make()
    (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
    with pytest.raises(UserError, match=cause):
        list(read_rows(tmp_path / name, labelled=False))


def test_a_table_as_wide_as_excel_allows_is_read(tmp_path):
    (tmp_path / "a.csv").write_text(wide(16_383))
    assert [row.text for row in read_rows(tmp_path / "a.csv", labelled=False)] == ["a b"]


@pytest.mark.parametrize("labelled", [True, False])
@pytest.mark.parametrize(
    ("name", "start", "row"),
    [
        ("a.jsonl", "", '{"text": "a b", "label": "x", "image": "%s"}\n'),
        ("a.csv", "text,label,image\n", "a b,x,%s\n"),
    ],
    ids=["jsonl", "csv"],
)
def test_large_fields_that_are_not_read_are_not_held(tmp_path, name, start, row, labelled):
    (tmp_path / name).write_text(start + row % ("A" * 900_000) * 70)
    tracemalloc.start()
    try:
        texts = [row.text for row in read_rows(tmp_path / name, labelled=labelled)]
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert texts == ["a b"] * 70
    assert peak < 45_000_000  # of the file's 63 MB
