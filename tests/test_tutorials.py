"""Each tutorial, from an empty folder: its files are saved, and its commands run, as printed."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

DOCS = Path(__file__).parents[1] / "docs"
BLOCK = re.compile(r"(?:as `([\w.]+)`:\n\n)?```(\w+)\n(.*?)```", re.DOTALL)

pytestmark = pytest.mark.slow


def follow(page, folder):
    """What each block of commands printed."""
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    printed = []
    for name, language, content in BLOCK.findall((DOCS / page).read_text(encoding="utf-8")):
        if name:
            (folder / name).write_text(content, encoding="utf-8")
            continue
        assert language == "sh"
        done = subprocess.run(
            ["bash", "-ec", f"trap 'kill $(jobs -p) 2> /dev/null || true' EXIT\n{content}"],
            cwd=folder,
            env=os.environ | {"PATH": path},
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, content + done.stdout + done.stderr
        printed.append(done.stdout)
    return printed


def test_guarding_a_classifier(tmp_path):
    attacked, *_, used = follow("tutorial-guard.md", tmp_path)
    assert "trial/report.html" in attacked and len(attacked.splitlines()) <= 24
    assert len((tmp_path / "verdicts.jsonl").read_text().splitlines()) == len(
        pd.read_csv(tmp_path / "reviews.csv")
    )
    honest, disguised, served = used.splitlines()
    assert honest.startswith("positive False")
    assert disguised.startswith("positive True") and "worst, most boring waste" in disguised
    assert json.loads(served)["verdicts"][0]["flagged"]


def test_benchmarking_a_detector(tmp_path):
    *_, from_python = follow("tutorial-research.md", tmp_path)
    assert "WordDropout" in (tmp_path / "table.tex").read_text() and "WordDropout" in from_python
    for seed in (0, 1):
        results = pd.read_csv(tmp_path / f"runs/small/seed-{seed}/results.csv")
        assert results["clean_acc"].min() > 0.7 and results["successes"].min() >= 10
