"""Several CPU ranks over gloo."""

import os
import re
import socket
import sys

import numpy as np
import pytest
import torch

from tests.tiny_run import finish, start, write_config
from tests.wandb_records import recorded_runs
from treated.classifiers.loading import load_classifier
from treated.cli import main
from treated.errors import UserError
from treated.pipeline.config import load_config
from treated.pipeline.plan import make_plan
from treated.pipeline.stages.cache import StageCache
from treated.pipeline.stages.training import training_settings, training_stage
from treated.training.job import read_history
from treated.training.ranks import Launch, detect_launch, run_once


def trained(config, settings):
    """The stage of each model, which is trained now unless it is cached, and the splits."""
    plan, cache = make_plan(load_config(config, settings)), StageCache()
    stages = {
        name: training_stage(
            cache,
            plan.splits,
            *training_settings(plan.config, stm=name == "stm"),
            stm=name == "stm",
            trainer_options=plan.config.trainer,
            accelerator="cpu",
            on_point=lambda point: None,
        )
        for name in (["victim", "stm"] if "ensemble" in plan.needs else ["victim"])
    }
    return stages, plan.splits


def assert_validated_as_by_one_process(folder, examples):
    """The last logged figures are those of the saved weights, on each row exactly once."""
    assert len(examples) % 2 == 1
    logged = [point for point in read_history(folder) if "validation/loss" in point][-1]
    prediction = load_classifier(folder).predict([example.text for example in examples])
    labels = np.array([example.label for example in examples])
    victim, references = prediction
    votes = references.argmax(-1)
    expected = {
        "accuracy": np.mean(victim.argmax(1) == labels),
        "reference_accuracy": np.mean(votes == labels[:, None]),
        "agreement": np.mean((votes == votes[:, :1]).all(1)),
        "loss": -np.log(references[np.arange(len(labels)), :, labels]).mean(),
    }
    assert {name: logged[f"validation/{name}"] for name in expected} == pytest.approx(
        expected, rel=1e-4
    )
    return logged


@pytest.mark.slow
def test_two_ranks_make_one_run_of_the_cnn_and_stm(tmp_path, toy_files, capfd):
    config = write_config(tmp_path, toy_files)
    settings = [
        *("trainer.max_epochs=2", "train.patience=null", "model.dropout=0", "seed=3"),
        *("model.references=4", "train.batch_size=23", "detect.methods=treated,stm"),
    ]
    ranks = ["trainer.devices=2", "trainer.logger=[CSVLogger,WandbLogger]"]
    assert main(["run", config, f"out={tmp_path}", *ranks, *settings]) == 0

    output = capfd.readouterr()
    assert output.out.count("Results of") == 1
    assert not re.search(r"\wWarning", output.err)  # none from a library
    (run,) = recorded_runs(tmp_path)
    assert len(list(tmp_path.glob("lightning/*/lightning_logs/*/metrics.csv"))) == 2
    assert (run.config["trainer.devices"], run.exit_code) == (2, 0)
    two, splits = trained(config, [*settings, "trainer.devices=2"])
    one, _ = trained(config, [*settings, "trainer.accumulate_grad_batches=2"])
    texts = [example.text for example in splits.test]
    for name in ("victim", "stm"):
        assert two[name].reused
        logged = assert_validated_as_by_one_process(two[name].path, splits.validation)
        assert run.summary[f"{name}/validation/loss"] == logged["validation/loss"]
        # This holds only if the second rank had every override, and trained on the other batches.
        distributed, single = (load_classifier(run[name].path)(texts) for run in (two, one))
        np.testing.assert_allclose(distributed, single, atol=1e-4)


@pytest.mark.slow
def test_a_script_under_torchrun_runs_once_and_gives_each_process_the_results(tmp_path, toy_files):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2"]
    torchrun += [f"--master-port={port}", "--no-python", sys.executable, "-c"]
    script = "import sys, treated; print('Rows:', len(treated.run(*sys.argv[1:]).results))"
    settings = [f"out={tmp_path}", "trainer.devices=2", "seed=4", "wandb.mode=disabled"]
    output = finish(start(script, write_config(tmp_path, toy_files), *settings, program=torchrun))
    assert output.count("The victim's accuracy") == 1
    assert output.count("Rows:") == 2


@pytest.mark.slow
def test_two_ranks_train_roberta(train_tiny, random_roberta, toy_splits):
    folder = train_tiny(
        "roberta",
        recipe={"pretrained": str(random_roberta), "learning_rate": 0.003, "batch_size": 30},
        trainer={"devices": 2, "max_epochs": 2},
        decomposition="additive",
    )
    # With 61 rows in batches of 30, the first rank has a batch more than the second.
    assert_validated_as_by_one_process(folder, toy_splits.validation)


@pytest.mark.slow
def test_two_nodes_train_the_lstm_and_only_the_first_reports(tmp_path, toy_files, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as free:
        monkeypatch.setenv("MASTER_PORT", str(free.getsockname()[1]))
    monkeypatch.setenv("MASTER_ADDR", "127.0.0.1")
    monkeypatch.setenv("NODE_RANK", "0")
    config = write_config(tmp_path, toy_files)
    settings = ["model.network=lstm", "model.units=8", "trainer.num_nodes=2", "train.patience=null"]
    second = start("train", config, f"out={tmp_path / 'second'}", *settings, NODE_RANK=1)
    assert main(["train", config, f"out={tmp_path / 'first'}", *settings]) == 0
    assert "accuracy" not in finish(second)

    assert len(recorded_runs(tmp_path)) == 1
    assert not (tmp_path / "second").exists()
    stages, splits = trained(config, settings)
    assert_validated_as_by_one_process(stages["victim"].path, splits.validation)


@pytest.mark.parametrize("stm", [False, True])
@pytest.mark.parametrize("network", ["cnn", "lstm", "roberta"])
def test_mixed_precision_trains_weights_that_are_saved_in_full(
    train_tiny, random_roberta, network, stm
):
    roberta = network == "roberta"
    folder = train_tiny(
        network,
        stm=stm,
        recipe={"pretrained": str(random_roberta)} if roberta else None,
        trainer={"precision": "bf16-mixed", "max_epochs": 1, "limit_train_batches": 2},
        decomposition="additive" if roberta else "split",
    )
    assert 0 < read_history(folder)[-1]["validation/loss"] < 1
    assert {weight.dtype for weight in load_classifier(folder).network.parameters()} == {
        torch.float32
    }


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"num_nodes": 2}, "started once a node"),
        ({"devices": 62}, "as many validation texts"),
        ({"strategy": "fsdp"}, "use auto or ddp"),
    ],
)
def test_layouts_that_would_hang_are_refused(train_tiny, options, message):
    with pytest.raises(UserError, match=message):
        train_tiny("cnn", trainer=options)


def test_one_process_ignores_the_slurm_job_around_it(train_tiny, monkeypatch):
    for name, value in {"NTASKS": 4, "STEP_NUM_TASKS": 4, "PROCID": 3, "JOB_ID": 7}.items():
        monkeypatch.setenv(f"SLURM_{name}", str(value))
    folder = run_once({}, lambda: train_tiny("cnn", trainer={"max_epochs": 1}))
    assert read_history(folder)[-1]["validation/accuracy"] > 0.5


MASTER = {"MASTER_ADDR": "node1", "MASTER_PORT": "29500"}
SBATCH = {"SLURM_NTASKS": "4", "SLURM_PROCID": "3", "SLURM_JOB_ID": "7"}
SRUN = SBATCH | {"SLURM_STEP_NUM_TASKS": "4", "SLURM_STEP_NODELIST": "n[05-06,09],big1"}


@pytest.mark.parametrize(
    ("environment", "launch"),
    [
        ({}, Launch()),
        (SBATCH, Launch()),
        (SRUN, Launch(3, 4, "n05", 20049)),
        (MASTER | {"RANK": "2", "WORLD_SIZE": "4"}, Launch(2, 4, "node1", 29500)),
        (MASTER | {"NODE_RANK": "1"}, Launch(1, 2, "node1", 29500)),
    ],
)
def test_launchers_are_recognised(monkeypatch, environment, launch):
    monkeypatch.setattr(os, "environ", dict(environment))
    assert detect_launch(nodes=2) == launch
