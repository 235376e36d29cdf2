import pytest

from treated import progress


@pytest.mark.parametrize(("seconds", "shown"), [(3600, False), (0, True)])
def test_a_log_gets_progress_only_from_a_long_job(seconds, shown, monkeypatch, capsys):
    monkeypatch.setattr(progress, "LOG_SECONDS", seconds)
    with progress.progress_bar("pwws flip", 2) as bar:
        bar.update()
    assert ("1/2" in capsys.readouterr().err) == shown
