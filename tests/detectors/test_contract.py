"""What every detector in the registry must do, on every network."""

import json
import random
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, replace
from functools import cache
from itertools import product
from string import ascii_lowercase

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from tests.conftest import OPINIONS
from tests.guard.store_version import toy_masked_model
from treated import FitData, Guard
from treated.classifiers.loading import load_classifier
from treated.data.lexicons import wordnet_synonyms
from treated.detectors import registry
from treated.detectors.baselines import mlmd
from treated.text import Edit, apply_edits, tokens

NETWORKS = ("cnn", "lstm", "roberta")
OPINION_WORDS = {*OPINIONS[0], *OPINIONS[1]}
# The FitData fields that each need stands for. The benchmark's cache keys rest on this.
FIELDS = {
    "corpus": ("corpus", "corpus_labels", "validation"),
    "lexicons": ("lexicons",),
    "attacks": ("attacked",),
    "ensemble": ("ensemble",),
    "proofreader": ("proofreader",),
}
ODD_TEXTS = [
    "",
    " \t\r\n",
    "?!",
    "[UNK] <unk> <pad> </s> <br />",
    "\x00\ud800 \u202eİstanbul ﬁne e\u0301 👩‍👩‍👧 电影很好",
    "x" * 20_000,
    "." * 5000,
    "an estimable film " * 5000,
]
CLOSE = {"rel": 1e-3, "abs": 1e-3}  # the networks compute in float32


def opinion_words(text):
    return [token for token in tokens(text) if token.word in OPINION_WORDS]


def unseen_synonyms(word):
    return [synonym for synonym in wordnet_synonyms(word) if synonym not in OPINION_WORDS][:3]


def known_opinions(word):
    return [word, *OPINIONS[word in OPINIONS[0]][:4]]


def attack(victim, examples, candidates=unseen_synonyms):
    """Swap a text's opinion words so that the label just flips, where that can be done."""
    pairs = []
    for example in examples:
        swaps = [
            [Edit(start, end, other) for other in candidates(word)]
            for word, start, end in opinion_words(example.text)
        ]
        tries = [apply_edits(example.text, edits) for edits in product(*swaps)]
        own = victim([example.text, *tries])[:, example.label]
        if own[0] > 0.5 > own.min():
            pairs.append((example.text, tries[np.where(own < 0.5, own, 0).argmax() - 1]))
    return pairs


@pytest.fixture(scope="module")
def train(train_tiny, toy_splits, random_roberta):
    """Trains on texts in which some opinion words are gibberish.

    On the plain toy texts a network learns one class's words and takes the other class for granted.
    Here it must doubt a text that has no opinion, as a real model does.
    """
    rng = random.Random(0)

    def garbled(example):
        edits = [
            Edit(start, end, "".join(rng.sample(ascii_lowercase, 5)))
            for _, start, end in opinion_words(example.text)
            if rng.random() < 0.45
        ]
        return replace(example, text=apply_edits(example.text, edits))

    garbled_texts = [garbled(example) for example in toy_splits.train * 2]
    splits = replace(toy_splits, train=garbled_texts, public=True)  # so that rare words are kept
    roberta = {
        "recipe": {"pretrained": str(random_roberta), "learning_rate": 0.003},
        "decomposition": "additive",
        "aggregation": "whole",
    }

    @cache  # pytest comes back to each network once for each detector
    def trained(network, stm=False):
        options = roberta if network == "roberta" else {}
        return load_classifier(
            train_tiny(network, stm=stm, splits=splits, trainer={"max_epochs": 3}, **options)
        )

    return trained


@pytest.fixture(scope="module", params=NETWORKS)
def victim(request, train):
    return train(request.param)


@pytest.fixture(scope="module")
def pairs(victim, toy_splits):
    found = attack(victim, toy_splits.test)[:24]
    assert len(found) >= 10
    return found


@pytest.fixture(scope="module")
def data(victim, toy_splits, train):
    return FitData(
        corpus=[example.text for example in toy_splits.train[:80]],
        corpus_labels=[example.label for example in toy_splits.train[:80]],
        validation=[example.text for example in toy_splits.validation[:30]],
        attacked=attack(victim, toy_splits.validation)[:20],
        lexicons=["wordnet"],
        ensemble=train("cnn", stm=True),
        fpr=0.2,
    )


@pytest.fixture(scope="module", autouse=True)
def tiny_unmasker(toy_splits, tmp_path_factory):
    texts = [example.text for example in toy_splits.train]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(mlmd, "MODEL", toy_masked_model(texts, tmp_path_factory.mktemp("lm") / "lm"))
        yield


@pytest.fixture(scope="module", params=registry.NAMES)
def detector(request, victim, data):
    return registry.detector_class(request.param).fit(victim, data)


@pytest.fixture(scope="module")
def texts(pairs):
    return [*pairs[0], *pairs[1], "", "good", pairs[2][1] * 9]


def test_attacks_score_higher_than_their_originals(detector, pairs, toy_splits):
    # These two look for conflicting evidence, and a word that the victim never saw carries none.
    if registry.detector_name(type(detector)) in ("treated", "gradmask"):
        pairs = attack(detector.classifier, toy_splits.test[:24], known_opinions)
    originals, adversarial = zip(*pairs, strict=True)
    scores = detector.score([*originals, *adversarial])
    assert roc_auc_score([0] * len(pairs) + [1] * len(pairs), scores) > 0.6


def test_only_a_pretrained_network_has_a_mask_of_its_own(victim):
    transformer = victim.network.architecture.transformer
    assert victim.mask_token == ("<mask>" if transformer else victim.unknown_token)


def test_a_score_does_not_depend_on_the_batch(detector, texts):
    alone = [detector.score([text])[0] for text in texts]
    assert detector.score(texts) == pytest.approx(alone, **CLOSE)
    assert detector.score([]).shape == (0,)


@pytest.mark.parametrize("repeats", [1, 9], ids=["whole", "truncated"])
def test_edits_score_as_the_edited_texts_do(detector, pairs, repeats):
    text = " ".join([pairs[0][1]] * repeats)
    word = list(tokens(text))[4]
    edits = [
        Edit(word.start, word.end, "estimable"),
        Edit(word.start, word.end, detector.classifier.unknown_token),
        Edit(word.start + 1, word.start + 1, " "),
        Edit(word.end, word.end + 1, ""),
        Edit(0, word.end, ""),
        Edit(len(text), len(text), " dreadful"),
        Edit(0, len(text), ""),
        Edit(0, 0, ""),
    ]
    scores, signal = detector.score_edits(text, edits)
    assert scores == pytest.approx(detector.score([edit.apply(text) for edit in edits]), **CLOSE)
    assert np.isfinite(signal).all() and signal.shape == scores.shape
    if detector.votes:
        assert ((signal > 0) == (scores > 0)).all()
        assert len(set(signal)) > len(set(scores))


def test_what_the_victim_does_not_read_changes_nothing(detector, pairs):
    if detector.proof():
        pytest.skip("a proof must hold wherever a swap moves the victim's truncation")
    read = " ".join([pairs[0][1]] * 9)
    assert detector.classifier.read_length(read) < len(read)
    plain, padded = detector.score([read, read + " estimable awfull good" * 50])
    assert padded == pytest.approx(plain, **CLOSE)


def test_odd_text_gets_a_whole_verdict(detector):
    verdicts = Guard(detector, -np.inf)(ODD_TEXTS)
    json.dumps([asdict(verdict) for verdict in verdicts], allow_nan=False)
    for text, verdict in zip(ODD_TEXTS, verdicts, strict=True):
        assert verdict.repair.label in detector.classifier.labels
        assert all(text[s.start : s.end] == s.word for s in verdict.repair.suspects)


def test_saving_and_loading_change_nothing(detector, texts, tmp_path):
    registry.save_detector(detector, tmp_path)
    loaded = registry.load_detector(type(detector), detector.classifier, tmp_path)
    assert loaded.score(texts).tolist() == detector.score(texts).tolist()
    assert (loaded.variant, loaded.repair(texts[1])) == (
        detector.variant,
        detector.repair(texts[1]),
    )
    assert {p.suffix for p in tmp_path.rglob("*") if p.is_file()} <= {".json", ".safetensors"}


def test_threads_get_the_same_scores(detector, texts):
    with ThreadPoolExecutor(4) as pool:
        threaded = list(pool.map(lambda text: detector.score([text])[0], texts * 2))
    assert threaded == pytest.approx(detector.score(texts).tolist() * 2, **CLOSE)


@pytest.mark.parametrize("victim", ["cnn"], indirect=True)
def test_fitting_is_repeatable_and_uses_only_what_it_declares(detector, data, texts):
    unneeded = (field for need in FIELDS.keys() - detector.needs for field in FIELDS[need])
    bare = replace(data, **{field: getattr(FitData(), field) for field in unneeded})
    refitted = type(detector).fit(detector.classifier, bare)
    assert refitted.score(texts) == pytest.approx(detector.score(texts), **CLOSE)
