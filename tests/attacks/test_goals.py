from dataclasses import replace
from unittest import mock

import numpy as np
import pytest

from tests.attacks.victims import Blocklist, WordCounter
from treated.classifiers.base import Prediction
from treated.detectors.treated import Treated
from treated.guard import Guard
from treated.text import words


def test_confident_goes_on_below_a_tenth(attack):
    victim, text = WordCounter(bias=-2.5), "great, fine and fine"
    for goal, left in (("flip", 2), ("confident", 0)):
        (row,) = attack("deepwordbug", victim, [text], goal=goal)
        assert (row.outcome, words(row.perturbed).count("fine")) == ("success", left)


@pytest.mark.parametrize("accelerate", [True, False])
@pytest.mark.parametrize("goal", ["flip", "confident"])
def test_a_misclassified_text_is_skipped(attack, goal, accelerate):
    (row,) = attack("pwws", WordCounter(), ["a film"], goal=goal, accelerate=accelerate)
    assert (row.outcome, row.perturbed, row.queries) == ("skipped", "a film", 1)


@pytest.mark.parametrize("budget", [1, 2, 3, 10])
def test_a_budget_spent_on_ranking_is_not_a_failure(attack, budget):
    fast, stock = (
        attack("pwws", WordCounter(), ["good film"], query_budget=budget, accelerate=accelerate)
        for accelerate in (True, False)
    )
    assert fast == stock
    assert (fast[0].outcome, fast[0].queries, fast[0].perturbed) == ("budget", budget, "good film")


@pytest.mark.parametrize("accelerate", [True, False])
def test_the_time_limit_ends_a_search(attack, accelerate):
    victim = WordCounter()
    with mock.patch("time.perf_counter", lambda: len(victim.batches)):  # a second for each batch
        (row,) = attack("pwws", victim, ["good " * 500], time_limit=2.5, accelerate=accelerate)
    assert (row.outcome, row.details, len(victim.batches)) == ("budget", {"limit": "time"}, 3)


def test_a_success_must_hold_in_the_plain_forward_pass(attack):
    victim = WordCounter(bias=0.5)
    victim.predict_edits = WordCounter().predict_edits
    (row,) = attack("deepwordbug", victim, ["good"])
    assert (row.outcome, row.details) == ("failed", {"recheck": "failed"})


def test_adaptive_takes_a_swap_that_the_guard_misses(attack):
    victim = WordCounter()
    guard = Guard(Blocklist(victim, "ok"), 0.5)
    (row,) = attack("pwws", victim, ["the fine film"], goal="adaptive", guard=guard)
    assert (row.outcome, row.perturbed) == ("success", "the alright film")
    assert list(row.details["searches"]) == ["victim-first"]


def test_the_joint_search_passes_over_a_telling_swap(attack, small_lexicons):
    weights = {"story": 1.2, "music": 1.1, "song": -0.3, "melody": -0.2, "film": 1}
    victim = WordCounter(weights=weights, bias=-0.5)
    guard = Guard(Blocklist(victim, "song"), 0.5)
    (row,) = attack("textfooler", victim, ["story, music, film"], goal="adaptive", guard=guard)
    outcomes = {name: search["outcome"] for name, search in row.details["searches"].items()}
    assert outcomes == {"victim-first": "failed", "joint": "success"}
    assert row.queries == sum(search["queries"] for search in row.details["searches"].values())
    assert "melody" in row.perturbed


def test_adaptive_undoes_an_edit_that_became_needless(attack, small_lexicons):
    victim = WordCounter(weights={"music": 1, "song": -0.1, "story": 0.9, "tale": -3}, bias=0.5)
    guard = Guard(Blocklist(victim, "song", "melody"), 0.5)
    (row,) = attack("textfooler", victim, ["music, story"], goal="adaptive", guard=guard)
    assert (row.outcome, row.perturbed) == ("success", "music, tale")


@pytest.mark.parametrize(("budget", "outcome"), [(None, "failed"), (4, "budget")])
def test_each_adaptive_search_has_the_whole_budget(attack, budget, outcome):
    victim = WordCounter()
    guard = Guard(Blocklist(victim, "the"), 0.5)
    (row,) = attack("pwws", victim, ["the fine"], goal="adaptive", guard=guard, query_budget=budget)
    assert [search["outcome"] for search in row.details["searches"].values()] == [outcome] * 2
    assert row.outcome == outcome
    assert budget is None or row.queries == 2 * budget


def test_a_search_that_raises_is_not_the_guards_win(attack):
    victim = WordCounter(bias=5)  # never flips, so only the joint search asks the guard
    guard = Guard(Blocklist(victim), 0.5)
    guard.detector.score = mock.Mock(side_effect=OSError("broken"))
    (row,) = attack("pwws", victim, ["fine"], goal="adaptive", guard=guard)
    assert (row.outcome, row.details["error"]) == ("error", "OSError: broken")


def test_rounding_is_not_progress(attack):
    victim, noise = WordCounter(bias=1), np.random.default_rng(0)
    exact = victim.predict
    victim.predict = lambda texts: Prediction(
        exact(texts).probabilities * noise.uniform(1 - 1e-7, 1, (len(texts), 1))
    )
    (row,) = attack("pwws", victim, ["a long film, with music"])
    assert (row.outcome, row.perturbed) == ("failed", row.original)


def test_adaptive_gets_past_the_vote_as_stock_does(attack, tiny_cnn, toy_splits):
    guard, examples = Guard(Treated(tiny_cnn), 0), toy_splits.test[:10]
    fast, stock = (
        attack("pwws", tiny_cnn, examples, goal="adaptive", guard=guard, accelerate=accelerate)
        for accelerate in (True, False)
    )
    assert [replace(row, details={}) for row in fast] == [replace(row, details={}) for row in stock]
    won = [row for row in fast if row.outcome == "success"]
    assert won
    for row, verdict in zip(won, guard([row.perturbed for row in won]), strict=True):
        assert verdict.label != row.label and not verdict.flagged
