"""No change to a check, or to a number in one, may change what a stored guard says."""

import numpy as np
import pytest

from tests.guard.stored_checks import (
    BUNDLES,
    CHECKS,
    STORED,
    all_findings,
    differs,
    expected,
    findings,
    opened,
)
from treated.detectors.combined import detector as combined
from treated.detectors.combined.detector import Combined
from treated.detectors.combined.normalize.passes import PASSES
from treated.detectors.combined.normalize.script import Script
from treated.detectors.combined.readings import READINGS


@pytest.mark.parametrize("check", ["all", *CHECKS])
@pytest.mark.parametrize("name", BUNDLES)
def test_a_stored_check_gives_its_scores_and_repairs(name, check, tmp_path):
    stored = expected(name)
    rows = zip(findings(opened(name, check, tmp_path), stored["texts"]), stored[check], strict=True)
    changed = [
        (text, *row) for text, row in zip(stored["texts"], rows, strict=True) if differs(*row)
    ]
    assert changed == []
    assert any(check in (*reasons, "all") and reasons for _, (*_, reasons, _) in stored[check])


@pytest.mark.parametrize("name", sorted(path.stem for path in STORED.glob("filter-*.zip")))
def test_each_check_of_a_stored_filter_gives_its_scores(name, tmp_path):
    stored = expected(name)
    found = all_findings(opened(name, "all", tmp_path), stored["texts"])
    for text, ((checks, score), rest), ((was, then), before) in zip(
        stored["texts"], found, stored["all"], strict=True
    ):
        assert ([*checks, score], rest) == (pytest.approx([*was, then], 1e-5, 1e-4), before), text


def test_todays_filter_gives_work_to_every_check_reading_and_pass(tmp_path):
    name = f"filter-{Combined.version}"
    detector, texts = opened(name, "all", tmp_path).detector, expected(name)["texts"]
    analyzer = detector.analyzer
    assert [list(detector.checks), list(analyzer.readers), list(analyzer.normalizer.passes)] == [
        [kind.name for kind in combined.CHECKS],
        list(READINGS),
        list(PASSES),
    ], "raise Combined.version, and run: python -m tests.guard.store_version combined"
    analyzed = [each for each in map(analyzer, texts, detector.classifier(texts)) if each.targets]
    script = Script(analyzer.normalizer.lexicon, analyzer.normalizer.parameters.passes)
    busy = dict(zip(detector.checks, np.isfinite(detector.check_scores(texts)).any(1), strict=True))
    for name, read in READINGS.items():
        busy[name] = any(each.rewritten.edits for each in filter(None, map(read, analyzed)))
    for name, edits_of in PASSES.items():
        busy[name] = any(list(edits_of(text.typed, script)) for text in analyzed)
    assert [name for name in busy if not busy[name]] == [], "add a text to `varied_texts`"
