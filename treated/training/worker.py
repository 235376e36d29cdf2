"""The program that Lightning's DDP runs in every rank. It trains one job, and nothing else."""

import os
import pickle
import re
import signal
import sys
import threading
import traceback
from pathlib import Path
from typing import NoReturn

from treated.errors import UserError

_LOST_CONTACT = re.compile(
    "Connection (closed|reset|was likely closed)|Broken pipe"
)  # gloo's words


def main() -> None:
    # The command decides what a signal means. Slurm sends its own to every process of a job.
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGUSR2):
        signal.signal(number, signal.SIG_IGN)
    threading.Thread(target=_end_with_command, daemon=True).start()
    try:
        _train(Path(sys.argv[1]))
    except BaseException as error:
        _fail(error)


def _train(job_file: Path) -> None:
    # These take seconds to import, in which a signal must already be ignored.
    from pytorch_lightning.callbacks import LambdaCallback
    from pytorch_lightning.loggers import WandbLogger
    from torch import distributed

    from treated.training.callbacks import HistoryLogger, quiet_lightning
    from treated.training.options import named_loggers
    from treated.training.trainer import build_trainer, train

    job = pickle.loads(job_file.read_bytes())
    with quiet_lightning():
        named = named_loggers(job.trainer_options, job.log_folder)
        loggers = [logger for logger in named if not isinstance(logger, WandbLogger)]  # see `fit`
        # Lightning's clean-up after an error can wait for ever on the other GPUs, so it is skipped.
        stop = LambdaCallback(on_exception=lambda _trainer, _module, error: _fail(error))
        train(job, build_trainer(job, [*loggers, HistoryLogger(job.folder, None)], stop))
    distributed.destroy_process_group()


def _fail(error: BaseException) -> NoReturn:
    from treated.training.ranks import report

    place = f"device {os.environ.get('LOCAL_RANK', 0)} of node {os.environ['NODE_RANK']}"
    expected = True
    if isinstance(error, UserError):
        failure = str(error)
    elif isinstance(error, RuntimeError) and _LOST_CONTACT.search(str(error)):
        failure = "A training rank was killed, perhaps for lack of memory."
    else:
        failure = f"Training failed on {place}: {type(error).__name__}: {error}".rstrip(".") + "."
        expected = isinstance(error, OSError)
    if not expected:  # before the report, on which the command ends this process
        traceback.print_exception(error)
    report(os.environ["MASTER_ADDR"], int(os.environ["MASTER_PORT"]), failure)
    os._exit(1)


def _end_with_command() -> None:
    os.read(0, 1)  # the command never writes, so this returns when it has gone, even by SIGKILL
    os._exit(1)


if __name__ == "__main__":
    main()
