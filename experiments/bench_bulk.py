"""`treated detect --out` on many messages: its memory, two workers against one, and its verdicts.

python -m experiments.bench_bulk

Run it on two idle cores. The guard is `combined`, on TF-IDF of the SMS data set. Times are wall
times of the whole command, and memory is the sum of its processes' peaks.
"""

import argparse
import filecmp
import json
import os
import pickle
import random
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import asdict
from itertools import islice
from pathlib import Path
from typing import Any

import psutil

from experiments.guard_timings import Filter
from treated import Guard
from treated.pipeline.provenance import hardware, source_commit

CLASSIFIER = "sms_filter:model"
MODULE = "import pathlib, pickle\nmodel = pickle.loads(pathlib.Path('model.pickle').read_bytes())\n"
LIBRARY_TEXTS = 1000  # in a call, so that its batches are not the command's
ROUNDING = 1e-9


def messages(victim: Filter) -> Iterator[str]:
    """The start of one test message and the end of another, so that hardly any comes twice."""
    rng, texts = random.Random(0), [each.text.split() for each in victim.splits.test]
    while True:
        first, second = rng.sample(texts, 2)
        words = first[: rng.randint(1, len(first))] + second[rng.randrange(len(second)) :]
        yield " ".join(words)


def prepare(work: Path, sizes: list[int]) -> Guard:
    victim = Filter("sms-spam")
    victim.calibrate(work / "guard")
    (work / "model.pickle").write_bytes(pickle.dumps(victim.model))
    (work / "sms_filter.py").write_text(MODULE)
    for size in sizes:
        with (work / f"{size}.jsonl").open("w") as file:
            for number, text in enumerate(islice(messages(victim), size)):
                file.write(json.dumps({"id": f"{number:08}", "text": text}) + "\n")
    return Guard.load(work / "guard", victim.model)


def measure(work: Path, rows: int, workers: int) -> dict[str, Any]:
    command = [sys.executable, "-m", "treated", "detect", "guard", f"{rows}.jsonl"]
    command += ["--classifier", CLASSIFIER, "--id-column", "id", "--workers", str(workers)]
    command += ["--out", f"{rows}-{workers}.jsonl"]
    peaks: dict[int, int] = {}
    cpu: dict[int, float] = {}
    started = time.perf_counter()
    with psutil.Popen(command, cwd=work, env=os.environ | {"OMP_NUM_THREADS": "1"}) as process:
        while process.poll() is None:
            with suppress(psutil.NoSuchProcess):
                for each in [process, *process.children()]:
                    peaks[each.pid] = max(peaks.get(each.pid, 0), each.memory_info().rss)
                    cpu[each.pid] = sum(each.cpu_times()[:2])
            time.sleep(0.2)
    if process.returncode:
        sys.exit("treated detect failed.")
    return {
        "rows": rows,
        "workers": workers,
        "seconds": round(time.perf_counter() - started, 1),
        "cpu_seconds": round(sum(cpu.values()), 1),
        "parent_cpu_seconds": round(cpu[process.pid], 1),
        "peak_mb": round(sum(peaks.values()) / 2**20, 1),
        "load": round(os.getloadavg()[0], 1),
    }


def compare(guard: Guard, rows: Path, written: Path) -> dict[str, float]:
    """The last digit of a classifier's answer can depend on its batch. All else must be equal."""
    counts = {"compared": 0, "equal": 0, "flagged": 0, "largest_difference": 0.0}
    with rows.open() as inputs, written.open() as outputs:
        pairs = zip(map(json.loads, inputs), outputs, strict=True)
        while part := list(islice(pairs, LIBRARY_TEXTS)):
            verdicts = guard([row["text"] for row, _ in part])
            for (row, line), verdict in zip(part, verdicts, strict=True):
                found, own = json.loads(line), {"id": row["id"], **asdict(verdict)}
                gap = max(abs(found.pop(name) - own.pop(name)) for name in ("confidence", "score"))
                counts["largest_difference"] = max(counts["largest_difference"], gap)
                counts["compared"] += 1
                counts["equal"] += gap <= ROUNDING and json.dumps(found) == json.dumps(own)
                counts["flagged"] += verdict.flagged
    return counts


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    arguments = parser.parse_args()

    few, many = arguments.rows // 10, arguments.rows
    with tempfile.TemporaryDirectory() as scratch:
        work = Path(scratch)
        guard = prepare(work, [few, many])
        runs = {(rows, n): measure(work, rows, n) for rows in (few, many) for n in (1, 2)}
        one, two = (work / f"{many}-{n}.jsonl" for n in (1, 2))
        results = {
            "guard": repr(guard),
            "commit": source_commit(),
            "hardware": hardware(),
            "runs": list(runs.values()),
            "memory_growth": {
                n: round(runs[many, n]["peak_mb"] / runs[few, n]["peak_mb"], 3) for n in (1, 2)
            },
            "two_workers_over_one": round(runs[many, 1]["seconds"] / runs[many, 2]["seconds"], 2),
            "same_file": filecmp.cmp(one, two, shallow=False),
            "against_library": compare(guard, work / f"{many}.jsonl", two),
        }
    print(json.dumps(results, indent=2))


if __name__ == "__main__":
    main()
