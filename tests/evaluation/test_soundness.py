import pytest

from treated.evaluation.results import Result, from_cells, to_records
from treated.evaluation.soundness import find_warnings, victim_warnings

SOUND = {
    **{"attack": "pwws", "goal": "flip", "detector": "mine", "attacked": 200, "successes": 150},
    **{"budget_rows": 0, "error_rows": 0, "f1": 0.9, "auroc": 0.95, "clean_texts": 1000},
    **{"fpr_clean": 0.1, "target_fpr": 0.1, "references": 3, "distinct_references": 3},
}
ADAPTIVE = {"goal": "adaptive", "f1": None, "auroc": None}


def warnings(*rows):
    return find_warnings(to_records(Result, from_cells(Result, rows)))


@pytest.mark.parametrize(
    ("unsound", "sound", "message"),
    [
        ({"successes": 99}, {"successes": 100}, "uncertain: pwws / flip (99)."),
        ({"successes": 0, "f1": None}, {"successes": 0, **ADAPTIVE}, "Few successful attacks"),
        ({"budget_rows": 11}, {"budget_rows": 10}, "weaker than they are: pwws / flip (11 of 200"),
        ({"budget_rows": 99, **ADAPTIVE}, ADAPTIVE, "pwws / adaptive on mine (99 of 200"),
        ({"error_rows": 1}, {}, "ended in an error"),
        ({"distinct_references": 2}, {}, "mine (2 distinct of 3)"),
        ({"fpr_clean": 0.151}, {"fpr_clean": 0.149}, "mine (15.1% for a target of 10.0%)"),
        ({"fpr_clean": 0.04}, {"fpr_clean": 0.04, "target_fpr": None}, "far from its target"),
        ({"fpr_clean": 0.2}, {"fpr_clean": 0.2, "clean_texts": 20}, "far from its target"),
        ({"f1": 0.66}, {"f1": 2 / 3}, "flagging everything: mine (pwws / flip)."),
    ],
)
def test_each_warning_both_ways(unsound, sound, message):
    (warning,) = warnings(SOUND | unsound)
    assert message in warning
    assert warnings(SOUND | sound) == []


@pytest.mark.parametrize(
    ("flagged", "calibration_texts", "warned"),
    [(0.061, 2500, True), (0.2, 2500, True), (0.057, 2500, False), (0.061, 200, False)],
)
def test_a_broken_bound_is_told_from_the_luck_of_calibration(flagged, calibration_texts, warned):
    row = SOUND | {"target_fpr": 0.05, "fpr_clean": flagged, "clean_texts": 20_000}
    found = find_warnings(to_records(Result, from_cells(Result, [row])), calibration_texts)
    assert [f"mine ({flagged:.1%} for a bound of 5.0%)" in each for each in found] == [
        True
    ] * warned


def test_only_texts_that_can_be_flagged_count_as_evidence_of_a_broken_bound():
    row = SOUND | {"target_fpr": 0.05, "fpr_clean": 0.061, "clean_texts": 20_000}
    rows = to_records(Result, from_cells(Result, [row]))
    assert find_warnings(rows, 2500) and not find_warnings(rows, 250, rows[0].clean_texts // 10)


@pytest.mark.parametrize(
    ("rival", "warned"),
    [
        ({"f1": 0.9, "auroc": 0.95}, True),
        ({"f1": 0.89, "auroc": 0.99}, False),
        ({"f1": 0.99, "auroc": 0.94}, False),
        ({"f1": 0.99, "auroc": 0.99, "attack": "another"}, False),
    ],
)
def test_a_detector_must_beat_confidence_in_f1_or_auroc(rival, warned):
    expected = "No better than the victim's own confidence, in F1 or in AUROC: mine (pwws / flip)."
    assert warnings(SOUND, SOUND | {"detector": "confidence"} | rival) == [expected] * warned


@pytest.mark.parametrize(
    ("auroc", "f1", "target_fpr", "warned"),
    [
        ((0.744, 0.72, 0.77), (0.035, 0.02, 0.05), 0.05, True),
        ((0.744, 0.60, 0.88), (0.0, 0.0, 0.16), 0.05, False),  # 20 successes
        ((0.744, 0.72, 0.77), (0.30, 0.26, 0.34), 0.05, False),  # a weak detector, but a sound one
        ((0.744, 0.72, 0.77), (0.035, 0.02, 0.05), 0.001, False),  # so strict a rate catches little
        ((0.55, 0.52, 0.58), (0.0, 0.0, 0.004), 0.05, False),
        ((0.744, 0.72, 0.77), (0.035, 0.02, 0.05), None, False),  # a vote
    ],
)
def test_an_f1_far_below_what_the_auroc_promises(auroc, f1, target_fpr, warned):
    row = SOUND | {"target_fpr": target_fpr, "fpr_clean": target_fpr}
    for name, values in {"auroc": auroc, "f1": f1}.items():
        row |= dict(zip([name, f"{name}_low", f"{name}_high"], values, strict=True))
    found = [each for each in warnings(row) if "the AUROC promises" in each]
    assert [each.endswith("mine (pwws / flip).") for each in found] == [True] * warned


def test_references_that_differ_under_any_attack_are_not_identical():
    assert warnings(SOUND | {"distinct_references": 1}, SOUND | {"attack": "another"}) == []


def test_many_rows_share_one_short_warning():
    def f1(attack, goal, detector):
        weak = (detector == "a") or (detector in "bc" and goal == "confident")
        return 0.1 if weak or (detector == "d" and attack < 2) else 0.9

    rows = [
        SOUND
        | {"attack": f"attack{attack}", "goal": goal, "detector": detector, "successes": 5}
        | {"f1": f1(attack, goal, detector)}
        for attack in range(6)
        for goal in ("flip", "confident")
        for detector in "abcde"
    ]
    few, weak = warnings(*rows)
    assert few.endswith("attack2 / confident (5); and 6 more.")
    assert weak.endswith(": a (every attack); d (4 of 12 attacks); b, c (every confident attack).")


@pytest.mark.parametrize(
    ("truths", "predicted", "expected"),
    [
        ("hhhs", "hhhs", []),
        ("hhhs", "hhhh", ["no better than the majority class", "never predicts “s” (1 of 4"]),
        ("hhhs", "hhss", ["its accuracy is 75.0%, and always answering “h” scores 75.0%"]),
        ("h" * 80 + "s" * 20, "h" * 99 + "s", ["barely better"]),
        ("h" * 80 + "s" * 20, "h" * 98 + "ss", []),
        ("aabbc", "aabbb", ["never predicts “c”"]),
        ("aabbcdefghi", "aabbaaaaaaa", ["“g” (1 of 11 texts) and 2 more."]),
        ("hh", "hh", ["Every evaluated text is “h”"]),
        ([0, 0, 1], [1, 1, 1], ["no better", "never predicts “0”"]),
        ("", "", []),
    ],
)
def test_a_victim_that_does_not_do_its_task(truths, predicted, expected):
    for warning, part in zip(victim_warnings(truths, predicted), expected, strict=True):
        assert part in warning
