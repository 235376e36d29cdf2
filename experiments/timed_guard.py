"""One side of `bench_release`. It runs under the released code too, so it uses only what that has.

The first line of its input is a job. For each later line, a list of calls, it prints their CPU
seconds and the number of flagged texts.
"""

import json
import sys
import time
from pathlib import Path
from typing import Any

from treated import FitData, Guard


def spam_filter(texts: list[str], labels: list[int], opaque: bool) -> Any:
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.linear_model import LogisticRegression
    from sklearn.pipeline import make_pipeline

    pipeline = make_pipeline(TfidfVectorizer(), LogisticRegression(C=10)).fit(texts, labels)
    return (lambda texts: pipeline.predict_proba(texts)) if opaque else pipeline.predict_proba


def fit(job: dict[str, Any], function: Any) -> Guard:
    data, texts, fpr = FitData(**job["data"]), job["calibration"], job["fpr"]
    if function:
        return Guard.calibrate(function, texts, fpr, corpus=data.corpus, lexicons=data.lexicons)
    from treated.classifiers.loading import load_classifier
    from treated.detectors.combined.detector import Combined
    from treated.guard.calibration import calibrated_threshold

    detector = Combined.fit(load_classifier(Path(job["victim"])), data)
    return Guard(detector, calibrated_threshold(detector, texts, fpr), fpr)


def main() -> None:
    job = json.loads(input())
    data, function = job["data"], None
    if not job["victim"]:
        function = spam_filter(data["corpus"], data["corpus_labels"], job["opaque"])
    if not Path(job["guard"]).exists():
        fit(job, function).save(job["guard"])
    guard = Guard.load(job["guard"], function)
    for line in sys.stdin:
        seconds, flagged = [], 0
        for texts in json.loads(line):
            started = time.process_time()
            verdicts = guard(texts)
            seconds.append(time.process_time() - started)
            flagged += sum(verdict.flagged for verdict in verdicts)
        print(json.dumps([seconds, flagged]), flush=True)


if __name__ == "__main__":
    main()
