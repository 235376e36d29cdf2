"""Reading attack files: this project's JSON Lines, and TextAttack's CSV log."""

import math
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, cast, get_args

from treated.data.attack_rows import FORMAT_VERSION, AttackRow, Outcome
from treated.data.examples import Label
from treated.data.files.columns import Column, Record
from treated.data.files.formats import origin_of, read_records
from treated.data.files.origin import MAX_TEXT_CHARACTERS, Origin
from treated.data.files.rows import label_of
from treated.data.labels import in_order, match_labels

_EXPECTED = "An attack file is TextAttack's CSV log, or the JSON Lines that treated writes."
# Each column by this project's name, then by TextAttack's.
_COLUMNS = [
    Column("original", ("original", "original text"), hint=_EXPECTED),
    Column("perturbed", ("perturbed", "perturbed text")),
    Column("label", ("label", "ground truth output")),
    Column("outcome", ("outcome", "result type")),
    Column("queries", ("queries", "num queries"), required=False),
    *(Column(name, (name,), required=False) for name in ("id", "seconds", "details", "format")),
]
_TEXTATTACK_OUTCOMES = {
    "successful": "success",
    "maximized": "success",  # its goal has no end; scoring checks whether the label changed
    "failed": "failed",
    "skipped": "skipped",
}
_MARKED_WORD = re.compile(r"\[\[([^\[\]]*)\]\]")
_PAIR_OF_TEXTS = re.compile(r"\[\[\[\[\w+\]\]\]\]: ")


def read_attack_rows(path: str | Path) -> list[AttackRow]:
    """The rows as they are written, labels included."""
    origin = origin_of(path)
    records = read_records(Path(path).expanduser(), _COLUMNS, origin)
    return [_attack_row(record, place, origin) for place, record in enumerate(records, 1)]


def import_attack_file(path: str | Path, labels: Sequence[Label]) -> list[AttackRow]:
    """Attacks made elsewhere, with their labels named as in `labels`, a victim's own."""
    origin = origin_of(path)
    rows = read_attack_rows(path)
    if not rows:
        raise origin.error("there are no attacks.")
    if len({row.id for row in rows}) < len(rows):
        origin.warn("its ids are not unique, so rows are numbered from 1 instead.")
        rows = [replace(row, id=str(place)) for place, row in enumerate(rows, 1)]
    found = in_order(row.label for row in rows)
    index_of = dict(zip(found, match_labels(found, labels, source=origin.name), strict=True))
    return [replace(row, label=labels[index_of[row.label]]) for row in rows]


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
    written = str(values["outcome"]).strip()
    outcome = written.lower()
    # Both formats have `failed` and `skipped`, but only TextAttack gives them a capital.
    if outcome in _TEXTATTACK_OUTCOMES and written not in get_args(Outcome):
        if _PAIR_OF_TEXTS.match(original):
            raise origin.error("this attack is on a pair of texts, which no victim reads.", number)
        outcome = _TEXTATTACK_OUTCOMES[outcome]
        original, perturbed = _without_marks(original, perturbed)
    elif outcome not in get_args(Outcome):
        known = ", ".join([*get_args(Outcome), *map(str.title, _TEXTATTACK_OUTCOMES)])
        raise origin.error(f"the outcome {written[:40]!r} is none of {known}.", number)

    label = label_of(values["label"], origin, number)
    details: Any = values.get("details")
    return AttackRow(
        id=str(values.get("id", place)),
        label=values["label"] if version else label,  # ours are a victim's, to the letter
        original=original,
        perturbed=perturbed,
        outcome=cast(Outcome, outcome),
        queries=int(_amount(record, "queries", origin)),
        seconds=_amount(record, "seconds", origin),
        details=details if isinstance(details, dict) else {},
    )


def _without_marks(original: str, perturbed: str) -> tuple[str, str]:
    """Undo the log's `[[word]]` around changed words and its `<SPLIT>` for line breaks."""
    # Only changed words are marked, so brackets that both texts have in one place are their own.
    own = set(_marks_in_context(original)) & set(_marks_in_context(perturbed))

    def restore(text: str) -> str:
        marks = iter(_marks_in_context(text))
        bare = _MARKED_WORD.sub(lambda mark: mark[0] if next(marks) in own else mark[1], text)
        return bare.replace("<SPLIT>", "\n")

    return restore(original), restore(perturbed)


def _marks_in_context(text: str) -> list[tuple[str, ...]]:
    """Each marked word with the unmarked text on either side of it."""
    parts = _MARKED_WORD.split(text)
    return [tuple(parts[index - 1 : index + 2]) for index in range(1, len(parts), 2)]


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
