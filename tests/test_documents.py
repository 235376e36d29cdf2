import re
import subprocess
import sys
import time

import pytest

from experiments.documents import documents, filled
from experiments.jobs import _call
from experiments.reproduce import jobs as reproduction_jobs
from experiments.study import jobs as study_jobs
from experiments.study import winner
from experiments.tables.cells import origins
from treated.pipeline.config import load_config
from treated.pipeline.stages.training import training_settings


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(encoding="utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("path", documents(), ids=lambda path: "/".join(path.parts[-2:]))
def test_tables_come_from_the_kept_results_and_links_lead_somewhere(path):
    text = path.read_text(encoding="utf-8")
    assert filled(text) == text
    for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", text):
        target = path.parent / (name or path.name)
        assert target.exists() and (not anchor or anchor in anchors(target)), (name, anchor)


def test_every_job_has_a_valid_config_and_a_name_of_its_own():
    jobs = [*reproduction_jobs(), *study_jobs()]
    assert len({job.name for job in jobs}) == len(jobs)
    for job in jobs:
        config = load_config(job.config, job.overrides.split())
        assert config.eval.split == ("validation" if job.name.startswith("study") else "test")


def test_every_figure_that_needs_no_gpu_is_from_one_commit():
    (commit,) = {commit for commit, machine in origins() if "NVIDIA" not in machine}
    assert re.fullmatch("[0-9a-f]{7}", commit)


def test_the_studys_winner_keeps_accuracy_and_false_alarms_in_bounds():
    figures = {"inexact": (0.8, 0.1, 0.99), "noisy": (0.9, 0.3, 0.98), "best": (0.9, 0.2, 0.9)}
    figures["weak"] = 0.95, 0.1, 0.8
    keys = "clean_acc", "fpr", "f1"
    rows = {name: dict(zip(keys, own, strict=True)) for name, own in figures.items()}
    assert winner("imdb-cnn", rows | {"unfinished": {}}) == "best"


@pytest.mark.parametrize(("name", "run"), [("imdb-cnn", "base"), ("sst2-lstm", "n6")])
def test_the_configs_default_is_the_run_that_the_study_chose(name, run):
    (job,) = [job for job in study_jobs() if job.name == f"study/{name}/{run}"]
    chosen, shipped = load_config(name, job.overrides.split()), load_config(name)
    assert (training_settings(chosen), chosen.trainer) == (
        training_settings(shipped),
        shipped.trainer,
    )


def test_a_job_is_interrupted_at_its_deadline():
    sleeper = [sys.executable, "-c", "import time; time.sleep(600)"]
    assert _call(sleeper, time.monotonic() + 1, stderr=subprocess.DEVNULL) is None
    assert _call([sys.executable, "-c", "raise SystemExit(3)"], time.monotonic() + 600) == 3
