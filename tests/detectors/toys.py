"""Classifiers simple enough that their scores can be worked out by hand."""

import numpy as np
from scipy.special import expit

from treated.classifiers.base import Classifier, Prediction, Storable, TokenGradient, WhiteBox
from treated.text import tokens, words

WEIGHTS = {"good": 2.0, "fine": 1.0, "great": 3.0, "bad": -2.0, "awful": -3.0}


def sentiment(texts):
    """The log-odds of the second class is the sum of the words' weights."""
    positive = expit([sum(WEIGHTS.get(word, 0.0) for word in words(text)) for text in texts])
    return np.stack([1 - positive, positive], axis=-1)


class Sentiment(WhiteBox, Storable):
    labels = ("negative", "positive")

    def predict(self, texts):
        return Prediction(sentiment(texts))

    def token_gradients(self, text):
        return [TokenGradient(t.start, t.end, abs(WEIGHTS.get(t.word, 0))) for t in tokens(text)]

    def features(self, texts):
        raise NotImplementedError

    def save(self, folder):
        raise NotImplementedError


class Panel(Classifier):
    """Looks up each text's references, and averages them for the victim."""

    def __init__(self, table):
        self.table = table
        self.reference_count, classes = np.shape(next(iter(table.values())))
        self.labels = tuple("abcdefgh"[:classes])

    def predict(self, texts):
        references = np.array([self.table[text] for text in texts], dtype=float)
        return Prediction(references.mean(1), references)
