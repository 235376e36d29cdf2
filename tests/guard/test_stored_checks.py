"""No change to a check, or to a number in one, may change what a stored guard says."""

import pytest

from tests.guard.stored_checks import BUNDLES, CHECKS, differs, expected, findings, opened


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
