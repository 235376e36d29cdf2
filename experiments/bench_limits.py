"""The time and memory that files built to be costly take, beside an ordinary file.

python -m experiments.bench_limits [NAME ...]
"""

import argparse
import base64
import gzip
import io
import json
import random
import subprocess
import sys
import tempfile
import zipfile
from collections.abc import Callable, Iterable
from itertools import chain, repeat
from pathlib import Path

import openpyxl
import pyarrow
import pyarrow.parquet

Writer = Callable[[Path], object]

# Linux only. `ru_maxrss` would start at the parent's peak.
READ = """
import json, re, sys, time
from treated.data.files import read_rows
from treated.errors import UserError
try:
    rows = read_rows(sys.argv[1], labelled=None if sys.argv[2] == "whole" else False)
    outcome = f"{sum(1 for _ in rows)} rows"
except UserError as error:
    outcome = str(error).replace(sys.argv[1], "refused")
peak = int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
print(json.dumps([time.process_time(), peak / 1024, outcome]))
"""
MB = 1_000_000
MAIL = "From: a@example.org\nSubject: Photos\n"


def text(make: Callable[[], Iterable[str]]) -> Writer:
    def write(path: Path) -> None:
        with gzip.open(path, "wt", 6) if path.suffix == ".gz" else path.open("w") as file:
            file.writelines(make())

    return write


def workbook(make: Callable[[], Iterable[str]]) -> Writer:
    """`make` gives the XML of the rows under the header."""

    def write(path: Path) -> None:
        book = openpyxl.Workbook()
        book.active.append(["text", "label"])
        book.save(plain := io.BytesIO())
        with zipfile.ZipFile(plain) as old, zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as new:
            for name in old.namelist():
                start, tag, end = old.read(name).partition(b"</sheetData>")
                with new.open(name, "w", force_zip64=True) as part:
                    part.writelines(
                        chain([start], map(str.encode, make() if tag else ()), [tag, end])
                    )

    return write


def parquet(make: Callable[[], dict[str, object]]) -> Writer:
    return lambda path: pyarrow.parquet.write_table(
        pyarrow.table(make()), path, compression="zstd", store_schema=False
    )


def same(value: str, count: int) -> object:
    return pyarrow.DictionaryArray.from_arrays(pyarrow.repeat(0, count), [value])


def noise(size: int) -> str:
    return base64.b64encode(random.Random(0).randbytes(size * 3 // 4)).decode()


def wide(columns: int, rows: int) -> Iterable[str]:
    yield "text,label" + "".join(f",f{n}" for n in range(columns - 2)) + "\n"
    for row in range(rows):
        yield f"see you at {row},{row % 2}" + f",0.{row}" * (columns - 2) + "\n"


def json_rows(field: object, end: str = "\n") -> Iterable[str]:
    return repeat(json.dumps({"text": "see you", "label": 1, "blob": field}) + end, 60)


CELL = '<c t="inlineStr"><is><t>{}</t></is></c>'
FILES: dict[str, Writer] = {
    "ordinary.csv": text(lambda: wide(2, 1000)),
    "2-gb.xlsx": workbook(lambda: repeat(f"<row>{CELL.format('a ' * 10_000)}</row>", 100_000)),
    "900-mb-cell.xlsx": workbook(lambda: chain(["<row><c><v>"], repeat("1" * MB, 900))),
    "empty-cells.xlsx": workbook(lambda: ["<row>", "<c/>" * 5 * MB, "</row>"]),
    "far-cells.xlsx": workbook(lambda: repeat('<row><c r="XFD2"/></row>', 100_000)),
    "far-row.xlsx": workbook(lambda: ['<row r="2000000000"/>']),
    "open-quote.csv": text(lambda: ['text,label\n"', "a\n" * 10 * MB]),
    "open-quote.tsv": text(lambda: ['label\ttext\n1\t"', "a\n1\t" * 10 * MB]),
    "100000-columns.csv": text(lambda: wide(100_000, 200)),
    "16384-columns.csv": text(lambda: wide(16_384, 200)),
    "commas.csv": text(lambda: ["text,label\n", "ab," * 5 * MB]),
    "100000-keys.jsonl": text(
        lambda: repeat(json.dumps(dict.fromkeys(["text", *range(100_000)], "a")) + "\n", 60)
    ),
    "12-mb-field.jsonl": text(lambda: json_rows(noise(12 * MB))),
    "12-mb-field.json": text(lambda: chain("[", json_rows(noise(12 * MB), ","), "]")),
    "12-mb-of-numbers.jsonl": text(lambda: json_rows([0.125] * 1_700_000)),
    "12-mb-field.csv": text(
        lambda: chain(["text,label,blob\n"], repeat(f"see you,1,{noise(12 * MB)}\n", 60))
    ),
    "12-mb-field.parquet": parquet(
        lambda: {"text": ["see you"] * 60, "label": [1] * 60, "blob": same(noise(12 * MB), 60)}
    ),
    "many-rows.parquet": parquet(lambda: {"text": same("a", 10 * MB)}),
    "100000-columns.parquet": parquet(
        lambda: {"text": ["a"]} | {f"f{n}": [0] for n in range(100_000)}
    ),
    "line-ends.txt.gz": text(lambda: repeat("\n" * MB, 1000)),
    "attachment.eml": text(
        lambda: [MAIL, "Content-Type: image/png\n\n", (noise(76) + "\n") * 640_000]
    ),
    "short-lines.eml": text(lambda: [MAIL, "\n", "a\n" * 10 * MB]),
    "open-tags.eml": text(lambda: [MAIL, "Content-Type: text/html\n\n", "<div>" * 29_000]),
}


def measure(path: Path, mode: str) -> tuple[float, float, str]:
    command = [sys.executable, "-c", READ, str(path), mode]
    return tuple(json.loads(subprocess.run(command, capture_output=True, check=True).stdout))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(FILES)[1:])
    ordinary: dict[str, float] = {}
    with tempfile.TemporaryDirectory() as folder:
        for name in ["ordinary.csv", *parser.parse_args().names]:
            FILES[name](path := Path(folder, name))
            for mode in ("streaming", "whole"):
                seconds, peak, outcome = measure(path, mode)
                more = peak - ordinary.setdefault(mode, peak)
                size = path.stat().st_size / MB
                cost = f"{seconds:5.1f} CPU s {more:+5.0f} MB"
                print(f"{name:24}{size:7.1f} MB {mode:10}{cost}  {outcome:.90}")
            path.unlink()


if __name__ == "__main__":
    main()
