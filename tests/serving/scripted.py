"""A classifier that a test steers with the words of its texts."""

import re
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from scipy.special import expit

from treated import Guard
from treated.classifiers.base import Classifier, Prediction
from treated.classifiers.function import as_classifier
from treated.detectors.baselines.confidence import Confidence

PATIENCE = 120  # seconds; only keeps a fault from hanging the suite
WEIGHTS = {"good": 2, "fine": 1, "great": 3, "bad": -2, "awful": -3}
LABELS = ("negative", "positive")


def until(condition):
    deadline = time.monotonic() + PATIENCE
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.01)
    return found


def classify(texts):
    for text in texts:
        if "poison" in text:
            raise ValueError(f"Cannot read {text}")
        if match := re.match(r"hold <(.*)>", text):
            Path(match[1], "entered").touch()
            with ThreadPoolExecutor(1) as pool:  # Python waits for such a thread at exit
                pool.submit(until, Path(match[1], "released").exists)
        if text == "backtrack":  # for hours, and no other thread of Python runs meanwhile
            re.match(r"(a+)+b", "a" * 40)
    positive = expit([sum(WEIGHTS.get(word, 0) for word in text.split()) for text in texts])
    return np.stack([1 - positive, positive], axis=-1)


class Hold:
    """The classifier stops at this text until it is released."""

    def __init__(self, folder):
        self.folder, self.text = folder, f"hold <{folder}>"

    def wait(self):
        until((self.folder / "entered").exists)

    def release(self):
        (self.folder / "released").touch()


class Scripted(Classifier):
    """Unlike a plain function, it may be called from two threads at once."""

    labels = LABELS

    def __init__(self):
        self.batches = []

    def predict(self, texts):
        self.batches.append(list(texts))
        return Prediction(classify(texts))


def scripted_guard(classifier=None):
    """It flags a text with no opinion in it, and passes "great" and "awful"."""
    detector = Confidence(classifier or as_classifier(classify, LABELS))
    return Guard(detector, detector.score(["fine"])[0], 0.1)
