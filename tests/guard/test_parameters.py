"""A bundle holds every number that `combined` scores with, so a new default changes no guard."""

import ast
import re
import sys
from dataclasses import is_dataclass
from pathlib import Path

import pytest

from tests.detectors.messages import LABELS, messages, spam_filter
from tests.guard.stored_checks import BUNDLES, differs, expected, findings, opened
from treated import Guard
from treated.detectors.combined import detector, parameters, readings
from treated.detectors.combined.normalize import passes
from treated.text import Edit

TEXTS = expected("protect")["texts"][::4]


def calibrated():
    return Guard.calibrate(
        spam_filter, messages(400), 0.05, labels=LABELS, protect=["spam"], lexicons=[]
    )


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    guard, folder = calibrated(), tmp_path_factory.mktemp("guard")
    guard.save(folder)
    return folder, guard(TEXTS)


def retune(monkeypatch):
    """Change every default: numbers, tables, shares, and the order of passes and readings."""
    for kind in [*filter(is_dataclass, vars(parameters).values()), *detector.CHECKS]:
        defaults = kind.__init__.__defaults__ or ()
        changed = [2 * each if type(each) in (int, float, tuple) else each for each in defaults]
        monkeypatch.setattr(kind.__init__, "__defaults__", tuple(changed))
        for name, value in (kind.__init__.__kwdefaults__ or {}).items():
            if type(value) in (int, float):
                monkeypatch.setitem(kind.__init__.__kwdefaults__, name, 2 * value)
        for name, value in list(vars(kind).items()):
            if type(value) in (int, float):
                monkeypatch.setattr(kind, name, 2 * value)
    monkeypatch.setattr(
        parameters.SwapParameters.__init__, "__defaults__", _with_two_gain_weights()
    )
    for table in (parameters.INTENT, parameters.SOUND_ALIKE, parameters.DRAWN_LETTERS):
        for key, value in list(table.items()):
            monkeypatch.setitem(table, key, value * 2)


def _with_two_gain_weights():
    defaults = parameters.SwapParameters.__init__.__defaults__
    return tuple((3.0, 3.0) if type(each) is tuple else each for each in defaults)


def test_new_defaults_change_a_new_guard_and_no_stored_one(stored, monkeypatch, tmp_path):
    folder, verdicts = stored
    retune(monkeypatch)
    assert Guard.load(folder, spam_filter)(TEXTS) == verdicts
    assert calibrated().scores(TEXTS).tolist() != [verdict.score for verdict in verdicts]
    for name in BUNDLES:
        released = expected(name)
        found = findings(opened(name, "all", tmp_path / name), released["texts"])
        assert not any(map(differs, found, released["all"]))


def from_the_architecture_page():
    page = (Path(__file__).parents[2] / "docs" / "architecture.md").read_text(encoding="utf-8")
    names = dict(vars(readings))
    exec("".join(re.findall(r"```python\n(.*?)```", page, re.DOTALL)), names)
    return names["ShoutingCheck"], names["initials"]


def test_a_new_check_reading_and_pass_reach_only_new_guards(stored, monkeypatch, tmp_path):
    shouting, initials = from_the_architecture_page()
    monkeypatch.setattr(detector, "CHECKS", [*detector.CHECKS, shouting])
    monkeypatch.setitem(readings.READINGS, "initials", initials)
    monkeypatch.setitem(
        passes.PASSES, "no tildes", lambda text, _: [Edit(0, 1, "")] * text.startswith("~")
    )
    folder, verdicts = stored
    assert Guard.load(folder, spam_filter)(TEXTS) == verdicts
    calibrated().save(tmp_path)
    new = Guard.load(tmp_path, spam_filter)
    acrostic = "\n".join(c.strip() and f"{c} home" for c in "claim your free prize")
    shouted, ciphered = new(["SORRY LUNCH AT HOME LATER", acrostic])
    assert "shouting" in shouted.reasons
    assert "disguise" in ciphered.reasons and ciphered.repair.text == "claim your free prize"
    assert new.detector.analyzer.normalizer.clean("~lunch").text == "lunch"


# They bound memory or time, number the rows and columns of tables, or are fixed by a format.
NO_PARAMETERS = {
    *(
        "AT_ONCE",
        "CHARACTERS_AT_ONCE",
        "_CHARACTERS_AT_ONCE",
        "_TRIES_AT_ONCE",
        "_SIEVE_SIZE",
        "_ROUNDING",
    ),
    *("REMEMBERED_WORD", "REMEMBERED_CHARACTERS", "_FEW_KEYS", "_SLOTS_A_KEY", "_LAST"),
    *("BOUNDARY", "UNSEEN", "UNKNOWN_ROW", "NGRAMS", "VECTORS", "UNIT", "DEEPEST"),
}


def test_scoring_reads_no_number_from_the_code(tmp_path):
    root, lines = str(Path(detector.__file__).parent), {}

    def trace(frame, event, argument):
        if frame.f_code.co_filename.startswith(root):
            lines.setdefault(frame.f_code.co_filename, (frame.f_globals, set()))[1].add(
                frame.f_lineno
            )
            return trace

    before = sys.gettrace()
    sys.settrace(trace)
    try:
        for name in [*BUNDLES, f"filter-{detector.Combined.version}"]:
            findings(opened(name, "all", tmp_path / name), expected(name)["texts"][::3])
    finally:
        sys.settrace(before)
    found = set()
    for file, (names, run) in lines.items():
        for node in ast.walk(ast.parse(Path(file).read_text())):
            if getattr(node, "lineno", None) not in run:
                continue
            if isinstance(node, ast.Name) and type(names.get(node.id)) in (int, float):
                found.add(node.id)
            elif file.endswith("decodings.py"):
                continue  # each encoding fixes its own base and width
            elif isinstance(node, ast.Constant) and type(node.value) in (int, float):
                found.add(node.value)
    counts_and_bits = {0, 1, 2, 3, 32, 0xFFFFFFFF}
    assert len(lines) > 10 and found - counts_and_bits <= NO_PARAMETERS
