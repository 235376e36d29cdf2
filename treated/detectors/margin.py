"""A continuous form of TREATED's vote, which can be calibrated. It is not in the paper.

score = -min_i [log P_i(y | text) - max_{c != y} log P_i(c | text)]

over the references i, where y is the victim's label. It is above 0 when a reference dissents.
"""

from treated.detectors.prediction import PredictionDetector, references_of
from treated.models.classifier import Floats, Prediction, margins


class TreatedMargin(PredictionDetector):
    needs = frozenset({"references"})

    def score_prediction(self, prediction: Prediction) -> Floats:
        labels = prediction.probabilities.argmax(-1)
        return -margins(references_of(prediction), labels).min(-1)
