"""Any text survives being written by a common library and read back."""

import csv
import gzip
import json

import openpyxl
import pyarrow
import pyarrow.parquet
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from treated.data.attack_files import AttackRow, read_attack_rows
from treated.data.files import read_rows

AWKWARD = [*"\"',;|\t\r\n \\\0\x1a\x85\u2028\ufeff=é😀", "\r\n", '""', "NA", "1.0", "text", "[[a]]"]
TEXT = st.lists(st.sampled_from(AWKWARD) | st.characters(codec="utf-8"), max_size=8).map("".join)
TEXTS = st.lists(TEXT, min_size=1, max_size=5)
seeded = settings(derandomize=True, database=None, deadline=None, max_examples=50)


def delimited(delimiter, encoding="utf-8", opener=open):
    def write(path, texts):
        with opener(path, "wt", encoding=encoding, newline="") as file:
            rows = [("text", "label"), *((text, "x") for text in texts)]
            csv.writer(file, delimiter=delimiter).writerows(rows)

    return write


def json_lines(path, texts):
    lines = (json.dumps({"text": text, "label": "x"}, ensure_ascii=False) + "\n" for text in texts)
    path.write_bytes("".join(lines).encode())


def json_array(path, texts):
    path.write_text(json.dumps([{"text": text, "label": "x"} for text in texts], indent=1))


def parquet(path, texts):
    pyarrow.parquet.write_table(pyarrow.table({"text": texts, "label": ["x"] * len(texts)}), path)


def xlsx(path, texts):
    book = openpyxl.Workbook()
    book.active.append(["text", "label"])
    for text in texts:
        # As Excel does; XML also has no room for the last two code points of the first plane.
        unfit = [*map(chr, range(32)), "\ufffe", "\uffff"]
        book.active.append(["".join(f"_x{ord(c):04X}_" if c in unfit else c for c in text), "x"])
        book.active.cell(book.active.max_row, 1).data_type = "s"
    book.save(path)


WRITERS = {
    "a.csv": delimited(","),
    "semicolons.csv": delimited(";", "utf-8-sig"),
    "a.tsv": delimited("\t", "utf-16"),
    "a.csv.gz": delimited(",", opener=gzip.open),
    "a.jsonl": json_lines,
    "a.json": json_array,
    "a.parquet": parquet,
    "a.xlsx": xlsx,
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("round-trip")


@pytest.mark.parametrize("name", WRITERS)
@seeded
@given(texts=TEXTS)
def test_any_text_survives_a_table(folder, name, texts):
    WRITERS[name](folder / name, texts)
    assert [row.text for row in read_rows(folder / name, labelled=True)] == texts


@seeded
@given(texts=st.lists(TEXT | st.just("lone \ud83d surrogate"), min_size=1, max_size=5))
def test_any_text_survives_an_attack_file(folder, texts):
    rows = [AttackRow(text, "1", text, text[1:], "failed", 3, 0.25, {"a": text}) for text in texts]
    (folder / "attack.jsonl").write_text("".join(row.to_line() for row in rows))
    assert read_attack_rows(folder / "attack.jsonl") == rows
