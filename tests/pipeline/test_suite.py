"""A frozen suite gives everyone the same victim, splits and attacked texts."""

import json
import shutil
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from safetensors.numpy import load_file, save_file

import treated
from experiments.suite import make_suite
from experiments.tables.suite import DETECTORS
from tests.tiny_run import attack_rows, write_config
from treated import UserError
from treated.data.attack_files import AttackRow
from treated.data.examples import Example
from treated.evaluation.results import Result
from treated.metrics import Estimate
from treated.pipeline import suite as suites
from treated.pipeline.config import load_config
from treated.pipeline.stages import attack as attack_stages
from treated.pipeline.suite import Suite
from treated.report.leaderboard import leaderboard

SETTINGS = ("wandb.mode=disabled", "detect.tuning_recipe=charmer", "detect.tuning_examples=20")
SETTINGS += ("attack.recipes=deepwordbug,charmer", "detect.lexicons=wordnet")


@pytest.fixture(scope="module")
def frozen(tmp_path_factory, toy_files):
    folder = tmp_path_factory.mktemp("suite")
    shutil.copytree(toy_files, folder / "data")
    config = write_config(folder, folder / "data")
    make_suite(load_config(config, [*SETTINGS, f"out={folder / 'out'}"]), folder / "toy")
    return config, folder / "toy"


@pytest.fixture
def run(frozen, tmp_path):
    config, folder = frozen

    def run(*overrides, out="out", **objects):
        own = (f"suite={folder}", f"out={tmp_path / out}")
        return treated.run(config, *SETTINGS, *own, *overrides, **objects)

    return run


def test_a_run_attacks_nothing_and_every_seed_gets_the_same_texts(run, tmp_path, monkeypatch):
    monkeypatch.setattr(attack_stages, "describe", lambda _: pytest.fail("it attacked"))
    first = run("detect.methods=treated,gradmask", out="first")
    second = run("detect.methods=treated,gradmask", "seed=5", "attack.examples=3", out="second")
    rows = attack_rows(tmp_path / "first")
    assert rows == attack_rows(tmp_path / "second")
    assert [len(own) for own in rows.values()] == [11, 11]
    assert first.results.attack_acc.tolist() == second.results.attack_acc.tolist()
    assert first.provenance["suite"] == {"name": "suite-toy", "version": 1, "unranked": []}


def test_the_frozen_texts_are_those_that_the_attacks_made(run, frozen, tmp_path):
    run(out="frozen")
    run("suite=null", out="live")
    frozen_rows, live = (attack_rows(tmp_path / name) for name in ("frozen", "live"))
    for name, rows in live.items():
        successes = [row["perturbed"] for row in rows if row["outcome"] == "success"]
        assert successes
        assert [r["perturbed"] for r in frozen_rows[name] if r["outcome"] == "success"] == successes
        stored = (frozen[1] / name.replace("-flip", "")).read_text()
        assert not any(
            word in stored for row in rows for word in row["original"].split()[2:4] if len(word) > 4
        )


@settings(derandomize=True, deadline=None)
@given(st.text(), st.text())
def test_edits_give_back_any_text(toy_splits, original, perturbed):
    stored = suites._frozen(AttackRow("1", "negative", original, perturbed, "success", 3, 0))
    row = suites._thawed(json.loads(stored), Example("1", original, 0), toy_splits)
    assert row.perturbed == perturbed


def test_it_prints_the_leaderboards_row_or_why_there_is_none(run, capsys):
    run()
    assert "| Detector | Worst case | False alarms | deepwordbug\\* |" in capsys.readouterr().out
    run("detect.fpr=0.2")
    assert "not for the leaderboard of suite-toy, version 1: detect.fpr" in capsys.readouterr().out


@pytest.mark.parametrize("setting", ["detect.tuning_examples=3", "detect.shares.swap=0.9"])
def test_a_setting_that_the_rows_name_would_hide_leaves_a_run_unranked(frozen, setting):
    config, folder = frozen
    (fault,) = Suite.open(str(folder)).record(load_config(config, [*SETTINGS, setting]))["unranked"]
    assert setting[:13] in fault


def test_an_adaptive_attack_is_aimed_at_the_frozen_texts(run):
    settings = ("attack.goals=flip,adaptive", "attack.examples=4", "detect.methods=confidence")
    table = run(*settings, "attack.recipes=deepwordbug", "seed=3").results.set_index("goal")
    assert table.sampled.to_dict() == {"flip": 11, "adaptive": 4}
    assert table.lost_goals["adaptive"] == "flip, adaptive"


@pytest.mark.parametrize(
    "setting", ["data.test_size=20", "model.spelling=true", "protect=negative"]
)
def test_settings_that_would_change_the_benchmark_are_refused(run, setting):
    with pytest.raises(UserError, match=f"suite-toy fixes {setting.partition('=')[0]} at"):
        run(setting)


def test_a_copy_of_the_victim_will_do_but_not_one_with_another_weight(run, frozen, tmp_path):
    copy = shutil.copytree(frozen[1] / "victim", tmp_path / "copy")
    run(f"model.victim={copy}")
    weights = load_file(copy / "weights.safetensors")
    weights["output.bias"] = np.nextafter(weights["output.bias"], np.float32(9))
    save_file(weights, copy / "weights.safetensors")
    with pytest.raises(UserError, match="not the victim of suite-toy"):
        run(f"model.victim={copy}")


def test_changed_data_is_refused_and_reordered_data_is_not(run, frozen):
    path = frozen[1].parent / "data" / "test.csv"
    header, *lines = (content := path.read_text()).splitlines(keepends=True)
    try:
        path.write_text("".join([header, *reversed(lines)]))
        run()
        path.write_text("".join([header, *lines[1:]]))
        with pytest.raises(UserError, match=r"The test texts of .* are not those"):
            run()
    finally:
        path.write_text(content)


@pytest.mark.parametrize("name", DETECTORS)
def test_a_shipped_suite_is_its_configs_and_has_enough_successes(name):
    suite, config = Suite.open(name), load_config(f"suite-{name}")
    suite.check_settings(config)
    assert suite.record(config)["unranked"] == []
    counts = [sum(row["outcome"] == "success" for row in suite.stored(a)) for a in suite.attacks]
    attacks, successes = (5, 200) if name == "sst2" else (3, 100)
    assert sum(count >= successes for count in counts) >= attacks
    assert sum(path.stat().st_size for path in suite.folder.rglob("*")) < 10**7


def test_the_shipped_imdb_victim_is_fooled_by_every_frozen_success(shared_data, tmp_path):
    run = treated.run("suite-imdb", f"out={tmp_path}", "wandb.mode=disabled")
    victim = treated.Guard.load(tmp_path / "guard").classifier
    for rows in attack_rows(tmp_path).values():
        successes = [row for row in rows if row["outcome"] == "success"]
        given = victim([row["perturbed"] for row in successes]).argmax(1)
        assert all(victim.labels[at] != r["label"] for at, r in zip(given, successes, strict=True))
        assert len({row["id"] for row in rows}) == 200  # two of them have the same text
    assert run.rows[0].clean_acc.value > 0.88


def test_a_detector_with_an_option_has_a_line_of_its_own():
    def row(options, value):
        figure = Estimate(value, 0, 1)
        return Result(
            detector="d", attack="a", options=options, tpr=figure, worst_acc_withheld=figure
        )

    *_, first, second = leaderboard([row("", 0.1), row("k=2", 0.5)]).splitlines()
    assert first == "| d k=2 | 50.0 [0, 100] | – | 50.0 [0, 100] |"
    assert second == "| d | 10.0 [0, 100] | – | 10.0 [0, 100] |"


@pytest.mark.parametrize("labels", [(0, 1), (1, 0)])
def test_a_text_with_two_labels_thaws_with_the_protected_one(frozen, tmp_path, labels):
    suite = replace(Suite.open(str(frozen[1])), folder=tmp_path, settings={"protect": ["spam"]})
    row = AttackRow("any", "spam", "win", "w1n", "success", 3, seconds=0.0)
    (tmp_path / "leet.jsonl").write_text(suites._frozen(row))
    twins = [Example(id=f"test-{n}", text="win", label=label) for n, label in enumerate(labels)]
    (thawed,) = suite.rows("leet", SimpleNamespace(test=twins, labels=("ham", "spam")))
    assert (thawed.id, thawed.label) == (f"test-{labels.index(1)}", "spam")
