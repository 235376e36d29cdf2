"""How long `certified` takes to fit on IMDb, and how many reviews it certifies a second."""

import json
import time
from collections.abc import Callable
from typing import TypeVar

from threadpoolctl import threadpool_limits

from experiments.documents import update_documents
from experiments.tables.proofs import SPEED
from treated import Guard
from treated.detectors.base import FitData
from treated.detectors.combined.certified.check import Certified
from treated.pipeline import steps
from treated.pipeline.config import load_config
from treated.pipeline.plan import make_plan
from treated.pipeline.provenance import hardware
from treated.pipeline.stages.cache import StageCache

T = TypeVar("T")


def timed(work: Callable[[], T]) -> tuple[T, float]:
    started = time.process_time()
    return work(), round(time.process_time() - started, 3)


def main() -> None:
    overrides = ["device=cpu", "detect.methods=combined", "data.test_size=2500"]
    plan = make_plan(load_config("imdb-cnn", overrides))
    victim = steps.train(StageCache(), plan).victim.classifier
    corpus, texts = ([each.text for each in part] for part in (plan.splits.train, plan.evaluated))
    data = FitData(corpus=corpus, lexicons=plan.config.detect.lexicons or ())
    with threadpool_limits(1):
        detector, fit_seconds = timed(lambda: Certified.fit(victim, data))
        answers = victim(texts)
        kept = {
            "hardware": hardware(),
            "fitted_texts": len(corpus),
            "fit_seconds": fit_seconds,
            "texts": len(texts),
            "certify_seconds": timed(lambda: Guard(detector, threshold=0).certify(texts))[1],
            "support_seconds": timed(lambda: detector.reference.score(texts, answers))[1],
        }
    SPEED.write_text(json.dumps(kept, indent=1) + "\n")
    update_documents()


if __name__ == "__main__":
    main()
