from dataclasses import replace

import pytest

from tests.report.conftest import counted_run, synthetic_run
from treated.cli import main
from treated.evaluation.results import Result, to_table
from treated.metrics import Estimate
from treated.report.run_folder import write_run


def around(value):
    return Estimate(value, value - 0.05, value + 0.02)


def row(attack, goal="flip", **figures):
    usual = {"detector": "mine", "attacked": 50, "successes": 40, "error_rows": 0}
    return Result(attack=attack, goal=goal, **usual | figures)


ROWS = [
    row("pwws", f1=around(0.95), tpr_at_1=around(0.5), attack_success=around(0.8)),
    row("pwws", detector="other", f1=around(0.1), auroc=around(0.9)),
    row("genetic", f1=around(0.6 + 0.3)),  # 0.8999999999999999
    row("pwws", "adaptive", lost=around(0.3)),
    row("weak", successes=0),
]


@pytest.fixture
def check(tmp_path, capsys):
    def check(*requirements, rows=ROWS, run=None):
        base = counted_run({"ham": (9, 9, 0, 2, 2), "spam": (9, 9, 0, 2, 2)})
        write_run(run or replace(base, results=to_table(Result, rows)), tmp_path)
        status = main(["check", str(tmp_path), "--require", *requirements])
        output, message = capsys.readouterr()
        return status, message if status == 2 else output

    return check


@pytest.mark.parametrize(
    ("requirement", "status", "said"),
    [
        ("f1>=0.9", 0, "weak / flip: left out"),
        (" f1 >= 90% ", 0, "genetic / flip: f1 is 0.9, the nearest"),
        ("f1>0.9", 1, "genetic / flip"),
        ("f1>=0.93", 1, "genetic / flip: f1 is 0.9, which misses by 0.03"),
        ("f1[attack=pwws]>=.93", 0, "pwws / flip"),
        ("f1_low[attack=pwws, goal=flip]>=0.93", 1, "f1_low is 0.9, which misses by 0.03"),
        ("lost<=0.3", 0, "pwws / adaptive"),
        ("lost_high<0.3", 1, "misses by 0.02"),
        ("successes[attack=genetic]>=30", 0, "successes is 40"),
        ("auroc>=0", 1, "pwws / flip: auroc was not measured"),
        ("tpr_at_1>=0.1", 1, "genetic / flip: tpr_at_1 was not measured"),
        ("f1[goal=adaptive]>=0", 1, "not measured in any row"),
        ("f1[attack=weak]>=0", 1, "not measured in any row"),
        ("lost[goal=flip]<=1", 1, "not measured in any row"),
        ("f1>=90", 2, "Write 0.9 or 90%"),
        ("fpr_clean_high<=5", 2, "Write 0.05 or 5%"),
        ("f1>=-1", 2, "between 0 and 1"),
        ("successes>=5%", 2, "not a share"),
        ("f1", 2, "in quotes"),
        ("f1=0.9", 2, "one of >="),
        ("f1>=nan", 2, "Cannot read"),
        ("f1>=0,9", 2, "Cannot read"),
        ("aurok>=0.9", 2, "'auroc'"),
        ("variant>=1", 2, "Unknown figure"),
        ("f1[]>=0.9", 2, "Name an attack"),
        ("f1[detector=other]>=0.9", 2, "Name an attack"),
        ("f1[attack=pwws,attack=weak]>=0.9", 2, "at most once"),
        ("f1[attack=bae]>=0.9", 2, "pwws, genetic, weak"),
        ("f1[attack=genetic,goal=adaptive]>=0.9", 2, "the goal can be flip"),
        ("f1[class=spam]>=0.9", 2, "not measured by class"),
        ("caught>=1", 2, "caught[class=LABEL]"),
        ("tpr[class=eggs]>=0.9", 2, "ham, spam"),
    ],
)
def test_a_requirement_holds_is_missed_or_is_refused(check, requirement, status, said):
    outcome = check(requirement)
    assert outcome[0] == status and said in outcome[1]


def test_every_requirement_is_reported_and_one_miss_fails(check):
    status, output = check("f1>=0.99", "lost<=0.5", "--require", "f1>=0.5")
    assert status == 1
    assert [line[:4] for line in output.splitlines() if line[0] != " "][:3] == [
        "FAIL",
        "PASS",
        "PASS",
    ]
    assert "misses by 0.04" in output and "misses by 0.09" in output and "meets 2 of 3" in output


@pytest.mark.parametrize("requirement", ["f1>=0.9", "attack_success<=0.9"])
def test_an_attack_that_only_crashed_proves_nothing(check, requirement):
    crashed = row("bae", successes=0, error_rows=50, attack_success=Estimate(0, 0, 0.07))
    assert check(requirement, rows=ROWS[:1])[0] == 0
    status, output = check(requirement, rows=[ROWS[0], crashed])
    assert status == 1 and "bae / flip" in output


def test_a_class_can_miss_what_the_average_meets(check):
    run = counted_run({"ham": (100, 100, 0, 90, 90), "spam, bulk": (10, 10, 0, 10, 2)})
    assert check("tpr>=0.9", "tpr[class=ham]>=1", run=run)[0] == 0
    status, output = check("tpr[class=spam, bulk, attack=pwws]>=0.9", run=run)
    assert status == 1 and "tpr is 0.2, which misses by 0.7" in output


def test_the_rows_of_a_whole_run_are_told_apart(check):
    assert check("f1>=0.1", "lost<=1", "fpr_clean_high<=0.5", run=synthetic_run())[0] == 0
    clean_only = synthetic_run(attacks=())
    assert check("fpr_clean<=0.5", run=clean_only)[0] == 0
    assert check("f1>=0", run=clean_only)[0] == check("lost<=1", run=clean_only)[0] == 1


def test_a_folder_without_a_guards_figures_is_refused(check, tmp_path):
    assert main(["check", str(tmp_path), "--require", "f1>=0.5"]) == 2
    status, message = check("f1>=0.5", rows=ROWS[1:2])
    assert status == 2 and "detect.guard" in message
