"""The order of the work on a batch: the screen, the surrogate, and one call to the classifier."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np
from numpy.typing import NDArray

from treated.classifiers.base import Classifier, Floats, Prediction
from treated.detectors.combined.analysis import AnalyzedText
from treated.detectors.combined.check import Check, CheckData, Finding, Inquiry
from treated.detectors.combined.screen import Screen
from treated.detectors.combined.surrogate import Surrogate
from treated.detectors.combined.unreadable import UnreadableCheck

Findings = list[list[Finding]]  # [checks][texts]

# For each honest text: the questions that checks divide by weight, and the least that one gets.
# A check's `curiosity` multiplies its part.
QUESTIONS, FEWEST_QUESTIONS = 0.1, 0.02
OVER_BUDGET = Finding(1e3)  # far above any score that the unreadable check gives


@dataclass(frozen=True)
class Cascade:
    """Without its stages, every check asks all of its questions about every text."""

    screen: Screen | None = None
    surrogate: Surrogate | None = None

    @classmethod
    def fit(cls, fitting: CheckData, checks: Sequence[Check], weights: Sequence[float]) -> Self:
        """`weights` say how much each check matters."""
        surrogate, screen = fitting.surrogate, Screen.fit(fitting)
        if surrogate:
            texts = fitting.analyzed(fitting.honest)
            prediction = fitting.analyzer.classifier.predict(fitting.honest)
            inquiries = [check.inquire_all(texts, prediction) for check in checks]
            pairs = zip(weights, inquiries, strict=True)
            total = sum(weight for weight, inquiry in pairs if inquiry.questions) or 1
            is_doubted = np.array([not screen.is_plain(text) for text in texts])
            for check, inquiry, weight in zip(checks, inquiries, weights, strict=True):
                _, scores, is_spared = _provisional(surrogate, inquiry, texts)
                owners = np.array(inquiry.owners, int)[~is_spared]
                questions = np.bincount(owners, minlength=len(texts)) * is_doubted
                rate = fitting.data.fpr * weight / sum(weights)
                surrogate = surrogate.with_floor(
                    check.name,
                    scores,
                    questions,
                    check.curiosity * max(QUESTIONS * weight / total, FEWEST_QUESTIONS),
                    rate,
                )
        return cls(screen, surrogate)

    def __call__(
        self, checks: Sequence[Check], texts: Sequence[AnalyzedText], prediction: Prediction
    ) -> Findings:
        if not (screen := self.screen):
            return self._inquired(checks, texts, prediction)
        over = {row for row, text in enumerate(texts) if screen.is_over_budget(text)}
        leaving = [row for row, text in enumerate(texts) if row in over or screen.is_plain(text)]
        if not leaving:
            return self._inquired(checks, texts, prediction)
        plain, answers = [texts[row] for row in leaving], prediction.rows(leaving)
        findings = [check.glance(plain, answers) for check in checks]
        if doubted := sorted(set(range(len(texts))).difference(leaving)):
            found = self._inquired(checks, [texts[r] for r in doubted], prediction.rows(doubted))
            order = np.argsort([*leaving, *doubted]).tolist()
            both = (first + second for first, second in zip(findings, found, strict=True))
            findings = [[own[at] for at in order] for own in both]
        for check, own in zip(checks, findings, strict=True):
            for row in over if isinstance(check, UnreadableCheck) else ():
                own[row] = OVER_BUDGET
        return findings

    def without_screen(self) -> Self:
        return replace(self, screen=None)

    def _inquired(
        self, checks: Sequence[Check], texts: Sequence[AnalyzedText], prediction: Prediction
    ) -> Findings:
        inquiries = [check.inquire_all(texts, prediction) for check in checks]
        spared = [self._spared(*each, texts) for each in zip(checks, inquiries, strict=True)]
        asked = [
            [texts[0].typed if at in own else text for at, text in enumerate(each.questions)]
            for each, own in zip(inquiries, spared, strict=True)
        ]
        answers = _answers(texts[0].analyzer.classifier, asked, texts, prediction)
        for inquiry, own, estimates in zip(inquiries, answers, spared, strict=True):
            if estimates:
                _fill(own.probabilities, estimates, [texts[row] for row in inquiry.owners])
        return [each.conclude(own) for each, own in zip(inquiries, answers, strict=True)]

    def _spared(
        self, check: Check, inquiry: Inquiry[list[Finding]], texts: Sequence[AnalyzedText]
    ) -> dict[int, Floats]:
        """The surrogate's answers to the questions that are not worth asking, by their place."""
        if not (self.surrogate and inquiry.owners):
            return {}
        estimates, scores, is_spared = _provisional(self.surrogate, inquiry, texts)
        if (floor := self.surrogate.floors.get(check.name)) is not None:
            is_spared |= scores[inquiry.owners] <= floor
        return {at: estimates[at] for at in np.flatnonzero(is_spared).tolist()}


def _provisional(
    surrogate: Surrogate, inquiry: Inquiry[list[Finding]], texts: Sequence[AnalyzedText]
) -> tuple[Floats, Floats, NDArray[np.bool_]]:
    """The surrogate's answers, each text's score if they are raised by their likely error, and
    which questions are not among their text's most promising."""
    owners = [texts[row] for row in inquiry.owners]
    answers, raised = surrogate.answers(inquiry.questions, owners)
    scores = np.array([each.score for each in inquiry.conclude(Prediction(raised))])
    promise = list(map(_promise, owners, raised))
    rows = np.array(inquiry.owners, int)
    order, places = np.lexsort((-np.array(promise), rows)), np.empty_like(rows)
    places[order] = np.arange(len(rows)) - rows[order].searchsorted(rows[order])
    return answers, scores, places >= surrogate.most_asked


def _fill(answers: Floats, estimates: dict[int, Floats], owners: Sequence[AnalyzedText]) -> None:
    """No estimate may outdo the classifier's answers to the text's more promising questions."""
    best: dict[AnalyzedText, Floats] = {}
    for at, text in enumerate(owners):
        if at not in estimates:
            best[text] = max(answers[at], best.get(text, answers[at]), key=partial(_promise, text))
    for at, estimate in estimates.items():
        text = owners[at]
        answers[at] = min(estimate, best.get(text, estimate), key=partial(_promise, text))


def _promise(text: AnalyzedText, answer: Floats) -> float:
    return sum(map(answer.item, text.targets))


def _answers(
    classifier: Classifier,
    asked: Sequence[Sequence[str]],
    texts: Sequence[AnalyzedText],
    prediction: Prediction,
) -> list[Prediction]:
    """For each list of questions. No text is sent twice."""
    rows = {text.typed: row for row, text in enumerate(texts)}
    if new := list(dict.fromkeys(text for own in asked for text in own if text not in rows)):
        prediction = prediction.followed_by(classifier.predict(new))
        rows |= {text: row for row, text in enumerate(new, len(texts))}
    return [prediction.rows([rows[text] for text in own]) for own in asked]
