"""A text under examination, and the contract of a check."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np

from treated.detectors.base import Repair
from treated.detectors.checks import mixture
from treated.detectors.checks.knowledge import Knowledge
from treated.detectors.checks.words import LEAST_PROBABILITY
from treated.detectors.plain.addresses import with_addresses_as
from treated.detectors.plain.reader import Reading
from treated.detectors.plain.rewriting import Rewritten
from treated.detectors.restoration.examination import Examination
from treated.detectors.restoration.pairs import Ints
from treated.lazy import cached_property
from treated.models.classifier import Floats, Prediction

SILENT = -np.inf  # the score of a check that has nothing against a text
USUAL_MARGIN = 4.0  # of an honest text, in the unit that the checks use
LONG_TEXT = 400  # characters; a shorter one is always decoded
SCREENS = ("oddness", "mixture_evidence", "window_pull")  # properties of a case


class Finding(NamedTuple):
    score: float  # on the check's own scale; larger is more suspicious
    repair: Callable[[], Repair | None]  # called for flagged texts only


NOTHING = Finding(SILENT, lambda: None)


class Case:
    def __init__(self, knowledge: Knowledge, text: str, probabilities: Floats) -> None:
        self.knowledge, self.norms, self.text = knowledge, knowledge.norms, text
        self.label = int(probabilities.argmax())
        classes, protect = range(len(probabilities)), self.norms.protect
        # The classes that the text may have escaped from. A protected text has none.
        rivals = () if self.label in protect else protect or classes
        self.rivals = [each for each in rivals if each != self.label]
        self._others = [each for each in classes if each not in self.rivals]
        self.margin = self.margin_of(probabilities) if self.rivals else 0.0

    def margin_of(self, probabilities: Floats) -> float:
        """The log-odds of the likeliest rival: above 0 if an answer gives a rival's label."""
        rival, other = (
            max(LEAST_PROBABILITY, *map(probabilities.item, classes))
            for classes in (self.rivals, self._others)
        )
        return math.log(rival / other) / self.norms.margin_unit

    def passes(self, screen: str) -> bool:
        """Whether a quick statistic gives cause for a closer look. Few honest texts do."""
        floor = self.norms.floors.get(screen)
        if floor is None or (screen == "oddness" and len(self.text) <= LONG_TEXT):
            return True
        return getattr(self, screen) > floor

    @cached_property
    def unveiled(self) -> Rewritten:
        return self.knowledge.reader.unveil(self.text)

    @cached_property
    def oddness(self) -> float:
        """Odd words matter where there are many, or where the label could easily change."""
        share = self.knowledge.reader.odd_share(self.unveiled.text, self.norms.width)
        return share / (min(-self.margin, USUAL_MARGIN) + 0.3)

    @cached_property
    def reading(self) -> Reading:
        if self.passes("oddness"):
            return self.knowledge.reader.decode(self.text, self.unveiled)
        return Reading(self.text, self.unveiled, self.unveiled, ())

    @cached_property
    def rows(self) -> Ints:
        """Of the plain reading's tokens. An address is one sign, however many tokens it has."""
        text = with_addresses_as("www", self.reading.plain.text)
        return np.array([*self.knowledge.words.rows(text), -1])

    @cached_property
    def rival(self) -> int:
        """The rival that the words of the plain reading speak for most."""
        if len(self.rivals) == 1:
            return self.rivals[0]
        pulls = self.knowledge.words.pulls[self.rows]
        gains = np.maximum(pulls[:, self.rivals] - pulls[:, [self.label]], 0)
        return self.rivals[(gains**2).sum(0).argmax()]

    @cached_property
    def ratios(self) -> Floats:
        ratios = self.knowledge.words.ratios(self.rows, self.rival, self.label)
        return mixture.discounted(ratios, self.rows, self.knowledge.words.usual_length(self.rival))

    @cached_property
    def mixture_evidence(self) -> float:
        return mixture.against_harmless(self.ratios, self.knowledge.words.usual_length(self.rival))

    @cached_property
    def window_pull(self) -> float:
        pulls = self.knowledge.words.pulls.take(self.rows, axis=0)
        towards = pulls[:, self.rival] - pulls[:, self.label]
        return float(mixture.stretch_sums(towards, self.norms.width).max())

    def pull(self, text: str) -> float:
        """How far the tokens of a word or two draw the classifier towards the rival."""
        pulls = self.knowledge.words.pulls_of[text]
        return pulls[self.rival] - pulls[self.label]


class Inquiry(NamedTuple):
    """What a check wants to ask the classifier about a case, and what it makes of the answers."""

    questions: Sequence[str]
    conclude: Callable[[list[Floats]], Finding]


class Batch:
    """Cases that are examined together. The classifier is asked about no text twice."""

    def __init__(self, knowledge: Knowledge, texts: Sequence[str], prediction: Prediction) -> None:
        self.texts, self.prediction = texts, prediction
        self.answers: dict[str, Floats] = dict(zip(texts, prediction.probabilities, strict=True))
        self.cases = [Case(knowledge, text, self.answers[text]) for text in texts]
        self.inquiries: dict[Check, list[Inquiry | None]] = {}
        self.swaps: Examination  # set by the swap check's `questions`
        self._classifier = knowledge.classifier
        self._references: dict[str, Floats] = {}
        self._keep_references(texts, prediction)

    def ask(self, texts: Iterable[str]) -> None:
        if new := [text for text in dict.fromkeys(texts) if text not in self.answers]:
            prediction = self._classifier.predict(new)
            self.answers.update(zip(new, prediction.probabilities, strict=True))
            self._keep_references(new, prediction)

    def prediction_of(self, asked: Sequence[str]) -> Prediction:
        references = np.array([*map(self._references.get, asked)]) if self._references else None
        return Prediction(np.array([self.answers[text] for text in asked]), references)

    def _keep_references(self, texts: Sequence[str], prediction: Prediction) -> None:
        if prediction.references is not None:
            self._references.update(zip(texts, prediction.references, strict=True))


class Check(ABC):
    def questions(self, batch: Batch) -> Iterable[str]:
        """Texts for the classifier. Those of all checks go in one call, before any `examine`."""
        return ()

    @abstractmethod
    def examine(self, batch: Batch) -> list[Finding]:
        """One finding a case, whatever else is in the batch."""


class AskingCheck(Check):
    """A check that judges each case by the classifier's answers about other forms of its text."""

    @abstractmethod
    def inquire(self, case: Case) -> Inquiry | None:
        """Called for cases that have rivals. None if there is nothing to ask."""

    def questions(self, batch: Batch) -> Iterable[str]:
        inquiries = [self.inquire(case) if case.rivals else None for case in batch.cases]
        batch.inquiries[self] = inquiries
        return [text for inquiry in inquiries if inquiry for text in inquiry.questions]

    def examine(self, batch: Batch) -> list[Finding]:
        return [
            each.conclude([batch.answers[text] for text in each.questions]) if each else NOTHING
            for each in batch.inquiries[self]
        ]
