"""Checks on what callers pass to a guard."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from treated.data.catalogue import DEFAULT_LEXICONS, LEXICONS
from treated.data.examples import Label
from treated.data.files import MAX_TEXT_CHARACTERS
from treated.data.labels import match_labels
from treated.errors import UserError, names_from
from treated.missing import needing


def checked_texts(texts: Iterable[str], name: str = "texts") -> list[str]:
    # All of these iterate, but over characters, keys or column names.
    misleading = isinstance(texts, str | bytes | Mapping) or getattr(texts, "ndim", 1) != 1
    if misleading or not isinstance(texts, Iterable):
        hint = " For one text, pass [text]." if isinstance(texts, str) else ""
        raise UserError(f"{name} must be a list of strings, not a {type(texts).__name__}.{hint}")
    listed = list(texts)
    for index, text in enumerate(listed):
        if not isinstance(text, str):
            raise UserError(f"{name}[{index}] is of type {type(text).__name__}, not a string.")
        if len(text) > MAX_TEXT_CHARACTERS:
            raise UserError(
                f"{name}[{index}] has {len(text):,} characters; "
                f"the limit is {MAX_TEXT_CHARACTERS:,}."
            )
    return [str(text) for text in listed]  # NumPy's strings become plain ones


def checked_lexicons(names: Sequence[str] | None) -> tuple[str, ...]:
    return DEFAULT_LEXICONS if names is None else names_from(LEXICONS, names, "lexicons")


def checked_classes(
    given: Iterable[Label | None], labels: Sequence[Label], count: int, source: str
) -> list[int | None]:
    """The place in `labels` of each text's true label, where that is known."""
    truths = [label.item() if isinstance(label, np.generic) else label for label in given]
    if isinstance(given, str) or len(truths) != count:
        raise UserError(f"{source} must have one label for each of the {count:,} texts.")
    found = [label for label in dict.fromkeys(truths) if label is not None]
    places = dict(zip(found, match_labels(found, labels, source=source), strict=True))
    return [None if label is None else places[label] for label in truths]


def check_device(device: str) -> None:
    """Asked first, since a failure while a model loads would look like a damaged file."""
    if device == "cpu":
        return
    with needing(f"The device {device!r}"):
        import torch

    try:
        torch.zeros(1, device=device).cpu()
    except (RuntimeError, AssertionError, ImportError) as error:
        reason = str(error).partition("\n")[0]
        raise UserError(f"Cannot use the device {device!r}: {reason}") from error
