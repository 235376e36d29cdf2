"""Reading attack files: this project's JSON Lines, TextAttack's logs, and any table of pairs."""

import json
import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any, Literal, cast, get_args

from treated.data.examples import Label
from treated.data.files.columns import LABEL, Column, Record, Request
from treated.data.files.formats import origin_of, read_records
from treated.data.files.origin import MAX_TEXT_CHARACTERS, Origin
from treated.data.files.rows import check_labels, label_of
from treated.data.files.streams import decode, read_bytes
from treated.data.labels import in_order, match_labels

FORMAT_VERSION = 1
Outcome = Literal["success", "failed", "skipped", "budget", "error"]


@dataclass(frozen=True)
class AttackRow:
    id: str
    label: Label  # the true label, named as verdicts name it
    original: str
    perturbed: str  # the original, where nothing was changed
    outcome: Outcome
    queries: int
    seconds: float
    details: dict[str, Any] = field(default_factory=dict)  # such as an error's message

    def to_line(self) -> str:
        # ASCII escapes keep lone surrogates and Unicode line separators intact.
        return json.dumps({**asdict(self), "format": FORMAT_VERSION}) + "\n"


OUTCOMES = {
    "successful": "success",
    "maximized": "success",  # its goal has no end; scoring checks whether the label changed
    "failed": "failed",
    "skipped": "skipped",
}

_BRACKETED = re.compile(r"\[\[([^\[\]]*)\]\]")  # the `file` style
_COLOURED = re.compile(  # the `html` and `ansi` styles
    r"<font color = \w+>([^<]*)</font>|\x1b\[[1-9][\d:;]*m([^\x1b]*)\x1b\[0m"
)
_FIELD = r"(?:Premise|Hypothesis|Question|Sentence|Text)\d?: "
_PAIR_OF_TEXTS = re.compile(
    rf"(?s)\[\[\[\[\w+\]\]\]\]: |<font color = bold>|\x1b\[1m|{_FIELD}.*(\n|<SPLIT>){_FIELD}"
)
_HEADING = re.compile(r"-{45} Result (\d+) -{45}[^\n]*\n")
_OUTPUTS = re.compile(r"\[*(.+?) \([\d.]+%\)\]* --> (?:\[+(FAILED|SKIPPED)\]+|.+%\)\]*)\s*")
# The summary after the last result, and what a terminal shows between results.
_AFTERWORD = re.compile(
    r"^(Number of successful attacks:|\+-+\+-+\+$|-{90}$|\[Succeeded / Failed| *\d+%\|)", re.M
)


def is_pair_of_texts(text: str) -> bool:
    return bool(_PAIR_OF_TEXTS.match(text))


def without_marks(original: str, perturbed: str) -> tuple[str, str]:
    """Undo the log's marks around changed words, and its `<SPLIT>` for line breaks."""
    texts = [text.replace("<SPLIT>", "\n") for text in (original, perturbed)]
    if any(map(_COLOURED.search, texts)):
        return _without_colours(texts[0]), _without_colours(texts[1])
    # Only changed words are marked, so brackets that both texts have in one place are their own.
    own = set(_marks_in_context(texts[0])) & set(_marks_in_context(texts[1]))

    def restore(text: str) -> str:
        marks = iter(_marks_in_context(text))
        return _BRACKETED.sub(lambda mark: mark[0] if next(marks) in own else mark[1], text)

    return restore(texts[0]), restore(texts[1])


def read_text_log(path: Path, origin: Origin) -> list[Record] | None:
    """The results of `--log-to-txt`, or of a saved terminal. None for a file of another kind."""
    with origin.explaining_errors(), path.open("rb") as file:
        head, chunks = read_bytes(file, origin)
        if not re.search(rb"(?m)(^|\]|\xbf|\xfe)-{45} Result \d", head.replace(b"\0", b"")):
            return None
        content = re.sub(r"\r*\n|\r", "\n", "".join(decode(chunks, origin)))
    origin.say("it is read as TextAttack's text log, whose labels are its victim's answers.")
    return list(_results(content, origin))


def _results(content: str, origin: Origin) -> Iterator[Record]:
    _, *parts = _HEADING.split(content)
    for number, result in zip(map(int, parts[::2]), parts[1::2], strict=True):
        line, _, body = _AFTERWORD.split(result)[0].strip("\n").partition("\n\n")
        outputs = _OUTPUTS.fullmatch(_without_colours(line))
        if not outputs:
            raise origin.error(f"result {number} is not a classifier's: {line[:60]!r}.")
        label, outcome = outputs[1], (outputs[2] or "Successful").title()
        original = perturbed = body
        if outcome == "Successful":
            # A blank line divides the two texts, and each has as many of its own.
            paragraphs = body.split("\n\n")
            half, odd = divmod(len(paragraphs), 2)
            if odd:
                raise origin.error(f"result {number} does not hold two texts. Use the CSV log.")
            original, perturbed = "\n\n".join(paragraphs[:half]), "\n\n".join(paragraphs[half:])
        values = {"original": original, "perturbed": perturbed, "label": label, "outcome": outcome}
        yield Record(number, values | {"label is wrong": outcome == "Skipped"})


def _without_colours(text: str) -> str:
    return _COLOURED.sub(lambda mark: mark[1] or mark[2] or "", text)


def _marks_in_context(text: str) -> list[tuple[str, ...]]:
    """Each marked word with the unmarked text on either side of it."""
    parts = _BRACKETED.split(text)
    return [tuple(parts[index - 1 : index + 2]) for index in range(1, len(parts), 2)]


NO_LABEL = ""  # for a table without labels: the victim's answer on the original stands in

# Each column by this project's name, then by TextAttack's, then by other usual ones.
_ORIGINAL = Column(
    "original",
    ("original", "original text", "(orig|original|clean|source)( text| sentence)?"),
    key="attack.original_column",
)
_PERTURBED = Column(
    "perturbed",
    ("perturbed", "perturbed text", "(adv|adversarial|attacked|perturbed)( text| sentence)?"),
    key="attack.perturbed_column",
)
_LABEL = Column(
    "label",
    (
        "label",
        "ground truth( output| label)?|(gold|true|original) (label|class)|gold"
        "|(label|class) (gold|true)",
        LABEL.usual[1],
    ),
    required=False,
    key="attack.label_column",
)
_OTHERS = [
    Column("outcome", ("outcome", "result type"), required=False),
    Column("queries", ("queries", "num queries"), required=False),
    *(Column(name, (name,), required=False) for name in ("id", "seconds", "details", "format")),
]


def read_attack_rows(path: str | Path) -> list[AttackRow]:
    """The rows of a file that this project wrote, as they are written."""
    origin = origin_of(path)
    # Without keys, nothing is said about the columns.
    columns = [replace(column, key="") for column in (_ORIGINAL, _PERTURBED, _LABEL, *_OTHERS)]
    records = read_records(Path(path).expanduser(), Request(columns, sample_rows=1), origin)
    return [_attack_row(record, place, origin) for place, record in enumerate(records, 1)]


def import_attack_file(
    path: str | Path,
    labels: Sequence[Label],
    *,
    original_column: str | int | None = None,
    perturbed_column: str | int | None = None,
    label_column: str | int | None = None,
    origin: Origin | None = None,
) -> list[AttackRow]:
    """Attacks made elsewhere, with their labels named as in `labels`, a victim's own."""
    origin, path = origin or origin_of(path), Path(path).expanduser()
    columns = [
        _ORIGINAL.chosen(original_column),
        _PERTURBED.chosen(perturbed_column),
        _LABEL.chosen(label_column),
        *_OTHERS,
    ]
    records = read_text_log(path, origin) or list(
        read_records(path, Request(columns, sample_rows=None), origin)
    )
    if original_column or perturbed_column:
        records = list(map(_without_strange_columns, records))
    if len(labels) != 2 and any(record.values.get("label is wrong") for record in records):
        origin.warn("skipped texts were left out, since a text log does not give their labels.")
        records = [record for record in records if not record.values["label is wrong"]]
    if not records:
        raise origin.error("there are no attacks.")
    rows = [_attack_row(record, place, origin) for place, record in enumerate(records, 1)]
    if len({row.id for row in rows}) < len(rows):
        origin.warn("its ids are not unique, so rows are numbered from 1 instead.")
        rows = [replace(row, id=str(place)) for place, row in enumerate(rows, 1)]
    if not any("label" in record.values for record in records):
        origin.warn(
            "no label is read, so the victim's answer on each original counts as true. "
            "attack.label_column names a column of labels."
        )
        return rows
    foreign = [record for record in records if not record.values.get("format")]
    check_labels([Record(n, {"label": values.get("label")}) for n, values in foreign], origin)
    found = in_order(row.label for row in rows)
    index_of = dict(zip(found, match_labels(found, labels, source=origin.name), strict=True))
    # With two classes, a wrong answer gives the true label away.
    return [
        replace(row, label=labels[index_of[row.label] ^ bool(values.get("label is wrong"))])
        for row, (_, values) in zip(rows, records, strict=True)
    ]


def _without_strange_columns(record: Record) -> Record:
    """In the user's own table, a column called `outcome` or `format` may mean anything."""
    outcome = str(record.values.get("outcome")).strip().lower()
    if outcome in (*get_args(Outcome), *OUTCOMES):
        return record
    kept = record.values.keys() & {"original", "perturbed", "label", "id"}
    return Record(record.number, {role: record.values[role] for role in kept})


def _attack_row(record: Record, place: int, origin: Origin) -> AttackRow:
    number, values = record
    version = _amount(record, "format", origin)
    if version > FORMAT_VERSION:
        raise origin.error(
            f"attack format {version:g} is newer than the {FORMAT_VERSION} that this version "
            "reads. Upgrade treated.",
            number,
        )
    original, perturbed = (_text(record, role, origin) for role in ("original", "perturbed"))
    written = str(values.get("outcome", "failed" if original == perturbed else "success")).strip()
    outcome = written.lower()
    # Both formats have `failed` and `skipped`, but only TextAttack gives them a capital.
    if outcome in OUTCOMES and written not in get_args(Outcome):
        if is_pair_of_texts(original):
            raise origin.error("this attack is on a pair of texts, which no victim reads.", number)
        outcome = OUTCOMES[outcome]
        original, perturbed = without_marks(original, perturbed)
    elif outcome not in get_args(Outcome):
        known = ", ".join([*get_args(Outcome), *map(str.title, OUTCOMES)])
        raise origin.error(f"the outcome {written[:40]!r} is none of {known}.", number)

    label = label_of(record, origin) if "label" in values else NO_LABEL
    details: Any = values.get("details")
    return AttackRow(
        id=str(values.get("id", place)),
        label=values.get("label", label)
        if version
        else label,  # ours are a victim's, to the letter
        original=original,
        perturbed=perturbed,
        outcome=cast(Outcome, outcome),
        queries=int(_amount(record, "queries", origin)),
        seconds=_amount(record, "seconds", origin),
        details=details if isinstance(details, dict) else {},
    )


def _text(record: Record, role: str, origin: Origin) -> str:
    text = record.values[role]
    if not isinstance(text, str):
        raise origin.error(f"the {role} text is not a string.", record.number)
    if len(text) > MAX_TEXT_CHARACTERS:
        raise origin.text_too_long(record.number)
    return text


def _amount(record: Record, role: str, origin: Origin) -> float:
    value = record.values.get(role) or 0
    try:
        amount = float(str(value).replace(",", "."))
    except ValueError:
        amount = math.nan
    if not 0 <= amount < math.inf:
        raise origin.error(f"{role} must be a number, not {str(value)[:40]!r}.", record.number)
    return amount
