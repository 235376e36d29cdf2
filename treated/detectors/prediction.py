"""The shared part of detectors that need one forward pass and nothing else."""

from abc import abstractmethod
from collections.abc import Sequence

from treated.detectors.base import Detector
from treated.errors import UserError
from treated.models.classifier import Classifier, Floats, Prediction
from treated.text import Edit


class PredictionDetector(Detector):
    """Its score is a function of a prediction, so edits take the model's fast path."""

    @property
    def model(self) -> Classifier:
        """Whose prediction is scored."""
        return self.classifier

    @abstractmethod
    def score_prediction(self, prediction: Prediction) -> Floats: ...

    def steer(self, prediction: Prediction) -> Floats:
        return self.score_prediction(prediction)

    def score(self, texts: Sequence[str]) -> Floats:
        return self.score_prediction(self.model.predict(texts))

    def assess(self, texts: Sequence[str]) -> tuple[Floats, Floats]:
        if self.model is not self.classifier:
            return super().assess(texts)
        prediction = self.classifier.predict(texts)
        return prediction.probabilities, self.score_prediction(prediction)

    def score_edits(self, text: str, edits: Sequence[Edit]) -> tuple[Floats, Floats]:
        prediction = self.model.predict_edits(text, edits)
        return self.score_prediction(prediction), self.steer(prediction)


def references_of(prediction: Prediction) -> Floats:
    if prediction.references is None:
        raise UserError("This detector needs reference models, and the classifier has none.")
    return prediction.references
