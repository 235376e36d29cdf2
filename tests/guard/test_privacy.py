"""A bundle holds no rare word of the user's, and nothing from which a sentence could be read."""

import csv
import json
from itertools import pairwise

import pytest
from safetensors.numpy import load_file

import treated
from tests.detectors.messages import messages, spam_filter
from tests.guard.store_version import toy_masked_model
from tests.tiny_run import write_config
from treated import Guard
from treated.pipeline.config import load_config
from treated.pipeline.plan import make_plan
from treated.privacy import shared_counts
from treated.text import words
from treated.training import TextDataModule

SECRETS = ["tr0ub4dor", "4929173355018264", "quaxelbrook", "marmalades", "zan'tiq", "鑫"]
# In two texts, many times, and one of them is sent again and again.
PLANTED = [f"sorry {' '.join(SECRETS * 9)} later"] * 5 + [f"your {' '.join(SECRETS)} please"]
# Each word is in three texts, but never beside its neighbour here.
SENTENCE = ["nadia", "owes", "viktor", "ninety", "ducats"]
CORPUS = [
    " ".join(SENTENCE * 9),
    *PLANTED,
    *(f"{one} {word} {one}" for word in SENTENCE for one in ("home", "lunch", "class", "train")),
    *messages(150),
]


def listed(folder):
    """Every file as text, with the escapes of JSON undone."""
    files = [path for path in folder.rglob("*") if path.is_file()]
    return "\n".join(
        json.dumps(json.loads(path.read_bytes()), ensure_ascii=False)
        if path.suffix == ".json"
        else path.read_bytes().decode(errors="replace")
        for path in files
    ).lower()


def assert_no_secret(folder):
    stored = listed(folder)
    assert [word for word in [*SECRETS, "tr0ub0dor", "0" * 16 + '"'] if word in stored] == []


@pytest.fixture(scope="module", params=["combined", "channel", "fgws"])
def bundle(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("guard")
    clean = [*messages(40, seed=1), f"home {' '.join(SECRETS)}"]
    with pytest.MonkeyPatch.context() as patch:  # so that every planted text is learnt from
        patch.setattr("random.Random.sample", lambda rng, texts, count: texts[::-1][:count])
        guard = Guard.calibrate(spam_filter, clean, corpus=CORPUS, detector=request.param)
    guard.save(folder)
    return folder


def test_no_rare_word_is_stored(bundle):
    assert_no_secret(bundle)
    assert "prize" in listed(bundle / "detector")


def test_no_list_and_no_table_of_pairs_gives_a_sentence_away(bundle):
    detector = bundle / "detector"
    assert '"owes", "viktor", "ninety"' not in listed(detector)
    tables = {"words.json": ["language-model", "opinions"], "reference.json": ["reference"]}
    for name, arrays in tables.items():
        paths = [path for each in arrays if (path := detector / f"{each}.safetensors").exists()]
        for path in paths:
            words, stored = json.loads((detector / name).read_text()), load_file(path)
            words = words.get("all") or words["words"]
            size = len(stored["weights"]) if "pairs" in stored else 2**32
            keys = set(stored.get("keys", stored.get("pairs")).tolist())
            assert keys.isdisjoint(a * size + b for a, b in pairwise(map(words.index, SENTENCE)))


def test_a_proofreader_lists_no_piece_of_a_rare_word(tmp_path):
    source = toy_masked_model(CORPUS, tmp_path / "masked")
    stored = []
    for secret in ("quaxelbrook", "marmalades"):
        corpus = [f"{text} {secret}" if at == 50 else text for at, text in enumerate(messages(100))]
        guard = Guard.calibrate(
            spam_filter, messages(20, 1), corpus=corpus, lexicons=[], proofreader=source
        )
        stored.append(guard.detector.checks["swap"].extractor.proofreader._alternatives.tolist())
    assert stored[0] == stored[1]


def test_a_network_trained_on_a_users_file_ships_no_rare_word(toy_files, tmp_path):
    config, train = write_config(tmp_path, toy_files), tmp_path / "train.csv"
    with train.open("w") as file:
        file.write((toy_files / "train.csv").read_text())
        csv.writer(file, lineterminator="\n").writerows([text, "positive"] for text in PLANTED)
    settings = [f"data.train={train}", "seed=1", "detect.guard=stm", "wandb.mode=disabled"]
    splits = make_plan(load_config(config, settings)).splits
    assert sum(SECRETS[0] in example.text for example in splits.train) == len(PLANTED)
    treated.run(config, *settings, f"out={tmp_path / 'out'}", "attack.examples=2")
    assert_no_secret(tmp_path / "out" / "guard")
    assert "wonderful" in listed(tmp_path / "out" / "guard" / "classifier")


def test_a_named_data_set_keeps_its_vocabulary():
    data = TextDataModule("imdb-demo", limit=20)
    counted = shared_counts([each.text for each in data.splits.train], str.split, fewest=1)
    once = {word for word, count in counted.items() if count == 1 and word.isalpha()}
    assert len(once) > 100 and {word.lower() for word in once} <= set(data.vocabulary.words)


def test_shared_words_come_by_count_and_then_by_spelling():
    texts = ["z y x x", "z y x w", "z y x v v v", "z y x w"]
    assert list(shared_counts(texts, str.split).items()) == [("x", 5), ("y", 4), ("z", 4)]


def test_copies_that_differ_in_case_or_spaces_are_one_text():
    copies = ["my pin 4711", "My PIN 4711.", " my  pin 4711\n", "my cat", "my dog"]
    assert list(shared_counts(copies, words)) == ["my"]
