import os
import re
import shlex
import signal
import threading
import time
from pathlib import Path

import pytest

from tests.tiny_run import attack_rows, results, wait_for, write_config
from tests.wandb_records import recorded_runs
from treated.cli import main


@pytest.fixture(autouse=True)
def no_slurm(monkeypatch, tmp_path):
    (tmp_path / "bin").mkdir()
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))


def scripts(capsys, *arguments):
    """Each printed script's sbatch options, by step."""
    assert main(["submit", *arguments, "--dry-run"]) == 0
    parts = re.split(r"# ----- (\S+) -----\n", capsys.readouterr().out)[1:]
    return {
        step: dict(
            shlex.split(line)[1].removeprefix("--").partition("=")[::2]
            for line in script.splitlines()
            if line.startswith("#SBATCH")
        )
        for step, script in zip(parts[::2], parts[1::2], strict=True)
    }


def test_a_dry_run_prints_the_chain_and_writes_nothing(tmp_path, capsys):
    out = tmp_path / "it's $(here)"
    train, attack, evaluation = scripts(
        capsys,
        *("sst2-roberta", f"out={out}", "trainer.devices=4", "trainer.num_nodes=2"),
        *("cluster.partition=gpu", "cluster.eval.partition=short", "cluster.train.memory_gb=1.5"),
        *("cluster.shards=8", "cluster.max_parallel_shards=2", "cluster.sbatch.mail-type=FAIL"),
    ).values()
    wanted = {"nodes": "2", "gpus-per-node": "4", "cpus-per-task": "8", "mem": "1536M"}
    assert wanted.items() <= train.items()
    assert "dependency" not in train
    assert (attack["array"], attack["gpus-per-node"], attack["nodes"]) == ("0-7%2", "1", "1")
    assert attack["dependency"] == "afterok:TRAIN_JOB_ID"
    assert evaluation["dependency"] == "afterok:ATTACK_JOB_ID"
    assert attack["kill-on-invalid-dep"] == evaluation["kill-on-invalid-dep"] == "yes"
    assert [job["partition"] for job in (train, attack, evaluation)] == ["gpu", "gpu", "short"]
    for job in (train, attack, evaluation):
        assert (job["requeue"], job["signal"], job["mail-type"]) == ("", "USR2@90", "FAIL")
        assert Path(job["output"]).is_relative_to(out)
    assert not out.exists()


@pytest.mark.parametrize(
    ("settings", "gpus"),
    [
        (["cluster.partition=big"], ["1", None, None]),  # a WordCNN is attacked faster on the CPU
        (["cluster.partition=big", "device=cpu"], [None, None, None]),
        (["cluster.partition=big", "cluster.attack.gpus=2"], ["1", "2", None]),
        (["device=cuda"], ["1", "1", "1"]),
        ([], [None, None, None]),
    ],
)
def test_gpus_are_asked_for_where_they_exist_and_help(tmp_path, capsys, settings, gpus):
    sinfo = tmp_path / "bin" / "sinfo"
    sinfo.write_text("#!/bin/sh\necho 'main* (null)'; echo 'big gpu:a100:4'\n")
    sinfo.chmod(0o755)
    assert [job.get("gpus-per-node") for job in scripts(capsys, "demo", *settings).values()] == gpus


def test_each_seed_has_a_chain_and_the_summary_waits_for_them_all(tmp_path, capsys):
    jobs = scripts(capsys, "sst2-roberta", "seed=0,5", f"out={tmp_path / 'out'}")
    steps = [f"seed-{seed}-{step}" for seed in (0, 5) for step in ("train", "attack", "eval")]
    assert list(jobs) == [*steps, "summary"]
    assert "dependency" not in jobs["seed-5-train"]
    assert jobs["seed-5-attack"]["dependency"] == "afterok:SEED_5_TRAIN_JOB_ID"
    assert Path(jobs["seed-5-eval"]["output"]).is_relative_to(tmp_path / "out/seed-5")
    assert jobs["summary"]["dependency"] == "afterok:SEED_0_EVAL_JOB_ID:SEED_5_EVAL_JOB_ID"
    assert "gpus-per-node" in jobs["seed-0-eval"] and "gpus-per-node" not in jobs["summary"]
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("refused", [None, 7])
def test_the_seeds_are_queued_together_or_not_at_all(tmp_path, toy_files, capsys, refused):
    programs = {
        "sinfo": "",
        "srun": "",
        "scancel": f'echo "$@" > {tmp_path}/cancelled',
        "sbatch": f"read id < {tmp_path}/id; id=$((id + 1)); echo $id > {tmp_path}/id\n"
        f'[ $id != {refused} ] && echo "Submitted batch job $id"',
    }
    for name, script in programs.items():
        (tmp_path / "bin" / name).write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / "bin" / name).chmod(0o755)
    (tmp_path / "id").write_text("0\n")
    out = tmp_path / "out"
    status = main(["submit", write_config(tmp_path, toy_files), f"out={out}", "seed=0,1"])
    if refused:
        assert status == 2 and "refused the summary job" in capsys.readouterr().err
        assert (tmp_path / "cancelled").read_text() == "1 2 3 4 5 6\n"
    else:
        (script,) = out.glob("jobs/*/7_submission.sh")
        assert status == 0 and "--dependency=afterok:3:6" in script.read_text()


def test_attacks_made_elsewhere_need_no_array(capsys):
    jobs = scripts(capsys, "demo", "attack.file=theirs.csv")
    assert list(jobs) == ["train", "eval"]
    assert jobs["eval"]["dependency"] == "afterok:TRAIN_JOB_ID"


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ([], "There is no Slurm here.*cluster.executor=local"),
        (["cluster.executor=slrum"], "'slurm' or 'local'"),
        (["cluster.shards=0"], "cluster.shards: .* equal to 1"),
        (["cluster.train.minutes=1"], "leaves no time to work"),
        (["cluster.account=a\nrm x"], "cluster.account: .* one line"),
        (["cluster.sbatch.dependency=afterok:1"], "set by `treated submit` itself"),
        (["cluster.executor=local", "trainer.num_nodes=2"], "has one node"),
        (["cluster.executor=local", "trainer.max_epoch=2"], "trainer.max_epochs"),
        (["trainer.devices=auto", "--dry-run"], "needs a number of GPUs"),
        (["out=100%j"], "plainer `out`"),
    ],
)
def test_what_cannot_be_submitted_says_why(tmp_path, capsys, settings, message):
    assert main(["submit", "demo", f"out={tmp_path / 'out'}", *settings]) == 2
    assert re.search(message, capsys.readouterr().err)
    assert not (tmp_path / "out").exists()


def warn_the_training_job(cache, out):
    """Pre-empts the job's task as submitit does, once it has finished an epoch."""
    wait_for(lambda: list(cache.glob("stages/victim/*/scratch/last.ckpt")))
    (log,) = out.glob("jobs/*/*_log.out")
    controller = log.name.partition("_")[0]
    task = Path(f"/proc/{controller}/task/{controller}/children").read_text()
    os.kill(int(task), signal.SIGTERM)
    time.sleep(0.2)
    os.kill(int(task), signal.SIGUSR2)


@pytest.mark.slow
def test_the_local_chain_with_a_requeue_equals_a_plain_run(
    tmp_path, toy_files, monkeypatch, capsys
):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    monkeypatch.setenv("TREATED_CACHE", str(cache := tmp_path / "cache"))
    config, out = write_config(tmp_path, toy_files), tmp_path / "submitted"
    settings = ["trainer.max_epochs=8", "train.patience=null", "attack.goals=flip,adaptive"]
    settings += ["detect.methods=confidence", "attack.examples=5"]
    threading.Thread(target=warn_the_training_job, args=(cache, out), daemon=True).start()
    local = ["cluster.executor=local", "cluster.shards=2"]
    assert main(["submit", config, f"out={out}", *local, *settings]) == 0
    assert "Results of submitted" in capsys.readouterr().out

    runs = recorded_runs(out)
    assert [(run.job_type, run.exit_code) for run in runs] == [
        ("train", 1),
        ("train", 0),
        ("eval", 0),
    ]
    assert len({run.id for run in runs}) == 1
    steps = [step for run in runs for step in run.steps]
    assert steps == sorted(set(steps))
    assert runs[-1].summary["test/deepwordbug/flip/confidence/sampled"] == 5
    logs = "".join(path.read_text() for path in out.glob("jobs/*/*_log.out"))
    assert sorted(re.findall(r"Attacking (\d) texts", logs)) == ["2", "2", "3", "3"]

    # Only the weights are kept, so the plain run attacks and scores for itself.
    for stage in {"attack", "scores"}:
        (cache / "stages" / stage).rename(tmp_path / stage)
    assert main(["run", config, f"out={tmp_path / 'plain'}", *settings]) == 0
    assert len(attack_rows(out)) == 2
    assert attack_rows(out) == attack_rows(tmp_path / "plain")
    assert results(out) == results(tmp_path / "plain")


@pytest.mark.slow
def test_a_failed_local_job_stops_the_chain(tmp_path, toy_files, capsys):
    settings = [f"out={tmp_path}", "cluster.executor=local", "trainer.precision=7"]
    assert main(["submit", write_config(tmp_path, toy_files), *settings]) == 2
    assert re.search(r"The train job .*Lightning refuses", capsys.readouterr().err, re.DOTALL)
    assert len(list(tmp_path.glob("jobs/*/*_log.out"))) == 1
