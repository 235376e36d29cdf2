"""Rows of id, text and label, checked in the same way whatever the file's format."""

import math
import os
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from treated.data.examples import Label
from treated.data.files.columns import ID, LABEL, TEXT, Record
from treated.data.files.folders import read_folder
from treated.data.files.formats import (
    STANDARD_INPUT,
    explaining_os_errors,
    origin_of,
    read_records,
)
from treated.data.files.origin import MAX_TEXT_CHARACTERS, Origin
from treated.data.labels import parse_label

_NO_LABEL = {"", "NaN", "#N/A", "#REF!", "#VALUE!", "#NAME?", "#DIV/0!", "#NUM!", "#NULL!"}


class Row(NamedTuple):
    id: str | int  # from the id column, else the row's place among the data rows, from 1
    text: str
    label: Label | None  # None unless labels were asked for
    number: int  # where it is in the file, counting the header and blank rows


def read_rows(
    path: str | Path,
    *,
    text_column: str | None = None,
    label_column: str | None = None,
    labelled: bool,
) -> Iterator[Row]:
    """Yield each row of a file, a folder, or standard input (`-`) as soon as it has arrived."""
    origin = origin_of(path)
    if str(path) != STANDARD_INPUT:
        path = Path(os.path.expanduser(path))
        with explaining_os_errors(origin):
            path.stat()  # a missing file is refused now, not when the first row is wanted
    if isinstance(path, Path) and path.is_dir():
        records = read_folder(path, origin, labelled=labelled)
    else:
        labels = [replace(LABEL, given=label_column)] if labelled else []
        records = read_records(path, [replace(TEXT, given=text_column), *labels, ID], origin)
    return _rows(records, origin, labelled)


def label_of(value: object, origin: Origin, number: int) -> Label:
    label = parse_label(_as_text(value, "label", origin, number))
    if label in _NO_LABEL:
        raise origin.error("the label is missing. Fill it in, or delete the row.", number)
    return label


def _rows(records: Iterator[Record], origin: Origin, labelled: bool) -> Iterator[Row]:
    with explaining_os_errors(origin):
        for place, (number, values) in enumerate(records, 1):
            if _is_missing(values["text"]):
                origin.warn("a text that is null is read as an empty one.", number)
            text = _as_text(values["text"], "text", origin, number)
            if len(text) > MAX_TEXT_CHARACTERS:
                raise origin.text_too_long(number)
            label = label_of(values["label"], origin, number) if labelled else None
            yield Row(_id_of(values.get("id"), place), text, label, number)


def _id_of(value: object, place: int) -> str | int:
    if type(value) is int:
        return value
    return place if _is_missing(value) else str(value).strip() or place


def _as_text(value: object, role: str, origin: Origin, number: int) -> str:
    if isinstance(value, str):
        return value
    if isinstance(value, list | dict):
        raise origin.error(f"the {role} must be one value, not a list or an object.", number)
    if isinstance(value, bytes):
        try:
            return value.decode()
        except UnicodeDecodeError as error:
            raise origin.error(f"the {role} is binary data, not UTF-8.", number) from error
    return "" if _is_missing(value) else str(value)


def _is_missing(value: object) -> bool:
    return value is None or (isinstance(value, float) and math.isnan(value))
