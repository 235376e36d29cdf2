"""What the paper leaves open, varied one thing at a time and judged on validation texts alone."""

import sys

from experiments.jobs import Job, parse_arguments, run_jobs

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


def jobs() -> list[Job]:
    return [
        Job(f"study/{config}/{name}", config, f"{_ON_VALIDATION} {base} {change}")
        for config, base in BASES.items()
        for name, change in VARIANTS[config].items()
    ]


if __name__ == "__main__":
    sys.exit(not run_jobs(jobs(), parse_arguments(__doc__)))
