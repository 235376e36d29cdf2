"""The short cut for a few texts is held to scikit-learn's own answers."""

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.feature_extraction.text import CountVectorizer, TfidfTransformer, TfidfVectorizer
from sklearn.linear_model import LogisticRegression, SGDClassifier
from sklearn.naive_bayes import MultinomialNB
from sklearn.pipeline import make_pipeline

from treated.classifiers.function import as_classifier
from treated.classifiers.linear_text import is_linear_text_pipeline

CORPUS = [
    "win cash now now",
    "Free CASH prize",
    "see you at lunch",
    "lunch at the café",
    "ok",
    "no",
]
LABELS = [1, 1, 0, 0, 0, 0]
TEXTS = ["", "unknown words", "Cash cash CASH at lunch", "the cafe, the café", "win \ud800 now"]


class Shouting(TfidfVectorizer):
    def transform(self, texts):
        return super().transform(texts) * 2


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize(
    ("steps", "quick"),
    [
        ([TfidfVectorizer(), LogisticRegression(C=50)], True),
        (
            [TfidfVectorizer(sublinear_tf=True, norm="l1", ngram_range=(1, 2)), MultinomialNB()],
            True,
        ),
        ([TfidfVectorizer(analyzer="char_wb", use_idf=False), LogisticRegression()], True),
        ([TfidfVectorizer(binary=True, norm=None), LogisticRegression(fit_intercept=False)], True),
        ([CountVectorizer(strip_accents="unicode", stop_words="english"), MultinomialNB()], True),
        ([CountVectorizer(), TfidfTransformer(smooth_idf=False), LogisticRegression()], True),
        ([TfidfVectorizer(dtype=np.float32), LogisticRegression()], False),
        ([TfidfVectorizer(), SGDClassifier("modified_huber", random_state=0)], False),
        ([Shouting(), LogisticRegression()], False),
    ],
)
def test_a_few_texts_get_the_pipelines_own_probabilities(steps, quick, classes):
    labels = np.arange(len(CORPUS)) * classes // len(CORPUS)
    pipeline = make_pipeline(*steps).fit(CORPUS, labels)
    classifier = as_classifier(pipeline)
    assert is_linear_text_pipeline(pipeline) == quick
    for texts in (CORPUS, CORPUS[::-1]):  # it follows a new fit
        expected = pipeline.fit(texts, labels).predict_proba(TEXTS)
        np.testing.assert_allclose(classifier(TEXTS), expected, atol=1e-12 if quick else 1e-6)


@pytest.mark.parametrize("setting", [{"norm": None}, {"sublinear_tf": True}, {"use_idf": False}])
@pytest.mark.parametrize(
    "features", [[TfidfVectorizer()], [CountVectorizer(), TfidfTransformer()]], ids=["one", "two"]
)
def test_a_setting_changed_after_the_fit_counts_as_in_scikit_learn(features, setting):
    pipeline = clone(make_pipeline(*features, LogisticRegression())).fit(CORPUS, LABELS)
    pipeline[-2].set_params(**setting)
    np.testing.assert_allclose(as_classifier(pipeline)(TEXTS), pipeline.predict_proba(TEXTS))


def test_a_method_replaced_on_one_step_is_used():
    pipeline = make_pipeline(CountVectorizer(), MultinomialNB()).fit(CORPUS, LABELS)
    pipeline[-1].predict_proba = lambda counts: np.tile([0.25, 0.75], (counts.shape[0], 1))
    np.testing.assert_allclose(as_classifier(pipeline)(TEXTS), pipeline.predict_proba(TEXTS))


def test_steps_that_were_not_fitted_together_are_refused():
    pipeline = make_pipeline(CountVectorizer(), MultinomialNB()).fit(CORPUS, LABELS)
    pipeline[0].fit(CORPUS[:2])
    with pytest.raises(ValueError, match="features"):
        as_classifier(pipeline)(TEXTS)


def test_a_given_vocabulary_needs_no_fit():
    model = MultinomialNB().fit([[2, 0], [0, 1]], [0, 1])
    pipeline = make_pipeline(CountVectorizer(vocabulary=["cash", "lunch"]), model)
    np.testing.assert_allclose(as_classifier(pipeline)(TEXTS), pipeline.predict_proba(TEXTS))
