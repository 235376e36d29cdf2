"""`protect`: the labels that attackers try to escape. A text that gets one is never flagged."""

from collections.abc import Iterable, Sequence

import numpy as np

from treated.data.examples import Label
from treated.data.labels import listed, parse_label
from treated.errors import UserError
from treated.guard.inputs import checked_classes
from treated.models.classifier import Classifier, Floats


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
            raise UserError(f"protect names {name!r}, but the labels are {listed(labels)}.")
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


def flaggable(classifier: Classifier, texts: Sequence[str], classes: Sequence[int]) -> list[str]:
    """The texts that the classifier gives no protected label."""
    if not classes or not texts:
        return list(texts)
    given = classifier(texts).argmax(1)
    return [text for text, label in zip(texts, given, strict=True) if label not in classes]


def capped(
    scores: Floats, probabilities: Floats, classes: Sequence[int], threshold: float
) -> Floats:
    """With protected texts at most at the threshold, so that only scores above it are flags."""
    spared = (np.argmax(probabilities, axis=1)[:, None] == np.array(classes)).any(1)
    return np.where(spared, np.minimum(scores, threshold), scores)
