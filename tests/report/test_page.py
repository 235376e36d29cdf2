import html
import re
from dataclasses import replace

import pytest

from treated.cli import main
from treated.errors import UserError
from treated.evaluation.results import Result, from_cells
from treated.report.page import write_report
from treated.report.run_folder import write_run
from treated.report.summary import conclusion, findings

DETECTORS = ("treated", "stm", *(f"rival{number}" for number in range(7)), "combined")


def written(tmp_path, *runs):
    """The page, and its words."""
    write_report(runs, tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    return page, " ".join(html.unescape(re.sub("<[^>]*>", " ", page)).split())


def test_a_large_run_is_one_file_with_every_part(make_run, tmp_path):
    recipes = ("pwws", "genetic", "bae", "textfooler")
    pairs = [(name, goal) for name in recipes for goal in ("flip", "confident", "adaptive")]
    run = make_run(detectors=DETECTORS, attacks=pairs)
    page, text = written(tmp_path, run)
    assert set(re.findall(r'(?:src|href)="(#|[^,"]*)', page)) == {"#", "data:image/svg+xml;base64"}
    assert page.count("<img") == 8 * 3 + 1
    assert page.count('class="heat') == 8 * 10
    assert page.count("<article") == len(run.examples)
    row = run.results.iloc[0]
    assert f"{100 * row.f1:.1f} {100 * row.f1_low:.1f}–{100 * row.f1_high:.1f}" in text
    remarks = ["A film model stands in", "combined is a variant: no film list", "rde: it needs"]
    for remark in (*remarks, *run.warnings, *run.notes, "data.labels negative, positive"):
        assert remark in text


@pytest.mark.parametrize(
    ("settings", "sentence"),
    [({"successes": 0}, "nothing to detect"), ({"attacks": []}, "detection was not measured")],
)
def test_a_run_with_nothing_to_detect_says_so(make_run, tmp_path, settings, sentence):
    page, text = written(tmp_path, make_run(**settings))
    assert sentence in text
    assert "<img" not in page
    assert not re.search(r"\b(nan|None)\b", text)


def test_unlike_runs_of_one_name_are_compared(make_run, tmp_path):
    first = make_run(attacks=[("pwws", "flip")])
    second = make_run(detectors=("fgws",), attacks=[("bae", "flip")], seed=7)
    third = make_run("idle", successes=0)
    third = replace(third, provenance={"split": "validation"})
    _, text = written(tmp_path, first, second, third)
    assert "Comparison of 3 runs" in text
    assert f"treated toy #1 {100 * first.results.f1[0]:.1f} –" in text
    assert f"toy #2 – {100 * second.results.f1[0]:.1f}" in text
    assert "seed 0 7" in text
    assert "combined is a variant in toy #1, idle: no film list" in text
    assert "idle validation split" in text


def test_the_summary_in_words(run):
    common = {"detector": "combined", "clean_texts": 2000, "clean_acc": 0.9, "fpr_clean": 0.05}
    flip = common | {"goal": "flip", "attacked": 10}
    rows = [
        flip | {"attack": "a", "attack_success": 1, "tpr": 0.55, "f1": 0.7},
        flip | {"attack": "b", "attack_success": 0.625, "tpr": 0.55, "f1": 0.8},
        flip | {"attack": "a", "detector": "rival", "f1": 0.9},
        common | {"attack": "a", "goal": "adaptive", "lost": 0.4},
    ]
    run = replace(run, results=from_cells(Result, rows))
    found = findings(run)
    assert [finding.figure for finding in found] == ["90%", "62.5–100%", "55%", "5%", "40%"]
    assert "10% of the flags would be right" in found[3].remark  # 55 of 55 + 495
    assert conclusion(run).endswith("that of rival (90.0), followed by combined (75.0).")
    assert "No attacker here knew “rival”" in conclusion(replace(run, guard="rival"))


def test_bad_requests_are_refused(make_run, tmp_path):
    run = make_run(attacks=[])
    (tmp_path / "file").touch()
    for runs, path in (([], "a.html"), ([run], "."), ([run], "file/a.html")):
        with pytest.raises(UserError):
            write_report(runs, tmp_path / path)


@pytest.mark.parametrize(
    "content", [b"a,b\n", b"\xff\xfe", "<p>See <title>x · TREATED report</title>".encode()]
)
def test_a_users_file_is_refused_before_any_run_is_read(run, tmp_path, capsys, content):
    path = tmp_path / "mine.html"
    path.write_bytes(content)
    assert main(["report", str(tmp_path / "absent"), "--out", str(path)]) == 2
    assert "mine.html, which is not a TREATED report" in capsys.readouterr().err
    with pytest.raises(UserError):
        write_report([run], path)
    assert path.read_bytes() == content


RELEASED_START = """<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'">
<title>demo · TREATED report</title>
"""


@pytest.mark.parametrize("content", ["", RELEASED_START])
def test_a_report_replaces_a_report(make_run, tmp_path, content):
    path = tmp_path / "page.html"
    path.write_text(content, encoding="utf-8")
    for name in ("<first>", "second"):
        write_run(make_run(name, attacks=[]), tmp_path / "run")
        assert main(["report", str(tmp_path / "run"), "--out", str(path)]) == 0
    assert "<h1>second</h1>" in path.read_text(encoding="utf-8")
