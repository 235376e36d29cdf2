"""Folders: a subfolder or a file for each class, Maildirs, and loose texts or messages."""

import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

from treated.data.files.columns import ID, LABEL_IF_CLEAR, Record, Request
from treated.data.files.formats import read_records, suffix_of
from treated.data.files.mail import MAIL_SUFFIXES, is_mail
from treated.data.files.origin import MAX_TEXT_CHARACTERS, Origin
from treated.data.files.streams import BLOCK, decode, read_bytes
from treated.data.labels import listed

_SYSTEM_FILE = re.compile(r"(?i)\..*|thumbs\.db|desktop\.ini|__macosx|table_of_contents|.*\.msf")
_ABOUT = re.compile(r"(?i)(readme|licen[cs]e)(\..*)?")
_SPLIT = re.compile(r"(?i)(.*[\W_])?(train(ing)?|test(ing)?|dev|val(id(ation)?)?)")
_NOT_ONE_TEXT = (".csv", ".tsv", ".jsonl", ".parquet", ".xlsx", ".xls", ".zip", ".pdf", ".docx")
# Beside a class that a file's name gives, only a column that is plainly the label counts.
_OWN_LABEL = replace(LABEL_IF_CLEAR, usual=("label",), key="")


class _File(NamedTuple):
    path: Path
    label: str | None
    has_rows: bool = False  # even if it is plain text


def read_folder(folder: Path, request: Request, origin: Origin) -> Iterator[Record]:
    text, second = request.columns[:2]
    labelled = second.role == "label" and second.required
    number = 0
    for path, label, has_rows in _plan(folder, origin, labelled):
        name, own = path.relative_to(folder).as_posix(), origin.inside(str(path))
        asked = request
        if label is not None and second.role == "label" and not second.given:
            asked = replace(request, columns=[text, _OWN_LABEL, ID])
        if _is_mail(path, own):
            asked, has_rows = Request([text, ID]), True
        if has_rows or suffix_of(path) in _NOT_ONE_TEXT:
            is_one = suffix_of(path) == ".eml" or path.parent.name in ("cur", "new")
            for place, (_, values) in enumerate(read_records(path, asked, own), 1):
                if values.keys() != {"text"} or str(values["text"]).strip():  # not a blank line
                    number += 1
                    row_id = name if is_one else f"{name}:{values.get('id') or place}"
                    yield Record(number, {"label": label, **values, "id": row_id})
        else:
            own.say("each file is read as one text.", place=origin.name)
            number += 1
            yield Record(number, {"id": name, "text": _read_text(path, own), "label": label})
    if not number:
        raise _no_classes(origin)


def _plan(folder: Path, origin: Origin, labelled: bool) -> list[_File]:
    if _is_maildir(folder):
        boxes = [path for path in sorted(folder.glob(".*")) if _is_maildir(path)]
        files = [_File(path, "INBOX" if boxes else None) for path in _files(folder)]
        files += [_File(path, box.name[1:]) for box in boxes for path in _files(box)]
    else:
        tops = [(path, path.relative_to(folder).parts) for path in _files(folder)]
        files = [_File(p, top[0].removesuffix(".mbox") if top[1:] else None) for p, top in tops]
        if not any(file.label for file in files):
            files = _loose_files([file.path for file in files], origin, labelled)
    classes = sorted({file.label for file in files if file.label})
    if len(splits := list(filter(_SPLIT.fullmatch, classes))) > 1:
        if labelled:
            raise origin.error(f"{listed(splits)} are parts of a data set, not classes. Name one.")
        return [file._replace(label=None) for file in files]
    if labelled and classes:
        origin.say(f"the names of its files or folders are the classes: {listed(classes)}.")
        if not all(file.label for file in files):
            origin.warn("files outside the class folders were left out.")
        return [file for file in files if file.label]
    if labelled and not all(suffix_of(file.path) in _NOT_ONE_TEXT for file in files):
        raise _no_classes(origin)
    return files


def _loose_files(paths: Sequence[Path], origin: Origin, labelled: bool) -> list[_File]:
    """Files are classes if they are named like classes, and each is a list of texts."""
    lists = [path for path in paths if not _ABOUT.fullmatch(path.name)]
    plain = [Path(path.name.removesuffix(".gz")) for path in lists]
    names = [path.stem for path in plain]
    if len(set(names)) == 1 and len(names) == 2:  # as in reviews.pos and reviews.neg
        names = [path.suffix[1:] for path in plain]
    # `1.txt` to `5.txt` may be ratings, but `part-1.csv` and `part-2.csv` are no classes.
    are_numbers = len(names) <= 10 and all(map(str.isdecimal, names))
    are_words = len({re.sub(r"\d+", "", name) for name in names}) == len(names)
    if len(names) > 1 and (are_numbers or are_words):
        # Documents outnumber their own lines, or have blank lines between their paragraphs.
        enough = min(len(names), 10) if labelled else max(len(names), 5)
        if fmean(_rows_at_top(path, origin, labelled) for path in lists) >= enough:
            if len(lists) < len(paths):
                origin.warn("its README or licence was left out.")
            return [_File(path, name, True) for path, name in zip(lists, names, strict=True)]
    return [_File(path, None) for path in paths]


def _rows_at_top(path: Path, origin: Origin, labelled: bool) -> float:
    """Roughly. It is 0 for what is one text."""
    head = _head(path, origin.inside(str(path)))
    if suffix_of(path) in (*_NOT_ONE_TEXT, ".mbox") or (suffix_of(path) == ".json" and labelled):
        return BLOCK
    if suffix_of(path) == ".eml" or is_mail(head):
        return BLOCK * (head.startswith(b"From ") and (labelled or b"\nFrom " in head))
    lines = head.replace(b"\0", b"").replace(b"\r\r", b"\r").strip().splitlines()
    filled = sum(map(bool, map(bytes.strip, lines)))
    return filled * (labelled or filled > 0.8 * len(lines))


def _no_classes(origin: Origin) -> Exception:
    return origin.error(
        "expected a folder for each class, with a text file for each row; "
        "or a file for each class, with a text a line."
    )


def _is_maildir(folder: Path) -> bool:
    return (folder / "cur").is_dir() and (folder / "new").is_dir()


def _files(folder: Path) -> Iterator[Path]:
    """Beside its messages, a Maildir holds unfinished ones and the server's indexes."""
    for name in ("cur", "new") if _is_maildir(folder) else sorted(os.listdir(folder)):
        if not _SYSTEM_FILE.fullmatch(name):
            path = folder / name
            yield from _files(path) if path.is_dir() else [path]


def _head(path: Path, origin: Origin) -> bytes:
    with origin.explaining_errors(), path.open("rb") as file:
        return read_bytes(file, origin)[0]


def _is_mail(path: Path, origin: Origin) -> bool:
    return suffix_of(path) in MAIL_SUFFIXES or is_mail(_head(path, origin))


def _read_text(path: Path, origin: Origin) -> str:
    parts, size = [], 0
    with origin.explaining_errors(), path.open("rb") as file:
        _, chunks = read_bytes(file, origin)
        for piece in decode(chunks, origin):
            parts.append(piece)
            size += len(piece)
            if size > MAX_TEXT_CHARACTERS:
                raise origin.text_too_long()
    return "".join(parts)
