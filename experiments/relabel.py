"""How many successful attacks also change the label of a strong, independent classifier.

Such an attack has probably changed the text's meaning, so that the victim's new label is right.
The judge's labels are a model's. It was trained on SST-2's training split.
"""

import argparse
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from experiments.documents import update_documents
from experiments.jobs import RUNS, keep_part
from experiments.tables.relabel import KEPT
from treated.classifiers.sources import open_classifier
from treated.data.attack_files import read_attack_rows
from treated.data.examples import Label
from treated.errors import UserError
from treated.metrics import detection
from treated.pipeline.stages.attack import attack_file_name
from treated.report.run_folder import read_run

JUDGE = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
LABELS = ("negative", "positive")
RECIPES, GOALS = ("bae", "pwws"), ("flip", "confident")
GRID, MOST_JUDGED = "sst2-lstm", 700  # successes of each attack

Judge = Callable[[Sequence[str]], Sequence[Label]]


def measure(folder: Path, judge: Judge, most: int) -> Iterator[dict[str, Any]]:
    """A record for each of a finished run's attacks, from its first `most` successes."""
    run = read_run(folder)
    if sorted(run.provenance["labels"]) != sorted(LABELS):
        raise UserError(f"The judge knows the labels {LABELS}, and the run in {folder} has others.")
    for result in run.rows:
        attack, goal = result.attack, result.goal
        if result.detector != run.guard or attack not in RECIPES or goal not in GOALS:
            continue
        rows = read_attack_rows(folder / "attacks" / attack_file_name(attack, goal))
        rows = [row for row in rows if row.outcome == "success"][:most]
        truths = np.array([row.label for row in rows])
        judged = np.flatnonzero(truths == judge([row.original for row in rows]))
        relabelled = truths[judged] != judge([rows[at].perturbed for at in judged])
        scores = [run.scores[kind, attack, goal, run.guard] for kind in ("original", "adversarial")]
        groups = {"all": judged, "kept": judged[~relabelled], "relabelled": judged[relabelled]}
        found = {
            name: detection(scores[0][own], scores[1][own], threshold=np.inf)
            for name, own in groups.items()
        }
        yield {
            "attack": attack,
            "goal": goal,
            "stand_ins": result.stand_ins,
            "guard": run.guard,
            "split": run.provenance["split"],
            "seed": run.provenance["seed"],
            "successes": len(rows),
            "judged": len(judged),
            "relabelled": int(relabelled.sum()),
            "auroc": {name: each and list(each.auroc) for name, each in found.items()},
        }


def keep(config: str, runs: Sequence[Path], most: int) -> None:
    model = open_classifier(JUDGE, labels=LABELS, max_length=512)

    def judge(texts: Sequence[str]) -> list[Label]:
        return [model.labels[column] for column in model(texts).argmax(1)]

    records = [each for run in runs for each in measure(run, judge, most)]
    if not records:
        raise UserError(f"These runs have no guard's scores under any of {RECIPES}.")
    (path := KEPT / f"{config}.json").unlink(missing_ok=True)  # these may be other runs
    keep_part(path, lambda: {"judge": JUDGE, "attacks": records})


def keep_grid() -> None:
    """From the run folders that the jobs of experiments/robustness.py leave."""
    keep(GRID, [RUNS / "robustness" / GRID / f"{name}-flip" for name in RECIPES], MOST_JUDGED)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("config", help="the victim's, such as sst2-lstm; it names the kept file")
    parser.add_argument("runs", nargs="+", type=Path, help="run folders, with their attacks")
    parser.add_argument("--most", type=int, default=1000, metavar="N", help="successes an attack")
    arguments = parser.parse_args()
    try:
        keep(arguments.config, arguments.runs, arguments.most)
    except UserError as error:
        parser.error(str(error))
    update_documents()


if __name__ == "__main__":
    main()
