"""From edits that undo an attack to the explanation in a verdict."""

from collections.abc import Iterable, Sequence

from treated.detectors.base import Repair, Suspect
from treated.text import Edit, apply_edits


def without_overlaps(edits: Iterable[Edit]) -> list[Edit]:
    """In text order; of edits that overlap, the one given first is kept."""
    kept: list[Edit] = []
    for edit in edits:
        if all(edit.end <= other.start or other.end <= edit.start for other in kept):
            kept.append(edit)
    return sorted(kept)


def explain(text: str, label: str | int, edits: Sequence[Edit], unknown_token: str) -> Repair:
    """An edit to the unknown token marks a suspect whose original is unknown: its word stays."""
    suspects = tuple(
        Suspect(text[start:end], start, end, None if original == unknown_token else original)
        for start, end, original in edits
    )
    known = [edit for edit in edits if edit.replacement != unknown_token]
    return Repair(label, apply_edits(text, known), suspects)
