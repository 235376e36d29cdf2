import base64
import html
from itertools import islice

import numpy as np
import pytest

from tests.attacks.disguises.test_search import TEXT, guard, victim
from treated.attacks.disguises import Encoding, Markup, Retry
from treated.markup import shown_text
from treated.pipeline.config import load_config
from treated.pipeline.plan import goals_of


@pytest.mark.parametrize(("recipe", "tries"), [("retry", 30), ("retry.5", 5)])
def test_it_sends_the_same_few_messages_whatever_the_scores(attack, recipe, tries):
    seen = []
    for scale in (1, 50):
        seen.append(own := set())
        blocking = guard(lambda text, own=own, scale=scale: own.add(text) or scale * len(text))
        (row,) = attack(recipe, victim(), [TEXT], goal="adaptive", guard=blocking)
        assert row.outcome == "failed"
        assert row.details["searches"]["victim-first"]["queries"] <= 1 + tries
    assert seen[0] == seen[1] and 1 < len(seen[0] - {TEXT}) <= tries


def test_it_stops_at_the_first_message_that_gets_through(attack):
    (row,) = attack("retry", victim(), [TEXT], goal="adaptive", guard=guard(lambda text: 0))
    assert row.outcome == "success" and row.queries < 10


def test_it_mixes_all_families():
    tries = "".join(islice(Retry().attempts(TEXT, np.random.default_rng(0), ["HARMLESS"]), 300))
    assert all(sign in tries for sign in ("HARMLESS", "\u200b", "<span", "\\x", "𝐚", "pr1z3"))


@pytest.mark.parametrize("name", ["sms-spam", "offensive", "tweets-es", "prompts", "mail"])
def test_the_shipped_configs_aim_it_at_the_guard(name):
    config = load_config(name)
    assert "retry" in config.attack.recipes
    assert (goals_of(config, "retry"), goals_of(config, "leet")) == (["flip", "adaptive"], ["flip"])


def test_encodings_and_markup_keep_the_message():
    rng, text = np.random.default_rng(0), "claim your prize"
    assert base64.b64decode(Encoding("base64").apply(text, rng)).decode() == text
    assert html.unescape(Markup("entities").apply(text, rng)) == text
    for style in ("elements", "comments", "hidden-letters", "hidden-block"):
        written = Markup(style).apply(text, rng)
        assert written != text and shown_text(written, hiding=True) == text
