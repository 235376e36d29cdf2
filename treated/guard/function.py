"""Any Python callable from texts to probabilities, as a classifier."""

from collections.abc import Callable, Iterable, Mapping, Sequence, Set
from threading import RLock
from typing import Any

import numpy as np

from treated.data.examples import Label
from treated.errors import UserError
from treated.models.classifier import Classifier, Floats, Prediction

Function = Callable[[list[str]], Any]

_BATCH_SIZE = 256
_SUM_TOLERANCE = 0.02  # half precision and rounded outputs miss 1 by up to this much


class FunctionClassifier(Classifier):
    """Checks all that the function returns, and calls it from one thread at a time."""

    def __init__(self, function: Function, labels: Iterable[Label]) -> None:
        self.function = function
        self.labels = _checked_labels(labels)
        self._lock = RLock()

    def predict(self, texts: Sequence[str]) -> Prediction:
        probabilities = np.empty((len(texts), len(self.labels)))
        for start in range(0, len(texts), _BATCH_SIZE):
            with self._lock:
                batch = _probabilities(self.function, texts[start : start + _BATCH_SIZE])
            if batch.shape[1] != len(self.labels):
                raise UserError(
                    f"The classifier returned {batch.shape[1]} probabilities a text, "
                    f"but there are {len(self.labels)} labels: {list(self.labels)}."
                )
            probabilities[start : start + _BATCH_SIZE] = batch
        return Prediction(probabilities)


def as_classifier(model: Classifier | Function, labels: Iterable[Label] | None) -> Classifier:
    """Without `labels`, a function's classes are named 0, 1, and so on."""
    if isinstance(model, Classifier):
        if labels is not None and _checked_labels(labels) != tuple(model.labels):
            raise UserError(f"The classifier's labels are {list(model.labels)}, not {labels}.")
        return model
    if not callable(model):
        raise UserError(
            "The classifier must be a function from a list of texts to probabilities, such as "
            f"model.predict_proba, not a {type(model).__name__}."
        )
    if labels is None:
        labels = range(_probabilities(model, ["A text."]).shape[1])
    return FunctionClassifier(model, labels)


def _checked_labels(labels: Iterable[Label]) -> tuple[Label, ...]:
    ordered = isinstance(labels, Iterable) and not isinstance(labels, str | Set | Mapping)
    listed = labels if ordered else ()
    plain = tuple(label.item() if isinstance(label, np.generic) else label for label in listed)
    named = all(isinstance(label, str | int) for label in plain)
    if not named or len(plain) < 2 or len(set(plain)) < len(plain):
        raise UserError(
            "labels must name each class once, in the order of the classifier's columns, "
            "with two or more strings or whole numbers."
        )
    return plain


def _probabilities(function: Function, texts: Sequence[str]) -> Floats:
    output = function(list(texts))
    try:
        rows = np.array(_without_tensors(output), dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise UserError(
            "The classifier must return a row of class probabilities for each text, as lists, "
            f"an array or a tensor. It returned {output!r:.80}."
        ) from error
    if rows.ndim != 2 or len(rows) != len(texts) or rows.shape[1] < 2:
        raise UserError(
            f"The classifier returned shape {rows.shape} for {len(texts)} text(s). It must return "
            "a row for each text and a column for each class; for one probability p, [1 - p, p]."
        )
    sums = rows.sum(-1, keepdims=True)
    valid = (rows >= 0).all(-1) & (np.abs(sums[:, 0] - 1) <= _SUM_TOLERANCE)
    if not valid.all():
        raise UserError(
            f"The classifier returned {rows[valid.argmin()].tolist()!r:.80}, but probabilities "
            "lie between 0 and 1 and sum to 1. If these are logits, apply a softmax."
        )
    return rows / sums


def _without_tensors(output: Any) -> Any:
    """NumPy cannot read a tensor that has a gradient, sits on a GPU or holds bfloat16."""
    if isinstance(output, list | tuple):
        return [_without_tensors(item) for item in output]
    return output.tolist() if hasattr(output, "detach") else output
