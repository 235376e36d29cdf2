"""The contract of a check."""

import math
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, field, replace
from itertools import accumulate
from pathlib import Path
from typing import Any, ClassVar, Generic, NamedTuple, Self, TypeVar

import numpy as np

from treated.classifiers.base import Floats, Prediction
from treated.detectors.base import FitData, Repair
from treated.detectors.combined.analysis import AnalyzedText, Analyzer
from treated.detectors.combined.parameters import restored
from treated.detectors.combined.scorer import Scorer
from treated.detectors.combined.surrogate import Surrogate
from treated.detectors.combined.synthetic import Attack, Materials
from treated.lazy import cached_property
from treated.text import first_texts

Found = TypeVar("Found")

PASSING, FEWEST_SCREENED = 0.025, 50  # the share of honest texts that pass a screen, given so many
# Budgets for the synthetic attacks of one check.
TRIES, TRIES_A_TEXT, TRIED_CHARACTERS = 800, 10, 400_000
MOST_ATTACKS, ATTACK_CHARACTERS = 250, 100_000
MOST_CONFIRMED, CONFIRMED_A_TEXT, UNPICKED_ONE_IN = 200, 3, 4  # by a costly classifier
MOST_OF_CORPUS, CORPUS_CHARACTERS = 3_000, 800_000
SCORER_WIDTH, SCORER_DECAY = 4, 5


class Finding(NamedTuple):
    score: float  # on the check's own scale; above 0, in a check that is sometimes SILENT
    repair: Callable[[], Repair | None] = lambda: None  # called for flagged texts only


SILENT = Finding(-math.inf)  # the check has nothing against the text


class Inquiry(NamedTuple, Generic[Found]):
    """Texts for the classifier, and what a check makes of the answers, in the same order."""

    questions: Sequence[str]
    conclude: Callable[[Prediction], Found]
    owners: Sequence[int] = ()  # in one for a batch, the row of the text that each is about


def joined(inquiries: Sequence[Inquiry[Found] | None], silent: Found) -> Inquiry[list[Found]]:
    ends = list(accumulate(len(each.questions) if each else 0 for each in inquiries))

    def conclude(answers: Prediction) -> list[Found]:
        return [
            each.conclude(answers.rows(slice(end - len(each.questions), end))) if each else silent
            for each, end in zip(inquiries, ends, strict=True)
        ]

    owners = [row for row, each in enumerate(inquiries) if each for _ in each.questions]
    questions = [asked for each in inquiries if each for asked in each.questions]
    return Inquiry(questions, conclude, owners)


@dataclass(frozen=True)
class CheckData:
    """What a check is fitted on. The analyzer has not seen `honest` and `protected`."""

    data: FitData
    analyzer: Analyzer
    honest: Sequence[str]
    protected: Sequence[str]  # clean texts that the classifier gives a protected label
    materials: Materials
    corpus: Sequence[tuple[str, int]]  # with their labels; the analyzer has seen these
    surrogate: Surrogate | None  # for a classifier whose queries are not cheap
    # By check, attacks of the kind that it is for. Its share of the false alarms is fitted on them.
    attacks: dict[str, Sequence[str]] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)  # for the detector's `variant`
    _seen: dict[str, AnalyzedText] = field(default_factory=dict, init=False)

    def analyzed(self, texts: Sequence[str]) -> list[AnalyzedText]:
        """Every check reads the same texts, so each is decoded once."""
        if new := [text for text in texts if text not in self._seen]:
            answers = self.analyzer.classifier(new)
            self._seen.update(zip(new, map(self.analyzer, new, answers), strict=True))
        return [self._seen[text] for text in texts]

    def concluded(self, inquiry: Inquiry[Found], texts: Sequence[AnalyzedText]) -> Found:
        """Of an inquiry for a batch, on the surrogate's answers if there is one."""
        if not self.surrogate:
            return inquiry.conclude(self.analyzer.classifier.predict(inquiry.questions))
        owners = [texts[row] for row in inquiry.owners]
        return inquiry.conclude(Prediction(self.surrogate.answers(inquiry.questions, owners)[0]))

    @cached_property
    def honest_corpus(self) -> list[AnalyzedText]:
        """Taken to get their own labels, so that the classifier is not asked."""
        labels = {text: label for text, label in self.corpus if label not in self.data.protect}
        answers = np.eye(len(self.analyzer.classifier.labels))
        texts = first_texts(list(labels)[:MOST_OF_CORPUS], CORPUS_CHARACTERS)
        return [
            self.analyzer(text, answers[label])
            for text, label in zip(texts, labels.values(), strict=False)
        ]

    def fooling(self, attack: Attack) -> list[str]:
        """Synthetic attacks that escape their text's label."""
        sources, random = self.materials.sources, self.materials.random
        drawn = random.choices(sources, k=min(TRIES, TRIES_A_TEXT * len(sources)))
        texts = first_texts([attack(*each, self.materials) for each in drawn], TRIED_CHARACTERS)
        tries = list(zip(texts, [label for _, label in drawn], strict=False))
        if self.surrogate:  # it picks those that are worth a query, and one in so many besides
            labels = self.surrogate.logits(self.analyzer.words, texts).argmax(1)
            picked = (
                each
                for at, each in enumerate(tries)
                if labels[at] != each[1] or not at % UNPICKED_ONE_IN
            )
            # Without a label to protect, the checks that learn from these have small shares.
            each_text = CONFIRMED_A_TEXT if self.analyzer.is_one_sided else 1 / CONFIRMED_A_TEXT
            tries = list(picked)[: min(MOST_CONFIRMED, math.ceil(each_text * len(sources)))]
        pairs = zip(self.analyzed([text for text, _ in tries]), tries, strict=True)
        fooled = [text.typed for text, (_, label) in pairs if label in text.targets]
        return first_texts(fooled[:MOST_ATTACKS], ATTACK_CHARACTERS)

    def screen_floor(self, statistic: Callable[[AnalyzedText], float]) -> float | None:
        """A value that few honest texts exceed, so that a check can skip the others.

        Where some labels are worth escaping there is none. Elsewhere, the checks that screen have
        small shares, and could flag only extreme texts anyway.
        """
        if self.analyzer.is_one_sided or len(self.honest) < FEWEST_SCREENED:
            return None
        return float(np.quantile(list(map(statistic, self.analyzed(self.honest))), 1 - PASSING))


@dataclass(frozen=True)
class Check:
    """One reason to flag a text. A subclass is a dataclass, and a bundle stores its fields.

    Attributes:
        name: What `verdict.reasons`, `shares` and a bundle call it.
        weight: How much its kind of attack matters, when the shares of false alarms are fitted.
        protecting_weight: The same, for a guard with `protect`.
        repaired_by: The check whose repair stands for this one's.
        only_marks: Its repair restores nothing, so any other check's comes first.
        curiosity: How many times its weight's part of the classifier's queries it gets.
        effort: About how long it takes to fit, beside the others, for the progress bar.
    """

    name: ClassVar[str]
    weight: ClassVar[float] = 0.02
    protecting_weight: ClassVar[float] = 0.02
    repaired_by: ClassVar[str | None] = None
    only_marks: ClassVar[bool] = False
    curiosity: ClassVar[float] = 1
    effort: ClassVar[int] = 1

    @classmethod
    def fit(cls, fitting: CheckData) -> Self | None:
        """None leaves the check out of this guard."""
        return cls()

    def further_scores(self, fitting: CheckData) -> list[float]:
        """Of more honest texts, if the check can have them cheaply. They show its rare outliers."""
        return []

    def inquire(self, text: AnalyzedText) -> Inquiry[Finding] | None:
        """Called for each text that has targets. None means that the check is silent."""
        raise NotImplementedError

    def inquire_all(
        self, texts: Sequence[AnalyzedText], prediction: Prediction
    ) -> Inquiry[list[Finding]]:
        """Override this in place of `inquire` to work on a whole batch, which is never empty."""
        inquiries = [self.inquire(text) if text.targets else None for text in texts]
        return joined(inquiries, SILENT)

    def glance(self, texts: Sequence[AnalyzedText], prediction: Prediction) -> list[Finding]:
        """For texts that the screen does not pass on. It must not decode them, or ask."""
        return [SILENT] * len(texts)

    def save(self, folder: Path) -> dict[str, Any]:
        """Write any large tables into `folder`, and return the rest as JSON values."""
        return asdict(self)

    @classmethod
    def load(cls, stored: dict[str, Any], folder: Path, analyzer: Analyzer) -> Self:
        return restored(cls, stored)


class Measured(NamedTuple):
    features: Sequence[float]  # in the order of `prior`; a larger one is never less suspicious
    repair: Callable[[], Repair | None]


@dataclass(frozen=True, kw_only=True)
class FittedCheck(Check):
    """Its score is a monotone model of its features, fitted on synthetic attacks.

    Attributes:
        prior: The features, with the weights that stand where attacks say little.
    """

    prior: ClassVar[dict[str, float]]

    scorer: dict[str, Any] = field(default_factory=dict)  # the arrays of a `Scorer`
    least_log_odds: float = -6.0  # with lower odds it is silent

    def measure(self, text: AnalyzedText) -> Inquiry[Measured | None] | None:
        raise NotImplementedError

    def trained(
        self, fitting: CheckData, attacks: Sequence[str], harmless: Sequence[AnalyzedText]
    ) -> Self:
        """`harmless` texts are learnt from beside the honest ones."""
        fitting.attacks[self.name] = attacks
        texts = [*fitting.analyzed([*attacks, *fitting.honest]), *harmless]
        inquiry = joined([self.measure(t) if t.targets else None for t in texts], None)
        measured = fitting.concluded(inquiry, texts)
        rows = np.flatnonzero([each is not None for each in measured])
        features = np.array([each.features for each in measured if each]).reshape(
            -1, len(self.prior)
        )
        scorer = Scorer.fit(
            features,
            rows < len(attacks),
            np.ones(len(rows)),
            prior=np.array(list(self.prior.values())),
            width=SCORER_WIDTH,
            monotone=True,
            seed=fitting.data.seed,
            decay=SCORER_DECAY,
        )
        return replace(self, scorer={name: own.tolist() for name, own in asdict(scorer).items()})

    def inquire(self, text: AnalyzedText) -> Inquiry[Finding] | None:
        if not (inquiry := self.measure(text)):
            return None

        def conclude(answers: Prediction) -> Finding:
            if not (measured := inquiry.conclude(answers)):
                return SILENT
            score = self._scorer(np.array([measured.features])).item() - self.least_log_odds
            return Finding(score, measured.repair) if score > 0 else SILENT

        return Inquiry(inquiry.questions, conclude)

    @cached_property
    def _scorer(self) -> Callable[[Floats], Floats]:
        return Scorer(**{name: np.array(own) for name, own in self.scorer.items()})
