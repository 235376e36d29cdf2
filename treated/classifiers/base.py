"""What attacks, detectors and guards know of a model."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from treated.text import UNKNOWN, Edit

Floats = NDArray[np.float64]
Singles = NDArray[np.float32]
Ints = NDArray[np.int64]

MANIFEST = "classifier.json"  # of a stored classifier
EXPORTED = "exported."  # begins the name of the file that holds an exported model's weights


class Prediction(NamedTuple):
    probabilities: Floats  # [texts, classes]
    references: Floats | None = None  # probabilities, [texts, references, classes]

    def rows(self, rows: slice | list[int]) -> "Prediction":
        references = None if self.references is None else self.references[rows]
        return Prediction(self.probabilities[rows], references)

    def followed_by(self, other: "Prediction") -> "Prediction":
        probabilities = np.concatenate([self.probabilities, other.probabilities])
        if self.references is None or other.references is None:
            return Prediction(probabilities)
        return Prediction(probabilities, np.concatenate([self.references, other.references]))


class TokenGradient(NamedTuple):
    start: int
    end: int
    norm: float


class Classifier(ABC):
    """Texts to float64 probabilities. Any text is accepted, and calls are thread-safe."""

    labels: tuple[str | int, ...]
    unknown_token: str = UNKNOWN
    reference_count: int = 0
    cheap_queries: bool = False  # the same on every device, since detectors budget by it
    device: str = "cpu"
    spare_device: str | None = None  # for a detector's own models, in place of `device`
    probes: tuple[str, ...] = ()  # texts in its domain, for the fingerprint of any guard on it
    chosen: Sequence[str] = ()  # of its independent labels, those that make up a class

    def __call__(self, texts: Sequence[str]) -> Floats:
        return self.without_references().predict(texts).probabilities

    @property
    def raw(self) -> "Classifier":
        """The model itself, where this one applies a `decision` to its probabilities."""
        return self

    def raw_probabilities(self, texts: Sequence[str], probabilities: Floats) -> Floats:
        """What `raw` answers, given this classifier's answers."""
        return probabilities

    def expect(self, count: int, texts: Sequence[str] = ()) -> AbstractContextManager[None]:
        """Enter it for the whole of a fit on the clean `texts`, which will ask about `count`.

        An endpoint says the count, and keeps its answers until the block ends without an error.
        It tells by its answers on some of `texts` whether those of an earlier attempt still hold.
        """
        return nullcontext()

    def without_references(self) -> "Classifier":
        """For a caller that needs only the probabilities, which may then cost less."""
        return self

    @abstractmethod
    def predict(self, texts: Sequence[str]) -> Prediction:
        """The plain, batched forward pass."""

    def predict_edits(self, text: str, edits: Sequence[Edit]) -> Prediction:
        """Score each edit of `text` alone. Subclasses reuse the work that the edits share."""
        return self.predict([edit.apply(text) for edit in edits])

    def read_length(self, text: str) -> int:
        """Where the model stops reading: before `len(text)` if it drops a long text's end."""
        return len(text)

    def read_start(self, text: str) -> int:
        """Where the model starts reading: after 0 if it drops a long text's start."""
        return 0

    def read_part(self, text: str) -> str:
        """What the model reads of `text`, with every character in its own position."""
        return blank_before(text[: self.read_length(text)], self.read_start(text))

    def truncates(self, text: str) -> bool:
        return bool(self.read_length(text) < len(text) or self.read_start(text) > 0)


class WhiteBox(Classifier):
    """A classifier whose network is open to inspection: it has gradients and features."""

    @property
    def mask_token(self) -> str:
        """What hid a token while the network was pretrained, or else the unknown token."""
        return self.unknown_token

    @abstractmethod
    def features(self, texts: Sequence[str]) -> Floats:
        """The input of the last linear layer, [texts, width]."""

    @abstractmethod
    def token_gradients(self, text: str) -> list[TokenGradient]:
        """The norm of the loss gradient, at the predicted label, for each token that is read."""


class Storable(Classifier):
    """A classifier that a guard bundle can hold."""

    @abstractmethod
    def save(self, folder: Path) -> None:
        """Write safetensors and JSON files that `models.sources.load_stored` opens."""


def is_exported(folder: Path) -> bool:
    return any(folder.glob(f"{EXPORTED}*"))


def blank_before(text: str, start: int) -> str:
    return text[start:].rjust(len(text))


def softmax(logits: Floats) -> Floats:
    powers = np.exp(logits - logits.max(-1, keepdims=True))
    return powers / powers.sum(-1, keepdims=True)


def margins(probabilities: Floats, classes: NDArray[np.integer]) -> Floats:
    """Log-odds of each text's class against the likeliest other.

    `probabilities` is [texts, classes] or [texts, references, classes]; `classes` is [texts].
    """
    logs = np.log(np.maximum(probabilities, np.finfo(np.float64).tiny))
    chosen = np.arange(logs.shape[-1]) == classes.reshape(-1, *[1] * (logs.ndim - 1))
    return np.where(chosen, logs, -np.inf).max(-1) - np.where(chosen, -np.inf, logs).max(-1)


def flaggable(
    classifier: Classifier,
    texts: Sequence[str],
    classes: Sequence[int],
    answers: Floats | None = None,
) -> list[str]:
    """The texts that the classifier gives no protected label. `answers` spare it the queries."""
    if not classes or not texts:
        return list(texts)
    given = (classifier(texts) if answers is None else answers).argmax(1)
    return [text for text, label in zip(texts, given, strict=True) if label not in classes]


class Remembering(Classifier):
    """It keeps every answer, so it must not outlive the job that it was made for."""

    def __init__(self, classifier: Classifier) -> None:
        self.labels, self.unknown_token = classifier.labels, classifier.unknown_token
        self.reference_count, self.cheap_queries = classifier.reference_count, False
        self.device, self.spare_device = classifier.device, classifier.spare_device
        self._classifier = classifier
        self._answers: dict[str, tuple[Floats, Floats | None]] = {}
        alone = classifier.without_references()  # its cheaper answers are kept apart
        self._alone = Remembering(alone) if alone.reference_count < self.reference_count else None

    def without_references(self) -> Classifier:
        return self._alone or self

    def predict(self, texts: Sequence[str]) -> Prediction:
        if not len(texts):
            return self._classifier.predict(texts)
        if new := [text for text in dict.fromkeys(texts) if text not in self._answers]:
            given, own = self._classifier.predict(new)
            for row, text in enumerate(new):
                self._answers[text] = given[row], None if own is None else own[row]
        answers, references = zip(*map(self._answers.__getitem__, texts), strict=True)
        return Prediction(
            np.array(answers), None if references[0] is None else np.array(references)
        )

    def read_length(self, text: str) -> int:
        return self._classifier.read_length(text)

    def read_start(self, text: str) -> int:
        return self._classifier.read_start(text)
