"""A victim and a detector whose answers can be worked out by hand. Worker processes import it."""

import os
import signal

import numpy as np

from treated.classifiers.base import Classifier, Prediction
from treated.detectors.base import Detector
from treated.text import words

WEIGHTS = {"good": 2.0, "great": 3.0, "fine": 1.0, "bad": -2.0, "dull": -1.0, "poor": -1.5}


class WordCounter(Classifier):
    """The log-odds of "positive" are the bias plus the weights of the text's words."""

    labels = ("negative", "positive")

    def __init__(self, device="cpu", *, weights=WEIGHTS, bias=-0.5, fatal=None):
        self.device, self.weights, self.bias, self.fatal = device, weights, bias, fatal
        self.batches = []

    def predict(self, texts):
        self.batches.append(list(texts))
        if any("poison" in text for text in texts):
            raise RuntimeError("poisoned")
        if self.fatal and any(self.fatal in text for text in texts):
            os.kill(os.getpid(), signal.SIGKILL)
        odds = np.array([sum(self.weights.get(word, 0) for word in words(t)) for t in texts])
        positive = 1 / (1 + np.exp(-odds - self.bias))
        return Prediction(np.stack([1 - positive, positive], axis=1))


class Blocklist(Detector):
    def __init__(self, classifier, *blocked):
        super().__init__(classifier)
        self.blocked = blocked

    def score(self, texts):
        return np.array([float(sum(w in self.blocked for w in words(text))) for text in texts])
