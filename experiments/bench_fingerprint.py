"""How far retraining and half precision move a classifier's answers on a guard's probes.

python -m experiments.bench_fingerprint SMSSpamCollection
"""

import copy
import random
import sys
from pathlib import Path

import numpy as np
import torch
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import MultinomialNB
from sklearn.pipeline import make_pipeline

from treated.classifiers.base import Floats
from treated.classifiers.pretrained import PretrainedClassifier
from treated.data.datasets import load_splits
from treated.guard.fingerprint import GENERAL_PROBES, probes_like

FILTERS = {
    "TF-IDF, logistic regression": make_pipeline(TfidfVectorizer(), LogisticRegression()),
    "counts, naive Bayes": make_pipeline(CountVectorizer(), MultinomialNB()),
}
TRANSFORMER = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"


def show(change: str, before: Floats, after: Floats) -> None:
    differences = np.abs(before - after).max(1)
    print(f"{change}: mean {differences.mean():.4f}, largest {differences.max():.4f}")


def retraining(sms: Path) -> None:
    rows = [line.split("\t", 1) for line in sms.read_text(encoding="utf-8").strip().split("\n")]
    random.Random(0).shuffle(rows)
    labels, texts = zip(*rows, strict=True)
    probes = [*probes_like(texts[5000:]), *GENERAL_PROBES]
    for name, model in FILTERS.items():
        before = model.fit(texts[:4000], labels[:4000]).predict_proba(probes)
        for count in (4040, 4400, 5000):
            after = model.fit(texts[:count], labels[:count]).predict_proba(probes)
            show(f"{name}, 4000 to {count} texts", before, after)


def half_precision() -> None:
    texts = [example.text for example in load_splits(name="sst2", seed=0).validation[:500]]
    probes = [*probes_like(texts), *GENERAL_PROBES]
    classifier = PretrainedClassifier.open(TRANSFORMER)
    full, before = classifier.model, classifier(probes)
    for precision in (torch.float16, torch.bfloat16):
        classifier.model = copy.deepcopy(full).to(precision)
        show(f"DistilBERT in {precision}", before, classifier(probes))


if __name__ == "__main__":
    retraining(Path(sys.argv[1]))
    half_precision()
