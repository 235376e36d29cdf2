"""A few texts through the usual scikit-learn filter: counts or TF-IDF, then a linear model.

A call to a pipeline spends about a millisecond on checks and sparse matrices, however short its
text. This does the same sums with the pipeline's own analyser and fitted arrays. It keeps nothing,
so it follows a pipeline that is fitted again.
"""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn.feature_extraction.text import CountVectorizer, TfidfTransformer, TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import MultinomialNB
from sklearn.pipeline import Pipeline

from treated.classifiers.base import Floats, softmax

# Exactly these classes: a subclass may compute something else.
_FEATURES = ([CountVectorizer], [TfidfVectorizer], [CountVectorizer, TfidfTransformer])
_WEIGHTS = {LogisticRegression: "coef_", MultinomialNB: "feature_log_prob_"}
# So may a step on which one of these was replaced.
_METHODS = {"transform", "decision_function", "predict_proba", "predict_log_proba"}


def is_linear_text_pipeline(model: Any) -> bool:
    if type(model) is not Pipeline:
        return False
    *features, last = (step for _, step in model.steps)
    if list(map(type, features)) not in _FEATURES or features[0].dtype not in (
        np.float64,
        np.int64,
    ):
        return False
    if any(_METHODS & vars(step).keys() for step in (*features, last)):
        return False
    weights = getattr(last, _WEIGHTS.get(type(last), ""), None)
    if not isinstance(weights, np.ndarray):  # another model, not fitted, or sparse
        return False
    if weights.shape[1] != len(getattr(features[0], "vocabulary_", ())):
        return False
    if type(last) is LogisticRegression:
        # Older releases have other ways to turn scores into probabilities.
        usual = getattr(last, "multi_class", "auto") in ("auto", "deprecated")
        return usual and (len(weights) == 1 or last.solver not in ("liblinear", "newton-cholesky"))
    return True


def predict_proba(pipeline: Pipeline, texts: Sequence[str]) -> Floats:
    vectorizer, weighting, last = (pipeline.steps[at][1] for at in (0, -2, -1))
    if type(last) is LogisticRegression:
        weights, bias = last.coef_, last.intercept_
    else:
        weights, bias = last.feature_log_prob_, last.class_log_prior_
    analyse, vocabulary = vectorizer.build_analyzer(), vectorizer.vocabulary_
    scores = np.zeros((len(texts), max(len(weights), 2)))  # of two classes, the first may keep 0
    for own, text in zip(scores, texts, strict=True):
        counts = Counter(map(vocabulary.get, analyse(text)))
        counts.pop(None, None)
        columns = np.array(list(counts), dtype=np.int64)
        values = np.array([1] * len(counts) if vectorizer.binary else list(counts.values()), float)
        if type(weighting) is not CountVectorizer:
            values = _tf_idf(weighting, columns, values)
        own[-len(weights) :] = weights[:, columns] @ values + bias
    return softmax(scores)


def _tf_idf(weighting: Any, columns: Any, counts: Floats) -> Floats:
    # A vectorizer keeps the settings of its fit there, and ignores later changes to its own.
    weighting = getattr(weighting, "_tfidf", weighting)
    values = np.log(counts) + 1 if weighting.sublinear_tf else counts
    if hasattr(weighting, "idf_"):
        values = values * weighting.idf_[columns]
    if weighting.norm is None:
        return values
    return values / ((values.sum() if weighting.norm == "l1" else (values @ values) ** 0.5) or 1)
