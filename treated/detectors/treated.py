"""TREATED and its STM baseline: Zhu, Gu, Wang and Tian (2021), arXiv 2109.06176."""

from collections.abc import Sequence
from pathlib import Path
from typing import Self

import numpy as np

from treated.classifiers.base import Classifier, Floats, Ints, Prediction, Storable, margins
from treated.classifiers.sources import load_stored
from treated.detectors.base import Detector, FitData, Scores, predicted
from treated.errors import UserError


class Vote(Detector):
    """Flags a text unless all references agree.

    score = 1 - (references that give the commonest label) / references
    """

    votes = True

    @property
    def model(self) -> Classifier:
        """Whose references vote."""
        return self.classifier

    def reference_labels(self, texts: Sequence[str]) -> Ints:
        """The class that each reference gives each text, [texts, references]."""
        return _references(self.model.predict(texts)).argmax(-1)


class Treated(Vote):
    """The paper's detector: a vote of the references that the victim's embedding is split into."""

    needs = frozenset({"references"})

    def score(self, texts: Sequence[str]) -> Floats:
        prediction = predicted(self.classifier, texts)
        # Just past the boundary, the nearest consensus is the true label, which would lead an
        # attack back. So the signal is how far the references are from the victim's label.
        return Scores.of(_dissent(prediction), prediction.probabilities, _worst_margin(prediction))


class TreatedMargin(Detector):
    """A continuous form of the vote, which can be calibrated. It is not in the paper.

        score = -min_i [log P_i(y | text) - max_{c != y} log P_i(c | text)]

    over the references i, where y is the victim's label. It is above 0 when a reference dissents.
    """

    needs = frozenset({"references"})

    def score(self, texts: Sequence[str]) -> Floats:
        prediction = predicted(self.classifier, texts)
        return Scores.of(_worst_margin(prediction), prediction.probabilities)


class Stm(Vote):
    """The paper's baseline: the same vote, of an `ensemble` of models trained one by one."""

    needs = frozenset({"ensemble"})

    def __init__(self, classifier: Classifier, ensemble: Storable) -> None:
        super().__init__(classifier)
        self.ensemble = ensemble

    @property
    def model(self) -> Classifier:
        return self.ensemble

    def score(self, texts: Sequence[str]) -> Floats:
        prediction = predicted(self.ensemble, texts)
        references = _references(prediction)
        # The signal is how far the references are from agreeing on any one class.
        classes = (np.full(len(texts), each) for each in range(references.shape[-1]))
        weakest = [margins(references, each).min(-1) for each in classes]
        return Scores.of(_dissent(prediction), signal=-np.max(weakest, axis=0))

    @classmethod
    def fit(cls, classifier: Classifier, data: FitData) -> Self:
        if not isinstance(data.ensemble, Storable):
            raise UserError("stm needs separately trained models, which `treated run` trains.")
        return cls(classifier, data.ensemble)

    def save(self, folder: Path) -> None:
        (folder / "ensemble").mkdir(exist_ok=True)
        self.ensemble.save(folder / "ensemble")

    @classmethod
    def load(cls, classifier: Classifier, folder: Path) -> Self:
        return cls(classifier, load_stored(folder / "ensemble", device=classifier.device))


def _dissent(prediction: Prediction) -> Floats:
    labels = _references(prediction).argmax(-1)
    plurality = (labels[:, :, None] == labels[:, None, :]).sum(-1).max(-1)
    return 1 - plurality / labels.shape[1]


def _worst_margin(prediction: Prediction) -> Floats:
    return -margins(_references(prediction), prediction.probabilities.argmax(-1)).min(-1)


def _references(prediction: Prediction) -> Floats:
    if prediction.references is None:
        raise UserError("This detector needs reference models, and the classifier has none.")
    return prediction.references
