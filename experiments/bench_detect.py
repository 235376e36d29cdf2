"""How `treated detect` scales with the number of rows, and how soon it refuses a 50 MB line.

python experiments/bench_detect.py --guard runs/imdb-cnn/guard --out detect.json
"""

import argparse
import json
import os
import platform
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

from treated.pipeline.provenance import source_commit

OPENINGS = ["The film", "This story", "Her acting", "The ending", "His script", "The music"]
DEGREES = ["is", "was really", "seems rather", "feels truly", "is often", "was never"]
OPINIONS = ["great", "dull", "moving", "awful", "clever", "boring", "wonderful", "a mess"]


def write_rows(path: Path, count: int) -> None:
    """Each row holds a number of its own, so that no cache can answer it, or stop growing."""
    rng = random.Random(0)
    with path.open("w") as file:
        for number in range(count):
            opinion = " ".join(rng.choice(part) for part in (OPENINGS, DEGREES, OPINIONS))
            file.write(json.dumps({"id": number, "text": f"{opinion}, says viewer {number}."}))
            file.write("\n")


def measure(guard: Path, rows: Path) -> dict[str, Any]:
    command = [sys.executable, "-c", "import sys, treated.cli; sys.exit(treated.cli.main())"]
    with tempfile.TemporaryFile() as answers, tempfile.TemporaryFile() as messages:
        started = time.perf_counter()
        process = subprocess.Popen(
            [*command, "detect", str(guard), str(rows)], stdout=answers, stderr=messages
        )
        _, status, usage = os.wait4(process.pid, 0)  # the usage of this child alone
        seconds = time.perf_counter() - started
        process.returncode = os.waitstatus_to_exitcode(status)
        answers.seek(0)
        messages.seek(0)
        return {
            "seconds": round(seconds, 2),
            "cpu_seconds": round(usage.ru_utime + usage.ru_stime, 2),
            "peak_mb": round(usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10), 1),
            "status": process.returncode,
            "answers": sum(1 for _ in answers),
            "message": messages.read().decode().replace(f"{rows.parent}{os.sep}", "").strip(),
        }


def measure_rows(guard: Path, folder: Path, count: int) -> dict[str, Any]:
    write_rows(folder / "rows.jsonl", count)
    result = measure(guard, folder / "rows.jsonl")
    if (result["status"], result["answers"]) != (0, count):
        sys.exit(f"treated detect did not answer all {count} rows: {result}")
    return result


def measure_refusal(guard: Path, folder: Path) -> dict[str, Any]:
    with (folder / "line.txt").open("w") as file:
        file.writelines("word " * 1000 for _ in range(10_000))
    result = measure(guard, folder / "line.txt")
    if result["status"] != 2 or "line.txt" not in result["message"]:
        sys.exit(f"treated detect did not refuse the 50 MB line: {result}")
    return result


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--guard", type=Path, required=True)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--rows", type=int, nargs=2, default=[20_000, 200_000])
    arguments = parser.parse_args()

    with tempfile.TemporaryDirectory() as scratch:
        small, large = (measure_rows(arguments.guard, Path(scratch), n) for n in arguments.rows)
        refusal = measure_refusal(arguments.guard, Path(scratch))
    results = {
        "detector": json.loads((arguments.guard / "guard.json").read_text())["detector"],
        "commit": source_commit(),
        "hardware": f"{platform.machine()}, {os.cpu_count()} logical CPUs",
        "small": small,
        "large": large,
        "time_growth": round(large["seconds"] / small["seconds"], 2),
        "memory_growth": round(large["peak_mb"] / small["peak_mb"], 3),
        "long_line": refusal,
    }
    arguments.out.parent.mkdir(parents=True, exist_ok=True)
    arguments.out.write_text(json.dumps(results, indent=2) + "\n")
    print(json.dumps(results, indent=2))


if __name__ == "__main__":
    main()
