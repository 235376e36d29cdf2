"""The contract of a detector."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Container, Mapping, Sequence, Set
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, ClassVar, Literal, NamedTuple, Self

import numpy as np

from treated import privacy
from treated.classifiers.base import Classifier, Floats, Prediction
from treated.detectors.sketch import Sketch
from treated.detectors.storage import read_options, write_options
from treated.errors import UserError
from treated.text import Edit

# "corpus" covers a FitData's corpus, its labels, validation texts, `protect` and `public`;
# "attacks" and "shares" cover its fpr; "traffic" adds some of the clean texts to a corpus.
Need = Literal[
    "references",
    "white_box",
    "corpus",
    "lexicons",
    "attacks",
    "ensemble",
    "proofreader",
    "certify",
    "shares",
    "traffic",
]

TEXTS_AT_ONCE, CHARACTERS_AT_ONCE = 256, 1_000_000  # they bound the memory that scoring holds


@dataclass(frozen=True)
class FitData:
    """All that a detector may learn from. Calibration and test texts are never in it."""

    corpus: Sequence[str] = ()  # clean; the victim may have been trained on it
    corpus_labels: Sequence[int] | None = None
    validation: Sequence[str] = ()  # clean; the victim was not trained on it
    attacked: Sequence[tuple[str, str]] = ()  # (original, adversarial) validation texts
    lexicons: Sequence[str] = ()  # the only ones allowed, of wordnet, glove and counterfitted
    ensemble: Classifier | None = None  # its references are STM's separately trained models
    fpr: float = 0.1
    seed: int = 0
    proofreader: str | None = None  # a masked language model, by name or folder
    protect: Sequence[int] = ()  # the classes that attackers try to escape; empty means all
    certify: Sequence[str] | None = None  # the changes that a proof covers; None for the usual
    shares: Mapping[str, float] | None = None  # of the false alarms, for checks by name
    public: bool = False  # the texts are a named data set's, so their rare words may be stored
    options: Mapping[str, Any] = field(default_factory=dict)  # its own settings

    @property
    def fewest_texts(self) -> int:
        """A detector may store only the words that this many different texts share."""
        return privacy.fewest_texts(public=self.public)


@dataclass(frozen=True)
class Suspect:
    """A word at `text[start:end]` that was probably put in place of `original`."""

    word: str
    start: int
    end: int
    original: str | None


@dataclass(frozen=True)
class Repair:
    """The likely true label and original text of a flagged text."""

    label: str | int
    text: str
    suspects: tuple[Suspect, ...]


class Explanation(NamedTuple):
    reasons: tuple[str, ...]  # the checks that fired; empty for a detector that is one check
    repair: Repair | None


@dataclass(frozen=True)
class Proof:
    """What a detector can promise of every allowed change to a text. See docs/proofs.md."""

    changes: tuple[str, ...]
    # [texts, classes]: no allowed change to the text scores lower, if it is given that class.
    least_scores: Callable[[Sequence[str]], Floats]
    vocabulary: Set[str] = frozenset()  # the change `unknown` leads outside it


class Scores(np.ndarray):
    """Scores, with what else the same pass found, so that no caller has to compute it again.

    An array that is computed from them has none of it, so it can never be out of date.

    Attributes:
        probabilities: The classifier's.
        signal: What an adaptive attack steers by, where the score moves in steps. It is continuous,
            and rises with suspicion.
        explain: From a row and the threshold, to why that text is flagged.
    """

    probabilities: Floats | None = None
    signal: Floats | None = None
    explain: Callable[[int, float], Explanation] | None = None

    @classmethod
    def of(
        cls,
        scores: Floats,
        probabilities: Floats | None = None,
        signal: Floats | None = None,
        explain: Callable[[int, float], Explanation] | None = None,
    ) -> Self:
        made = np.asarray(scores).view(cls)
        made.probabilities, made.signal, made.explain = probabilities, signal, explain
        return made

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        return array[()] if return_scalar else np.asarray(array)


class EditedTexts(list[str]):
    """Each edit of one text, applied alone. Some classifiers answer these much faster."""

    def __init__(self, text: str, edits: Sequence[Edit]) -> None:
        super().__init__(edit.apply(text) for edit in edits)
        self.text, self.edits = text, edits


def predicted(classifier: Classifier, texts: Sequence[str]) -> Prediction:
    if isinstance(texts, EditedTexts):
        return classifier.predict_edits(texts.text, texts.edits)
    return classifier.predict(texts)


def batches(texts: Sequence[str]) -> list[slice]:
    longest = max(map(len, texts), default=0)
    size = min(max(CHARACTERS_AT_ONCE // (longest + 1), 1), TEXTS_AT_ONCE)
    return [slice(start, start + size) for start in range(0, len(texts), size)]


class Detector(ABC):
    """Scores texts, larger meaning more suspicious. It holds no threshold.

    Only `score` is required, and every score that the toolkit uses comes from it.

    Args:
        classifier: The victim.

    Attributes:
        needs: What `fit` is given. A run prepares only these, and fits again when one changes.
        allowed_options: The values of each of its options. If empty, any are passed on.
        attacks_optional: Attacks only tune it, so a run can do without them.
        votes: It flags above 0, and is not calibrated.
        version: Raise it when fitting or scoring changes: cached results and bundles hold it.
        previous: The class that loads what the version before stored. It is not inherited.
        variant: How this instance departs from the published method. Its options are added.
    """

    needs: ClassVar[frozenset[Need]] = frozenset()
    allowed_options: ClassVar[Mapping[str, Container[Any]]] = {}
    attacks_optional: ClassVar[bool] = False
    votes: ClassVar[bool] = False
    version: ClassVar[int] = 1
    previous: ClassVar[type["Detector"] | None] = None
    variant: str = ""
    fitted_on = Sketch()  # set by the registry
    fitted_with: Mapping[str, Any] = {}  # its options; set by the registry
    loaded_as: type["Detector"] | None = None  # set by the registry: the class that names it

    def __init__(self, classifier: Classifier) -> None:
        self.classifier = classifier

    @classmethod
    def fit(cls, classifier: Classifier, data: FitData) -> Self:
        """A detector for `classifier`, which learns from the parts of `data` that `needs` names."""
        return cls(classifier, **data.options)

    @abstractmethod
    def score(self, texts: Sequence[str]) -> Floats:
        """One finite score a text, whatever else is in the batch: an array, or `Scores`."""

    def score_edits(self, text: str, edits: Sequence[Edit]) -> tuple[Floats, Floats]:
        """For an adaptive attack: `score` of each edit of `text` alone, and its `signal`."""
        scores = self.score(EditedTexts(text, edits))
        signal = getattr(scores, "signal", None)
        return np.asarray(scores), np.asarray(scores if signal is None else signal)

    def read_part(self, text: str) -> str:
        """What the victim reads of `text`. No edit beyond it can have changed the label."""
        return self.classifier.read_part(text)

    def repair(self, text: str) -> Repair | None:
        """The likely original of a flagged text. None leaves the guard to offer the runner-up."""
        return None

    def explain(self, text: str, threshold: float) -> Explanation:
        """Why a text scored above `threshold`. Override it in a detector of several checks."""
        return Explanation((), self.repair(text))

    def unread_score(self) -> float:
        """What it gives a text that would take too long to judge. A threshold must be below it."""
        return np.inf

    def proof(self) -> Proof | None:
        """None if nothing is proved of this detector's scores."""
        return None

    def adapted(self, classifier: Classifier, texts: Sequence[str], fpr: float) -> Self:
        """For `recalibrate`: one that serves `classifier`, which may have been retrained.

        `texts` are honest, and given only if it needs "traffic". This detector stays as it is.
        """
        if classifier is self.classifier:
            return self
        with TemporaryDirectory() as folder:
            self.save(Path(folder))
            write_options(Path(folder), self.fitted_with)
            new = self.load(classifier, Path(folder))
        new.variant, new.fitted_on, new.loaded_as = self.variant, self.fitted_on, self.loaded_as
        new.fitted_with = self.fitted_with
        return new

    def taught(self, harmless: Sequence[str], missed: Sequence[str], texts: Sequence[str]) -> Self:
        """For `recalibrate`: one that has learnt from these mistakes. `texts` are as above."""
        raise UserError(
            "This guard's detector cannot learn from feedback. Calibrate a new guard with combined."
        )

    def save(self, folder: Path) -> None:  # noqa: B027 (a detector may have nothing to store)
        """Write what `fit` learnt into `folder`, as JSON and safetensors."""

    @classmethod
    def load(cls, classifier: Classifier, folder: Path) -> Self:
        """The detector that `save` wrote into `folder`, for `classifier`."""
        return cls(classifier, **read_options(folder))
