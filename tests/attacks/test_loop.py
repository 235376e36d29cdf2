import importlib
import multiprocessing
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pytest

from tests.attacks.victims import WordCounter
from treated.attacks.loop import run_attack
from treated.attacks.spec import AttackSpec
from treated.data.attack_files import read_attack_rows
from treated.data.examples import Example
from treated.errors import UserError

SPEC = AttackSpec("deepwordbug", stop_words="sklearn")
EXAMPLES = [
    Example(f"text-{n}", f"Take {n}:\u2028a good{' and fine' * (n % 4)} \ud83d film", n % 7 > 0)
    for n in range(30)
]


def timeless(rows):
    return [replace(row, seconds=0) for row in rows]


@pytest.fixture
def run(tmp_path):
    def call(name, examples=EXAMPLES, spec=SPEC, load_victim=WordCounter, **options):
        return timeless(
            run_attack(spec, examples, tmp_path / name, load_victim=load_victim, **options)
        )

    return call


def test_rows_depend_on_the_seed_but_not_on_order(run, tmp_path):
    np.random.seed(1)
    rows = run("forward")
    assert np.random.random() == np.random.RandomState(1).random()
    assert [row.outcome for row in rows[:3]] == ["skipped", "success", "success"]
    assert timeless(read_attack_rows(tmp_path / "forward")) == rows
    assert run("backward", EXAMPLES[::-1]) == rows[::-1]
    assert run("reseeded", spec=replace(SPEC, seed=1)) != rows


@pytest.mark.parametrize("whole_lines", [0, 12])
def test_a_run_killed_in_mid_line_resumes(run, tmp_path, whole_lines):
    rows = run("whole")
    lines = (tmp_path / "whole").read_text().splitlines(keepends=True)
    (tmp_path / "torn").write_text("".join(lines[:whole_lines]) + lines[whole_lines][:50])
    assert run("torn") == rows
    assert (tmp_path / "torn").read_text().startswith("".join(lines[:whole_lines]))
    assert run("torn", load_victim=None) == rows


def test_rows_of_other_texts_are_kept(run, tmp_path):
    rows = run("rows")
    assert run("rows", EXAMPLES[20:]) == rows[20:]
    assert timeless(read_attack_rows(tmp_path / "rows")) == rows[20:] + rows[:20]


def test_bad_requests_are_refused(run):
    run("rows", EXAMPLES[:1])
    with pytest.raises(UserError, match="another text"):
        run("rows", [replace(EXAMPLES[0], text="changed")])
    with pytest.raises(UserError, match="have the id"):
        run("twice", EXAMPLES[:1] * 2)
    with pytest.raises(UserError, match="needs a guard"):
        run("adaptive", spec=replace(SPEC, goal="adaptive"))


@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_a_text_that_raises_stops_no_other(run, device, caplog):
    examples = [*EXAMPLES[:3], Example("bad", "good poison", 1), *EXAMPLES[3:]]
    rows = run("rows", examples, load_victim=lambda _: WordCounter(device))
    failed = rows.pop(3)
    assert (failed.outcome, failed.details) == ("error", {"error": "RuntimeError: poisoned"})
    assert rows == run("clean")
    assert "raised on 1 of the texts" in caplog.text


def test_only_errors_are_tried_again(run, tmp_path):
    flaky = WordCounter()
    predict = flaky.predict
    flaky.predict = lambda texts: 1 / 0 if "Take 2:" in texts[0] else predict(texts)
    assert run("rows", load_victim=lambda _: flaky)[2].outcome == "error"
    run("rows", EXAMPLES[3:], load_victim=None)  # another text's error stays as it is

    sound = WordCounter()
    rows = run("rows", load_victim=lambda _: sound)
    assert rows == run("clean") == timeless(read_attack_rows(tmp_path / "rows"))
    assert {batch[0] for batch in sound.batches} & {e.text for e in EXAMPLES} == {EXAMPLES[2].text}


def test_workers_give_the_same_rows_and_a_death_loses_none(run, tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONHASHSEED", "12345")
    # A dependency installs a package named `tests`, which hides ours from a new process.
    monkeypatch.syspath_prepend(Path(__file__).parent)
    mortal = partial(importlib.import_module("victims").WordCounter, fatal="Take 25:")
    rows = run("one")
    with pytest.raises(UserError, match=r"worker died \(signal 9\)"):
        run("two", load_victim=mortal, workers=2)
    assert not multiprocessing.active_children()
    saved = timeless(read_attack_rows(tmp_path / "two"))
    assert all(row in saved for row in rows[:25])
    assert run("two") == rows
