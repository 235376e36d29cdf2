import json
import logging
import os
import shutil
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pandas as pd
import pytest
from matplotlib.figure import Figure

from tests.tiny_run import finish, kill_child, start, write_config
from tests.wandb_records import recorded_runs
from tests.wandb_server import serving_one_run
from treated.cli import main
from treated.errors import UserError
from treated.pipeline.tracking import _DEFAULTS, Tracker, choose_mode, track

ODD_TEXTS = ["007", "NaN", "=1+1", "<script>x</script>", "", "né\u2028e", "half \ud83d"]


@pytest.fixture(autouse=True)
def logged_out(monkeypatch, tmp_path):
    for name in [name for name in os.environ if name.startswith("WANDB_")]:
        monkeypatch.delenv(name)
    for name in ("WANDB_DATA_DIR", "WANDB_CACHE_DIR", "WANDB_CONFIG_DIR"):
        monkeypatch.setenv(name, str(tmp_path / "home"))
    monkeypatch.chdir(tmp_path)  # `wandb sync` leaves a log there
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    monkeypatch.setenv("WANDB_ERROR_REPORTING", "false")
    # The command line, run by an earlier test, may have kept these messages from pytest.
    monkeypatch.setattr(logging.getLogger("treated"), "propagate", True)
    monkeypatch.setattr(logging.getLogger("treated"), "handlers", [])


@pytest.fixture
def refusing_server(monkeypatch):
    class Refuse(BaseHTTPRequestHandler):
        def do_POST(self):
            self.send_error(401)

        def log_message(self, *arguments):
            pass

    with HTTPServer(("127.0.0.1", 0), Refuse) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        monkeypatch.setenv("WANDB_BASE_URL", f"http://127.0.0.1:{server.server_port}")
        yield f"127.0.0.1:{server.server_port}"
        server.shutdown()


def said(caplog):
    return [record.getMessage() for record in caplog.records if record.name.startswith("treated")]


def tracking(folder, **options):
    config = {"seed": 1, "model": {"references": 3}, "attack": {"recipes": ["pwws"]}}
    defaults = {"mode": None, "project": "treated", "group": "demo", "name": "first"}
    return track(command="run", config=config, folder=folder, **defaults | options)


def test_a_command_is_one_quiet_offline_run_with_everything_logged(tmp_path, capfd):
    (tmp_path / "guard").mkdir()
    (tmp_path / "guard" / "guard.json").write_text("{}")
    labels = [0, "positive", 1, 1, 1, 1, 1]
    texts = pd.Series(ODD_TEXTS, dtype=object)
    table = pd.DataFrame({"text": texts, "label": labels, "score": [0.5] + [None] * 6})
    with tracking(tmp_path) as tracker:
        tracker.log_curve({"epoch": 0, "loss": 0.7})
        tracker.log_curve({"epoch": 1, "loss": 0.4})
        tracker.log_metrics({"test/f1": 0.9, "test/q": float("nan"), "test/p": None})
        tracker.log_table("examples", table)
        tracker.log_figures({"roc": Figure(figsize=(1, 1))})
        tracker.log_guard(tmp_path / "guard")

    (run,) = recorded_runs(tmp_path)
    assert run.folder.name.startswith("offline-run")
    assert (run.project, run.group, run.name, run.job_type) == ("treated", "demo", "first", "run")
    assert run.config == {"seed": 1, "model.references": 3, "attack.recipes": ["pwws"]}
    assert run.history[:3] == [
        {"epoch": 0, "loss": 0.7},
        {"epoch": 1, "loss": 0.4},
        {"test/f1": 0.9},
    ]
    assert [row["text"] for row in run.table("examples")] == ODD_TEXTS
    assert [row["label"] for row in run.table("examples")] == labels
    assert [row["score"] for row in run.table("examples")][:2] == [0.5, None]
    image = run.folder / "files" / run.summary["figures/roc"]["path"]
    assert image.read_bytes().startswith(b"\x89PNG")
    assert run.artifacts[f"guard-{run.id}"] == ["guard.json"]
    assert run.exit_code == 0
    assert capfd.readouterr() == ("", "")


def test_successive_commands_stay_apart_unless_they_share_an_id(tmp_path):
    for index, run_id in enumerate([None, None, "fixed", "fixed"]):
        with tracking(tmp_path / str(index), run_id=run_id):
            pass
    ids = [recorded_runs(tmp_path / str(index))[0].id for index in range(4)]
    assert ids[0] != ids[1]
    assert ids[2:] == ["fixed", "fixed"]


def log_a_job(folder, *losses, **options):
    with tracking(folder, run_id="job", **options) as tracker:
        for loss in losses:
            tracker.log_curve({"loss": loss})


def synced(folder):
    """The rows of history that a server holds after the `wandb sync` of docs/clusters.md."""
    from wandb.cli.cli import sync

    flags = ["--append"] if "append" in [option.name for option in sync.params] else []
    starts = [run.folder for run in recorded_runs(folder)]
    with serving_one_run() as server:
        wandb = [sys.executable, "-m", "wandb"]
        finish(start("sync", *flags, *starts, program=wandb, **server.login()))
    return server.history()


def test_offline_jobs_go_on_from_each_others_step_and_sync_as_one_run(tmp_path):
    log_a_job(tmp_path, 9, 8)
    with tracking(tmp_path, run_id="other") as tracker:
        tracker.log_metrics({"f1": 0.5})
    log_a_job(tmp_path, 7)
    log_a_job(tmp_path, 6, 5)
    runs = recorded_runs(tmp_path)
    assert [run.steps for run in runs if run.id == "job"] == [[0, 1], [2], [3, 4]]
    (other,) = [run for run in runs if run.id == "other"]
    assert other.steps == [0]
    shutil.rmtree(other.folder)
    assert [(row["_step"], row["loss"]) for row in synced(tmp_path)] == [
        *enumerate([9, 8, 7, 6, 5])
    ]


def test_a_job_goes_on_after_one_that_was_killed(tmp_path):
    with tracking(tmp_path) as tracker:
        tracker.log_curve({"loss": 9})
        run_id = tracker._run.id
        kill_child("wandb-core")
    with tracking(tmp_path, run_id=run_id) as tracker:
        tracker.log_curve({"loss": 8})
    assert recorded_runs(tmp_path)[-1].steps == [1]


def test_online_and_offline_jobs_share_one_count(tmp_path, monkeypatch, caplog):
    with serving_one_run() as server:
        for name, value in server.login().items():
            monkeypatch.setenv(name, value)
        log_a_job(tmp_path / "elsewhere", 9, 8)
        log_a_job(tmp_path / "out", 7)
        log_a_job(tmp_path / "elsewhere", 6)  # its own count is behind the server's
        log_a_job(tmp_path / "out", 5)
    assert [(row["_step"], row["loss"]) for row in server.history()] == [
        *enumerate([9, 8, 7, 6, 5])
    ]
    log_a_job(tmp_path / "out", 4, mode="offline")
    assert [run.steps for run in recorded_runs(tmp_path) if "offline" in run.folder.name] == [[5]]
    assert [record for record in caplog.records if record.levelno >= logging.WARNING] == []


def test_a_release_of_wandb_that_lacks_a_setting_still_tracks(tmp_path, monkeypatch):
    monkeypatch.setitem(_DEFAULTS, "a_setting_of_a_later_release", 1)
    log_a_job(tmp_path, 9)
    assert [run.history for run in recorded_runs(tmp_path)] == [[{"loss": 9}]]


def test_a_failure_to_start_warns_and_names_its_cause(tmp_path, monkeypatch, caplog):
    monkeypatch.setitem(_DEFAULTS, "init_timeout", "soon")
    log_a_job(tmp_path, 9)
    (warning,) = said(caplog)
    assert "W&B could not start" in warning and "init_timeout" in warning


def test_a_login_that_cannot_be_read_warns_and_shows_no_password(tmp_path, caplog):
    assert (choose_mode(None), said(caplog)) == ("offline", [])
    (tmp_path / "netrc").write_text("machine wandb.test login user password two secret words\n")
    assert choose_mode(None) == "offline"
    assert "W&B login" in caplog.text and "secret" not in caplog.text


def test_a_failed_command_is_a_failed_run(tmp_path):
    with pytest.raises(ZeroDivisionError), tracking(tmp_path):
        raise ZeroDivisionError
    assert recorded_runs(tmp_path)[0].exit_code == 1


def test_it_joins_the_run_of_an_agent(tmp_path, monkeypatch, capfd):
    (tmp_path / "trial.yaml").write_text(json.dumps({"model.references": {"value": 3}}))
    monkeypatch.setenv("WANDB_SWEEP_PARAM_PATH", str(tmp_path / "trial.yaml"))
    monkeypatch.setenv("WANDB_SWEEP_ID", "sweep1")
    monkeypatch.setenv("WANDB_RUN_ID", "trial1")
    monkeypatch.setenv("WANDB_PROJECT", "theirs")
    with tracking(tmp_path):
        pass
    (run,) = recorded_runs(tmp_path)
    assert (run.id, run.sweep_id, run.project) == ("trial1", "sweep1", "theirs")
    assert run.config["model.references"] == 3
    assert capfd.readouterr() == ("", "")


def test_disabled_writes_nothing(tmp_path):
    with tracking(tmp_path / "out", mode="disabled") as tracker:
        tracker.log_metrics({"f1": 1.0})
        tracker.log_guard(tmp_path)
    assert not (tmp_path / "out").exists()


def test_the_death_of_the_service_warns_once(tmp_path, caplog):
    with tracking(tmp_path) as tracker:
        kill_child("wandb-core")
        for step in range(20):
            tracker.log_curve({"step": step})
        tracker.log_table("results", pd.DataFrame({"f1": [1.0]}))
    assert sum("W&B failed" in message for message in caplog.messages) == 1


def test_the_death_of_the_service_breaks_no_import(tmp_path, monkeypatch):
    (tmp_path / "catboost.py").touch()  # one of the libraries that W&B watches for
    monkeypatch.syspath_prepend(tmp_path)
    with tracking(tmp_path) as tracker:
        kill_child("wandb-core")
        for step in range(20):
            tracker.log_curve({"step": step})
        import catboost
    assert sys.modules.pop("catboost") is catboost


def test_a_run_whose_service_dies_loses_no_result(tmp_path, toy_files, monkeypatch, capsys):
    log_curve, alive = Tracker.log_curve, ["wandb-core"]

    def die_and_log(tracker, point):
        if alive:
            kill_child(alive.pop())
        log_curve(tracker, point)

    monkeypatch.setattr(Tracker, "log_curve", die_and_log)
    assert main(["run", write_config(tmp_path, toy_files), f"out={tmp_path}"]) == 0
    assert capsys.readouterr().err.count("W&B failed") == 1
    assert list(pd.read_csv(tmp_path / "results.csv")["sampled"]) == [11, 11]
    assert (tmp_path / "report.html").exists() and (tmp_path / "guard").is_dir()


def test_the_calling_programs_own_run_stays_open(tmp_path):
    import wandb

    with wandb.init(mode="offline", dir=tmp_path / "theirs") as theirs:
        with tracking(tmp_path / "ours") as tracker:
            tracker.log_metrics({"f1": 0.5})
        theirs.log({"loss": 1})
    wandb.teardown()
    assert [run.summary for run in recorded_runs(tmp_path / "ours")] == [{"f1": 0.5}]
    assert [run.summary for run in recorded_runs(tmp_path / "theirs")] == [{"loss": 1}]


def test_a_server_that_refuses_leaves_an_offline_run(
    tmp_path, monkeypatch, caplog, refusing_server
):
    monkeypatch.setenv("WANDB_API_KEY", "0" * 40)
    with tracking(tmp_path) as tracker:
        tracker.log_metrics({"f1": 0.5})
    assert "Logging offline instead" in caplog.text
    offline = [run for run in recorded_runs(tmp_path) if run.folder.name.startswith("offline")]
    assert [run.summary for run in offline] == [{"f1": 0.5}]


def test_only_a_login_for_the_server_goes_online(tmp_path, refusing_server):
    import wandb

    (tmp_path / "netrc").write_text("default login me password secret\n")
    assert choose_mode(None) == "offline"
    with pytest.raises(UserError, match="wandb login"):
        choose_mode("online")
    (tmp_path / "netrc").write_text(f"machine {refusing_server} login user password {'0' * 40}\n")
    assert choose_mode(None) == "online"
    assert choose_mode("offline") == "offline"
    wandb.teardown()
    with pytest.raises(UserError, match="online, offline, disabled"):
        choose_mode("ofline")
