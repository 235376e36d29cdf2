"""The victim's own uncertainty: the baseline of Hendrycks and Gimpel (2017), arXiv 1610.02136.

score = 1 - max_c P(c | text)
"""

from treated.detectors.prediction import PredictionDetector
from treated.models.classifier import Floats, Prediction


class Confidence(PredictionDetector):
    def score_prediction(self, prediction: Prediction) -> Floats:
        return 1 - prediction.probabilities.max(-1)
