"""A run replaces no file of the user's, and mixes no two runs."""

import errno
import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.tiny_run import TREATED, attack_rows, write_config
from treated import Guard
from treated.cli import main
from treated.pipeline import runner
from treated.pipeline.out_folder import LEDGER
from treated.report.run_folder import RUN_FILES, read_run

VICTIM = """
import numpy as np

def predict(texts):
    odds = np.array([t.count("good") + t.count("great") - t.count("bad") + 0.1 for t in texts])
    return np.stack([1 / (1 + np.exp(odds)), 1 / (1 + np.exp(-odds))], 1)
"""


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    folder = tmp_path_factory.mktemp("project")
    (folder / "word_counter.py").write_text(VICTIM)
    return folder


@pytest.fixture
def arguments(project, toy_files, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(project)
    monkeypatch.chdir(tmp_path)
    config = write_config(project, toy_files)
    return [config, "model.victim=word_counter:predict", "wandb.mode=disabled", "out=out"]


@pytest.fixture
def treated(arguments):
    return lambda command, *overrides: main([command, *arguments, *overrides])


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    "name",
    [
        *RUN_FILES,
        *("config.yaml", "report.html", "guard", "guard/notes.txt"),
        *("attacks", "attacks/deepwordbug-flip.jsonl"),
    ],
)
def test_a_file_of_the_users_is_refused_before_any_work(treated, tmp_path, capsys, name):
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_text("seed: 1\n")
    assert treated("run", "out=.") == 2
    assert name.rpartition("/")[2] in capsys.readouterr().err
    assert contents(tmp_path) == {tmp_path / name: b"seed: 1\n"}


def test_a_guard_that_no_run_wrote_is_not_replaced(treated, tmp_path, capsys):
    assert treated("run") == 0
    shutil.copytree(tmp_path / "out/guard", tmp_path / "service/guard")
    before = contents(tmp_path / "service")
    assert treated("run", "out=service") == 2
    assert "No run wrote service/guard" in capsys.readouterr().err
    assert contents(tmp_path / "service") == before


def test_other_files_may_share_the_folder(treated, tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    assert treated("run", "out=.") == treated("run", "out=.", "seed=1") == 0
    assert (tmp_path / "notes.txt").read_text() == "mine"


def test_a_file_added_after_training_is_refused_too(treated, tmp_path):
    assert treated("train") == 0
    (tmp_path / "out/results.csv").write_text("mine")
    assert treated("eval") == 2
    assert (tmp_path / "out/results.csv").read_text() == "mine"


def test_a_copy_of_a_saved_config_is_the_users(treated, tmp_path):
    assert treated("train") == 0
    shutil.copy("out/config.yaml", "config.yaml")
    assert main(["train", "config.yaml", "out=."]) == 2


def test_a_run_never_replaces_what_it_reads(treated, toy_files, tmp_path, capsys):
    assert treated("run") == 0
    shutil.copy(toy_files / "train.csv", "out/results.csv")
    assert treated("run", "data.train=out/results.csv") == 2
    assert "reads out/results.csv" in capsys.readouterr().err

    assert treated("eval", "attack.file=out/attacks/deepwordbug-flip.jsonl") == 0
    assert "deepwordbug-flip.jsonl" in attack_rows("out")


def test_the_same_run_again_sets_nothing_aside(treated, tmp_path):
    assert treated("run") == treated("train") == treated("attack") == 0
    assert read_run("out").provenance["seed"] == 0
    assert treated("eval") == 0
    assert not (tmp_path / "out/earlier").exists()


@pytest.mark.parametrize("has_ledger", [True, False], ids=["now", "first release"])
def test_results_leave_whole_before_other_attacks_arrive(treated, tmp_path, has_ledger):
    assert treated("run") == 0
    first = attack_rows("out")
    if not has_ledger:
        (tmp_path / "out" / LEDGER).unlink()
        (tmp_path / "out/classes.csv").rename("classes.csv")  # that release wrote none
    assert treated("attack", "seed=5") == 0
    assert main(["report", "out"]) == 2
    assert not (tmp_path / "out/results.csv").exists()
    if not has_ledger:
        shutil.move("classes.csv", "out/earlier/1")
    assert read_run("out/earlier/1").provenance["seed"] == 0
    assert attack_rows("out/earlier/1") == first != attack_rows("out")
    assert treated("eval", "seed=5") == 0
    assert read_run("out").provenance["seed"] == 5


def test_attacks_of_an_unfinished_run_do_not_stay_beside_other_results(treated, tmp_path):
    assert treated("attack", "seed=5", "attack.goals=confident") == 0
    first = attack_rows("out")
    assert treated("run") == 0
    assert list(attack_rows("out")) == ["deepwordbug-flip.jsonl"]
    assert attack_rows("out/earlier/1") == first


def test_an_edited_file_is_kept(treated, tmp_path):
    assert treated("run") == 0
    (tmp_path / "out/results.csv").write_text("my remarks")
    assert treated("eval") == 0
    assert (tmp_path / "out/earlier/1/results.csv").read_text() == "my remarks"
    assert len(read_run("out").results)


def checked(folder="out"):
    return main(["check", folder, "--require", "fpr_clean<=1"])


def measured_rates(folder):
    """The rate that the figures were measured at, and that of the guard beside them."""
    (rate,) = {row.target_fpr for row in read_run(folder).rows if row.detector == "confidence"}
    return rate, json.loads(Path(folder, "guard/guard.json").read_text())["fpr"]


def test_no_figures_pass_after_a_failed_save(treated, monkeypatch):
    def save(guard, folder):
        raise OSError(errno.ENOSPC, "No space left on device")

    assert treated("run") == checked() == 0
    monkeypatch.setattr(Guard, "save", save)
    assert treated("run", "detect.fpr=0.3") == checked() == 2
    assert checked("out/earlier/1") == 0 and measured_rates("out/earlier/1") == (0.1, 0.1)
    assert Path("out/guard/guard.json").exists()  # a server can still start


def test_figures_and_guard_belong_together_at_every_moment(treated, arguments, monkeypatch):
    """A kill leaves the folder as it is between two of these calls."""
    assert treated("run") == 0
    before = contents(Path("out/guard"))
    deployed = runner._deployed_guard

    def changed(*given):  # as after an upgrade: the same config and attacks, but another guard
        guard = deployed(*given)
        return Guard(guard.detector, guard.threshold, 0.3)

    states = set()

    def watched(call):
        def watching(*given, **options):
            call(*given, **options)
            guard = contents(Path("out/guard"))
            if Path("out/run.json").exists():
                same = Path("out/run.json").read_bytes() == manifest
                states.add((same, guard == before, checked()))

        return watching

    manifest = Path("out/run.json").read_bytes()
    monkeypatch.setattr(runner, "_deployed_guard", changed)
    for name in ("rename", "replace", "unlink"):
        monkeypatch.setattr(os, name, watched(getattr(os, name)))
    assert treated("eval") == 0
    assert states == {(True, True, 0), (False, False, 0)}
    assert checked("out/earlier/1") == 0


@pytest.mark.parametrize("format_", [3, 2])
def test_check_refuses_a_guard_that_is_damaged_or_was_not_measured(treated, capsys, format_):
    assert treated("run") == treated("run", "detect.fpr=0.3", "out=other") == 0
    if format_ == 2:
        manifest = json.loads(Path("out/run.json").read_text())
        manifest.pop("bundle", None)
        Path("out/run.json").write_text(json.dumps(manifest | {"format": 2}))
    capsys.readouterr()
    assert checked() == 0
    assert ("only its threshold" in capsys.readouterr().err) == (format_ == 2)

    Path("out/guard/detector/detector.json").write_text("{}")
    assert checked() == 2 and "detector.json was changed" in capsys.readouterr().err
    shutil.rmtree("out/guard")
    assert checked() == (0 if format_ == 2 else 2) and "out/guard" in capsys.readouterr().err
    shutil.copytree("other/guard", "out/guard")
    assert checked() == 2 and "not the one" in capsys.readouterr().err
    assert read_run("out").rows  # a report needs no guard
    assert treated("eval") == checked() == 0


def test_a_run_outlives_the_reader_of_its_output(arguments, project, tmp_path):
    arguments[-1] = f"out={tmp_path / 'out'}"
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([*TREATED, "run", *arguments], cwd=project, **pipes) as process:
        process.stdout.close()
        errors = process.stderr.read()
    assert process.returncode == 0 and "Traceback" not in errors and "pipe" not in errors
    assert len(read_run(tmp_path / "out").results)
