"""Runs `treated` with a fault in each stage that has not had one yet, and notes the work done.

A new process runs this file by its path, with `job` set, since `tests` is not importable there.
"""

import errno
import json
import os
import signal
import sys
from pathlib import Path

SLOW_IMPORTS = [
    "treated.pipeline.runner",
    "treated.training.fit",
    "treated.attacks.textattack.adapter",
    "treated.report.page",
]
FAULTY_ROW = 5


def run(arguments, environment, folder, fault):
    import torch

    from treated.attacks.loop import Job
    from treated.cli import main
    from treated.training import ReferenceModule

    os.environ.update(environment)
    torch.set_num_threads(1)
    events = folder / "events.jsonl"

    def note(kind, detail):
        with events.open("a") as file:
            file.write(json.dumps([kind, detail]) + "\n")

    def fail_once(place):
        if fault and json.dumps(["fault", place]) not in events.read_text():
            note("fault", place)
            if fault == "kill":
                os.kill(os.getpid(), signal.SIGKILL)
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    start_epoch, run_job, replace = ReferenceModule.on_train_epoch_start, Job.run, os.replace

    def noted_epoch(module):
        note("epoch", module.current_epoch)
        start_epoch(module)

    def faulty_job(job, examples, record):
        def faulty_record(row):
            note("row", row.id)
            if events.read_text().count('["row"') == FAULTY_ROW:
                fail_once("attack/row")
            record(row)

        run_job(job, examples, faulty_record)

    def faulty_replace(source, target, **options):
        target = Path(target)
        if target.name == "last.ckpt" and target.exists():
            fail_once(f"{target.parts[-4]}/second checkpoint")
        elif target.name == "stage-manifest.json":
            fail_once(f"{target.parts[-3]}/manifest")
        elif target.name == "results.csv":
            fail_once("out/results")
        replace(source, target, **options)

    ReferenceModule.on_train_epoch_start = noted_epoch
    Job.run = faulty_job
    os.replace = faulty_replace
    sys.exit(main(arguments))


if __name__ == "job":
    run(*globals()["job"])
