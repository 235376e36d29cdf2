"""The default guard: noisy-channel evidence and second opinions, weighed as rehearsals teach."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

from treated.detectors.base import Detector, FitData, Repair
from treated.detectors.restoration import state
from treated.detectors.restoration.corpus import Corpus
from treated.detectors.restoration.inquiry import (
    Budget,
    Inquiry,
    inquire,
    restored_scores,
    summarise,
)
from treated.detectors.restoration.network import Network
from treated.detectors.restoration.opinion import Opinion
from treated.detectors.restoration.originals import Originals
from treated.detectors.restoration.rehearsal import Rehearsal, Rehearsed
from treated.detectors.restoration.repair import explain, without_overlaps
from treated.detectors.restoration.survey import Survey, Surveyor, Topics
from treated.detectors.restoration.swaps import describe_lexicons
from treated.detectors.restoration.victim import has_fast_edits, question
from treated.models.classifier import Classifier, Floats, Prediction

FAST, SLOW = Budget(32, 64), Budget(5, 7)


@dataclass(frozen=True)
class Judges:
    screen: Network
    site: Network
    text: Network


def survey_text(classifier: Classifier, surveyor: Surveyor, text: str) -> tuple[Survey, Prediction]:
    text = text[: classifier.read_length(text)]
    answer = question(classifier, text, [])
    label = int(answer.probabilities[0].argmax())
    return surveyor.survey(surveyor.originals.read(text), label), answer


class Combined(Detector):
    needs = frozenset({"corpus", "lexicons"})

    def __init__(self, classifier: Classifier, surveyor: Surveyor, judges: Judges) -> None:
        super().__init__(classifier)
        self.surveyor, self.judges = surveyor, judges
        self._budget = FAST if has_fast_edits(classifier) else SLOW

    @classmethod
    def fit(cls, classifier: Classifier, data: FitData) -> Self:
        from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

        fast = has_fast_edits(classifier)
        texts, held_out = list(data.corpus), list(data.validation)
        if data.corpus_labels is None:
            texts = texts[:2000]
            labels = classifier(texts).argmax(1)
        else:
            labels = np.array(data.corpus_labels)
        corpus = Corpus.encode(texts)
        originals, tables = Originals.fit(corpus, data.lexicons)
        surveyor = Surveyor.fit(
            originals, corpus, labels[: corpus.text_count], len(classifier.labels), data.lexicons
        )
        random = np.random.default_rng(data.seed)
        frequent = np.argsort(-originals.model.counts)[:150]
        untouched = frozenset(originals.words[n] for n in frequent) & ENGLISH_STOP_WORDS
        rehearsal = Rehearsal(classifier, tables, untouched, 300 if fast else 24, random)
        sources = [*tables, "typo"]
        cases, surveys = [], []
        for number, text in enumerate(held_out[: 400 if fast else 100]):
            survey, answer = survey_text(classifier, surveyor, text)
            cases.append(Rehearsed(text, frozenset(), False))
            surveys.append((survey, answer))
            source = sources[number % len(sources)]
            for case in rehearsal.attack(survey.reading, survey.saliency, source):
                cases.append(case)
                surveys.append(survey_text(classifier, surveyor, case.text))
        edited = [
            np.isin(s.reading.spans[:, 0], list(case.starts))
            for case, (s, _) in zip(cases, surveys, strict=True)
        ]
        screen = Network.fit(
            np.concatenate([s.features for s, _ in surveys]), np.concatenate(edited), seed=data.seed
        )
        inquiries = [
            inquire(classifier, originals, s, answer, screen(s.features), FAST if fast else SLOW)
            for s, answer in surveys
        ]
        site = Network.fit(
            np.concatenate([i.features for i in inquiries]),
            np.concatenate([e[i.sites] for e, i in zip(edited, inquiries, strict=True)]),
            seed=data.seed,
        )
        summaries = np.array([summarise(i, site(i.features)) for i in inquiries])
        attacked = np.array([bool(case.starts) for case in cases])
        whole = Network.fit(summaries, attacked, width=8, seed=data.seed)
        detector = cls(classifier, surveyor, Judges(screen, site, whole))
        detector.variant = describe_lexicons(data.lexicons)
        return detector

    def score(self, texts: Sequence[str]) -> Floats:
        return np.array([self.judges.text(summarise(*self._examine(t)))[0] for t in texts])

    def repair(self, text: str) -> Repair:
        inquiry, log_odds = self._examine(text)
        chances = 1 / (1 + np.exp(-np.clip(log_odds, -30, 30)))
        label = self.classifier.labels[restored_scores(inquiry, chances).sum(0).argmax()]
        rows = [row for row in np.argsort(-chances, kind="stable") if chances[row] > 0.4]
        edits = without_overlaps(inquiry.edits[row] for row in rows)
        return explain(text, label, edits, self.classifier.unknown_token)

    def _examine(self, text: str) -> tuple[Inquiry, Floats]:
        survey, answer = survey_text(self.classifier, self.surveyor, text)
        suspicion = self.judges.screen(survey.features)
        inquiry = inquire(
            self.classifier, self.surveyor.originals, survey, answer, suspicion, self._budget
        )
        return inquiry, self.judges.site(inquiry.features)

    def save(self, folder: Path) -> None:
        state.write_originals(folder, self.surveyor.originals)
        state.write_part(folder, "topics", self.surveyor.topics)
        for name, opinion in zip(("ngrams", "vectors"), self.surveyor.opinions, strict=True):
            state.write_part(folder, name, opinion)
        for name, network in vars(self.judges).items():
            state.write_part(folder, name, network)

    @classmethod
    def load(cls, classifier: Classifier, folder: Path) -> Self:
        ngrams, vectors = (state.read_part(folder, name, Opinion) for name in ("ngrams", "vectors"))
        surveyor = Surveyor(
            state.read_originals(folder),
            state.read_part(folder, "topics", Topics),
            (ngrams, vectors),
        )
        networks = (state.read_part(folder, name, Network) for name in ("screen", "site", "text"))
        return cls(classifier, surveyor, Judges(*networks))
