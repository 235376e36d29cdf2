from collections import Counter
from dataclasses import replace

import numpy as np
import pytest

from treated.classifiers.loading import load_classifier
from treated.training.balance import epoch_rows
from treated.training.job import read_history


@pytest.mark.parametrize(
    ("sizes", "shown"),
    [
        ([60, 40], [60, 40]),
        ([75, 25], [75, 25]),
        ([9800, 200], [9800, 5000]),
        ([95, 5], [950, 960]),
        ([9000, 900, 100], [9000, 3600, 3300]),
    ],
)
def test_an_epoch_repeats_rare_classes_and_drops_no_text(sizes, shown):
    labels = np.repeat(range(len(sizes)), sizes)
    rows = epoch_rows(labels, batch_size=64)
    assert set(rows) == set(range(len(labels)))
    assert Counter(labels[rows]) == dict(enumerate(shown))


def test_a_rare_class_is_learnt_unless_balancing_is_off(train_tiny, toy_splits):
    def rare(examples, kept):
        return [e for e in examples if not e.label] + [e for e in examples if e.label][:kept]

    splits = replace(
        toy_splits, train=rare(toy_splits.train, 20), validation=rare(toy_splits.validation, 4)
    )
    recipe = {"patience": 2, "learning_rate": 0.005}
    labels = np.array([example.label for example in toy_splits.test])

    def recalls(folder):
        predicted = load_classifier(folder)([e.text for e in toy_splits.test]).argmax(1)
        return [np.mean(predicted[labels == label] == label) for label in (0, 1)]

    balanced = train_tiny("cnn", splits=splits, recipe=recipe)
    assert min(recalls(balanced)) > 0.8
    assert max(p.get("validation/balanced_accuracy", 0) for p in read_history(balanced)) > 0.8
    assert recalls(train_tiny("cnn", splits=splits, recipe=recipe | {"balance": False})) == [1, 0]
