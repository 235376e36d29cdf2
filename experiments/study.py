"""What the paper leaves open, varied one thing at a time and judged on validation texts alone."""

import sys

from experiments.jobs import RUNS, Job, parse_arguments, run_jobs
from experiments.tables.cells import Row, find, interval, percent, table

_ON_VALIDATION = (
    "eval.split=validation attack.recipes=pwws detect.methods=treated,confidence "
    "detect.guard=treated detect.fpr=0.1 attack.examples=600"
)
# Spelt out, so that the study stays the same when its winner becomes a config's default.
_BASE = (
    "model.references=4 model.decomposition=split model.aggregation=probabilities "
    "model.embedding_dropout=0 model.vocabulary_size=20000 "
    "train.learning_rate=0.002 train.freeze_vectors=false train.patience=null"
)
BASES = {
    "imdb-cnn": f"{_BASE} model.dropout=0 model.word_dropout=0.3 trainer.max_epochs=4",
    "sst2-lstm": f"{_BASE} model.dropout=0.2 model.word_dropout=0 trainer.max_epochs=2",
}
_SHARED = {
    "base": "",
    "n6": "model.references=6",
    "n3": "model.references=3",
    "n2": "model.references=2",
    "n10": "model.references=10",
    "mean-of-logits": "model.aggregation=logits",
    "frozen-vectors": "train.freeze_vectors=true",
    "mask": "model.decomposition=mask",
    "additive": "model.decomposition=additive",
    "mask-whole": "model.decomposition=mask model.aggregation=whole",
}
VARIANTS = {
    "imdb-cnn": _SHARED
    | {
        "dropout": "model.dropout=0.2",
        "no-word-dropout": "model.word_dropout=0",
        "longer": "trainer.max_epochs=7",
    },
    "sst2-lstm": _SHARED
    | {
        "no-dropout": "model.dropout=0",
        "word-dropout": "model.word_dropout=0.2",
        "longer": "trainer.max_epochs=4",
    },
}
_LEAST_ACCURACY = {"imdb-cnn": 0.885, "sst2-lstm": 0.83}
_MOST_FPR = 0.22


def jobs() -> list[Job]:
    return [
        Job(f"study/{config}/{name}", config, f"{_ON_VALIDATION} {base} {change}", kept=False)
        for config, base in BASES.items()
        for name, change in VARIANTS[config].items()
    ]


def winner(config: str, rows: dict[str, Row]) -> str | None:
    """The best F1 among the runs that keep the victim accurate and false alarms bounded."""
    eligible = {
        name: row["f1"]
        for name, row in rows.items()
        if row and row["clean_acc"] >= _LEAST_ACCURACY[config] and row["fpr"] <= _MOST_FPR
    }
    return max(eligible, key=eligible.__getitem__, default=None)


def summary(config: str) -> str:
    folder = RUNS.resolve() / "study" / config
    rows = {name: find(str(folder / name), "treated") for name in VARIANTS[config]}
    lines = [
        [name, *(percent(row, key) for key in ("clean_acc", "p", "q", "fpr")), interval(row, "f1")]
        for name, row in rows.items()
    ]
    shown = table([config, "Accuracy", "p", "q", "FPR", "F1"], lines)
    return f"{shown}\n\nThe winner: {winner(config, rows)}\n"


if __name__ == "__main__":
    succeeded = run_jobs(jobs(), parse_arguments(__doc__))
    print(*map(summary, BASES), sep="\n")
    sys.exit(not succeeded)
