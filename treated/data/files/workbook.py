"""Excel workbooks: the one visible sheet that has the wanted columns."""

import os
import re
import warnings
import zlib
from collections.abc import Iterator
from functools import partial
from itertools import chain, islice
from typing import IO, Any
from zipfile import ZIP_DEFLATED, ZIP_STORED, BadZipFile, ZipFile, ZipInfo

import openpyxl

from treated.data.files.cells import is_blank
from treated.data.files.columns import MOST_TITLE_ROWS, SAMPLE_ROWS, Record, Request, missing_column
from treated.data.files.headers import header_by_cells, header_by_names, outranks
from treated.data.files.origin import MAX_LINE_CHARACTERS, ROW_BYTES, Origin
from treated.data.files.streams import BLOCK
from treated.data.files.table import table_records
from treated.data.labels import listed
from treated.errors import UserError

MAX_WORKBOOK_BYTES = 1_000_000_000  # unpacked: a full sheet of some twenty columns
_MOST_ROWS = 1 << 20
# XML cannot hold control characters, so Excel writes a carriage return as _x000D_.
_ESCAPED_CONTROL = re.compile(r"_x(00[01][0-9A-F]|FFF[EF])_")
# What openpyxl lets through from a broken archive; the XML parsers raise SyntaxError.
_DAMAGE = (BadZipFile, zlib.error, SyntaxError, LookupError, OSError, ValueError, TypeError)


def read_workbook(file: IO[bytes], request: Request, origin: Origin) -> Iterator[Record]:
    try:
        yield from _records(file, request, origin)
    except UserError:
        raise
    except _DAMAGE as error:
        raise origin.error(
            f"this zip archive is not a readable xlsx workbook ({error})."
        ) from error


class _Size:
    """What a workbook unpacks to. Its archive is measured before openpyxl holds any of it."""

    def __init__(self, file: IO[bytes], origin: Origin) -> None:
        self._origin, self._packed, self._size = origin, file.seek(0, os.SEEK_END), 0
        with ZipFile(file) as archive:
            parts = archive.infolist()
            if (declared := sum(part.file_size for part in parts)) > MAX_WORKBOOK_BYTES:
                cause = f"it unpacks to more than the limit of {MAX_WORKBOOK_BYTES:,} bytes."
                raise origin.error(f"{cause} Save it as CSV.")
            origin.check_packing(declared, self._packed)
            for part in parts:
                self._scan(archive, part)
        self._size = 0

    def add(self, size: int) -> None:
        self._size += size
        self._origin.check_packing(self._size, self._packed)

    def _scan(self, archive: ZipFile, part: ZipInfo) -> None:
        if part.compress_type not in (ZIP_STORED, ZIP_DEFLATED) or part.flag_bits & 1:
            raise BadZipFile("it is encrypted, or packed as no workbook is")
        part.file_size += BLOCK  # so that a part that is larger than it says fails its checksum
        has_rows, run = re.search("worksheets/|sharedStrings", part.filename), 0
        with archive.open(part) as content:
            for block in iter(partial(content.read, BLOCK), b""):
                self.add(len(block) + ROW_BYTES * (block.count(b"<") - block.count(b"</")))
                run = 0 if re.search(rb"[<:](row|si)[ >]", block) else run + len(block)
                if has_rows and run > MAX_LINE_CHARACTERS:
                    cause = f"a row is longer than the limit of {MAX_LINE_CHARACTERS:,} characters."
                    raise self._origin.error(cause)


def _records(file: IO[bytes], request: Request, origin: Origin) -> Iterator[Record]:
    size = _Size(file, origin)
    sheets = {}
    for sheet in _open(file, data_only=False).worksheets:
        rows = _rows(sheet, file, size, origin)
        top = list(islice(rows, SAMPLE_ROWS)) if sheet.sheet_state == "visible" else []
        if not all(map(is_blank, top)):
            sheets[sheet.title] = top, rows
    tables = [title for title, (top, _) in sheets.items() if _header(top, request) is not None]
    if len(sheets) != 1 and not tables:
        tops = [cells for top, _ in sheets.values() for cells in top[:MOST_TITLE_ROWS]]
        raise missing_column(tops, request.columns, origin)
    if len(tables) > 1:
        raise origin.error(f"several sheets have the columns: {listed(tables)}. Keep one.")
    [title] = tables or sheets
    if len(sheets) > 1:
        origin.warn(f"only the sheet {title!r} has the columns; the others were left out.")
    top, rest = sheets[title]
    place = _header(top, request)
    if place is None:
        place = header_by_cells(top, request, origin)
    start = 0 if place is None else place + 1
    # A sheet stores no empty cells at the end of a row.
    width = max(map(len, top)) if place is None else len(top[place])
    rows = chain(top[start:], rest)
    padded = (cells + [""] * (width - len(cells)) if any(cells) else [] for cells in rows)
    yield from table_records(top[:start], enumerate(padded, start + 1), request, origin)


def _header(top: list[list[str]], request: Request) -> int | None:
    place = header_by_names(top, request)
    if place is None:
        return None
    later = range(place + 1, min(len(top), MOST_TITLE_ROWS + 1))
    return next((i for i in later if outranks(top[i], top[place], request.by_name)), place)


def _open(file: IO[bytes], *, data_only: bool) -> Any:
    with warnings.catch_warnings(action="ignore"):  # about styles, which are not read
        book = openpyxl.load_workbook(file, read_only=True, data_only=data_only)
    for sheet in book.worksheets:
        sheet.reset_dimensions()  # some programs record a size that is too small
    return book


def _rows(sheet: Any, file: IO[bytes], size: _Size, origin: Origin) -> Iterator[list[str]]:
    # openpyxl gives formulas or their saved results, never both; most sheets need only one pass.
    results = None
    for number, row in enumerate(sheet.iter_rows(), 1):
        if number > _MOST_ROWS:
            raise origin.error(f"a sheet has more rows than Excel's limit of {_MOST_ROWS:,}.")
        values = [cell.value for cell in row]
        if formulas := [index for index, cell in enumerate(row) if cell.data_type == "f"]:
            results = results or enumerate(_open(file, data_only=True)[sheet.title].iter_rows(), 1)
            saved = next(cells for at, cells in results if at == number)
            for index in formulas:
                if saved[index].value is None and saved[index].data_type == "n":
                    origin.warn("formulas with no saved result are read as typed.", number)
                else:
                    values[index] = saved[index].value
        cells = ["" if value is None else _as_text(value) for value in values]
        # One stored string can fill any number of cells, and a far cell makes a long row.
        size.add(8 * len(cells) + len("".join(cells)))
        yield cells


def _as_text(value: object) -> str:
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return _ESCAPED_CONTROL.sub(lambda match: chr(int(match[1], 16)), str(value))
