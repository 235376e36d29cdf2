"""A guard on DistilBERT: on PyTorch, exported, and exported in int8.

python -m experiments.bench_export
"""

import json
import time
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import torch

from experiments.bench_fingerprint import TRANSFORMER
from treated import Guard
from treated.classifiers.sources import open_classifier
from treated.console import showing_progress
from treated.data.datasets import load_splits
from treated.guard.export import export
from treated.pipeline.provenance import hardware, source_commit

CALIBRATION, TEST = 200, 400  # sentences


def measure(work: Path) -> dict[str, Any]:
    # The model was trained on SST-2's training split, so both parts come from its test split.
    texts = [example.text for example in load_splits(name="sst2", seed=0).test]
    clean, test = texts[:CALIBRATION], texts[CALIBRATION:][:TEST]
    (work / "clean.json").write_text(json.dumps(clean))
    # This detector asks the model once a text, so the times are the model's own.
    model = open_classifier(TRANSFORMER)
    Guard.calibrate(model, clean, 0.1, detector="confidence").save(work / "torch")
    export(work / "torch", work / "onnx")
    export(work / "onnx", work / "int8", texts=work / "clean.json", int8=True)

    rows, verdicts = {}, {}
    for name in ("torch", "onnx", "int8"):
        guard = Guard.load(work / name)
        guard(clean[:8])
        start = time.process_time()
        verdicts[name] = guard(test)
        seconds = time.process_time() - start
        pairs = list(zip(verdicts["torch"], verdicts[name], strict=True))
        rows[name] = {
            "mb": round(sum(path.stat().st_size for path in (work / name).rglob("*")) / 1e6),
            "per_cpu_second": round(len(test) / seconds, 1),
            "threshold": guard.threshold,
            "flagged": sum(new.flagged for _, new in pairs),
            "same_labels": sum(old.label == new.label for old, new in pairs),
            "same_flags": sum(old.flagged == new.flagged for old, new in pairs),
            "largest_score_change": max(abs(old.score - new.score) for old, new in pairs),
        }
    return {"commit": source_commit(), "hardware": hardware(), "texts": len(test), "bundles": rows}


def main() -> None:
    torch.set_num_threads(1)  # as an exported model has
    with TemporaryDirectory() as work, showing_progress():
        report = json.dumps(measure(Path(work)), indent=2)
    print(report)


if __name__ == "__main__":
    main()
