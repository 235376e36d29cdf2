import csv
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from treated.errors import UserError
from treated.report.page import write_report
from treated.report.results import flat_metrics
from treated.report.run_folder import read_run, write_run

FILES = ["run.json", "results.csv", "scores.safetensors", "examples.json"]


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
    again = read_run(tmp_path)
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
    flat = flat_metrics(run.results)
    assert flat["pwws/adaptive/combined/attack_success"] == 0.75
    assert "pwws/adaptive/combined/f1" not in flat
    assert {type(value) for value in flat.values()} == {int, float}


def test_a_missing_folder_is_named(tmp_path):
    with pytest.raises(UserError, match="absent is not a finished run: there is no such folder"):
        read_run(tmp_path / "absent")


@pytest.mark.parametrize("name", FILES)
@pytest.mark.parametrize("kept", [None, 0, 0.5])
def test_a_missing_or_cut_file_is_named(folder, name, kept):
    content = (folder / name).read_bytes()
    (folder / name).unlink()
    if kept is not None:
        (folder / name).write_bytes(content[: int(kept * len(content))])
    with pytest.raises(UserError, match=name):
        read_run(folder)


@pytest.mark.parametrize(
    "fields", [{"format": "1"}, {"warnings": None}, {"files": []}, {"name": 3}]
)
def test_a_wrong_manifest_is_damage(folder, fields):
    change_manifest(folder, **fields)
    with pytest.raises(UserError, match="is damaged"):
        read_run(folder)


def test_a_newer_format_asks_for_an_upgrade(folder):
    change_manifest(folder, format=2, files=None)
    with pytest.raises(UserError, match=r"has format 2.*Upgrade"):
        read_run(folder)


def test_changed_line_ends_are_not_damage(run, folder):
    (folder / "results.csv").write_bytes((folder / "results.csv").read_bytes().replace(b"\r", b""))
    pd.testing.assert_frame_equal(read_run(folder).results, run.results)


def test_a_folder_kept_from_format_1_still_opens(tmp_path):
    run = read_run(Path(__file__).with_name("run-format-1"))
    assert run.results["detector"].tolist() == ["treated", "combined"]
    assert run.results["attack_success"].tolist() == [0.5, 0.5]
    assert len(run.scores["adversarial", "pwws", "flip", "combined"]) == 4
    write_report([run], tmp_path / "report.html")
    assert "<ins>goody</ins>" in (tmp_path / "report.html").read_text(encoding="utf-8")
