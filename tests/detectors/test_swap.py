"""The parts of `channel` and `combined`, against values worked by hand."""

import math
import random
from dataclasses import replace

import cloudpickle
import numpy as np
import pytest
import torch

from tests.detectors.toys import Sentiment
from treated import FitData, Guard, Suspect, UserError
from treated.classifiers.function import as_classifier
from treated.detectors.channel import Channel
from treated.detectors.combined.detector import Combined
from treated.detectors.combined.scorer import Adam, Scorer
from treated.detectors.combined.swap import context
from treated.detectors.combined.swap.channel import Spelling, repair_by, without_overlaps
from treated.detectors.combined.swap.language_model import Corpus, PairIndex, pair_keys
from treated.text import Edit

SUBJECTS = ["film", "story", "music", "ending", "script", "cast"]
TYPO = "The film was Awflu and the story was fine ."


def reviews(count, seed):
    pick = random.Random(seed).choice
    return [
        f"the {pick(SUBJECTS)} was {pick(['good', 'great', 'bad', 'awful'])} "
        f"and the {pick(SUBJECTS)} was {pick(['fine', 'long', 'new'])} ."
        for _ in range(count)
    ]


@pytest.fixture(scope="module")
def data():
    return FitData(corpus=reviews(600, 0), validation=reviews(100, 1))


@pytest.fixture(scope="module")
def channel(data):
    return Channel.fit(Sentiment(), data)


@pytest.fixture(scope="module")
def combined(data):
    return Combined.fit(Sentiment(), data)


def test_channel_scores_a_typo_by_its_formula(channel):
    numbers, model = channel.channel.numbers, channel.channel.language_model
    words = np.array([numbers["awful"], numbers["<unseen>"]])
    left, right = np.full(2, numbers["was"]), np.full(2, numbers["and"])
    restored, given = model.log_between(left, words, right)
    odds = 0.003 * 0.05 * math.exp(restored - given)
    # "fine" gives the label a margin of 1, and putting "awful" back takes 3 from it.
    evidence = math.log((1 + odds * math.exp(3)) / (1 + odds))
    assert evidence > 2
    assert channel.score([TYPO])[0] == pytest.approx(evidence - 1, abs=1e-4)


def test_channel_scores_a_text_without_candidates_by_minus_its_margin(channel):
    assert channel.score(["the film was great ."])[0] == pytest.approx(-3)


@pytest.mark.parametrize("name", ["channel", "combined"])
@pytest.mark.parametrize("typo", ["Awflu", "Aw ful"])
def test_repair_names_the_word_its_span_and_the_label(request, name, typo):
    repair = request.getfixturevalue(name).repair(TYPO.replace("Awflu", typo))
    assert repair.suspects == (Suspect(typo, 13, 13 + len(typo), "Awful"),)
    assert (repair.label, repair.text) == ("negative", TYPO.replace("Awflu", "Awful"))


def test_combined_flags_an_attack_and_passes_its_original(combined):
    guard = Guard(combined, combined.score(reviews(100, 2)).max() + 1)
    original, attack = guard([TYPO.replace("Awflu", "awful"), TYPO])
    assert (original.label, original.flagged) == ("negative", False)
    assert (attack.label, attack.flagged) == ("positive", True)


def test_combined_learns_from_the_corpus_alone_but_not_from_nothing(data):
    detector = Combined.fit(Sentiment(), replace(data, corpus=data.corpus[:150], validation=()))
    typo, clean = detector.score([TYPO, TYPO.replace("Awflu", "awful")])
    assert typo > clean
    with pytest.raises(UserError, match="needs a corpus"):
        Combined.fit(Sentiment(), FitData())


def test_a_fit_asks_about_no_text_twice_and_the_guard_remembers_none(data):
    asked = []
    classifier = as_classifier(lambda texts: asked.extend(texts) or Sentiment()(texts), [0, 1])
    detector = Combined.fit(classifier, replace(data, validation=data.validation[:10]))
    assert len(asked) == len(set(asked))
    assert b"Remembering" not in cloudpickle.dumps(detector)


def test_a_withheld_lexicon_is_never_opened(data, monkeypatch):
    from treated.data import lexicons

    for name in ("glove", "neighbour_table", "wordnet_synonyms"):
        monkeypatch.delattr(lexicons, name)
    detector = Combined.fit(Sentiment(), replace(data, validation=data.validation[:10]))
    assert detector.variant.startswith("fitted with no lexicon")


def test_phrases_of_a_longer_text_are_not_counted_again():
    corpus = Corpus.encode(["fine film", "a very fine film", "very fine", "a dull film"], 1)
    kept = " ".join(corpus.words[number] for number in corpus.novel_stream)
    assert kept.split("<boundary>") == ["", " a very fine film ", " a dull film ", ""]


@pytest.mark.parametrize("count", [0, 1, 2, 5, 3000])
def test_the_pair_index_agrees_with_a_set(count):
    rng = np.random.default_rng(0)
    keys = np.unique(pair_keys(*rng.integers(0, 90, (2, count))))
    wanted = pair_keys(*rng.integers(0, 100, (2, 5000)))
    places = PairIndex(keys).find(wanted)
    assert PairIndex(keys).find(wanted[:50]).tolist() == places[:50].tolist()
    found = places < len(keys)
    assert found.tolist() == np.isin(wanted, keys).tolist()
    assert keys[places[found]].tolist() == wanted[found].tolist()


@pytest.mark.parametrize(
    ("word", "near"),
    [("flim", (0,)), ("fim", (0, 1)), ("films", (0,)), ("firm", (0,)), ("lfmi", ()), ("", ())],
)
def test_spelling_finds_words_one_keystroke_away(word, near):
    assert Spelling({"film": 0, "firm": 1}, range(31)).near(word) == near


def test_no_feature_can_lower_a_monotone_scorers_score():
    rng = np.random.default_rng(0)
    features = rng.normal(size=(400, 3))
    targets = features[:, 0] > features[:, 1]
    options = {"prior": np.zeros(3), "width": 4, "seed": 0, "decay": 1}
    changes = {}
    for monotone in (False, True):
        scorer = Scorer.fit(features, targets, np.ones(400), monotone=monotone, **options)
        changes[monotone] = (scorer(features + np.array([0, 1, 0])) - scorer(features)).min()
    assert changes[False] < -1
    assert changes[True] >= 0


def test_a_suspect_whose_original_is_unknown_keeps_its_word():
    edits = without_overlaps([Edit(7, 10, "[UNK]"), Edit(2, 6, "good"), Edit(4, 10, "other")])
    repair = repair_by("a godo xyz", 1, edits, "[UNK]")
    assert repair.text == "a good xyz"
    assert [suspect.original for suspect in repair.suspects] == ["good", None]


def test_the_context_model_learns_as_it_would_under_autograd_and_adamw():
    rng = np.random.default_rng(0)
    windows = rng.normal(size=(7, 5, 6))
    ours = [rng.normal(0, 0.5, shape) for shape in [(6, 3), (12, 4), (4,), (4, 3)]]
    theirs = projection, inner, bias, outer = [torch.tensor(w, requires_grad=True) for w in ours]
    adam, adamw = Adam(ours, 0.1, 4, decay=0.2), torch.optim.AdamW(theirs, weight_decay=0.2)
    for step in range(4):
        adam.step(context.gradients(windows, *ours))
        codes = torch.tensor(windows) @ projection
        logits = torch.relu(codes[:, 1:].flatten(1) @ inner + bias) @ outer @ codes[:, 0].T
        adamw.zero_grad()
        torch.nn.functional.cross_entropy(logits, torch.arange(7)).backward()
        adamw.param_groups[0]["lr"] = 0.1 * (1 - step / 4)
        adamw.step()
    for own, other in zip(ours, theirs, strict=True):
        np.testing.assert_allclose(own, other.detach(), atol=1e-6)
