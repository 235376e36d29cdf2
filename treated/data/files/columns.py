"""Finding columns by their usual names, or by the names that the user gave."""

import re
import unicodedata
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from treated.data.files.origin import Origin
from treated.data.labels import listed
from treated.errors import UserError

MOST_TITLE_ROWS = 50


class Record(NamedTuple):
    number: int  # the row's place in the file, for messages
    values: dict[str, Any]  # by the role of each wanted column that the file has


@dataclass(frozen=True)
class Column:
    role: str
    usual: tuple[str, ...]  # patterns for plain names; an earlier one outranks a later one
    given: str | None = None
    required: bool = True
    hint: str = ""  # how the user can name the column

    def matches(self, names: Sequence[str]) -> list[int]:
        if self.given in names:
            return [index for index, name in enumerate(names) if name == self.given]
        plain = [plain_name(name) for name in names]
        for pattern in [re.escape(plain_name(self.given))] if self.given else self.usual:
            if found := [i for i, name in enumerate(plain) if re.fullmatch(pattern, name)]:
                return found
        return []


TEXT = Column(
    "text",
    (
        "text",
        "texts|.+ text|text .+|(sentence|review|content|body|message|comment|description|document"
        "|tweet|post|utterance|question|query|feedback|input|prompt|phrase|email|sms)s?",
        ".+ (body|description|content|message|comment)|tickets?",
        "title|headline|subject|summary",
    ),
    hint="Name the text column with data.text_column or --text-column.",
)
LABEL = Column(
    "label",
    (
        "label",
        "labels|class|category|target|sentiment|intent|topic|(label|class|category) (name|text)",
        ".+ (label|class|category|sentiment)|(label|class) (id|index)|polarity|tag|y",
    ),
    hint="Name the label column with data.label_column.",
)
ID = Column("id", ("id", "idx|uid|uuid|row id", "(?!label|class).+ id"), required=False)


def plain_name(name: str) -> str:
    """`Review_Text `, `reviewText` and `review text` are one name."""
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


def find_columns(
    names: Sequence[str], wanted: Sequence[Column], origin: Origin, row: int | None = None
) -> dict[str, int]:
    if not is_header(names, wanted):
        raise missing_column([names], wanted, origin, row)
    places: dict[str, int] = {}
    # Named columns choose first, so that `label_column=text` takes it out of the running.
    for column in sorted(wanted, key=lambda column: column.given is None):
        free = ["" if index in places.values() else name for index, name in enumerate(names)]
        found = column.matches(free)
        if len(found) == 1:
            places[column.role] = found[0]
            chosen, free[found[0]] = names[found[0]], ""
            if (
                column.hint
                and not column.given
                and plain_name(chosen) != column.role
                and column.matches(free)
            ):
                origin.warn(f"the {column.role} is read from {chosen!r}. {column.hint}")
        elif column.required:
            rivals = listed([names[index] for index in found or places.values()])
            cause = f"it is not clear which column holds the {column.role}: {rivals}."
            raise origin.error(f"{cause} {column.hint}".strip(), row)
    return places


def missing_column(
    rows: Sequence[Sequence[str]], wanted: Sequence[Column], origin: Origin, row: int | None = None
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
    lacking = f"column named {column.given!r}" if column.given else f"{column.role} column"
    advice = f"{column.hint} If the file has no header, add one.".strip()
    return origin.error(f"there is no {lacking} among {listed(names)}. {advice}", row)


def from_mappings(
    rows: Iterable[tuple[int, Mapping[str, Any]]], wanted: Sequence[Column], origin: Origin
) -> Iterator[Record]:
    """Records of rows that each carry their own keys."""
    known_keys: list[str] | None = None
    places: dict[str, int] = {}
    for number, row in rows:
        keys = list(row)
        if keys != known_keys:
            earlier = {role: (known_keys or [])[index] for role, index in places.items()}
            known_keys, places = keys, find_columns(keys, wanted, origin, number)
            # A row that lacks the key of the rows before it must not fall back on another one.
            for role in (column.role for column in wanted if column.required and earlier):
                if plain_name(keys[places[role]]) != plain_name(earlier[role]):
                    raise origin.error(
                        f"the {role} is under {keys[places[role]]!r} here, but under "
                        f"{earlier[role]!r} in the rows before.",
                        number,
                    )
        yield Record(number, {role: row[keys[index]] for role, index in places.items()})
