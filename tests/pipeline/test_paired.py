"""A run's detectors are compared on the same texts, and the tables mark the worse."""

import numpy as np
import pytest

import treated
from tests.tiny_run import write_config
from treated import Detector, UserError
from treated.cli import main
from treated.evaluation.paired import FIGURES, WORST_CASES, paired_test
from treated.report.run_folder import read_run

AIMED = ("leet / adaptive", "confidence")


class Blind(Detector):
    def score(self, texts):
        return np.zeros(len(texts))


class AlsoBlind(Blind):
    pass


@pytest.fixture
def out(tmp_path, toy_files):
    settings = ("wandb.mode=disabled", "detect.tuning_examples=0", "attack.examples=60")
    treated.run(
        write_config(tmp_path, toy_files),
        *(*settings, f"out={tmp_path / 'out'}", "attack.recipes=deepwordbug,leet"),
        *("attack.goals=flip,adaptive", "attack.query_budget=100"),
        detectors=["confidence", Blind, AlsoBlind],
    )
    return tmp_path / "out"


def test_each_difference_is_that_of_the_two_rows(out):
    run = read_run(out)
    for goal, figures in (("adaptive", WORST_CASES), ("flip", FIGURES)):
        rows = {row.detector: row for row in run.rows if row.title == f"leet / {goal}"}
        found = paired_test(run, "confidence", "Blind", "leet", goal)
        assert found.keys() == set(figures)
        for figure, difference in found.items():
            first, second = (getattr(rows[name], figure).value for name in ("confidence", "Blind"))
            assert difference.value == pytest.approx(first - second, abs=1e-5), figure
    gained = round(found["worst_acc_withheld"].value * rows["Blind"].sampled)
    assert gained > 6 and found["worst_acc_withheld"].p == pytest.approx(2 * 0.5**gained)
    assert {*paired_test(run, "AlsoBlind", "Blind", "leet").values()} == {(0, 1)}
    with pytest.raises(UserError, match="no row of Blnid on leet / flip"):
        paired_test(run, "confidence", "Blnid", "leet")


def test_latex_marks_the_worse_detectors_in_every_table_of_attacks(out, tmp_path):
    assert not main(["report", str(out), "--out", str(tmp_path / "tables.tex")])
    floats = (tmp_path / "tables.tex").read_text().split(r"\begin{table")
    for caption in ("Detection of adversarial", "F1 under each", "Accuracy under attack"):
        (lines,) = (each.splitlines() for each in floats if caption in each)
        marked = {line.split()[0] for line in lines if "&" in line and "ddagger" in line}
        assert {"Blind", "AlsoBlind"} <= marked, caption
    assert "confidence" not in marked
    (aimed,) = (row for row in read_run(out).rows if (row.title, row.detector) == AIMED)
    plain, adaptive = "".join(lines).split("with adaptive attacks")
    assert "no adaptive attack" in plain
    assert f"{100 * aimed.worst_acc_withheld.value:.1f}" in adaptive
