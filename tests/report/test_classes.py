"""Figures by class, and the warning about a victim that does not do its task."""

import html
import re

import pytest

from treated.report.page import write_report
from treated.report.run_folder import read_run, write_run
from treated.report.summary import conclusion, findings
from treated.report.terminal import format_results

# texts, correct, false alarms, successes, caught
SPAM = {"ham": (189, 189, 2, 10, 10), "spam": (14, 11, 4, 8, 2)}
ALL_HAM = {"ham": (87, 87, 0, 0, 0), "spam": (13, 0, 0, 0, 0)}


def page_text(folder, *runs):
    write_report(runs, folder / "report.html")
    body = (folder / "report.html").read_text(encoding="utf-8").partition("<body>")[2]
    return " ".join(html.unescape(re.sub("<[^>]*>", " ", body)).split())


def test_the_findings_name_the_worst_class(count_run):
    assert [(finding.figure, finding.worst) for finding in findings(count_run(SPAM))] == [
        ("98.5%", "For “spam” it is 78.6% (11 of 14)."),
        ("9%", "For “spam” it is 72.7% (8 of 11)."),
        ("66.7%", "For “spam” it is 25% (2 of 8)."),
        ("3%", "For “spam” it is 28.6% (4 of 14)."),
    ]


def test_classes_that_fare_alike_are_not_named(count_run):
    run = count_run({"a": (100, 90, 10, 60, 50), "b": (100, 88, 12, 66, 52)})
    assert not any(finding.worst for finding in findings(run))
    assert run.victim_warnings == []


def test_a_well_measured_class_outranks_one_text(count_run):
    run = count_run({"a": (500, 500, 0, 5, 5), "b": (1, 1, 0, 1, 1), "c": (100, 100, 0, 80, 80)})
    assert findings(run)[1].worst == "For “c” it is 80% (80 of 100)."


def test_the_terminal_names_the_class_that_fares_worst(count_run):
    text = " ".join(format_results(count_run(SPAM)).split())
    assert "Fooled: For “spam” it is 72.7% (8 of 11)." in text


@pytest.mark.parametrize("copies", [1, 2])
def test_the_page_gives_counts_and_intervals(count_run, tmp_path, copies):
    text = page_text(tmp_path, *[count_run(SPAM)] * copies)
    summary, _, results = text.partition("F1 at a glance")
    results = results.partition("Each run")[0]
    assert summary.count("For “spam” it is 72.7% (8 of 11).") == copies
    assert results.count("spam 11 of 14 78.6 52.4–92.4 4 of 14 28.6") == copies
    assert results.count("spam 8 of 11 72.7 43.4–90.3 2 of 8 25.0") == copies


def test_a_victim_that_always_says_ham_gets_a_warning_first_and_no_credit(count_run, tmp_path):
    write_run(count_run(ALL_HAM), tmp_path)
    run = read_run(tmp_path)
    assert run.warnings[:2] == run.victim_warnings
    for shown in (format_results(run), page_text(tmp_path, run), page_text(tmp_path, run, run)):
        text = " ".join(shown.split())
        assert text.index("no better than the majority") < text.index("87.0%")
        assert text.index("never predicts “spam”") < text.lower().index("clean texts")
        assert "robust" not in text
    for sentence in (findings(run)[1].remark, conclusion(run)):
        assert "does not show that the classifier resists attacks" in sentence
