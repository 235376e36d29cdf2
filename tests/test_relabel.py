import json
from dataclasses import replace

import numpy as np
import pytest

from experiments import relabel
from experiments.tables import relabel as tables
from tests.report.conftest import LABELS, synthetic_run
from treated import UserError
from treated.data.attack_files import AttackRow
from treated.report.run_folder import write_run

# The judge reads a text's first word. It has the first original wrong, and relabels the second.
PAIRS = [("bad", "bad"), ("good", "bad"), ("good", "good"), ("good", "good")]


def judge(texts):
    return ["positive" if text.startswith("good") else "negative" for text in texts]


def finished(folder, labels=LABELS):
    run = synthetic_run(attacks=[("bae", "flip"), ("genetic", "flip")], successes=len(PAIRS))
    run.scores["original", "bae", "flip", "combined"] = np.array([9.0, 2, 0, 1])
    run.scores["adversarial", "bae", "flip", "combined"] = np.array([-9.0, -1, 3, 4])
    write_run(replace(run, provenance=run.provenance | {"labels": labels}), folder)
    rows = [AttackRow("failed", "positive", "good", "bad", "failed", 1, 0)]
    rows += [
        AttackRow(str(at), "positive", *pair, "success", 1, 0) for at, pair in enumerate(PAIRS)
    ]
    (folder / "attacks").mkdir()
    (folder / "attacks" / "bae-flip.jsonl").write_text("".join(row.to_line() for row in rows))
    return folder


def test_successes_are_split_by_the_judges_label(tmp_path, monkeypatch):
    (record,) = relabel.measure(finished(tmp_path / "run"), judge, most=10)
    assert (record["successes"], record["judged"], record["relabelled"]) == (4, 3, 1)
    aurocs = {group: figures[0] for group, figures in record["auroc"].items()}
    assert aurocs == pytest.approx({"all": 2 / 3, "kept": 1, "relabelled": 0})

    monkeypatch.setattr(tables, "KEPT", tmp_path)
    (tmp_path / "sst2-lstm.json").write_text(json.dumps({"attacks": [record]}))
    assert "| BAE `flip` | 3 of 4, test | 33.3 [" in tables.relabelled()


def test_a_group_without_texts_has_no_auroc(tmp_path):
    (record,) = relabel.measure(finished(tmp_path), judge, most=1)
    assert (record["judged"], set(record["auroc"].values())) == (0, {None})


def test_a_run_with_other_labels_is_refused(tmp_path):
    with pytest.raises(UserError, match="The judge knows"):
        list(relabel.measure(finished(tmp_path, ["ham", "spam"]), judge, most=10))
