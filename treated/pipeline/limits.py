"""The values that each config key may take."""

import math
from collections.abc import Callable
from operator import attrgetter
from typing import Any

from treated.data.catalogue import LEXICONS
from treated.detectors.combined.certified.changes import CHANGES
from treated.errors import UserError
from treated.pipeline.schema import Config

_CHOICES = {
    "device": ("auto", "cpu", "cuda"),
    "model.decomposition": ("split", "mask", "additive"),
    "model.aggregation": ("probabilities", "logits", "whole"),
    "model.vectors": ("auto", "glove", "random"),
    "train.schedule": ("linear", "constant"),
    "attack.goals": ("flip", "confident", "adaptive"),
    "attack.stop_words": ("auto", "nltk", "sklearn"),
    "attack.neighbours": ("auto", "vectors", "table"),
    "detect.lexicons": LEXICONS,
    "detect.certify": CHANGES,
    "eval.split": ("test", "validation"),
    "wandb.mode": ("offline", "online", "disabled"),
    "wandb.upload": ("examples", "guard"),
}
_RANGES: list[tuple[str, Callable[[Any], bool], str]] = [
    ("from 0 to 4294967295", lambda value: 0 <= value < 2**32, "seed"),
    (
        "at least 2, since one reference cannot disagree",
        lambda value: value >= 2,
        "model.references",
    ),
    ("at least 4", lambda value: value >= 4, "model.max_length"),
    (
        "at least 1",
        lambda value: value >= 1,
        "model.vocabulary_size model.min_count model.embedding_dim model.filters model.kernel_size "
        "model.units model.hidden_dim train.batch_size train.patience attack.examples "
        "attack.workers attack.query_budget",
    ),
    (
        "above 0",
        lambda value: 0 < value < math.inf,
        "model.spread train.learning_rate attack.time_limit",
    ),
    (
        "at least 0",
        lambda value: 0 <= value < math.inf,
        "train.weight_decay detect.tuning_examples",
    ),
    (
        "at least 0 and below 1",
        lambda value: 0 <= value < 1,
        "model.dropout model.embedding_dropout model.word_dropout",
    ),
    (
        "a fraction between 0 and 1, such as 0.05",
        lambda value: 0 < value < 1,
        "detect.fpr model.decision_threshold",
    ),
    ("a folder's path", bool, "out"),
]


def check_values(config: Config) -> None:
    for key, choices in _CHOICES.items():
        value = attrgetter(key)(config)
        for item in value if isinstance(value, list) else [value]:
            if item is not None and item not in choices:
                raise UserError(f"{key} cannot be '{item}': use one of {', '.join(choices)}.")
    for wanted, holds, keys in _RANGES:
        for key in keys.split():
            value = attrgetter(key)(config)
            if value is not None and not holds(value):
                raise UserError(f"{key} must be {wanted}, not {value!r}.")
    epochs = config.trainer.get("max_epochs")
    if epochs is not None and not (type(epochs) is int and (epochs > 0 or epochs == -1)):
        raise UserError(f"trainer.max_epochs must be a whole number above 0, not {epochs!r}.")
    if not config.attack.file and not (config.attack.recipes and config.attack.goals):
        raise UserError("attack.recipes and attack.goals each need an entry, or give attack.file.")
    if not config.model.victim:
        from treated.training.initial_weights import check_start  # PyTorch is slow to import

        model = config.model
        check_start(model.network, model.decomposition, model.vectors, model.embedding_dim)
