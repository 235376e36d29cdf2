"""Measure the paper's tables and the other jobs, then write them into the docs."""

import sys
from collections.abc import Iterator

from experiments import accuracy, defences, evasion, feedback, proofs, relabel, robustness, suite
from experiments.documents import update_documents
from experiments.jobs import Job, is_chosen, parse_arguments, run_jobs

_TABLES_THREE_AND_SIX = {
    "imdb-cnn": ("pwws", "deepwordbug", "genetic", "textfooler", "textbugger"),
    "sst2-lstm": ("pwws", "genetic"),
}
_TABLE_FOUR = ("pwws", "genetic", "deepwordbug", "textbugger")

# FGWS is calibrated to 10%, as its authors do.
_AS_IN_THE_PAPER = "detect.methods=treated,stm,fgws,confidence detect.guard=treated detect.fpr=0.1"


def _paper() -> Iterator[Job]:
    for config, recipes in _TABLES_THREE_AND_SIX.items():
        for recipe in recipes:
            settings = f"{robustness.attack(config, recipe)} {_AS_IN_THE_PAPER}"
            yield Job(f"paper/{config}/{recipe}", config, settings)
    for recipe in _TABLE_FOUR:
        yield Job(
            f"paper/imdb-roberta/{recipe}",
            "imdb-roberta",
            f"attack.recipes={recipe} attack.examples={80 if recipe == 'genetic' else 250} "
            f"{_AS_IN_THE_PAPER} data.test_size=2500 detect.tuning_examples=40 "
            "trainer.precision=bf16-mixed",
            needs_gpu=True,
        )


def jobs() -> list[Job]:
    groups = (proofs, robustness, defences, accuracy, suite)
    return [*(job for group in groups for job in group.jobs()), *_paper()]


if __name__ == "__main__":
    arguments = parse_arguments(__doc__)
    succeeded = run_jobs(jobs(), arguments)
    evasion.measure(arguments.only or ["*"])
    proofs.measure_unproved(arguments)
    if is_chosen("feedback", arguments):
        feedback.main()
    if succeeded and is_chosen("relabel", arguments):
        relabel.keep_grid()
    update_documents()
    sys.exit(not succeeded)
