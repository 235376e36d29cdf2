import re
import sys
import time

import pytest

from treated import console


@pytest.mark.parametrize(("seconds", "shown"), [(3600, False), (0, True)])
def test_a_log_gets_progress_only_from_a_long_job(seconds, shown, monkeypatch, capsys):
    monkeypatch.setattr(console, "LOG_SECONDS", seconds)
    with console.progress_bar("pwws flip", 2) as bar:
        bar.update()
    assert ("1/2" in capsys.readouterr().err) == shown


def test_a_log_gets_whole_lines(monkeypatch, capsys):
    monkeypatch.setattr(console, "LOG_SECONDS", 0)
    with console.progress_bar("outer", 2) as outer, console.passing_bar("inner", 3) as inner:
        inner.update()
        outer.update(2)
    log = capsys.readouterr().err
    assert "\r" not in log and "\x1b" not in log
    assert log.endswith("\n") and "2/2" in log.splitlines()[-1]


@pytest.mark.parametrize("terminal", [False, True])
def test_a_long_step_is_named_while_it_runs(terminal, monkeypatch, capsys):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: terminal)
    for name in ("LOG_SECONDS", "QUICK_SECONDS", "_TICK_SECONDS"):
        monkeypatch.setattr(console, name, 0.01)
    shown, deadline = "", time.monotonic() + 30
    with console.steps("Fitting", 4) as begin:
        begin("first", effort=3)
        begin("second")
        while "second" not in shown and time.monotonic() < deadline:
            time.sleep(0.01)
            shown += capsys.readouterr().err
    assert re.search(r"Fitting: 75% done \[\S+, about \d\d:\d\d left, second", shown)
    assert ("\r" in shown) == terminal


@pytest.mark.parametrize("terminal", [False, True])
def test_quick_steps_show_nothing(terminal, monkeypatch, capsys):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: terminal)
    monkeypatch.setattr(console, "QUICK_SECONDS", 3600)
    with console.steps("Fitting", 1) as begin:
        begin("only")
    assert capsys.readouterr().err == ""
