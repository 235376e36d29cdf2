"""`treated-guard` in empty environments: its size, and whether it serves the original's verdicts.

python -m experiments.bench_install SMSSpamCollection

It installs from a wheel of the working tree, and from the git URL of the last commit. Without the
file, it measures only the sizes.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import venv
from contextlib import chdir
from pathlib import Path
from typing import Any

import httpx

import treated
from experiments.bench_serve import batched, serving
from experiments.jobs import ROOT
from treated.data.attack_files import read_attack_rows
from treated.guard.export import export
from treated.pipeline.config import load_config
from treated.pipeline.plan import make_plan
from treated.pipeline.provenance import hardware

TEXTS = 2000  # at most half are attacked
WORK = ROOT / "runs" / "bench-install"
FILTER = """
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

rows = [line.rstrip("\\n").split("\\t", 1) for line in open("fitted.tsv", encoding="utf-8")]
pipeline = make_pipeline(TfidfVectorizer(), LogisticRegression(C=10))
pipeline.fit([text for _, text in rows], [label for label, _ in rows])
"""
MODEL = "my_filter:pipeline"


def texts_of_run(name: str, *overrides: str) -> tuple[list[str], list[str]]:
    """Run `demo`, and return changed texts of its attacks, and enough clean ones."""
    settings = [*overrides, "detect.methods=combined", "wandb.mode=disabled", f"out={name}"]
    shutil.rmtree(name, ignore_errors=True)
    treated.run("demo", *settings)
    rows = [row for path in sorted(Path(name).glob("attacks/*")) for row in read_attack_rows(path)]
    changed = dict.fromkeys(row.perturbed for row in rows if row.perturbed != row.original)
    attacked = list(changed)[: TEXTS // 2]
    splits = make_plan(load_config("demo", settings)).splits
    clean = dict.fromkeys(example.text for example in [*splits.test, *splits.train])
    return attacked, list(clean)[: TEXTS - len(attacked)]


def install(name: str, requirement: str) -> dict[str, Any]:
    """Into a new environment, or with an extra into an old one. The size counts pip and .pyc."""
    if not Path(name).exists():
        venv.create(name, with_pip=True)
    pip = [f"{name}/bin/python", "-m", "pip", "--quiet"]
    subprocess.run([*pip, "install", requirement], check=True)
    listed = json.loads(subprocess.check_output([*pip[:-1], "list", "--format", "json"]))
    kilobytes = int(subprocess.check_output(["du", "-sk", name]).split()[0])
    return {"mb": round(kilobytes * 1024 / 1e6), "packages": len(listed)}


def served(name: str, guard: str, flags: list[str], texts: list[str]) -> list[dict[str, Any]]:
    with serving(Path(guard), f"{name}/bin/python", flags) as server:
        answers = [
            httpx.post(server.url, json={"texts": batch}, timeout=60, trust_env=False)
            for batch in batched(texts, 100)
        ]
    return [verdict for answer in answers for verdict in answer.json()["verdicts"]]


def measure_sizes() -> dict[str, Any]:
    """Leaves an environment for each source, named after it."""
    os.environ.pop("PYTHONPATH", None)  # the light environments must use their own copy
    build = [sys.executable, "-m", "build", "--outdir", "dist", str(ROOT / "packaging/guard")]
    subprocess.run(build, check=True, stdout=subprocess.DEVNULL)
    (wheel,) = map(str, Path("dist").glob("*.whl"))
    sources = {"wheel": wheel, "git": f"git+{ROOT.as_uri()}#subdirectory=packaging/guard"}
    for source in sources:
        shutil.rmtree(source, ignore_errors=True)
    installs = {source: install(source, requirement) for source, requirement in sources.items()}
    return {"hardware": hardware(), "installs": installs}


def measure_extra() -> dict[str, Any]:
    (wheel,) = Path("dist").glob("*.whl")
    return install("wheel", f"{wheel}[onnx]")


def measure(sms: Path) -> dict[str, Any]:
    lines = sms.read_text(encoding="utf-8").splitlines(keepends=True)
    Path("fitted.tsv").write_text("".join(lines[:2000]), encoding="utf-8")
    Path("others.tsv").write_text("".join(lines[2000:]), encoding="utf-8")
    Path("my_filter.py").write_text(FILTER)
    sys.path.append(str(WORK))
    own = [f"model.victim={MODEL}", "data.train=others.tsv", "data.test_size=1000"]
    texts = {
        "demo": texts_of_run("demo", "attack.examples=600"),
        "scikit-learn": texts_of_run("scikit-learn", *own, "attack.examples=600"),
    }
    expected = {}
    for name, (attacked, clean) in texts.items():
        export(Path(name, "guard"), Path(name, "exported"))
        original = treated.Guard.load(Path(name, "guard"), None if name == "demo" else MODEL)
        expected[name] = original([*attacked, *clean])

    results = measure_sizes()
    for source, installed in results["installs"].items():
        guards = installed["guards"] = {}
        for name, (attacked, clean) in texts.items():
            flags = [] if name == "demo" else ["--classifier", MODEL]
            found = served(source, f"{name}/exported", flags, [*attacked, *clean])
            pairs = list(zip(expected[name], found, strict=True))
            guards[name] = {
                "attacked": len(attacked),
                "clean": len(clean),
                "flagged": sum(old.flagged for old, _ in pairs),
                "same_labels": sum(old.label == new["label"] for old, new in pairs),
                "same_flags": sum(old.flagged == new["flagged"] for old, new in pairs),
                "largest_score_change": max(abs(old.score - new["score"]) for old, new in pairs),
            }
    return results


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sms", type=Path, nargs="?", help="the SMS Spam Collection, as published")
    sms = parser.parse_args().sms
    sms = sms and sms.resolve()
    WORK.mkdir(parents=True, exist_ok=True)
    with chdir(WORK):
        results = measure(sms) if sms else measure_sizes()
        print(json.dumps(results | {"with_onnx": measure_extra()}, indent=2))


if __name__ == "__main__":
    main()
