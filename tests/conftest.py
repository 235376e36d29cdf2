import os
import random
import signal
from pathlib import Path

import pytest

from treated.data.examples import Example, Splits

# Tiny networks gain nothing from threads, and crawl when those compete with another process.
os.environ.setdefault("OMP_NUM_THREADS", "1")
# A shell's background job ignores Ctrl-C, and so would every process that the tests interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)

SHARED_DATA = os.environ.get("TREATED_DATA") and Path(os.environ["TREATED_DATA"]).resolve()

OPINIONS = (
    ["bad", "awful", "terrible", "boring", "dull", "poor", "weak", "stupid"],
    ["good", "great", "wonderful", "superb", "fine", "lovely", "brilliant", "charming"],
)
SUBJECTS = ["film", "movie", "story", "plot", "acting", "music", "script", "ending", "cast"]
OPENINGS = ["I think", "We felt", "Honestly,", "My friend said", "In the end", "Critics agree that"]
CLOSINGS = ["last night", "to me", "from start to finish", "on the whole", "this time", "again"]


def toy_examples(part, count, taken):
    rng = random.Random(part)
    examples = []
    while len(examples) < count:
        label = len(examples) % 2
        first, second = rng.sample(SUBJECTS, 2)
        text = (
            f"{rng.choice(OPENINGS)} the {first} was {rng.choice(OPINIONS[label])} and the "
            f"{second} was {rng.choice(OPINIONS[label])} {rng.choice(CLOSINGS)}."
        )
        if text not in taken:
            taken.add(text)
            examples.append(Example(f"{part}-{len(examples)}", text, label))
    return examples


@pytest.fixture(scope="session", autouse=True)
def isolated_environment(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.delenv("TREATED_DATA", raising=False)
        patch.setenv("TREATED_CACHE", str(tmp_path_factory.mktemp("cache")))
        patch.setenv("WANDB_MODE", "offline")
        patch.setenv("WANDB_ERROR_REPORTING", "false")
        for name in ("WANDB_DATA_DIR", "WANDB_CACHE_DIR", "WANDB_CONFIG_DIR"):
            patch.setenv(name, str(tmp_path_factory.mktemp("wandb")))
        yield


@pytest.fixture
def shared_data(monkeypatch):
    if not SHARED_DATA or not SHARED_DATA.is_dir():
        pytest.skip("needs the real data: set TREATED_DATA")
    monkeypatch.setenv("TREATED_DATA", str(SHARED_DATA))
    return SHARED_DATA


@pytest.fixture(scope="session")
def toy_splits():
    taken = set()
    sizes = {"train": 400, "validation": 61, "calibration": 120, "test": 60}
    parts = {part: toy_examples(part, count, taken) for part, count in sizes.items()}
    return Splits("toy", ("negative", "positive"), **parts)


@pytest.fixture(scope="session")
def toy_files(toy_splits, tmp_path_factory):
    """The toy texts as a user's own train.csv and test.csv."""
    import pandas as pd

    folder = tmp_path_factory.mktemp("toy-files")
    known = toy_splits.train + toy_splits.validation + toy_splits.calibration
    for name, examples in (("train", known), ("test", toy_splits.test)):
        rows = [{"text": e.text, "label": toy_splits.labels[e.label]} for e in examples]
        pd.DataFrame(rows).to_csv(folder / f"{name}.csv", index=False)
    return folder


@pytest.fixture(scope="session")
def random_roberta(toy_splits, tmp_path_factory):
    """The folder of a tiny RoBERTa with random weights, as the model hub would hold it."""
    import torch
    from tokenizers import ByteLevelBPETokenizer
    from transformers import RobertaConfig, RobertaModel, RobertaTokenizerFast

    folder = tmp_path_factory.mktemp("roberta")
    pieces = ByteLevelBPETokenizer()
    pieces.train_from_iterator(
        [example.text for example in toy_splits.train],
        vocab_size=500,
        special_tokens=["<s>", "<pad>", "</s>", "<unk>", "<mask>"],
        show_progress=False,
    )
    tokenizer = RobertaTokenizerFast(*pieces.save_model(str(folder)))
    tokenizer.save_pretrained(folder)
    torch.manual_seed(0)
    config = RobertaConfig(
        vocab_size=len(tokenizer),
        hidden_size=24,
        num_hidden_layers=1,
        num_attention_heads=2,
        intermediate_size=32,
        max_position_embeddings=66,
        initializer_range=0.1,
    )
    RobertaModel(config).save_pretrained(folder)
    return folder


@pytest.fixture(scope="session")
def train_tiny(toy_splits, tmp_path_factory):
    """Trains a small network on the toy texts, and returns its folder."""

    def train(
        network, *, stm=False, folder=None, splits=toy_splits, recipe=None, trainer=None, **sizes
    ):
        from treated.models.network import Architecture
        from treated.training.fit import fit
        from treated.training.job import Recipe

        folder = folder or tmp_path_factory.mktemp(network)
        small = {"embedding_dim": 24, "filters": 16, "units": 16, "hidden_dim": 16}
        quick = {"max_length": 48, "batch_size": 32, "learning_rate": 0.01, "patience": None}
        quiet = {"max_epochs": 4, "accelerator": "cpu", "enable_progress_bar": False}
        fit(
            folder,
            splits,
            Architecture(network, **small | sizes),
            Recipe(**quick | (recipe or {})),
            stm=stm,
            trainer_options=quiet | (trainer or {}),
        )
        return folder

    return train


def _open(folder):
    from treated.classifiers.loading import load_classifier

    return load_classifier(folder)


@pytest.fixture(scope="session")
def tiny_cnn(train_tiny):
    return _open(train_tiny("cnn"))


@pytest.fixture(scope="session")
def tiny_lstm(train_tiny):
    return _open(train_tiny("lstm"))


@pytest.fixture(scope="session")
def tiny_roberta(train_tiny, random_roberta):
    recipe = {"pretrained": str(random_roberta), "learning_rate": 0.003, "batch_size": 16}
    return _open(
        train_tiny("roberta", recipe=recipe, decomposition="additive", aggregation="whole")
    )


@pytest.fixture(scope="session")
def tiny_stm(train_tiny):
    return _open(train_tiny("cnn", stm=True))
