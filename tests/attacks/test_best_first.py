from dataclasses import replace
from unittest import mock

import numpy as np
import pytest
from scipy.special import softmax

from tests.attacks.conftest import NEIGHBOURS
from tests.attacks.victims import Blocklist, WordCounter
from treated.attacks.spec import GOALS, AttackSpec, describe
from treated.attacks.textattack import sentence_encoder
from treated.attacks.textattack.sentence_encoder import weight
from treated.classifiers.base import Classifier, Prediction
from treated.guard import Guard
from treated.hashing import text_digest
from treated.text import words

VOCABULARY = sorted({*NEIGHBOURS, *(word for group in NEIGHBOURS.values() for word in group)})


class ThreeWay(Classifier):
    """Its words have few distinct weights, so candidates often tie."""

    labels = ("a", "b", "c")

    def __init__(self, seed):
        rng = np.random.default_rng(seed)
        self.weights = {word: rng.integers(-1, 2, 3) * 0.75 for word in VOCABULARY}
        self.weights |= {word: np.array([0, 0.75, 0]) for word in NEIGHBOURS}

    def predict(self, texts):
        logits = [sum((self.weights.get(w, 0) for w in words(t)), np.zeros(3)) for t in texts]
        return Prediction(softmax(np.add(logits, [0, 0.125, 0.25]), axis=1))


@pytest.fixture
def encoded(monkeypatch):
    """The passages that an encoder is given. It refuses about half of all swaps, at random."""
    passages = []

    def encode(texts):
        passages.extend(texts)
        angles = np.array([int(text_digest(text)[:8], 16) / 16**8 * 2 for text in texts])
        return np.stack([np.cos(angles), np.sin(angles)], 1) * [[weight(text)] for text in texts]

    monkeypatch.setattr(sentence_encoder, "MiniLM", lambda *arguments, **options: encode)
    return passages


def outputs(rows):
    return [(row.perturbed, row.outcome) for row in rows]


@pytest.mark.parametrize("goal", GOALS)
@pytest.mark.parametrize("recipe", ["textfooler", "textbugger"])
def test_it_picks_the_same_words(recipe, goal, attack, small_lexicons, encoded):
    rng, rows, passages = np.random.default_rng(0), {False: [], True: []}, {False: 0, True: 0}
    for seed in range(4):
        victim = ThreeWay(seed)
        blocked = rng.choice(sorted(set(VOCABULARY) - NEIGHBOURS.keys()), 25, replace=False)
        guard = Guard(Blocklist(victim, *blocked), threshold=0.5) if goal == "adaptive" else None
        ending = " and so it was for all of us" + " 好" * (seed == 0)  # TextAttack's own class
        texts = [" ".join(rng.choice(list(NEIGHBOURS), 7)) + ending for _ in range(4)]
        for lazy in rows:
            rows[lazy] += attack(
                recipe, victim, texts, goal=goal, guard=guard, lazy_constraints=lazy
            )
            passages[lazy] += len(encoded)
            encoded.clear()
    assert outputs(rows[True]) == outputs(rows[False])
    assert {"success"} <= {row.outcome for row in rows[True]} <= {"success", "failed"}
    assert passages[True] < passages[False]
    assert sum(row.queries for row in rows[True]) > sum(row.queries for row in rows[False])


def test_bae_picks_the_same_words(attack, small_lexicons, encoded):
    texts = ["it was a good film, and so it was for all of us who were there"]
    eager, lazy = (attack("bae", WordCounter(), texts, lazy_constraints=on) for on in (False, True))
    assert outputs(lazy) == outputs(eager)
    assert lazy[0].outcome == "success"


def test_a_row_counts_the_queries_about_refused_candidates(attack, small_lexicons):
    victim = WordCounter(weights={"fine": 1, "quickly": -5})
    (row,) = attack("textfooler", victim, ["fine"], lazy_constraints=True)
    assert victim.batches[:3] == [["fine"], [""], ["decent", "okay", "quickly"]]
    assert (row.perturbed, row.queries) == ("decent", 5)


def test_a_refused_candidate_is_never_recovered(attack, small_lexicons):
    victim = WordCounter(weights={"fine": 1, "quickly": -5}, bias=1)
    with mock.patch.object(sentence_encoder.FastSimilarMeaning, "call_many", side_effect=OSError):
        (row,) = attack("textfooler", victim, ["fine"], lazy_constraints=True)
    assert (row.outcome, row.perturbed) == ("error", "fine")


def test_results_name_it_only_where_it_applies(small_lexicons):
    def changed(recipe):
        spec = AttackSpec(recipe, stop_words="sklearn")
        return describe(spec) != describe(replace(spec, lazy_constraints=True))

    assert changed("textfooler")
    assert not changed("deepwordbug")
