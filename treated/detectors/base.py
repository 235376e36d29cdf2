"""The contract of a detector."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence, Set
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar, Literal, NamedTuple, Self

from treated import privacy
from treated.models.classifier import Classifier, Floats
from treated.text import Edit

# "corpus" covers a FitData's corpus, its labels, validation texts, `protect` and `public`;
# "attacks" covers its fpr.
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
]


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
    """What a detector can promise of every allowed change to a text. See docs/certified.md."""

    changes: tuple[str, ...]
    # [texts, classes]: no allowed change to the text scores lower, if it is given that class.
    least_scores: Callable[[Sequence[str]], Floats]
    vocabulary: Set[str] = frozenset()  # the change `unknown` leads outside it


class Detector(ABC):
    """Scores texts, larger meaning more suspicious. It holds no threshold."""

    needs: ClassVar[frozenset[Need]] = frozenset()
    attacks_optional: ClassVar[bool] = False  # they only tune it, so a run can do without them
    votes: ClassVar[bool] = False  # a vote flags above 0, and is not calibrated
    version: ClassVar[int] = 1  # raise it when fitting or scoring changes: cache keys hold it
    previous: ClassVar[type["Detector"] | None] = None  # loads what the version before stored
    variant: str = ""  # how this instance departs from the published method
    loaded_as: type["Detector"] | None = None  # set by the registry: the class that names it

    def __init_subclass__(cls) -> None:
        # A parent's earlier version lacks this class's changes, so it cannot stand for it.
        cls.previous = vars(cls).get("previous")
        if cls.previous and cls.previous.version >= cls.version:
            raise TypeError(f"{cls.__name__}.version must be above that of its `previous`.")
        # An inherited shortcut would go round a new `score`, which the threshold was set by.
        if "score" in vars(cls):
            for shortcut in {"assess", "score_edits", "proof"} - vars(cls).keys():
                setattr(cls, shortcut, vars(Detector)[shortcut])
        if vars(cls).keys() & {"score", "repair"} and "explain" not in vars(cls):
            cls.explain = Detector.explain  # type: ignore[method-assign]
        if vars(cls).keys() & {"score", "assess", "repair", "explain"} and "judge" not in vars(cls):
            cls.judge = Detector.judge  # type: ignore[method-assign]

    def __init__(self, classifier: Classifier) -> None:
        self.classifier = classifier

    @classmethod
    def fit(cls, classifier: Classifier, data: FitData) -> Self:
        return cls(classifier)

    @abstractmethod
    def score(self, texts: Sequence[str]) -> Floats:
        """One finite score a text, whatever else is in the batch."""

    def assess(self, texts: Sequence[str]) -> tuple[Floats, Floats]:
        """The classifier's probabilities and the scores; override it if one pass gives both."""
        return self.classifier(texts), self.score(texts)

    def score_edits(self, text: str, edits: Sequence[Edit]) -> tuple[Floats, Floats]:
        """For an adaptive attack: the score of each edit of `text` alone, and a steering signal.

        The signal is continuous, and rises with suspicion, even where the score counts votes.
        """
        scores = self.score([edit.apply(text) for edit in edits])
        return scores, scores

    def read_part(self, text: str) -> str:
        """What the victim reads of `text`. No edit beyond it can have changed the label."""
        return self.classifier.read_part(text)

    def repair(self, text: str) -> Repair | None:
        """Explain a flagged text; None leaves the guard to offer the runner-up label."""
        return None

    def explain(self, text: str, threshold: float) -> Explanation:
        """Why a text scored above `threshold`. Override it in a detector of several checks."""
        return Explanation((), self.repair(text))

    def judge(
        self, texts: Sequence[str], threshold: float
    ) -> tuple[Floats, Floats, Mapping[int, Explanation]]:
        """As `assess`, and by row, any explanations that the same pass gives of flagged texts."""
        return *self.assess(texts), {}

    def proof(self) -> Proof | None:
        """None if nothing is proved of this detector's scores."""
        return None

    def save(self, folder: Path) -> None:  # noqa: B027 (a detector may have nothing to store)
        """Write what `fit` learnt into `folder`, as JSON and safetensors."""

    @classmethod
    def load(cls, classifier: Classifier, folder: Path) -> Self:
        return cls(classifier)
