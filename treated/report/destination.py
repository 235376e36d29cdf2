"""A report's format follows from its file's name. It may replace an earlier report, and no more."""

import re
from pathlib import Path

from treated.errors import UserError
from treated.hashing import bytes_digest
from treated.report.groups import COLUMNS
from treated.store import write_atomically

_FORMATS = {
    **dict.fromkeys([".html", ".htm", ".xhtml"], "html"),
    **dict.fromkeys([".tex", ".latex"], "tex"),
    **dict.fromkeys([".md", ".markdown"], "md"),
    ".csv": "csv",
}
# No program that opens one of these could read the page.
_OTHER_FORMATS = {
    *(".pdf", ".docx", ".odt", ".rtf", ".pptx", ".rst", ".typ", ".ipynb", ".png", ".svg"),
    *(".tsv", ".xlsx", ".ods", ".parquet", ".json", ".jsonl", ".yaml", ".yml"),
}
# How templates/report.html starts, and has in every release.
_PAGE_START = re.compile(
    r'\s*<!doctype html>\s*<html lang="en">\s*<head>\s*(?:<meta [^<]*)+'
    r"<title>[^<]* · TREATED report</title>".encode()
)
_CSV_START = ",".join(COLUMNS).encode() + b"\r\n"
_STAMP = re.compile(rb"(?:%|<!--) TREATED report (\w+)[^\n]*\n")
_COMMENTS = {"tex": "% {}\n", "md": "<!-- {} -->\n"}
_START_BYTES = 16_384


def report_format(path: Path) -> str:
    """One of html, tex, md and csv."""
    if (suffix := path.suffix.lower()) in _OTHER_FORMATS:
        raise UserError(
            f"A report cannot be a {suffix} file: end {path} in .html, .tex, .md or .csv."
        )
    return _FORMATS.get(suffix, "html")


def hides_its_format(path: Path) -> bool:
    """Whether the page gets a name like `t.txt`, unlike `report-1.2` or `report.html.new`."""
    suffix, inner = path.suffix.lower(), Path(path.stem).suffix.lower()
    unknown = suffix not in _FORMATS and re.fullmatch(r"\.[a-z][a-z0-9]{0,7}", suffix)
    return bool(unknown) and _FORMATS.get(inner) != "html"


def check_destination(path: Path) -> None:
    if path.is_dir():
        raise UserError(f"Cannot write the report to {path}: it is a folder. Name a file.")
    if path.exists() and (reason := _why_it_stays(path)):
        raise UserError(
            f"Will not write the report over {path}, which {reason}. "
            "Name another file, or move that one."
        )


def save(path: Path, content: bytes) -> None:
    try:
        write_atomically(path, content)
    except OSError as error:
        raise UserError(f"Cannot write the report to {path}: {error.strerror}.") from error


def stamped(text: str, kind: str) -> bytes:
    """People edit their tables by hand, so the first line holds a checksum of the rest."""
    body = text.encode()
    return _COMMENTS[kind].format(f"TREATED report {_checksum(body)}").encode() + body


def _checksum(body: bytes) -> str:
    return bytes_digest(body.replace(b"\r\n", b"\n"))[:12]  # git may change the line ends


def _why_it_stays(path: Path) -> str | None:
    if path.is_file():
        with open(path, "rb") as file:
            start = file.read(_START_BYTES)
        if not start or _PAGE_START.match(start) or start.startswith(_CSV_START):
            return None  # `mktemp` leaves an empty file
        if stamp := _STAMP.match(start):
            whole = _checksum(path.read_bytes()[stamp.end() :]) == stamp[1].decode()
            return None if whole else "has been edited"
    return "is not a TREATED report"
