"""A folder for each class, with a file for each text."""

import os
from collections.abc import Iterator
from pathlib import Path

from treated.data.files.columns import Record
from treated.data.files.decoding import decode
from treated.data.files.origin import MAX_TEXT_CHARACTERS, Origin
from treated.data.files.streams import read_bytes

_SYSTEM_FILES = {"thumbs.db", "desktop.ini", "__macosx"}
_NOT_ONE_TEXT = {".csv", ".tsv", ".jsonl", ".parquet", ".xlsx", ".xls", ".zip", ".pdf", ".docx"}


def read_folder(folder: Path, origin: Origin, *, labelled: bool | None) -> Iterator[Record]:
    number = 0
    origin.say("each file is read as one text" + (", labelled by its folder." if labelled else "."))
    for path in _files(folder):
        relative = path.relative_to(folder)
        if labelled and len(relative.parts) == 1:
            origin.warn("files outside the class folders were left out.")
            continue
        if labelled and len(relative.parts) > 2:
            origin.warn("a class folder has folders inside; only the top one names the class.")
        number += 1
        text = _read_text(path)
        label = relative.parts[0] if relative.parts[1:] else None
        yield Record(number, {"id": relative.as_posix(), "text": text, "label": label})
    if not number:
        raise origin.error("expected a folder for each class, with a text file for each row.")


def _files(folder: Path) -> Iterator[Path]:
    for name in sorted(os.listdir(folder)):
        if not name.startswith(".") and name.lower() not in _SYSTEM_FILES:
            path = folder / name
            yield from _files(path) if path.is_dir() else [path]


def _read_text(path: Path) -> str:
    origin = Origin(str(path))
    if _NOT_ONE_TEXT.intersection(suffix.lower() for suffix in path.suffixes):
        raise origin.error("each file in a folder must be one plain text. Name a table directly.")
    parts, size = [], 0
    with origin.explaining_errors(), path.open("rb") as file:
        _, chunks = read_bytes(file)
        for piece in decode(chunks, origin):
            parts.append(piece)
            size += len(piece)
            if size > MAX_TEXT_CHARACTERS:
                raise origin.text_too_long()
    return "".join(parts)
