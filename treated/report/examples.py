"""A run's example attacks, laid out for the page and as a table."""

from collections.abc import Iterator
from typing import Literal, NamedTuple

import pandas as pd

from treated.evaluation.changes import Span, changes
from treated.evaluation.results import AttackExample, Run
from treated.report.invisible import Part, look_alike, visible, visible_parts

Kind = Literal["same", "removed", "added"]

CONTEXT = 70  # characters kept in view on each side of a change
LONG_CHANGE = 300  # characters kept in view at each end of a change, such as padding
_COLUMNS = (
    *("attack", "goal", "id", "label", "predicted", "original", "perturbed"),
    *("changes", "flagged_by", "missed_by", "votes"),
)


class Piece(NamedTuple):
    kind: Kind
    parts: list[Part]
    far: bool  # the page folds it away


class _Edit(NamedTuple):
    before: str  # the unchanged text since the last edit
    removed: str
    added: str

    @property
    def unseen(self) -> bool:
        """Then even a joiner that looks like part of the script has to be spelled out."""
        return look_alike(self.removed, self.added)


def marked_text(original: str, perturbed: str) -> list[Piece]:
    """The perturbed text, with the original's words before those that replaced them."""
    edits, rest = _edits(original, perturbed)
    pieces: list[Piece] = []
    for at, edit in enumerate(edits):
        pieces += _folded("same", edit.before, CONTEXT if at else 0, CONTEXT)
        pieces += _folded("removed", edit.removed, LONG_CHANGE, LONG_CHANGE, edit.unseen)
        pieces += _folded("added", edit.added, LONG_CHANGE, LONG_CHANGE, edit.unseen)
    return [*pieces, *_folded("same", rest, CONTEXT, 0)]


def examples_table(run: Run) -> pd.DataFrame:
    """A row for each example, all of text whatever the labels are, with nothing invisible."""
    return pd.DataFrame(map(_table_row, run.examples), columns=list(_COLUMNS), dtype=object)


def _table_row(example: AttackExample) -> list[str]:
    edits, rest = _edits(example["original"], example["perturbed"])
    shown = [
        _Edit(visible(edit.before), *(_spelled(text, edit.unseen) for text in edit[1:]))
        for edit in edits
    ]
    verdicts = example["verdicts"].items()
    return [
        example["attack"],
        example["goal"],
        example["id"],
        str(example["label"]),
        str(example["predicted"]),
        visible(example["original"]),
        "".join(edit.before + edit.added for edit in shown) + visible(rest),
        "; ".join(f"{edit.removed} -> {edit.added}" for edit in shown),
        ", ".join(name for name, verdict in verdicts if verdict["flagged"]),
        ", ".join(name for name, verdict in verdicts if not verdict["flagged"]),
        "; ".join(
            f"{name}: {', '.join(map(str, verdict['votes']))}"
            for name, verdict in verdicts
            if verdict["votes"]
        ),
    ]


def _spelled(text: str, strict: bool) -> str:
    return "".join(part.text for part in visible_parts(text, strict=strict))


def _edits(original: str, perturbed: str) -> tuple[list[_Edit], str]:
    """The edits, and the unchanged text after the last."""
    spans: list[tuple[Span, Span]] = []
    spaced_before = False
    for removed, added, words in changes(original, perturbed):
        spaced = len(words) > 1 and 1 in (end - start for start, end in (words[0], words[-1]))
        between = perturbed[spans[-1][1][1] : added[0]] if spans else None
        # Among spaced or dotted letters, an "a" or a "." matches the original's by chance.
        if between and (spaced or spaced_before) and len("".join(between.split())) <= 2:
            (removed_start, _), (added_start, _) = spans.pop()
            removed, added = (removed_start, removed[1]), (added_start, added[1])
        spans.append((removed, added))
        spaced_before = spaced
    edits, done = [], 0
    for removed, (start, end) in spans:
        edits.append(_Edit(perturbed[done:start], original[slice(*removed)], perturbed[start:end]))
        done = end
    return edits, perturbed[done:]


def _folded(kind: Kind, text: str, head: int, tail: int, strict: bool = False) -> Iterator[Piece]:
    """The text, whose middle is `far` if it is long: all but about `head` and `tail` characters."""
    start = text.find(" ", head) if head else 0
    end = text.rfind(" ", 0, max(0, len(text) - tail)) + 1 if tail else len(text)
    if start < 0 or end - start < CONTEXT:
        start = end = len(text)
    for part, far in ((text[:start], False), (text[start:end], True), (text[end:], False)):
        if part:
            yield Piece(kind, visible_parts(part, strict=strict), far)
