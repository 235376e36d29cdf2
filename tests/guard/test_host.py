"""A guard is a good guest in someone else's process."""

import gc
import json
import os
import pickle
import stat
import subprocess
import sys
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from threadpoolctl import threadpool_info, threadpool_limits
from transformers import AutoConfig, AutoTokenizer, RobertaForMaskedLM
from transformers import RobertaForSequenceClassification as RobertaClassifier

from tests.detectors.toys import sentiment
from treated import Guard
from treated.classifiers.sources import open_classifier
from treated.lazy import Memo

PROGRAM = Path(__file__).with_name("host_program.py")


@pytest.fixture(scope="module")
def folders(tiny_cnn, random_roberta, toy_splits, tmp_path_factory):
    """The default guard with a proofreader, and a Hugging Face classifier that gives gradients."""
    root = tmp_path_factory.mktemp("host")
    config = AutoConfig.from_pretrained(random_roberta)
    for name, kind in (("masked", RobertaForMaskedLM), ("classifier", RobertaClassifier)):
        kind(config).save_pretrained(root / name)
        AutoTokenizer.from_pretrained(random_roberta).save_pretrained(root / name)
    texts = [example.text for example in toy_splits.calibration[:40]]
    Guard.calibrate(tiny_cnn, texts, lexicons=[], proofreader=root / "masked").save(root / "a")
    hugging_face = open_classifier(root / "classifier")
    Guard.calibrate(hugging_face, texts, detector="gradmask").save(root / "b")
    return [root / "a", root / "b"]


@pytest.fixture(scope="module")
def report(folders):
    unset = ("THREADS", "KMP_", "TORCHINDUCTOR", "TOKENIZERS")
    clean = {name: value for name, value in os.environ.items() if not any(u in name for u in unset)}
    command = [sys.executable, PROGRAM, *folders]
    done = subprocess.run(command, env=clean, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="there is no fork here")
@pytest.mark.parametrize("way", ["inherited", "loaded after fork", "spawn"])
def test_workers_give_the_same_scores_with_no_thread_variables(report, way):
    np.testing.assert_allclose(report[way], report["own"], rtol=1e-3)


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere OpenMP's variables must stay")
def test_loading_and_using_leave_the_settings_as_they_were(report):
    assert report["changed"] == []


def test_the_blas_threads_stay_as_they_are_during_a_call(toy_splits):
    texts, seen = [example.text for example in toy_splits.calibration[:30]], set()
    guard = Guard.calibrate(sentiment, texts, lexicons=[])

    def read_part(text):
        seen.update(each["num_threads"] for each in threadpool_info() if each["user_api"] == "blas")
        return text

    copy = pickle.loads(pickle.dumps(guard))
    guard.classifier.read_part = read_part
    with threadpool_limits(2, "blas"):
        assert guard(texts[:1]) == copy(texts[:1])
    assert seen == {2}


def test_others_can_read_a_bundle(folders):
    modes = {stat.S_IMODE(p.stat().st_mode) for f in folders for p in f.rglob("*") if p.is_file()}
    assert modes == {stat.S_IMODE((folders[0] / "guard.json").stat().st_mode)}


def test_long_tokens_and_distinct_texts_are_not_kept(tiny_cnn, toy_splits, monkeypatch):
    guard = Guard.calibrate(tiny_cnn, [e.text for e in toy_splits.calibration[:30]], lexicons=[])
    guard(["The flim was gr8. " * 30])
    for memo in (each for each in gc.get_objects() if type(each) is Memo):
        monkeypatch.setattr(memo, "characters", 500)  # so that they fill up here
    tracemalloc.start()
    try:
        for letter in "a":
            guard([f"The film was {letter * 100_000} and dull."])
        guard([f"The film was good {count} times." for count in range(500)])
        gc.collect()
        kept = tracemalloc.get_traced_memory()[0]
    finally:
        tracemalloc.stop()
    assert kept < 90_000
