"""What callers pass to a guard: texts, labels and `protect`."""

import re
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from treated.classifiers.base import Classifier, Floats
from treated.classifiers.probing import gives_only_labels
from treated.data.catalogue import DEFAULT_LEXICONS, LEXICONS
from treated.data.examples import Label
from treated.data.files import MAX_TEXT_CHARACTERS
from treated.data.labels import listed, match_labels, parse_label
from treated.detectors.base import Detector
from treated.detectors.baselines.confidence import Confidence
from treated.detectors.baselines.wdr import Wdr
from treated.errors import UserError, names_from, needing, option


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
    setting = option(python="lexicons", flag="--lexicons")
    return DEFAULT_LEXICONS if names is None else names_from(LEXICONS, names, setting)


def lacks_scores(kind: type[Detector], classifier: Classifier, texts: Sequence[str]) -> str | None:
    """Why the detector cannot serve a classifier that gives `texts` only labels, if so."""
    if issubclass(kind, Confidence | Wdr) and gives_only_labels(classifier, texts):
        return "it needs the classifier's probabilities, and this one gives only labels"
    return None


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
        reason = "give cpu, cuda or cuda:N." if reason.startswith("Expected one of") else reason
        raise UserError(f"Cannot use the device {device!r}: {reason}") from error


def check_same_labels(own: Sequence[Label] | None, labels: Sequence[Label]) -> None:
    """A retrained classifier's columns take a guard's names, which must not hide another task."""
    names = {str(label).casefold() for label in labels}
    named = [str(each) for each in own or () if not re.fullmatch(r"(LABEL_)?\d+", str(each))]
    if named and {name.casefold() for name in named} != names:
        raise UserError(
            f"This classifier's labels are {listed(named)}, but the guard's are {listed(labels)}. "
            "If they mean the same, wrap it in a function that gives them in the guard's order."
        )


def protected_classes(
    protect: Iterable[Label] | Label | None, labels: Sequence[Label]
) -> list[int]:
    """The places in `labels` of those in `protect`. A command line gives the label 1 as "1"."""
    if protect is None:
        return []
    names = (
        list(protect)
        if isinstance(protect, Iterable) and not isinstance(protect, str)
        else [protect]
    )
    by_name = {parse_label(str(label)): place for place, label in enumerate(labels)}
    classes = set()
    for name in names:
        place = labels.index(name) if name in labels else by_name.get(parse_label(str(name)))
        if place is None:
            naming = option(python="labels", config="model.labels", flag="--labels")
            hint = f" Name them with {naming}." * all(type(label) is int for label in labels)
            raise UserError(f"protect names {name!r}, but the labels are {listed(labels)}.{hint}")
        classes.add(place)
    if len(classes) == len(labels):
        raise UserError(
            "protect names every label, so no text could be flagged. Name only those that "
            "attackers try to escape, or none to guard them all."
        )
    return sorted(classes)


def by_true_label(
    texts: Sequence[str],
    true_labels: Iterable[Label | None] | None,
    labels: Sequence[Label],
    classes: Sequence[int],
) -> tuple[list[str], list[str]]:
    """The honest texts, and those whose true label is protected: to flag one is no false alarm."""
    if true_labels is None:
        return list(texts), []
    truths = checked_classes(true_labels, labels, len(texts), "true_labels")
    pairs = list(zip(texts, truths, strict=True))
    return (
        [text for text, truth in pairs if truth not in classes],
        [text for text, truth in pairs if truth in classes],
    )


def capped(
    scores: Floats, probabilities: Floats, classes: Sequence[int], threshold: float
) -> Floats:
    """With protected texts at most at the threshold, so that only scores above it are flags."""
    spared = (np.argmax(probabilities, axis=1)[:, None] == np.array(classes)).any(1)
    return np.where(spared, np.minimum(scores, threshold), scores)
