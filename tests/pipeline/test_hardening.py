"""The defences that change the victim: adversarial training and spelling correction."""

import pickle
from dataclasses import replace

import numpy as np
import pytest

import treated
from tests.conftest import OPINIONS
from tests.tiny_run import write_config
from tests.wandb_records import recorded_runs
from treated import Guard, UserError
from treated.classifiers.spelling import Speller
from treated.cli import main
from treated.data.attack_files import AttackRow
from treated.data.examples import Example
from treated.pipeline import steps
from treated.text import Edit
from treated.training import TextDataModule

TYPOS = ["the film was wondreful and the plot was brillant", "the cast was terible and borring"]
MENDED = ["the film was wonderful and the plot was brilliant", "the cast was terrible and boring"]


def count_words(texts):
    odds = np.array([[sum(w in own for w in t.split()) for own in OPINIONS] for t in texts]) + 0.0
    return np.exp(odds) / np.exp(odds).sum(1, keepdims=True)


@pytest.fixture
def run(tmp_path, toy_files):
    config = write_config(tmp_path, toy_files)
    own = (f"out={tmp_path / 'out'}", "wandb.mode=disabled", "attack.examples=60")
    return lambda *overrides, **objects: treated.run(config, *own, *overrides, **objects)


def test_the_speller_mends_words_and_leaves_the_rest():
    speller = pickle.loads(pickle.dumps(Speller.english()))
    assert speller("Terible, BORRING flim!") == "Terrible, BORING film!"
    kept = "[UNK] @wondreful #borring http://terible/x wouldn't naïve 漢字 qzxjkvwq b4"
    assert speller(kept) == kept


def test_spelling_correction_stops_typos_and_stays_with_the_guard(run, tmp_path):
    plain = run().rows[0]
    done = run("model.spelling=true", "detect.methods=treated,confidence,rde")
    assert done.rows[0].attack_acc.value > plain.attack_acc.value
    assert "model.spelling" in done.unavailable["rde"]
    guard = Guard.load(tmp_path / "out" / "guard")
    assert "corrects spelling" in repr(guard) and "behind a speller" in done.provenance["victim"]
    assert guard.scores(TYPOS).tolist() == guard.scores(MENDED).tolist()
    edits = [Edit(13, 22, "awfull"), Edit(0, 3, "teh")]
    np.testing.assert_allclose(
        guard.classifier.predict_edits(TYPOS[0], edits).probabilities,
        guard.classifier([edit.apply(TYPOS[0]) for edit in edits]),
        atol=1e-5,
    )
    assert main(["export", str(tmp_path / "out" / "guard"), "--out", str(tmp_path / "light")]) == 0
    light = Guard.load(tmp_path / "light")
    np.testing.assert_allclose(light.scores(TYPOS), guard.scores(MENDED), atol=1e-5)


def test_a_functions_guard_keeps_its_speller_and_its_decision(run, tmp_path, toy_splits):
    run("model.spelling=true", "model.decision_threshold=0.9", victim=count_words)
    guard = Guard.load(tmp_path / "out" / "guard", count_words)
    texts = [each.text for each in toy_splits.test]
    again = guard.recalibrate(texts, classifier=count_words)
    anew = Guard.calibrate(guard.classifier, texts, detector="confidence")
    for each in (guard, again, anew):
        (verdict,) = each(TYPOS[:1])
        assert (verdict.label, verdict.confidence) == ("negative", pytest.approx(0.1192, abs=1e-4))


def test_adversarial_training_withstands_its_attack(run):
    attack = "attack.recipes=leet.vowels.all"
    plain = run(attack).rows[-1]
    settings = ("train.adversarial=leet.vowels.all", "train.adversarial_examples=400")
    done = run(attack, *settings)
    assert done.provenance["victim"].endswith(", trained against leet.vowels.all")
    hardened = done.rows[-1]
    assert hardened.attack_acc.value > plain.attack_acc.value + 0.2
    assert hardened.clean_acc.value > 0.9


def test_attacked_copies_do_not_make_a_rare_word_shared(toy_splits):
    secret = [Example(f"own-{n}", f"the zebra {n}", 0) for n in range(2)]
    copies = [replace(each, text=f"{each.text} swapped") for each in [*secret, toy_splits.train[0]]]
    data = TextDataModule(
        replace(toy_splits, train=toy_splits.train + secret, adversarial=(*copies,))
    )
    assert "zebra" not in data.vocabulary.words and "swapped" in data.vocabulary.words
    assert len(data.examples("train")) == len(toy_splits.train) + 5


def test_adversarial_training_needs_a_victim_to_train(run):
    with pytest.raises(UserError, match="needs a victim that the run trains"):
        run("train.adversarial=pwws", victim=count_words)
    with pytest.raises(UserError, match="Did you mean 'pwws'"):
        run("train.adversarial=pws")


def test_adversarial_training_that_would_add_no_text_is_refused(run, monkeypatch):
    skipped = AttackRow("0", 0, "dull", "dull", "skipped", 1, 0)
    monkeypatch.setattr(steps, "_attacked", lambda *given: [skipped])
    with pytest.raises(UserError, match="changed none of 5 texts"):
        run("train.adversarial=deepwordbug", "train.adversarial_examples=5")


def test_the_commands_of_an_experiment_share_a_wandb_group(tmp_path, toy_files, monkeypatch):
    monkeypatch.chdir(tmp_path)
    config, own = write_config(tmp_path, toy_files), "runs/cnn/base"
    for command, out in (("train", own), ("attack", tmp_path / own), ("eval", f"./{own}/")):
        assert main([command, config, f"out={out}"]) == 0
    found = {(each.job_type, each.group) for each in recorded_runs(own)}
    assert found == {(command, "cnn/base") for command in ("train", "attack", "eval")}
