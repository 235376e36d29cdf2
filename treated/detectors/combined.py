"""The default guard: which words look planted, and does the label rest on them?

A small network judges each word by its noisy-channel odds, its fit to its surroundings and what
it gains on two linear classifiers. Another judges the text by those findings, and by how the
victim and the linear classifiers see it as given and as restored. Both learn from attacks that
the detector rehearses on clean text. docs/combined.md has the details.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import Self

import numpy as np

from treated.detectors.base import Detector, FitData, Repair
from treated.detectors.restoration import state
from treated.detectors.restoration.context import ContextModel
from treated.detectors.restoration.finding import (
    RESTORED_CHANCE,
    Finding,
    SiteJudges,
    text_features,
)
from treated.detectors.restoration.learning import learn
from treated.detectors.restoration.network import Network
from treated.detectors.restoration.opinions import Opinions
from treated.detectors.restoration.repair import explain
from treated.detectors.restoration.survey import Surveyor
from treated.detectors.restoration.swaps import describe_lexicons
from treated.detectors.restoration.threads import one_blas_thread
from treated.detectors.restoration.victim import Answer, answers, class_scores
from treated.models.classifier import Classifier, Floats, Prediction
from treated.text import Edit, apply_edits

SUSPECT_CHANCE = 0.3
TEXTS_AT_ONCE = 256  # bounds the memory that their findings hold


class Combined(Detector):
    needs = frozenset({"corpus", "lexicons", "proofreader"})
    version = 4

    def __init__(
        self,
        classifier: Classifier,
        surveyor: Surveyor,
        site_judges: SiteJudges,
        text_judge: Network,
    ) -> None:
        super().__init__(classifier)
        self.surveyor, self.site_judges, self.text_judge = surveyor, site_judges, text_judge

    @classmethod
    def fit(cls, classifier: Classifier, data: FitData) -> Self:
        detector = cls(classifier, *learn(classifier, data))
        proofread = data.proofreader and f"proofread by {Path(data.proofreader).name}"
        detector.variant = "; ".join(filter(None, [describe_lexicons(data.lexicons), proofread]))
        return detector

    def score(self, texts: Sequence[str]) -> Floats:
        return self._score(texts, self.classifier.predict(texts))

    def assess(self, texts: Sequence[str]) -> tuple[Floats, Floats]:
        prediction = self.classifier.predict(texts)
        return prediction.probabilities, self._score(texts, prediction)

    def score_edits(self, text: str, edits: Sequence[Edit]) -> tuple[Floats, Floats]:
        prediction = self.classifier.predict_edits(text, edits)
        scores = self._score([edit.apply(text) for edit in edits], prediction)
        return scores, scores

    def _score(self, texts: Sequence[str], prediction: Prediction) -> Floats:
        given = answers(prediction)
        scores = np.empty(len(texts))
        for start in range(0, len(texts), TEXTS_AT_ONCE):
            part = slice(start, start + TEXTS_AT_ONCE)
            findings = self._examine(texts[part], given[part])
            features = text_features(findings, self.classifier, self.surveyor.originals)
            scores[part] = self.text_judge(features)
        return scores

    @one_blas_thread()
    def _examine(self, texts: Sequence[str], given: Sequence[Answer]) -> list[Finding]:
        readings = [self.surveyor.originals.read(self.read_part(text)) for text in texts]
        return [Finding.of(survey, self.site_judges) for survey in self.surveyor(readings, given)]

    def repair(self, text: str) -> Repair:
        (finding,) = self._examine([text], answers(self.classifier.predict([text])))
        originals, unknown = self.surveyor.originals, self.classifier.unknown_token
        restored = apply_edits(
            finding.survey.reading.text, finding.undoing(originals, unknown, RESTORED_CHANCE)
        )
        scores = class_scores(self.classifier.predict([restored]))[0]
        scores += self.surveyor.opinions.scores(originals.read(restored).stream).sum(0)
        label = self.classifier.labels[(scores + finding.survey.proofread).argmax()]
        return explain(text, label, finding.undoing(originals, unknown, SUSPECT_CHANCE), unknown)

    def save(self, folder: Path) -> None:
        state.write_originals(folder, self.surveyor.originals)
        state.write_part(folder, "context", self.surveyor.context)
        state.write_part(folder, "opinions", self.surveyor.opinions)
        if self.surveyor.proofreader:
            self.surveyor.proofreader.save(folder / "proofreader")
        for name, judge in self.site_judges._asdict().items():
            state.write_part(folder, f"{name}-judge", judge)
        state.write_part(folder, "text-judge", self.text_judge)

    @classmethod
    def load(cls, classifier: Classifier, folder: Path) -> Self:
        proofreader = None
        if (folder / "proofreader").exists():
            from treated.detectors.restoration.proofreader import Proofreader  # slow to import

            device = classifier.spare_device or classifier.device
            proofreader = Proofreader.load(folder / "proofreader", device)
        surveyor = Surveyor(
            state.read_originals(folder),
            state.read_part(folder, "context", ContextModel),
            state.read_part(folder, "opinions", Opinions),
            proofreader,
        )
        planted, garbled, text_judge = (
            state.read_part(folder, f"{name}-judge", Network)
            for name in (*SiteJudges._fields, "text")
        )
        return cls(classifier, surveyor, SiteJudges(planted, garbled), text_judge)
