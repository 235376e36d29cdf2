"""Worker processes. Each is given a text when it is free, so a slow text holds up no other.

They are loky's, which never import the caller's `__main__`: what it defines is sent by value.
"""

import gc
import os
import re
import signal
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Executor, Future, wait
from contextlib import ExitStack
from dataclasses import replace
from importlib import import_module

import cloudpickle
from loky import BrokenProcessPool, ProcessPoolExecutor

from treated.attacks.attacker import Attacker
from treated.attacks.job import Job
from treated.attacks.registry import is_attack, resolve
from treated.data.attack_rows import AttackRow
from treated.data.examples import Example
from treated.errors import UserError

_ENVIRONMENT = {
    # The workers fill the cores between them.
    **{f"{library}_NUM_THREADS": "1" for library in ("OMP", "MKL", "OPENBLAS")},
    "TOKENIZERS_PARALLELISM": "false",
    # loky would replace a worker whose caches have grown, and the new one would have no attacker.
    "LOKY_MAX_MEMORY_LEAK_SIZE": str(2**62),
}
_SECONDS_BETWEEN_PARENT_CHECKS = 0.5
_ADVICE = "Set attack.workers=1, or define it in a module that can be imported."

_attacker: Attacker  # in a worker, its own


def attack_in_processes(
    jobs: Sequence[Job], examples: Iterator[Example], record: Callable[[AttackRow], None]
) -> None:
    """After a worker fails, the texts that the others have in hand are still finished."""
    failure: Exception | None = None
    with ExitStack() as stack:
        pending: dict[Future, Executor] = {}
        for job in jobs:
            # An executor each: a worker keeps its device, and its death ends no other.
            worker = ProcessPoolExecutor(
                1, initializer=_follow_parent, initargs=(os.getpid(),), env=_ENVIRONMENT
            )
            stack.callback(worker.shutdown, kill_workers=True)
            pending[worker.submit(_set_up, *_packed(job))] = worker
        while pending:
            for future in wait(pending, return_when=FIRST_COMPLETED).done:
                worker = pending.pop(future)
                try:
                    row = future.result()
                except Exception as error:
                    failure = failure or error
                    continue
                if row:
                    record(row)
                if not failure and (example := next(examples, None)):
                    try:
                        pending[worker.submit(_attack, example)] = worker
                    except BrokenProcessPool as error:
                        failure = failure or error
    if isinstance(failure, BrokenProcessPool):
        raise _death(failure) from failure
    if failure:
        raise failure


def _packed(job: Job) -> tuple[bytes, bool]:
    """The job, and whether opening it imports TextAttack."""
    recipe = job.spec.recipe
    if isinstance(recipe, str) and recipe.startswith("__main__:"):  # a worker has another
        recipe = resolve(recipe)
    try:
        packed = cloudpickle.dumps(replace(job, spec=replace(job.spec, recipe=recipe)))
    except Exception as error:  # pickling runs the user's code, which may raise anything
        raise UserError(
            f"The attack, victim or detector cannot be sent to a worker: {error}. {_ADVICE}"
        ) from error
    return packed, isinstance(recipe, type) and not is_attack(recipe)


def _death(error: BrokenProcessPool) -> UserError:
    cause = ""
    if found := re.search(r"\((-?\d+)\)\}", str(error)):  # loky's report of the exit code
        code = int(found[1])
        cause = f" (signal {-code})" if code < 0 else f" (exit status {code})"
    return UserError(
        f"An attack worker died{cause}. Finished texts are saved: run the same command to go "
        "on, with fewer attack.workers if memory ran out."
    )


def _follow_parent(parent: int) -> None:
    """The parent ends its workers on Ctrl-C; if it is killed, they end themselves."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(_SECONDS_BETWEEN_PARENT_CHECKS)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=watch, daemon=True).start()


def _set_up(packed: bytes, uses_textattack: bool) -> None:
    global _attacker
    if uses_textattack:
        import_module("treated.attacks.textattack")  # its first import must be ours
    try:
        job = cloudpickle.loads(packed)
    except (ImportError, AttributeError) as error:
        raise UserError(
            f"A worker cannot load the attack, victim or detector: {error}. {_ADVICE}"
        ) from error
    _attacker = job.attacker()
    gc.freeze()  # as in Job.run


def _attack(example: Example) -> AttackRow:
    return _attacker(example)
