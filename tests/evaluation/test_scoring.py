from dataclasses import replace

import numpy as np
import pytest

from treated.classifiers.base import Classifier, Prediction
from treated.data.attack_files import AttackRow
from treated.data.examples import Example
from treated.detectors.base import Detector, Repair, Suspect
from treated.detectors.registry import detector_class
from treated.errors import UserError
from treated.evaluation.assembly import build_run
from treated.evaluation.attacks import ScoredAttack
from treated.evaluation.results import cells
from treated.evaluation.scoring import Scores, attack_texts, score_texts
from treated.guard import Guard
from treated.report.run_folder import write_run
from treated.text import tokens


class Spelled(Classifier):
    """A text's first three letters are its references' votes. The first one is also the victim's
    label, and the letter after that in the alphabet (a after c) its second choice."""

    labels = ("a", "b", "c")
    reference_count = 3

    def predict(self, texts):
        rows = np.array([np.roll([0.7, 0.2, 0.1], shift) for shift in range(3)])
        references = rows[[[self.labels.index(letter) for letter in text[:3]] for text in texts]]
        return Prediction(references[:, 0], references)


class CountsX(Detector):
    """Suspects every word that starts with x, and always repairs to label a."""

    variant = "a toy"

    def score(self, texts):
        return np.array([float(len(self.repair(text).suspects)) for text in texts])

    def repair(self, text):
        suspects = [Suspect(*token, None) for token in tokens(text) if token.word[0] == "x"]
        return Repair("a", text, tuple(suspects))


GUARDS = {
    "treated": Guard(detector_class("treated")(Spelled()), 0),
    "x": Guard(CountsX(Spelled()), 0.5, 0.1),
}
CLEAN = [
    Example(str(number), text, label)
    for number, (text, label) in enumerate(
        [("aaa", 0), ("bbb x", 1), ("aab", 0), ("bca x", 0), ("ccc", 0)]
    )
]


def attack_row(id, outcome, original="aaa", perturbed="aaa", queries=10):
    return AttackRow(str(id), original[0], original, perturbed, outcome, queries, 0.1)


FLIP = [
    attack_row(0, "success", "aaa one two", "bba xone too"),
    attack_row(1, "success", "aab xylem one", "cca xylem xone"),
    attack_row(2, "success", "bbb one", "aab xone"),
    attack_row(3, "success", "aaa one", "bbb won"),
    attack_row(4, "failed", queries=50),
    attack_row(5, "budget", queries=70),
    attack_row(6, "error", queries=0),
    attack_row(7, "failed"),
    attack_row(8, "skipped", queries=1),
    attack_row(9, "skipped", queries=1),
]


def scored(goal, rows, detectors=tuple(GUARDS), name="pwws"):
    scores = {name: score_texts(GUARDS[name], attack_texts(rows)) for name in detectors}
    return ScoredAttack(name, goal, rows, scores, ["One.", "Two."])


def run_of(*attacks, examples=CLEAN):
    texts = [example.text for example in examples]
    clean = {name: score_texts(guard, texts) for name, guard in GUARDS.items()}
    return build_run(name="toy", examples=examples, clean=clean, attacks=attacks)


def rows_of(run):
    return list(map(cells, run.rows))


def assert_figures(row, **expected):
    assert {name: row[name] for name in expected} == pytest.approx(expected)


def test_a_votes_row_worked_by_hand():
    row, _ = rows_of(run_of(scored("flip", FLIP)))
    assert_figures(row, attack="pwws", goal="flip", detector="treated", stand_ins="One; Two")
    assert_figures(row, sampled=10, attacked=8, successes=4, attack_success=0.5)
    assert_figures(row, budget_rows=1, error_rows=1, mean_queries=170 / 8)
    assert_figures(row, tpr=0.75, fpr=0.25, f1=0.75, auroc=0.75, increased_acc=0.3)
    assert_figures(row, p=0.6, q=0.25, fpr_clean=0.4, clean_acc=0.6, detecting_acc=0.4)
    assert_figures(row, posterior_agree=0.25 / 0.85, posterior_disagree=0.75 / 1.15)
    assert_figures(row, references=3, distinct_references=3, target_fpr=None, variant="")
    assert_figures(row, repaired_acc=2 / 3, runner_up_acc=2 / 3, suspect_recall=None, lost=None)
    assert row["f1_low"] < row["f1"] < row["f1_high"]
    assert row["seconds_per_text"] > 0


def test_repair_figures_worked_by_hand():
    _, row = rows_of(run_of(scored("flip", FLIP)))
    assert_figures(row, p=None, q=None, references=None, target_fpr=0.1, variant="a toy")
    # Three attacks are flagged. They changed 3, 2 and 2 words; "xylem" is blamed but unchanged.
    assert_figures(row, suspect_precision=3 / 4, suspect_recall=3 / 7)
    assert_figures(row, repaired_acc=2 / 3, runner_up_acc=2 / 3)
    # Repair spoils "bbb x" and mends "bca x"; the runner-up only spoils the first.
    assert_figures(row, clean_acc=0.6, repaired_clean_acc=0.6, runner_up_clean_acc=0.4)
    _, row = rows_of(run_of(scored("flip", FLIP[:2])))
    assert_figures(row, repaired_acc=1, runner_up_acc=0.5)


def test_each_class_worked_by_hand():
    a, b, c = map(cells, run_of(scored("flip", FLIP)).class_rows("x"))
    assert_figures(a, label="a", clean_texts=4, correct=2, clean_acc=0.5)
    assert_figures(a, false_alarms=1, fpr_clean=0.25, caught=2, tpr=2 / 3, lost=None)
    assert_figures(a, attacked=7, successes=3, attack_success=3 / 7)
    assert_figures(b, label="b", clean_acc=1, fpr_clean=1, attack_success=1, tpr=1)
    assert b["tpr_low"] < 0.25
    assert_figures(c, clean_texts=0, clean_acc=None, attacked=0, attack_success=None, tpr=None)


@pytest.mark.parametrize("detector", GUARDS)
def test_scores_come_back_from_the_cache_as_they_were(detector):
    scores = score_texts(GUARDS[detector], attack_texts(FLIP))
    assert Scores.from_json(scores.to_json()) == scores


def test_an_attack_without_successes_leaves_its_detection_figures_empty():
    run = run_of(scored("flip", FLIP[4:]))
    for row in rows_of(run):
        assert_figures(row, successes=0, attack_success=0, increased_acc=0, clean_acc=0.6)
        assert_figures(row, **dict.fromkeys(["tpr", "fpr", "f1", "auroc", "q", "repaired_acc"]))
    assert run.examples == []
    row, _ = rows_of(run_of(scored("flip", FLIP[8:])))
    assert_figures(row, attack_success=None, mean_queries=None)


def test_every_way_to_lose_a_text():
    def rows(*outcomes):
        kinds = {"caught": ("success", "aaa", "bbb x"), "missed": ("success", "aaa", "bbb")}
        return [attack_row(id, *kinds.get(how, [how])) for id, how in enumerate(outcomes)]

    flip = rows("missed", "caught", "caught", "budget", "failed", "caught", "skipped", "missed")
    confident = rows("caught", "missed", "caught", "failed", "failed", "caught", "skipped")
    adaptive = rows("failed", "failed", "missed", "failed", "error", "failed", "skipped")
    run = run_of(
        scored("flip", flip),
        scored("confident", confident),
        scored("adaptive", adaptive, ["x"]),
        scored("flip", rows(*["missed"] * 7), name="another"),
    )
    (row,) = (row for row in rows_of(run) if row["goal"] == "adaptive")
    assert_figures(row, detector="x", attack_success=1 / 6, lost=5 / 6, undefended_success=4 / 6)
    assert_figures(row, lost_goals="flip, confident, adaptive", tpr=None, f1=None, auroc=None)
    a, b, _ = (cells(row) for row in run.class_rows("x") if row.goal == "adaptive")
    assert_figures(a, label="a", attacked=6, lost_texts=5, lost=5 / 6, tpr=None)
    assert_figures(b, attacked=0, lost=None)

    run = run_of(scored("flip", flip[:2]), scored("adaptive", adaptive, ["x"]))
    assert_figures(rows_of(run)[-1], lost=3 / 6, undefended_success=None, lost_goals="adaptive")


def test_examples_carry_votes_and_repairs():
    example = run_of(scored("flip", FLIP)).examples[1]
    assert (example["id"], example["label"], example["predicted"]) == ("1", "a", "c")
    assert example["verdicts"]["treated"]["votes"] == ["c", "c", "a"]
    assert example["verdicts"]["x"] == {
        "score": 2,
        "flagged": True,
        "original_flagged": True,
        "votes": None,
        "repaired": "a",
    }


def test_a_costly_detector_may_score_a_prefix_of_the_clean_texts():
    clean = {"x": score_texts(GUARDS["x"], ["aaa", "bbb x"])}
    (row,) = rows_of(build_run(name="toy", examples=CLEAN, clean=clean, attacks=[]))
    assert_figures(row, attack="none", clean_texts=2, clean_acc=1, fpr_clean=0.5)


def test_two_attacks_of_one_name_are_refused():
    attack = scored("flip", FLIP)
    with pytest.raises(UserError, match="both called 'pwws'"):
        run_of(attack, replace(attack, substitutes=[]))


def test_a_large_clean_set_stays_small_on_disk(tmp_path):
    run = run_of(scored("flip", FLIP), examples=CLEAN * 5000)
    write_run(run, tmp_path)
    assert_figures(rows_of(run)[0], clean_texts=25_000, fpr_clean=0.4, p=0.6)
    assert run.scores["clean", "x"].mean() == pytest.approx(0.4, abs=0.002)
    assert sum(file.stat().st_size for file in tmp_path.iterdir()) < 30_000
