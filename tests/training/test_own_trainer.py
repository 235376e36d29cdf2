"""The public modules, in a Trainer of the user's own."""

import json
import pickle
import re
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
import pytorch_lightning as pl
import torch
from pytorch_lightning.loggers import CSVLogger, WandbLogger

from tests.tiny_run import finish, results, start, write_config
from tests.wandb_records import recorded_runs
from treated import Guard, UserError, run
from treated.training import LSTMModule, RoBERTaModule, STMModule, TextDataModule, WordCNNModule
from treated.training.checkpoints import classifier_from_checkpoint

ROOT = Path(__file__).parents[2]
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "ignore::FutureWarning")


@pytest.fixture
def data(toy_files, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    files = {"test": toy_files / "test.csv", "validation_size": 61, "text_column": "text"}
    return TextDataModule(toy_files / "train.csv", **files, batch_size=16)


def small(data, kind=WordCNNModule, **settings):
    return kind(data.vocabulary, data.labels, embedding_dim=12, **settings)


def quiet_trainer(**options):
    quiet = {"enable_progress_bar": False, "enable_model_summary": False, "logger": False}
    return pl.Trainer(**{"max_epochs": 1, "accelerator": "cpu"} | quiet | options)


@pytest.mark.parametrize(
    ("kind", "network"),
    [
        (WordCNNModule, "cnn"),
        (LSTMModule, "lstm"),
        (RoBERTaModule, "roberta"),
        (STMModule, "cnn"),
        (STMModule, "roberta"),
    ],
)
def test_fit_test_predict_and_a_checkpoint_that_loads_alone(kind, network, data, random_roberta):
    settings = {"network": network} if kind is STMModule else {}
    if network == "roberta":
        settings["pretrained"] = shutil.copytree(random_roberta, "pretrained")
    model = small(data, kind, references=3, **settings)
    trainer = quiet_trainer(logger=CSVLogger("logs"), limit_train_batches=8)
    trainer.fit(model, data)
    (figures,) = trainer.test(model, data, verbose=False)
    probabilities = torch.cat(trainer.predict(model, data))
    trainer.save_checkpoint("mine.ckpt")
    shutil.rmtree("pretrained", ignore_errors=True)

    texts, labels = zip(*[(e.text, e.label) for e in data.splits.test], strict=True)
    loaded = kind.load_from_checkpoint("mine.ckpt", weights_only=True)
    assert loaded.hparams == model.hparams
    for classifier in (loaded.classifier(), classifier_from_checkpoint(Path("mine.ckpt"))):
        victim, references = classifier.predict(texts)
        np.testing.assert_allclose(victim, probabilities, atol=1e-5)
        assert classifier.labels == data.labels
    votes = references.argmax(-1)
    assert figures["test/accuracy"] == pytest.approx(np.mean(victim.argmax(1) == labels))
    assert figures["test/agreement"] == pytest.approx(np.mean((votes == votes[:, :1]).all(1)))
    loss = -np.log(references[np.arange(len(labels)), :, labels]).mean()
    if model.network.architecture.aggregation != "whole":
        assert figures["test/loss"] == pytest.approx(loss, rel=1e-5)
    logged = Path(trainer.logger.log_dir, "hparams.yaml").read_text()
    assert "references: 3" in logged and "vocabulary" not in logged
    quiet_trainer(max_epochs=2, limit_train_batches=8).fit(loaded, data, ckpt_path="mine.ckpt")


def test_a_checkpoint_needs_no_glove(shared_data, data, monkeypatch):
    model = WordCNNModule(data.vocabulary, data.labels, vectors="glove")
    trainer = quiet_trainer(max_steps=1)
    trainer.fit(model, data)
    trainer.save_checkpoint("mine.ckpt")
    monkeypatch.delattr("treated.data.lexicons.glove")
    assert WordCNNModule.load_from_checkpoint("mine.ckpt").hparams.vectors == "glove"


def test_wandb_gets_the_settings_and_the_figures(data, tmp_path):
    import wandb

    quiet_trainer(logger=WandbLogger(save_dir=tmp_path)).fit(small(data, filters=7), data)
    wandb.finish()
    wandb.teardown()
    (run,) = recorded_runs(tmp_path)
    assert run.config["filters"] == 7
    assert 0 <= run.summary["validation/agreement"] <= 1


def test_plain_loaders_work_with_and_without_a_trainer(data):
    loader = data.train_dataloader()
    first, second = ([batch.ids.tolist() for batch in loader] for _ in range(2))
    assert sum(map(len, first)) == len(loader.dataset) == len(data.splits.train)
    assert first != second
    assert sum(len(batch.labels) for batch in data.test_dataloader()) == len(data.splits.test)
    trainer = quiet_trainer()
    trainer.fit(small(data, STMModule), loader, data.val_dataloader())
    assert trainer.global_step == len(first)


def test_each_stm_member_gets_batches_of_its_own(data):
    trainer = quiet_trainer(max_steps=1)
    trainer.fit(small(data, STMModule), data)
    assert len({str(next(iter(loader)).ids) for loader in trainer.train_dataloader}) == 3


def test_data_that_was_numbered_for_another_model_is_refused(data):
    other = TextDataModule(data.splits, vocabulary_size=5)
    model = small(data)
    for name, loader in {
        "test": other.test_dataloader(),
        "predict": other.predict_dataloader(),
    }.items():
        with pytest.raises(UserError, match="another vocabulary"):
            getattr(quiet_trainer(), name)(model, loader)
    with pytest.raises(UserError, match="Pass labels="):
        quiet_trainer().fit(WordCNNModule(data.vocabulary, data.labels[::-1]), data)
    # The data module itself encodes for the module that it is given with.
    right, same = (torch.cat(quiet_trainer().predict(model, each)) for each in (data, other))
    torch.testing.assert_close(right, same)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"filter": 8}, "Did you mean 'filters'"),
        ({"units": 8}, "Unknown cnn argument 'units'"),
        ({"network": "lstm"}, "cannot hold the lstm network"),
        ({"decomposition": "splits"}, "Did you mean 'split'"),
        ({"schedule": "cosine"}, "Unknown schedule"),
        ({"vectors": "glove"}, "GloVe has 300 columns"),
        ({"references": 5}, "does not divide"),
    ],
)
def test_bad_arguments_are_refused(data, settings, message):
    with pytest.raises(UserError, match=message):
        small(data, **settings)


def test_a_module_follows_the_hosts_seed_and_leaves_its_random_state(data):
    def weights(seed):
        state = torch.manual_seed(seed).get_state()
        model = small(data)
        assert torch.equal(torch.get_rng_state(), state)
        return model.network.hidden.weight.tolist()

    assert weights(1) == weights(1) != weights(2)


def test_a_module_gives_a_guard_and_can_still_be_trained_and_pickled(data):
    model = small(data)
    clean = [example.text for example in data.splits.calibration]
    guard = Guard.calibrate(model.classifier(), clean, fpr=0.1, detector="treated-margin")
    assert 0 < sum(verdict.flagged for verdict in guard(clean)) <= len(clean) / 10
    copy = pickle.loads(pickle.dumps(model))
    assert copy.network.training and all(weight.requires_grad for weight in copy.parameters())


@pytest.mark.slow
def test_a_module_and_its_checkpoint_can_be_benchmarked(data, toy_files, tmp_path):
    model, trainer = small(data, learning_rate=0.02), quiet_trainer(max_epochs=2)
    trainer.fit(model, data)
    trainer.save_checkpoint("mine.ckpt")
    config = [write_config(tmp_path, toy_files), "wandb.mode=disabled", "attack.examples=2"]
    run(*config, "out=module", victim=model)
    run(*config, "out=file", "model.victim=mine.ckpt")
    assert results("module") == results("file")
    assert "treated" in results("file")


def test_bad_checkpoints_are_refused(data):
    trainer = quiet_trainer(max_steps=1)
    trainer.fit(small(data), data)
    trainer.save_checkpoint("good.ckpt")
    good = torch.load("good.ckpt")
    ours = good["treated"]
    custom = ours["architecture"] | {"network": "not_imported:Network"}
    Path("cut.ckpt").write_bytes(Path("good.ckpt").read_bytes()[:999])
    Path("text.ckpt").write_text("hello")
    torch.save({"state_dict": {}}, "other.ckpt")
    torch.save(good | {"extra": Path("an object")}, "unsafe.ckpt")
    torch.save(good | {"state_dict": {}}, "empty.ckpt")
    torch.save(good | {"treated": ours | {"format": 99}}, "newer.ckpt")
    torch.save(good | {"treated": ours | {"architecture": custom}}, "custom.ckpt")
    for name, message in {
        "missing": "No such file",
        "cut": "damaged",
        "text": "damaged",
        "other": "not a checkpoint of a module",
        "unsafe": "unsafe",
        "empty": "damaged",
        "newer": "newer version",
        "custom": "never imports code",
    }.items():
        with pytest.raises(UserError, match=message):
            classifier_from_checkpoint(Path(f"{name}.ckpt"))
    with pytest.raises(UserError, match="newer version"):
        WordCNNModule.load_from_checkpoint("newer.ckpt")


@pytest.mark.slow
def test_the_example_script_on_two_ranks_measures_as_one_does(data, toy_files):
    script = [sys.executable, ROOT / "examples" / "lightning_script.py", toy_files / "train.csv"]
    options = ["--devices=2", "--accelerator=cpu", "--epochs=1"]
    output = finish(start(*options, program=script, GLOO_SOCKET_IFNAME="lo", PYTHONPATH=ROOT))
    (printed,) = re.findall(r"\{\"test/.*\}", output)
    model = WordCNNModule.load_from_checkpoint("runs/lightning/model.ckpt")
    (alone,) = quiet_trainer().test(model, TextDataModule(toy_files / "train.csv"), verbose=False)
    assert json.loads(printed) == pytest.approx(alone, rel=1e-5)
    assert Guard.load("runs/lightning/guard")(["a fine film"])[0].label in model.labels


@pytest.mark.slow
def test_the_light_modules_import_no_lightning():
    light = ["checkpoints", "initial_weights", "job", "ranks"]
    imports = "".join(f"import treated.training.{name}; " for name in light)
    check = "import sys; assert 'pytorch_lightning' not in sys.modules"
    finish(start(imports + check, program=[sys.executable, "-c"]))
