import csv
import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from treated.errors import UserError
from treated.evaluation.results import flat_metrics
from treated.report.page import write_report
from treated.report.run_folder import RUN_FILES, read_run, write_run
from treated.report.terminal import format_results

FORMAT_1 = Path(__file__).with_name("run-format-1")


@pytest.fixture
def folder(run, tmp_path):
    write_run(run, tmp_path / "run")
    return tmp_path / "run"


def change_manifest(folder, **fields):
    manifest = json.loads((folder / "run.json").read_text())
    (folder / "run.json").write_text(json.dumps(manifest | fields))


@pytest.mark.parametrize("name", ["=cmd|' /C calc'!A0", "NA", "007", "'a\r\n@b;=1", "日本\udce9"])
def test_a_run_comes_back_as_it_was_written(make_run, tmp_path, name):
    run = make_run(name, detectors=("treated", name), attacks=[(name, "flip")], word=name)
    write_run(run, tmp_path)
    again = read_run(str(tmp_path))
    assert {path.name for path in tmp_path.iterdir()} == set(RUN_FILES)
    pd.testing.assert_frame_equal(again.classes, run.classes, check_exact=True)
    pd.testing.assert_frame_equal(again.results, run.results, check_exact=True)
    np.testing.assert_equal(again.scores, run.scores)
    for field in ("name", "guard", "examples", "warnings", "notes", "unavailable", "provenance"):
        assert getattr(again, field) == getattr(run, field)


def test_the_public_columns_come_first_and_undefined_figures_are_empty(folder):
    with open(folder / "results.csv", newline="") as file:
        *_, adaptive = csv.DictReader(file)
    assert ", ".join(list(adaptive)[:16]) == (
        "attack, goal, detector, sampled, successes, attack_success, p, q, tpr, fpr, fpr_clean, "
        "f1, auroc, increased_acc, clean_acc, detecting_acc"
    )
    figures = [adaptive[name] for name in ("successes", "attack_success", "tpr", "f1", "auroc")]
    assert figures == ["12", "0.75", "", "", ""]


def test_flat_metrics_hold_only_defined_numbers(run):
    flat = flat_metrics(run)
    assert flat["pwws/adaptive/combined/attack_success"] == 0.75
    assert "pwws/adaptive/combined/f1" not in flat
    assert flat["pwws/flip/combined/class/positive/attack_success"] == 0.75
    assert "pwws/flip/combined/class/negative/attack_success" not in flat
    assert {type(value) for value in flat.values()} == {int, float}


def test_what_is_not_a_run_gets_advice_that_fits_it(folder):
    with pytest.raises(UserError, match=f"Name a run in it, such as {folder}"):
        read_run(folder.parent)
    with pytest.raises(UserError, match="it is a file"):
        read_run(folder / "results.csv")
    (folder / "run.json").unlink()
    with pytest.raises(UserError, match=r"it has no run\.json\.$"):
        read_run(folder)
    (folder / "config.yaml").touch()
    with pytest.raises(UserError, match="`treated eval` writes one"):
        read_run(folder)


def test_a_missing_folder_is_named(tmp_path):
    with pytest.raises(UserError, match="absent is not a finished run: there is no such folder"):
        read_run(tmp_path / "absent")


@pytest.mark.parametrize("name", RUN_FILES)
@pytest.mark.parametrize("kept", [None, 0, 0.5])
def test_a_missing_or_cut_file_is_named(folder, name, kept):
    content = (folder / name).read_bytes()
    (folder / name).unlink()
    if kept is not None:
        (folder / name).write_bytes(content[: int(kept * len(content))])
    with pytest.raises(UserError, match=name):
        read_run(folder)


@pytest.mark.parametrize(
    "fields", [{"format": "1"}, {"warnings": None}, {"files": []}, {"name": 3}, {"sources": []}]
)
def test_a_wrong_manifest_is_damage(folder, fields):
    change_manifest(folder, **fields)
    with pytest.raises(UserError, match="is damaged"):
        read_run(folder)


def test_a_newer_format_asks_for_an_upgrade(folder):
    change_manifest(folder, format=4, files=None)
    with pytest.raises(UserError, match=r"has format 4.*Upgrade"):
        read_run(folder)


def test_changed_line_ends_are_not_damage(run, folder):
    (folder / "results.csv").write_bytes((folder / "results.csv").read_bytes().replace(b"\r", b""))
    pd.testing.assert_frame_equal(read_run(folder).results, run.results)


def test_a_folder_kept_from_format_1_still_opens(tmp_path):
    run = read_run(FORMAT_1)
    assert run.classes.empty
    assert "pwws / flip 8 50.0%" in " ".join(format_results(run).split())
    assert run.results["detector"].tolist() == ["treated", "combined"]
    assert run.results["attack_success"].tolist() == [0.5, 0.5]
    assert len(run.scores["adversarial", "pwws", "flip", "combined"]) == 4
    write_report([run], tmp_path / "report.html")
    assert "<ins>goody</ins>" in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_the_released_columns_keep_their_order_and_types(run):
    released = (FORMAT_1 / "results.csv").read_text().splitlines()[0].split(",")
    assert [name for name in run.results if name in released] == released
    types = run.results.dtypes[["detector", "sampled", "f1", "f1_low", "threshold"]]
    assert list(map(str, types)) == ["object", "Int64", "float64", "float64", "float64"]


@pytest.mark.parametrize("name", ["config.yaml", "attacks/pwws-flip.jsonl"])
def test_results_beside_another_runs_files_are_refused(run, tmp_path, name):
    source = tmp_path / name
    source.parent.mkdir(exist_ok=True)
    source.write_bytes(b"seed: 0\n")
    write_run(run, tmp_path, [source])
    source.write_bytes(b"seed: 0\r\n")
    assert read_run(tmp_path).name == "toy"
    source.write_bytes(b"seed: 5\n")
    with pytest.raises(UserError, match=f"mixes two runs: {name} has changed"):
        read_run(tmp_path)
    source.unlink()
    assert read_run(tmp_path).name == "toy"


@pytest.mark.parametrize(
    ("config", "mixed"),
    [
        ("{seed: 0, eval: {split: test}}", False),
        ("{seed: 5, eval: {split: test}}", True),
        ("{seed: 0, eval: {split: validation}}", True),
        ("[not, a: config", False),
    ],
)
def test_an_evident_mix_in_format_1_is_a_warning(tmp_path, config, mixed):
    folder = shutil.copytree(FORMAT_1, tmp_path / "run")
    (folder / "config.yaml").write_text(config)
    assert ("mixes two runs" in read_run(folder).warnings[0]) == mixed
