"""What a reader is asked for, and the names that those columns usually have."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from treated.data.files.origin import Origin
from treated.data.labels import listed
from treated.errors import UserError, option

MOST_TITLE_ROWS = 50
SAMPLE_ROWS = 200
_LONGEST_NAME = 300
_LETTER = re.compile(r"[^\W\d_]")


class Record(NamedTuple):
    number: int  # the row's place in the file, for messages
    values: dict[str, Any]  # by the role of each wanted column that the file has


@dataclass(frozen=True)
class Column:
    role: str
    usual: tuple[str, ...]  # patterns for plain names; an earlier one outranks a later one
    given: str | None = None  # the user's choice: a name, or a position from 1
    required: bool = True
    key: str = ""  # the config key that names the column; without one, nothing is said of it

    @property
    def setting(self) -> str:
        return option(config=self.key, flag=f"--{self.role}-column")

    @property
    def hint(self) -> str:
        return self.key and f"Give its name or position with {self.setting}."

    def chosen(self, given: str | int | None) -> "Column":
        return self if given is None else replace(self, given=str(given), required=True)

    @property
    def position(self) -> int | None:
        return int(self.given) if self.given and self.given.isdecimal() else None

    def ranked(self, names: Sequence[str]) -> list[list[int]]:
        """For each pattern, the columns that it matches."""
        if self.given in names:
            return [[index for index, name in enumerate(names) if name == self.given]]
        if self.given:
            return [
                [i for i, name in enumerate(names) if plain_name(name) == plain_name(self.given)]
            ]
        # The cells of a wide table are mostly empty or numbers.
        plain = [
            (i, plain_name(name)) for i, name in enumerate(names) if name and _LETTER.search(name)
        ]
        patterns = map(re.compile, self.usual)
        return [[index for index, name in plain if pattern.fullmatch(name)] for pattern in patterns]

    def matches(self, names: Sequence[str]) -> list[int]:
        return next(filter(None, self.ranked(names)), [])


@dataclass(frozen=True)
class Request:
    columns: Sequence[Column]  # the first is what a plain line stands for
    header: bool | None = None  # None: judge by the cells
    sample_rows: int | None = SAMPLE_ROWS  # rows to see before choosing columns; None is all

    @property
    def by_name(self) -> list[Column]:
        """The columns that a header would name. A position could be any row's number."""
        return [replace(c, given=None) if c.position is not None else c for c in self.columns]

    @property
    def names_a_column(self) -> bool:
        return any(column.given for column in self.by_name)


TEXT = Column(
    "text",
    (
        "text",
        "texts|.+ text|text .+|(sentence|review|content|body|message|comment|description|document"
        "|tweet|post|utterance|question|query|feedback|input|prompt|phrase|email|sms)s?",
        ".+ (body|description|content|message|comment)|tickets?",
        "title|headline|subject|summary",
    ),
    key="data.text_column",
)
LABEL = Column(
    "label",
    (
        "label",
        "labels|class|category|target|sentiment|intent|topic|(label|class|category) (name|text)",
        ".+ (label|class|category|sentiment)|(label|class) (id|index)|polarity|tag|y",
    ),
    key="data.label_column",
)
LABEL_IF_CLEAR = replace(LABEL, required=False)
ID = Column("id", ("id", "idx|uid|uuid|row id", "(?!label|class).+ id"), required=False)


def plain_name(name: str) -> str:
    """`Review_Text `, `reviewText` and `review text` are one name."""
    if len(name) > _LONGEST_NAME:
        return ""
    spaced = re.sub(r"(?<=[a-z]{2})(?=[A-Z][a-z]|ID\b)", " ", unicodedata.normalize("NFKC", name))
    return " ".join(re.findall(r"[^\W_]+", spaced)).casefold()


def is_header(names: Sequence[str], wanted: Sequence[Column]) -> bool:
    """Whether each required column is there, and no one cell has to serve as two of them."""
    found = [column.matches(names) for column in wanted if column.required]
    return all(found) and len({index for indices in found for index in indices}) >= len(found)


def is_usual_header(names: Sequence[str]) -> bool:
    """A row of usual column names, which is most unlikely to be data."""
    short = [name for name in names if len(name.split()) <= 2]
    return is_header(short, [TEXT, LABEL]) or bool(TEXT.matches(short) and ID.matches(short))


def missing_column(
    rows: Sequence[Sequence[str]], wanted: Sequence[Column], origin: Origin
) -> UserError:
    """The error for a file in which none of `rows` is a header; it quotes the likeliest one."""
    required = [column for column in wanted if column.required]

    def likelihood(names: Sequence[str]) -> tuple[bool, int]:
        filled = sum(bool(name.strip()) for name in names)
        return filled > 1, sum(bool(column.matches(names)) for column in required)

    names = [name for name in max(rows, key=likelihood, default=[]) if name.strip()]
    if not names:
        return origin.error("there are no rows.")
    column = next((column for column in required if not column.matches(names)), required[-1])
    return no_such_column(column, names, origin)


def no_such_column(
    column: Column, names: Sequence[str], origin: Origin, row: int | None = None
) -> UserError:
    lacking = f"column named {column.given!r}" if column.given else f"{column.role} column"
    shown = listed([name for name in names if name.strip()])
    return origin.error(f"there is no {lacking} among {shown}. {column.hint}".strip(), row)
