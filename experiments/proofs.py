"""Measure the default guard and its proofs on test texts, then write the tables into the docs."""

import argparse
import sys
from collections.abc import Iterator

from experiments.documents import update_documents
from experiments.jobs import Job, is_chosen, parse_arguments, run_jobs
from experiments.proofs_stages import measure_clean, measure_unproved
from experiments.tables.cells import SEEDS
from experiments.tables.proofs import UNPROVED

_TESTED = "data.test_size=2500"
_AG_NEWS = f"data.name=ag_news {_TESTED}"
_WIDER = "detect.certify=wordnet,counterfitted,unknown"
_SAMPLED = 200


def _job(name: str, detectors: str, settings: str, config: str | None = None) -> Job:
    chosen = f"detect.methods={detectors} detect.guard={detectors.rpartition(',')[2]}"
    return Job(f"proofs/{name}", config or name.partition("/")[0], f"{chosen} {settings}")


def _attack(recipes: str, texts: int = _SAMPLED, goals: str = "flip,confident,adaptive") -> str:
    return f"attack.recipes={recipes} attack.goals={goals} attack.examples={texts}"


def _clean_jobs() -> Iterator[Job]:
    for seed in SEEDS:
        yield _job(f"imdb-cnn/clean-{seed}", "certified,combined", f"{_TESTED} seed={seed}")
    yield _job("imdb-cnn/clean-wider", "certified", f"{_TESTED} {_WIDER}")
    yield _job("sst2-lstm/clean-0", "certified,combined", "")
    yield _job("sms-spam/clean-0", "certified,combined", "")
    yield _job("ag-news/clean-0", "certified", _AG_NEWS, "imdb-cnn")


def jobs() -> Iterator[Job]:
    """The runs of `treated eval`."""
    every = "treated,certified,combined"
    yield _job("imdb-cnn/plain", every, f"{_TESTED} {_attack('pwws', 400, 'flip,confident')}")
    yield _job("sst2-lstm/plain", every, _attack("pwws", 300, "flip,confident"))
    yield _job("imdb-cnn/pwws", "treated", f"{_TESTED} {_attack('pwws')}")
    yield _job("sst2-lstm/pwws", "treated", _attack("pwws"))
    yield _job("ag-news/pwws", "certified", f"{_AG_NEWS} {_attack('pwws', 240)}", "imdb-cnn")
    for recipe, texts in (("deepwordbug", 30), ("padding", 20), ("textfooler", 10)):
        yield _job(f"imdb-cnn/{recipe}", "combined", f"{_TESTED} {_attack(recipe, texts)}")


def measure_from_stages(arguments: argparse.Namespace) -> None:
    for job in _clean_jobs():
        if is_chosen(job.name, arguments):
            measure_clean(job, arguments.overrides)
    for config, recipe in UNPROVED:
        job = _job(f"{config}/adaptive-{recipe}", "combined", f"{_TESTED} {_attack(recipe, 240)}")
        if is_chosen(job.name, arguments):
            measure_unproved(job, arguments.overrides)


if __name__ == "__main__":
    arguments = parse_arguments(__doc__)
    measure_from_stages(arguments)
    succeeded = run_jobs(list(jobs()), arguments)
    update_documents()
    sys.exit(not succeeded)
