import csv
import json
from collections import Counter

import pytest

from treated.data.attack_files import NO_LABEL, AttackRow, import_attack_file, read_attack_rows
from treated.data.datasets import load_splits
from treated.errors import UserError

LABELS = ("negative", "positive")
ROW = AttackRow("test-7", "positive", "a [[fine]] film", "a [[fine]] flick", "success", 12, 0.5)


def textattack_log(folder, *rows):
    header = ["original_text", "perturbed_text", "ground_truth_output", "result_type"]
    with (folder / "log.csv").open("w", newline="") as file:
        writer = csv.writer(file, quoting=csv.QUOTE_NONNUMERIC)
        writer.writerow([*header, "original_output", "num_queries"])
        writer.writerows([*row, 0.0, 41.0] for row in rows)
    return folder / "log.csv"


def own_file(folder, *changes):
    lines = (json.dumps(json.loads(ROW.to_line()) | change) + "\n" for change in changes)
    (folder / "a.jsonl").write_text("".join(lines))
    return folder / "a.jsonl"


def test_a_textattack_log(tmp_path):
    path = textattack_log(
        tmp_path,
        ("a [[fine]] film", "a [[ok]] film", 1.0, "Successful"),
        ("[[bad]]", "[[poor]]", 0.0, "FAILED"),
        ("so so", "so so", 1.0, "Skipped"),
    )
    assert import_attack_file(path, LABELS) == [
        AttackRow("1", "positive", "a fine film", "a ok film", "success", 41, 0.0),
        AttackRow("2", "negative", "bad", "poor", "failed", 41, 0.0),
        AttackRow("3", "positive", "so so", "so so", "skipped", 41, 0.0),
    ]


@pytest.mark.parametrize(
    ("logged", "restored"),
    [
        (("[[a]]<SPLIT>b", "[[c]]<SPLIT>b"), ("a\nb", "c\nb")),
        (("[[[good]]] one", "[[[fine]]] one"), ("[good] one", "[fine] one")),
        (("[[great]] film", "[[gr]] [[eat]] film"), ("great film", "gr eat film")),
        (("[[great]] film", "[[gr eat]] film"), ("great film", "gr eat film")),
        (
            ("see [[Wiki]] [[now]]", "see [[Wiki]] [[today]]"),
            ("see [[Wiki]] now", "see [[Wiki]] today"),
        ),
        (("[[ab]] c [[Wiki]]", "[[a]] [[b]] c [[Wiki]]"), ("ab c [[Wiki]]", "a b c [[Wiki]]")),
        (("[[good]] or [[fine]]", "[[fine]] or [[good]]"), ("good or fine", "fine or good")),
    ],
)
def test_only_the_logs_own_marks_are_removed(tmp_path, logged, restored):
    [row] = import_attack_file(textattack_log(tmp_path, (*logged, 1, "Successful")), LABELS)
    assert (row.original, row.perturbed) == restored


STYLES = {
    "plain": "{}",
    "file": "[[{}]]",
    "html": "<font color = green>{}</font>",
    "ansi": "\x1b[38:5:208m{}\x1b[0m",
}


@pytest.mark.parametrize("style", STYLES)
def test_every_colour_style_in_both_logs(tmp_path, style):
    mark = STYLES[style].format
    results = [
        (f"{mark('Positive (98%)')} --> {mark('Negative (51%)')}", f"a\n\n{mark('fine')} <b>day"),
        (f"{mark('Negative (70%)')} --> {mark('[FAILED]')}", "so dull"),
        (f"{mark('Negative (60%)')} --> {mark('[SKIPPED]')}", "not bad"),
    ]
    changed = f"a\n\n{mark('okay')} <b>day"
    blocks = [
        f"{'-' * 45} Result {n} {'-' * 45}\n{line}\n\n{text}\n" + (f"\n{changed}\n" * (n == 1))
        for n, (line, text) in enumerate(results, 1)
    ]
    (tmp_path / "log.txt").write_text("".join(blocks) + "Number of successful attacks: 1\n")
    table = textattack_log(
        tmp_path,
        (*(text.replace("\n", "<SPLIT>") for text in (results[0][1], changed)), 1, "Successful"),
        ("so dull", "so dull", 0, "Failed"),
        ("not bad", "not bad", 1, "Skipped"),
    )
    for path in (tmp_path / "log.txt", table):
        rows = import_attack_file(path, LABELS)
        assert [(row.original, row.perturbed, row.label, row.outcome) for row in rows] == [
            ("a\n\nfine <b>day", "a\n\nokay <b>day", "positive", "success"),
            ("so dull", "so dull", "negative", "failed"),
            ("not bad", "not bad", "positive", "skipped"),
        ]
    assert len(import_attack_file(tmp_path / "log.txt", [*LABELS, "neutral"])) == 2


@pytest.mark.parametrize(
    ("content", "columns", "label"),
    [
        ("original,perturbed,label\nso [[bad]],so b4d,negative\n", {}, "negative"),
        (
            "before,after,outcome\nso [[bad]],so b4d,?\n",
            {"original_column": "before", "perturbed_column": "after"},
            NO_LABEL,
        ),
        (
            "0,so [[bad]],so b4d\n",
            {"original_column": 2, "perturbed_column": 3, "label_column": 1},
            "negative",
        ),
    ],
)
def test_any_table_of_pairs(tmp_path, content, columns, label):
    (tmp_path / "pairs.csv").write_text(content)
    [row] = import_attack_file(tmp_path / "pairs.csv", LABELS, **columns)
    assert (row.original, row.perturbed, row.label) == ("so [[bad]]", "so b4d", label)


def test_our_own_file_is_unchanged_but_for_the_victims_label_names(tmp_path):
    path = own_file(tmp_path, {})
    assert read_attack_rows(path) == [ROW]
    [row] = import_attack_file(path, ["POSITIVE", "NEGATIVE"])
    assert (row.id, row.label, row.original) == (ROW.id, "POSITIVE", ROW.original)


def test_repeated_ids_are_replaced(tmp_path, caplog):
    assert [row.id for row in import_attack_file(own_file(tmp_path, {}, {}), LABELS)] == ["1", "2"]
    assert "ids are not unique" in caplog.text


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format": 2}, "row 2: attack format 2 is newer"),
        ({"outcome": "won"}, "row 2: the outcome 'won' is none of"),
        ({"perturbed": None}, "row 2: the perturbed text is not a string"),
        ({"queries": "many"}, "row 2: queries must be a number"),
        ({"label": "neutral"}, "labels that the classifier lacks: 'neutral'"),
    ],
)
def test_bad_rows(tmp_path, change, message):
    with pytest.raises(UserError, match=message):
        import_attack_file(own_file(tmp_path, {"id": "a"}, change), LABELS)


def test_files_that_hold_no_usable_attacks(tmp_path):
    pair = "[[[[Premise]]]]: a<SPLIT>[[[[Hypothesis]]]]: b"
    with pytest.raises(UserError, match="row 2: this attack is on a pair of texts"):
        import_attack_file(textattack_log(tmp_path, (pair, pair, 0, "Failed")), LABELS)
    with pytest.raises(UserError, match="there are no attacks"):
        import_attack_file(textattack_log(tmp_path), LABELS)
    (tmp_path / "texts.csv").write_text("text,label\na,1\n")
    with pytest.raises(UserError, match="no original column among 'text', 'label'"):
        import_attack_file(tmp_path / "texts.csv", LABELS)
    with pytest.raises(UserError, match="no such file"):
        import_attack_file(tmp_path / "nowhere.csv", LABELS)


def test_a_real_log_gives_back_the_sst2_sentences(shared_data):
    rows = import_attack_file(shared_data / "attacks/bert-base-uncased-sst2_pwws.csv", LABELS)
    assert Counter(row.outcome for row in rows) == {"success": 698, "failed": 108, "skipped": 66}
    sentences = {(e.text, LABELS[e.label]) for e in load_splits(name="sst2", seed=0).test}
    assert {(row.original, row.label) for row in rows} == sentences
    assert not any("[[" in row.perturbed for row in rows)
