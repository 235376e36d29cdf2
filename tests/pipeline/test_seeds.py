"""A list of seeds: a run for each, and their summary."""

import csv
import re
import sys
from pathlib import Path
from statistics import fmean, stdev

import pytest

import treated
from tests.pipeline.test_out_folder import VICTIM, contents
from tests.tiny_run import attack_rows, results, write_config
from tests.wandb_records import recorded_runs
from treated.cli import main
from treated.errors import UserError
from treated.pipeline import seeds
from treated.pipeline.config import load_config, load_runs
from treated.report.run_folder import read_run
from treated.report.seeds import read_seeds


@pytest.mark.parametrize(
    ("written", "overrides", "expected"),
    [
        ("", ["seed=2,0,1"], [2, 0, 1]),
        ("", ["seed=[0, 1]"], [0, 1]),
        ("seed: 5", ["seed=[3]"], [3]),
        ("seed: [0, 1]", [], [0, 1]),
        ("seed: 0,1", [], [0, 1]),
        ("seed: [0, 1]", ["seed=4,5"], [4, 5]),
    ],
)
def test_each_listed_seed_gets_a_config_and_a_folder(tmp_path, written, overrides, expected):
    (path := tmp_path / "mine.yaml").write_text(written + "\nwandb: {name: '${out} ${seed}'}")
    loaded = load_runs(str(path), overrides)
    assert loaded.out == Path("runs/mine")
    assert [(each.seed, each.out, each.wandb.name) for each in loaded.configs] == [
        (seed, f"runs/mine/seed-{seed}", f"runs/mine/seed-{seed} {seed}") for seed in expected
    ]
    assert load_runs(str(path), [*overrides, "seed=7"]).out == "runs/mine"


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        (["seed=1,2,01"], "lists 1 twice"),
        (["seed=[]"], "is empty"),
        (["seed=,"], "is empty"),
        (["seed=0-2"], "A list is written as in seed=0,1,2"),
        (["seed=0,x"], "Bad value for seed"),
        (["seed=[0,1"], "Bad value for seed"),
        (["seed=0,1.5"], "Bad value for seed"),
        (["seed=0,-1"], "seed: Input should be greater"),
        (["seed=0,1", "out=runs/${seed}"], "names one folder"),
    ],
)
def test_bad_lists(overrides, message):
    with pytest.raises(UserError, match=message):
        load_runs("demo", overrides)


def test_a_sweeps_trial_has_one_seed():
    with pytest.raises(UserError, match="make `seed` a parameter"):
        load_config("demo", ["seed=0,1"])


@pytest.fixture
def arguments(toy_files, tmp_path, monkeypatch):
    (tmp_path / "seeds_victim.py").write_text(VICTIM)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "seeds_victim", raising=False)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("treated.report.figures.figures", lambda run: {})  # only W&B gets them
    config = write_config(tmp_path, toy_files)
    return [config, "model.victim=seeds_victim:predict", "wandb.mode=disabled", "out=out"]


@pytest.fixture
def command(arguments, monkeypatch):
    """Without the figures of the pages, which take most of a tiny run's time."""
    monkeypatch.setattr("treated.report.page.html_page", lambda runs: "")
    return lambda name, *overrides: main([name, *arguments, *overrides])


def test_each_seed_equals_a_single_run_and_the_summary_is_their_mean(arguments, capsys):
    both = treated.run(*arguments, "seed=1,0")
    assert "out: deepwordbug† (2 seeds" in capsys.readouterr().out
    alone = treated.run(*arguments, "seed=1", "out=alone")
    assert [run.name for run in (*both.runs, alone)] == ["out/seed-1", "out/seed-0", "alone"]
    assert results("out/seed-1") == results("alone")
    assert attack_rows("out/seed-1") == attack_rows("alone") != attack_rows("out/seed-0")
    assert list(both.results["seed"]) == [1, 0]

    queries = list(both.results["mean_queries"])
    with open("out/summary.csv") as file:
        (row,) = [row for row in csv.DictReader(file) if row["figure"] == "mean_queries"]
    assert [float(row[key]) for key in ("mean", "sd", "n")] == [fmean(queries), stdev(queries), 2]
    assert both.summary.set_index("figure").loc["mean_queries", "sd"] == stdev(queries) > 0
    assert "out, over 2 seeds" in Path("out/report.html").read_text()

    assert main(["report", "out", "alone", "out/seed-0", "--out", "all.md"]) == 0
    (warning,) = [line for line in capsys.readouterr().err.splitlines() if "counts once" in line]
    assert "Seed 1 counts once, so its repeat alone" in warning
    assert "(2 seeds" in Path("all.md").read_text()

    for bound, status, passed in [(min(queries), 0, 2), (fmean(queries), 1, 1)]:
        assert main(["check", "out", "--require", f"mean_queries>={bound}"]) == status
        assert f"{passed} of 2 seeds meet" in capsys.readouterr().out
    with pytest.raises(UserError, match=r"out/seed-1.*read_seeds"):
        read_run("out")


def test_a_stopped_run_mixes_no_seeds_and_goes_on(command, monkeypatch, capsys):
    assert command("run", "seed=0,1") == 0
    summary, run_command = Path("out/summary.tex").read_text(), seeds.run_command

    def stopping(name, config, *more, **options):
        if config.seed == 1:
            raise KeyboardInterrupt
        return run_command(name, config, *more, **options)

    with monkeypatch.context() as patch:
        patch.setattr(seeds, "run_command", stopping)
        assert command("run", "seed=0,1", "attack.examples=7") == 130
    assert Path("out/earlier/1/summary.tex").read_text() == summary
    assert not Path("out/summary.tex").exists()
    assert read_run("out/seed-1/earlier/1").rows[0].sampled == 11
    capsys.readouterr()
    assert main(["check", "out", "--require", "sampled>=1"]) == 2
    assert main(["report", "out", "--out", "t.tex"]) == 2
    assert capsys.readouterr().err.count("seed-1 is not a finished run") == 2

    assert command("run", "seed=0,1", "attack.examples=7") == 0
    assert capsys.readouterr().err.count("Attacking 7 texts") == 1
    assert list(read_seeds("out").results["sampled"]) == [7, 7]


def test_other_seeds_and_edited_tables_are_kept(command, capsys):
    assert command("run", "seed=0,1") == 0
    assert r"\label{tab:out-detection}" in Path("out/summary.tex").read_text()
    Path("out/summary.tex").write_text("mine")
    assert command("run", "seed=0,1") == 0
    assert [path.read_text() for path in Path("out/earlier").glob("*/*")] == ["mine"]
    first = contents(Path("out/seed-0"))
    assert command("run", "seed=1,2") == 0
    assert "left out of the summary: seed-0." in capsys.readouterr().err
    assert contents(Path("out/seed-0")) == first
    assert set(read_seeds("out").summary["seeds"]) == {"1, 2"}
    assert "seeds 0, 1;" in Path("out/earlier/2/summary.md").read_text()
    assert main(["report", "out", "--out", "t.md"]) == 0
    assert "out/seed-0 was not among the last seeds run" in capsys.readouterr().err
    assert main(["report", "out", "out/seed-0", "--out", "t.md"]) == 0
    assert "not among" not in capsys.readouterr().err


def test_training_fewer_seeds_leaves_a_finished_summary_whole(command):
    assert command("run", "seed=0,1") == 0
    before = contents(Path("out"))
    assert command("train", "seed=[0]") == 0
    assert contents(Path("out")) == before
    assert command("train", "seed=[0]", "attack.examples=7") == 0  # seed 0's results leave
    assert not Path("out/summary.tex").exists()


@pytest.mark.parametrize("name", ["summary.tex", "seeds.json", "seed-1/results.csv", "seed-1"])
def test_a_users_file_stops_every_seed_before_any_work(command, name, capsys):
    (path := Path("out", name)).parent.mkdir(parents=True)
    path.write_text("mine")
    assert command("run", "seed=0,1") == 2
    assert name in capsys.readouterr().err
    assert contents(Path("out")) == {path: b"mine"}


@pytest.mark.parametrize(
    ("first", "second", "message"),
    [("seed=0", "seed=0,1", "a single seed"), ("seed=0,1", "seed=0", "several seeds")],
)
def test_a_folder_holds_one_run_or_a_list(command, capsys, first, second, message):
    assert command("train", first) == 0
    before = contents(Path("out"))
    assert command("train", second) == 2
    assert message in capsys.readouterr().err
    assert contents(Path("out")) == before


def test_each_seed_has_its_own_wandb_run_in_one_group(command, monkeypatch, capsys):
    monkeypatch.setenv("WANDB_RUN_ID", "mine")
    assert command("attack", "seed=0,1", "wandb.mode=offline") == 0
    assert re.search(r"flip/attack_success: \S+ ± \S+% \(n=2\)", capsys.readouterr().out)
    assert [(run.group, run.name, run.id, run.config["seed"]) for run in recorded_runs("out")] == [
        ("out", f"out-seed-{seed}", f"mine-seed-{seed}", seed) for seed in (0, 1)
    ]
    assert main(["train", "out/seed-1/config.yaml", "out=other", "seed=[2]"]) == 0
    assert [(run.group, run.name) for run in recorded_runs("other")] == [("other", "other-seed-2")]
    assert command("train", "seed=[2]", "wandb.mode=offline", "wandb.name=my", "out=named") == 0
    assert [(run.group, run.name) for run in recorded_runs("named")] == [("named", "my-seed-2")]
