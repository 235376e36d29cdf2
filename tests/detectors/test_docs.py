import re
import sys
from pathlib import Path

import pytest

from tests.detectors.toys import sentiment
from treated import Guard
from treated.detectors import registry

DOCS = Path(__file__).parents[2] / "docs"


def test_the_page_on_adding_a_detector_runs(monkeypatch, request, tmp_path):
    page = (DOCS / "extending.md").read_text()
    module, usage, change = re.findall(r"```python\n(.*?)```", page, re.DOTALL)[:3]
    (tmp_path / "unseen.py").write_text(module)
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    request.addfinalizer(lambda: sys.modules.pop("unseen", None))

    names = {"my_function": sentiment, "clean_texts": [f"a good film {n}" for n in range(50)]}
    exec(usage, names)
    verdicts = names["guard"](["a good film", "a goood flim", ""])
    assert [verdict.score for verdict in verdicts] == pytest.approx([0, 2 / 3, 0])
    assert [verdict.flagged for verdict in verdicts] == [False, True, False]
    assert registry.detector_class("unseen:UnseenWords") is names["UnseenWords"]

    changed = {}
    exec(module.replace("class UnseenWords", "class UnseenWordsV1") + change, changed)
    stored = Guard.load("my-guard", sentiment, detector=changed["UnseenWords"])
    assert stored(["a good film", "a goood flim", ""]) == verdicts
    new = Guard.calibrate(sentiment, names["clean_texts"], detector=changed["UnseenWords"])
    assert new.scores(["a goood flim"]) == pytest.approx([(2 / 3) ** 0.5])


def test_every_detector_has_a_row_in_the_manual():
    rows = re.findall(r"^\| `([\w-]+)` \|", (DOCS / "detectors.md").read_text(), re.MULTILINE)
    assert set(rows) >= set(registry.NAMES)
