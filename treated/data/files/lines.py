"""A text a line: plain, or with fastText's `__label__` marks."""

import re
from collections.abc import Iterable, Iterator

from treated.data.files.columns import MOST_TITLE_ROWS, Record, Request, is_usual_header
from treated.data.files.layout import split_line
from treated.data.files.origin import Origin
from treated.data.labels import listed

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
