"""Worker processes. Each asks for one text at a time, so a slow text holds up no other."""

import multiprocessing
import os
import signal
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess
from typing import Any

from treated.attacks.spec import AttackSpec
from treated.data.attack_rows import AttackRow
from treated.data.examples import Example
from treated.errors import UserError
from treated.guard import Guard
from treated.models.classifier import Classifier

_NEXT, _DONE = "next", "done"


@dataclass(frozen=True)
class Job:
    """What one worker needs to set itself up."""

    spec: AttackSpec
    load_victim: Callable[[str], Classifier]
    load_guard: Callable[[Classifier], Guard] | None
    device: str

    def run(self, examples: Iterator[Example], record: Callable[[AttackRow], None]) -> None:
        from treated.attacks.engine.attacker import attack_all

        victim = self.load_victim(self.device)
        adaptive = self.spec.goal == "adaptive"
        guard = self.load_guard(victim) if self.load_guard and adaptive else None
        attack_all(self.spec, examples, record, victim=victim, guard=guard, device=self.device)


def attack_in_processes(
    jobs: Sequence[Job], examples: Iterator[Example], record: Callable[[AttackRow], None]
) -> None:
    context = multiprocessing.get_context("spawn")  # neither CUDA nor OpenMP survives a fork
    workers: dict[Any, BaseProcess] = {}
    try:
        for job in jobs:
            ours, theirs = context.Pipe()
            process = context.Process(target=_work, args=(job, theirs), daemon=True)
            process.start()
            theirs.close()
            workers[ours] = process
        _serve(dict(workers), examples, record)
    finally:
        for connection, worker in workers.items():
            worker.kill()
            worker.join()
            connection.close()


def _serve(
    workers: dict[Any, BaseProcess],
    examples: Iterator[Example],
    record: Callable[[AttackRow], None],
) -> None:
    """Hand out texts and take in rows. After a failure, the texts in flight are still finished."""
    failure: Exception | None = None
    while workers:
        ready: list[Any] = wait(list(workers))
        for connection in ready:
            try:
                message = connection.recv()
                if message == _NEXT:
                    connection.send(None if failure else next(examples, None))
                    continue
            except (EOFError, OSError):
                message = _death_of(workers[connection])
            if isinstance(message, AttackRow):
                record(message)
                continue
            del workers[connection]
            if isinstance(message, Exception):
                failure = failure or message
    if failure:
        raise failure


def _death_of(worker: BaseProcess) -> UserError:
    worker.join(5)
    code = worker.exitcode
    cause = f"signal {-code}" if code and code < 0 else f"exit status {code}"
    return UserError(
        f"An attack worker died ({cause}). Finished texts are saved: run the same command to go "
        "on, with fewer attack.workers if memory ran out."
    )


def _work(job: Job, connection: Connection) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent ends its workers
    _use_one_thread()

    def ask() -> Example | None:
        connection.send(_NEXT)
        return connection.recv()

    ending: str | Exception = _DONE
    try:
        job.run(iter(ask, None), connection.send)
    except UserError as error:
        ending = error
    except Exception:
        ending = RuntimeError(f"An attack worker failed:\n{traceback.format_exc()}")
    with suppress(OSError):  # the parent may be gone
        connection.send(ending)


def _use_one_thread() -> None:
    """The workers fill the cores between them."""
    for library in ("OMP", "MKL", "OPENBLAS"):
        os.environ[f"{library}_NUM_THREADS"] = "1"
    os.environ["TOKENIZERS_PARALLELISM"] = "false"
    import threadpoolctl
    import torch

    torch.set_num_threads(1)
    threadpoolctl.threadpool_limits(1)  # for the libraries that are loaded already
