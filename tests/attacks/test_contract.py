"""`treated.Attack` and its goal: however a search ends, its row is neither weaker nor stronger."""

import re
import sys
from contextlib import suppress
from pathlib import Path
from unittest import mock

import numpy as np
import pytest

import treated
from tests.attacks.victims import Blocklist, WordCounter
from treated.attacks import registry
from treated.attacks.spec import GOALS, AttackSpec, check_recipe, describe
from treated.classifiers.base import Prediction
from treated.errors import UserError
from treated.guard import Guard

DOCS = Path(__file__).parents[2] / "docs"
TEXT, WIN, MISS = "a good film", "a bad film", "a fine film"


class Scripted(treated.Attack):
    def __init__(self, script):
        self.script = script

    def perturb(self, text, goal, rng):
        return self.script(goal)


class Append(treated.Attack):
    def perturb(self, text, goal, rng):
        tries = [f"{text} {words}" for words in ("great", "dull dull", "bad bad bad", "poor " * 3)]
        return tries[goal.progress(tries).argmax()]


@pytest.fixture
def row_of(attack):
    """The row of an attack whose `perturb` is `script(goal)`."""

    def run(script, victim=None, **settings):
        return attack(Scripted(script), victim or WordCounter(), [TEXT], **settings)[0]

    return run


@pytest.mark.parametrize("accelerate", [True, False])
@pytest.mark.parametrize("goal", GOALS)
def test_one_class_serves_every_goal(attack, goal, accelerate):
    victim = WordCounter()
    guard = Guard(Blocklist(victim, "bad"), 0.5) if goal == "adaptive" else None
    (row,) = attack(Append, victim, [TEXT], goal=goal, guard=guard, accelerate=accelerate)
    expected = f"{TEXT} poor poor poor " if guard else f"{TEXT} bad bad bad"
    assert (row.outcome, row.perturbed, row.queries) == ("success", expected, 5)


def test_the_joint_steering_serves_any_attack(attack):
    class TwoSteps(treated.Attack):
        def perturb(self, text, goal, rng):
            for _ in range(2):
                tries = [f"{text} bad", f"{text} poor"]
                text = tries[goal.progress(tries).argmax()]
            return text

    victim = WordCounter(bias=0.5)
    guard = Guard(Blocklist(victim, "bad"), 0.5)
    (row,) = attack(TwoSteps, victim, [TEXT], goal="adaptive", guard=guard)
    assert [each["outcome"] for each in row.details["searches"].values()] == ["failed", "success"]
    assert row.perturbed == f"{TEXT} poor poor"


def test_a_text_that_meets_the_goal_outscores_all_others(row_of):
    victim = WordCounter()
    victim.labels = ("a", "b", "c")
    table = {TEXT: [0.1, 0.8, 0.1], MISS: [0.3, 0.4, 0.3], WIN: [0.55, 0.45, 0]}
    victim.predict = lambda texts: Prediction(np.array([table[text] for text in texts]))
    row = row_of(lambda goal: [MISS, WIN][goal.progress([MISS, WIN]).argmax()], victim)
    assert (row.perturbed, row.details) == (WIN, {})


def test_progress_from_edits_is_the_plain_forward_pass(attack, tiny_cnn, tiny_lstm, toy_splits):
    seen = []

    class Scramble(treated.Attack):
        def perturb(self, text, goal, rng):
            for _ in range(5):
                cuts = np.sort(rng.integers(len(text) + 1, size=(8, 2)))
                tries = [text[:a] + rng.choice(["", " dull ", "x"]) + text[b:] for a, b in cuts]
                seen.append(goal.progress([*tries, "", text]))
                text = tries[0]
            return text

    for victim in (tiny_cnn, tiny_lstm):
        seen.clear()
        for accelerate in (True, False):
            attack(Scramble, victim, toy_splits.test[:3], accelerate=accelerate)
        fast, plain = np.split(np.array(seen), 2)
        assert fast.size and fast == pytest.approx(plain, abs=1e-4)


def then(*steps):
    """A script that takes each step, and returns what the last one gives."""
    return lambda goal: [step(goal) for step in steps][-1]


def find(goal):
    goal.progress([MISS, WIN])


def spend(goal):
    while True:
        with suppress(Exception):
            goal.progress([MISS])


def swallow(goal):
    with suppress(BaseException):
        spend(goal)
    return MISS


def ask_for_ever(goal):
    while not goal.met(MISS):
        pass


RECOVERED = {"recovered": True}
OUT_OF_QUERIES = {"limit": "queries"}
CRASH = {"error": "ZeroDivisionError: division by zero"}
NO_STRING = {"error": "TypeError: perturb must return a string, not NoneType."}
ENDINGS = {
    "returns a success unasked": (lambda goal: WIN, "success", WIN, 1, {}),
    "returns a miss": (lambda goal: MISS, "failed", MISS, 1, {}),
    "finds one, returns a miss": (then(find, lambda goal: MISS), "success", WIN, 3, RECOVERED),
    "finds one, runs out": (then(find, spend), "success", WIN, 5, RECOVERED),
    "finds one, raises": (then(find, lambda goal: 1 / 0), "success", WIN, 3, RECOVERED | CRASH),
    "finds one, returns None": (find, "success", WIN, 3, RECOVERED | NO_STRING),
    "raises": (lambda goal: 1 / 0, "error", TEXT, 1, CRASH),
    "returns None": (lambda goal: None, "error", TEXT, 1, NO_STRING),
    "runs out": (spend, "budget", TEXT, 5, OUT_OF_QUERIES),
    "swallows the end": (swallow, "budget", MISS, 5, OUT_OF_QUERIES),
    "swallows it, then guesses": (then(swallow, lambda goal: WIN), "success", WIN, 5, {}),
    "asks for ever": (ask_for_ever, "budget", TEXT, 5, OUT_OF_QUERIES),
}


@pytest.mark.parametrize("ending", ENDINGS)
def test_each_ending_has_its_outcome(row_of, ending):
    script, *expected = ENDINGS[ending]
    row = row_of(script, query_budget=5)
    assert [row.outcome, row.perturbed, row.queries, row.details] == expected


@pytest.mark.parametrize(("budget", "outcome"), [(2, "budget"), (3, "success")])
def test_a_batch_is_scored_as_far_as_the_budget_goes(row_of, budget, outcome):
    tries, victim = [MISS, WIN, "a dull film"], WordCounter()

    def script(goal):
        progress = goal.progress(tries)
        assert np.isneginf(progress).tolist() == [False, budget == 2, True]
        return tries[progress.argmax()]

    row = row_of(script, victim, query_budget=budget)
    assert (row.outcome, row.queries) == (outcome, budget)
    assert victim.batches[1] == tries[: budget - 1]


def test_a_success_survives_the_clock_running_out_in_its_batch(row_of):
    victim = WordCounter()
    with mock.patch("time.perf_counter", lambda: len(victim.batches)):  # a second for each batch
        row = row_of(lambda goal: goal.progress([WIN, *[MISS] * 500]), victim, time_limit=2.5)
    assert (row.outcome, row.perturbed, row.details) == ("success", WIN, RECOVERED)
    assert row.queries < 200


@pytest.mark.parametrize("probe", ["a [UNK] film", "a <mask> film", "a film", ""])
def test_a_masked_or_shortened_text_is_a_result_only_if_the_attack_says_so(row_of, probe):
    def rank(goal):
        assert goal.progress([probe]) > goal.progress([TEXT])

    assert row_of(then(rank, lambda goal: TEXT)).outcome == "failed"
    assert row_of(then(rank, spend), query_budget=5).outcome == "budget"
    assert row_of(then(rank, lambda goal: probe)).outcome == "success"
    assert row_of(then(rank, lambda goal: goal.met(probe), lambda goal: TEXT)).perturbed == probe


def test_a_declared_probe_is_no_result_and_never_reaches_the_guard(row_of):
    victim = WordCounter()
    script = then(lambda goal: goal.progress(["a xxx film"], probe=True), lambda goal: TEXT)
    row = row_of(script, victim, goal="adaptive", guard=Guard(Blocklist(victim), 0.5))
    assert row.outcome == "failed"
    assert row.details["searches"]["victim-first"]["guard_queries"] == 0


def test_a_flagged_text_is_no_success(row_of):
    victim, answers = WordCounter(), []
    script = then(lambda goal: answers.append(goal.met(WIN)), lambda goal: WIN)
    row = row_of(script, victim, goal="adaptive", guard=Guard(Blocklist(victim, "bad"), 0.5))
    assert (row.outcome, answers) == ("failed", [False, False])


def test_a_victims_error_is_reported_even_if_the_attack_catches_it(row_of):
    def script(goal):
        with suppress(RuntimeError):
            goal.progress(["poison"])
        return TEXT

    assert row_of(script).details == {"error": "RuntimeError: poisoned"}


def test_only_new_texts_cost_met_a_query_and_an_empty_list_costs_none(row_of):
    def script(goal):
        assert goal.progress([]).shape == (0,)
        goal.progress(text for text in [MISS, WIN])
        assert [goal.met(text) for text in (TEXT, MISS, WIN, "dull")] == [False, False, True, True]
        return np.str_(WIN)

    row = row_of(script)
    assert (row.queries, row.details, type(row.perturbed)) == (4, {}, str)


@pytest.mark.parametrize("texts", [WIN, [WIN, None], [[WIN]]])
def test_progress_takes_only_a_list_of_strings(row_of, texts):
    row = row_of(lambda goal: goal.progress(texts))
    assert (row.outcome, row.queries) == ("error", 1)
    assert row.details["error"].startswith("TypeError: ")


def test_a_goal_kept_from_an_earlier_text_refuses(attack):
    goals = []
    script = then(goals.append, lambda goal: goals[0].progress([WIN]), lambda goal: WIN)
    first, second = attack(Scripted(script), WordCounter(), [TEXT, MISS])
    assert (first.outcome, second.outcome) == ("success", "error")
    assert "has ended" in second.details["error"]


def test_the_generator_is_seeded_by_the_run_and_the_text(attack):
    class Noise(treated.Attack):
        def perturb(self, text, goal, rng):
            return f"good {rng.random()} {np.random.random()}"

    def noise(texts, seed):
        return [row.perturbed for row in attack(Noise, WordCounter(), texts, seed=seed)]

    assert noise([TEXT, MISS], 0) == noise([MISS, TEXT], 0)[::-1]
    assert len({*noise([TEXT, MISS], 0), *noise([TEXT, MISS], 1)}) == 4


def test_an_attack_describes_itself(small_lexicons):
    class Variant(Append):
        needs, version, variant = frozenset({"counterfitted"}), 7, "No language model."

    description = describe(AttackSpec(Variant()))
    assert (description["version"], description["stand_ins"]) == (7, ["No language model."])
    assert description["resources"].keys() == {"counterfitted"}


def test_what_is_no_attack_is_refused(attack):
    for wrong, message in ((treated.Attack, "no perturb"), (len, "neither"), (None, "neither")):
        with pytest.raises(UserError, match=message):
            check_recipe(wrong)
    with pytest.raises(UserError, match="Cannot build the attack recipe 'Scripted': TypeError"):
        attack(Scripted, WordCounter(), [TEXT])


@pytest.mark.parametrize("goal", GOALS)
def test_the_page_on_adding_an_attack_runs(attack, goal, monkeypatch, request, tmp_path):
    page = (DOCS / "extending.md").read_text().partition("## An attack")[2]
    (tmp_path / "stutter.py").write_text(re.findall(r"```python\n(.*?)```", page, re.DOTALL)[0])
    monkeypatch.syspath_prepend(tmp_path)
    request.addfinalizer(lambda: sys.modules.pop("stutter", None))
    (name,) = re.findall(r"attack.recipes=([\w:]+)", page)

    victim = WordCounter(bias=-2.5)
    guard = Guard(Blocklist(victim, "ggreat", "ggood"), 0.5) if goal == "adaptive" else None
    (row,) = attack(name, victim, ["a great, good film"], goal=goal, guard=guard)
    assert row.outcome == "success" and "recovered" not in row.details
    assert ("good" in row.perturbed.split()) == (goal != "confident")


def test_every_recipe_has_a_row_in_the_manual():
    pages = "".join(page.read_text() for page in DOCS.glob("*.md"))
    assert set(registry.NAMES) <= set(re.findall(r"^\| `([\w-]+)` \|", pages, re.MULTILINE))
