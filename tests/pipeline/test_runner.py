"""Whole runs on toy texts, through the command line's entry point."""

import csv
import json
import shutil
from collections import Counter
from dataclasses import replace

import pytest

from tests.tiny_run import attack_rows, results, write_config
from tests.wandb_records import recorded_runs
from treated import Guard
from treated.cli import main
from treated.data.downloads import DownloadError
from treated.detectors.registry import detector_class
from treated.pipeline import steps
from treated.pipeline.config import load_config
from treated.pipeline.plan import make_plan
from treated.pipeline.provenance import source_commit
from treated.report.run_folder import read_run

DESIGN_COLUMNS = (
    "attack goal detector sampled successes attack_success p q tpr fpr fpr_clean f1 auroc "
    "increased_acc clean_acc detecting_acc"
)
METHODS = ["treated", "stm", "confidence", "fgws"]
SETTINGS = [
    f"detect.methods={','.join(METHODS)}",
    "detect.lexicons=wordnet",
    "detect.tuning_recipe=deepwordbug",
    "detect.tuning_examples=10",
    "wandb.upload=examples,guard",
]


@pytest.fixture(scope="module")
def finished(toy_files, tmp_path_factory):
    folder = tmp_path_factory.mktemp("finished")
    config = write_config(folder, toy_files)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TREATED_CACHE", str(folder / "cache"))
        assert main(["run", config, *SETTINGS, f"out={folder / 'out'}"]) == 0
    return folder


@pytest.fixture
def again(finished, tmp_path, monkeypatch):
    """Runs a command on a copy of the finished run's cache; returns the stages that it built."""
    cache = shutil.copytree(finished / "cache", tmp_path / "cache")
    monkeypatch.setenv("TREATED_CACHE", str(cache))

    def run(command, *overrides):
        before = set(cache.glob("stages/*/*/"))
        config = str(finished / "out" / "config.yaml")
        assert (
            main([command, config, f"out={tmp_path / 'out'}", "wandb.mode=disabled", *overrides])
            == 0
        )
        return Counter(path.parent.name for path in set(cache.glob("stages/*/*/")) - before)

    return run


def read_results(out):
    with open(out / "results.csv", encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))


def test_without_tuning_examples_a_rival_is_fitted_without_attacks(again, tmp_path):
    built = again("eval", "detect.methods=fgws", "detect.guard=fgws", "detect.tuning_examples=0")
    assert not built["attack"]
    assert read_results(tmp_path / "out")[0]["variant"].endswith("delta not tuned")


@pytest.fixture
def without_wordnet(monkeypatch):
    def offline(source, path):
        raise DownloadError("no network")

    monkeypatch.setattr("treated.data.resources.download", offline)
    monkeypatch.setattr("treated.data.resources.wordnet_folder", lambda: None)
    monkeypatch.setattr("treated.data.resources._find", lambda resource: None)
    return ["detect.lexicons=[]", "detect.tuning_recipe=pwws"]


def test_rde_and_gradmask_run_untuned_where_pwws_cannot(again, without_wordnet, tmp_path):
    again("fetch", "detect.methods=rde,gradmask", *without_wordnet)
    assert not again("eval", "detect.methods=rde,gradmask", *without_wordnet)["attack"]
    run = read_run(tmp_path / "out")
    assert [row.detector for row in run.rows] == ["rde", "gradmask"]
    assert "authors' settings: rde, gradmask" in run.notes[-1] and "WordNet" in run.notes[-1]
    assert run.config["detect"]["tuning_examples"] == 0


@pytest.mark.parametrize(("examples", "message"), [(10, "WordNet"), (0, "tuning_examples")])
def test_wdr_without_attacks_is_refused_before_any_work(
    toy_files, without_wordnet, tmp_path, capsys, examples, message
):
    settings = ["detect.methods=rde,wdr", f"detect.tuning_examples={examples}", *without_wordnet]
    assert main(["run", write_config(tmp_path, toy_files), *settings, f"out={tmp_path}/out"]) == 2
    assert message in capsys.readouterr().err
    assert not (tmp_path / "out").exists()


def test_a_rival_is_untuned_if_no_validation_text_has_a_protected_label(toy_files, tmp_path):
    plan = make_plan(load_config(write_config(tmp_path, toy_files), ["protect=positive"]))
    held_out = [example for example in plan.held_out if example.label not in plan.protected]
    assert steps._tuning_pairs(None, replace(plan, held_out=held_out), None) == []


def test_the_results_record_the_commit_and_each_detectors_version(finished):
    provenance = read_run(finished / "out").provenance
    assert provenance["commit"] == source_commit()
    assert provenance["detectors"] == {name: detector_class(name).version for name in METHODS}


def test_the_results_agree_with_the_attack_file_and_the_deployed_guard(finished):
    out = finished / "out"
    table = read_results(out)
    assert list(table[0])[:16] == DESIGN_COLUMNS.split()
    assert [row["detector"] for row in table] == METHODS

    rows = attack_rows(out)["deepwordbug-flip.jsonl"]
    successes = [row for row in rows if row["outcome"] == "success"]
    guard = Guard.load(out / "guard")
    fooled = guard([row["perturbed"] for row in successes])
    assert successes
    assert all(v.label != row["label"] for v, row in zip(fooled, successes, strict=True))
    scored = table[METHODS.index("confidence")]
    assert (int(scored["sampled"]), int(scored["successes"])) == (11, len(successes))
    assert float(scored["tpr"]) == pytest.approx(
        sum(v.flagged for v in fooled) / len(fooled), abs=1e-4
    )
    assert "WordNet" in table[METHODS.index("fgws")]["variant"]


def test_wandb_recorded_the_whole_run(finished):
    (run,) = recorded_runs(finished / "out")
    table = read_results(finished / "out")
    assert (run.job_type, run.exit_code, run.config["model.filters"]) == ("run", 0, 16)
    for model in ("victim", "stm"):
        assert sum(f"{model}/validation/accuracy" in point for point in run.history) == 3
        assert any(f"{model}/train/loss" in point for point in run.history)
    for row in table:
        logged = run.summary[f"test/deepwordbug/flip/{row['detector']}/f1"]
        assert logged == pytest.approx(float(row["f1"]), abs=1e-4)
    assert [row["detector"] for row in run.table("results")] == METHODS
    by_class = [row for row in run.table("classes") if row["detector"] == "confidence"]
    assert sum(row["successes"] for row in by_class) == int(table[0]["successes"])
    for row in by_class:
        name = f"test/deepwordbug/flip/confidence/class/{row['label']}/clean_acc"
        assert run.summary[name] == row["clean_acc"]
    assert len(run.table("examples")) == int(table[0]["successes"])
    assert any(name.startswith("figures/") for name in run.summary)
    assert "classifier/weights.safetensors" in run.artifacts[f"guard-{run.id}"]


def test_the_saved_config_repeats_the_run_from_the_cache(again, finished, tmp_path):
    assert again("eval") == {}
    assert results(tmp_path / "out") == results(finished / "out")


def test_eval_after_attack_repeats_nothing(again):
    assert again("train", "seed=1") == {"victim": 1, "stm": 1, "predictions": 1}
    assert again("attack", "seed=1") == {"attack": 1}
    # The one attack is that on the validation texts, which tunes FGWS.
    assert again("eval", "seed=1") == {"attack": 1, "detector": 4, "threshold": 2, "scores": 8}


@pytest.mark.parametrize(
    ("override", "built"),
    [
        ("attack.workers=2", {}),
        ("model.units=5", {}),
        ("attack.examples=21", {"attack": 1, "scores": 4}),
        ("detect.fpr=0.2", {"detector": 1, "threshold": 2, "scores": 4}),
    ],
)
def test_a_changed_setting_repeats_only_what_depends_on_it(again, override, built):
    assert again("eval", override) == built


def test_another_decomposition_trains_the_victim_but_not_stm(again):
    assert again("train", "model.decomposition=mask") == {"victim": 1, "predictions": 1}


def test_an_edited_file_is_noticed_and_a_moved_one_is_not(again, toy_files, tmp_path):
    copy = shutil.copy(toy_files / "train.csv", tmp_path / "train.csv")
    assert again("train", f"data.train={copy}") == {}
    copy.write_text(copy.read_text().replace("film", "picture"))
    assert again("train", f"data.train={copy}") == {"victim": 1, "stm": 1, "predictions": 1}


def test_an_adaptive_attack_faces_each_detector(again, tmp_path):
    again(
        "eval",
        "attack.goals=flip,adaptive",
        "detect.methods=treated,confidence",
        "attack.examples=4",
    )
    assert set(attack_rows(tmp_path / "out")) == {
        "deepwordbug-flip.jsonl",
        "deepwordbug-adaptive-treated.jsonl",
        "deepwordbug-adaptive-confidence.jsonl",
    }
    adaptive = [row for row in read_results(tmp_path / "out") if row["goal"] == "adaptive"]
    assert [(row["detector"], row["f1"]) for row in adaptive] == [
        ("treated", ""),
        ("confidence", ""),
    ]


def test_attacks_from_a_file_are_judged_by_the_current_victim(again, tmp_path):
    good, bad = (
        "The film was great and the plot was superb.",
        "The film was awful and the plot was dull.",
    )
    claims = [(good, bad, "failed"), (good, good, "success"), (bad, bad, "success")]
    lines = [
        {"id": str(index), "label": "positive", "original": original, "perturbed": perturbed}
        | {"outcome": outcome, "queries": 1, "seconds": 0}
        for index, (original, perturbed, outcome) in enumerate(claims)
    ]
    (tmp_path / "theirs.jsonl").write_text("".join(json.dumps(line) + "\n" for line in lines))
    again("eval", f"attack.file={tmp_path / 'theirs.jsonl'}")
    rows = attack_rows(tmp_path / "out")["theirs-flip.jsonl"]
    assert [row["outcome"] for row in rows] == ["success", "failed", "skipped"]
    assert {(r["attack"], r["goal"]) for r in read_results(tmp_path / "out")} == {
        ("theirs", "flip")
    }


def test_a_ready_made_victim_runs_the_detectors_that_need_no_references(
    again, random_roberta, tmp_path
):
    from transformers import AutoModelForSequenceClassification, AutoTokenizer

    victim = tmp_path / "victim"
    AutoModelForSequenceClassification.from_pretrained(
        random_roberta, id2label={0: "POSITIVE", 1: "NEGATIVE"}
    ).save_pretrained(victim)
    AutoTokenizer.from_pretrained(random_roberta).save_pretrained(victim)
    again(
        "run",
        f"model.victim={victim}",
        "attack.examples=2",
        "detect.methods=treated,stm,confidence",
    )
    run = read_run(tmp_path / "out")
    assert (set(run.unavailable), list(run.results["detector"])) == (
        {"treated", "stm"},
        ["confidence"],
    )
    assert Guard.load(tmp_path / "out" / "guard")(["fine"])[0].label in ("POSITIVE", "NEGATIVE")


def test_a_report_compares_runs(finished, tmp_path):
    page = tmp_path / "both.html"
    assert main(["report", str(finished / "out"), str(finished / "out"), "--out", str(page)]) == 0
    assert "deepwordbug" in page.read_text()
