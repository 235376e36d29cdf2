"""Attack a set of texts, keeping each finished row on disk so that a stopped run can go on."""

import logging
from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path

from treated.attacks.job import Job
from treated.attacks.spec import AttackSpec, check_recipe
from treated.attacks.workers import attack_in_processes
from treated.data.attack_files import read_attack_rows
from treated.data.attack_rows import AttackRow
from treated.data.examples import Example
from treated.errors import UserError
from treated.guard import Guard
from treated.models.classifier import Classifier
from treated.progress import progress_bar
from treated.store import write_atomically

logger = logging.getLogger(__name__)


def run_attack(
    spec: AttackSpec,
    examples: Sequence[Example],
    path: Path,
    *,
    load_victim: Callable[[str], Classifier],
    load_guard: Callable[[Classifier], Guard] | None = None,
    workers: int = 1,
    devices: Sequence[str] = ("cpu",),
    background: Sequence[Example] = (),
) -> list[AttackRow]:
    """Attack the examples that have no row in `path`, or an `error`; return their rows in order.

    `load_victim` takes a device. Several workers take the devices in turn, and are sent the recipe
    and both loaders by cloudpickle. `background` holds the clean texts for `goal.harmless`.
    Rows of other texts stay in the file, after these.
    """
    check_recipe(spec.recipe)
    if spec.goal == "adaptive" and load_guard is None:
        raise UserError("An adaptive attack needs a guard to attack.")
    rows = _finished_rows(path)
    _check_ids(examples, rows, path)
    _forget_errors(examples, rows, path)

    if waiting := [example for example in examples if example.id not in rows]:
        jobs = [
            Job(spec, load_victim, load_guard, devices[worker % len(devices)], background)
            for worker in range(min(workers, len(waiting)))
        ]
        _attack(jobs, waiting, rows, path, len(examples))

    ordered = [rows.pop(example.id) for example in examples]
    write_atomically(path, "".join(row.to_line() for row in [*ordered, *rows.values()]))
    if errors := [row for row in ordered if row.outcome == "error"]:
        first = errors[0].details.get("error")
        logger.warning(
            "%s raised on %d of the texts, first %s. The next run tries those again.",
            spec.name,
            len(errors),
            first,
        )
    return ordered


def _finished_rows(path: Path) -> dict[str, AttackRow]:
    if not path.exists():
        return {}
    with path.open("r+b") as file:
        file.truncate(file.read().rfind(b"\n") + 1)  # a kill can tear the last line
    return {row.id: row for row in read_attack_rows(path)} if path.stat().st_size else {}


def _check_ids(examples: Sequence[Example], rows: dict[str, AttackRow], path: Path) -> None:
    seen = set()
    for example in examples:
        if example.id in seen:
            raise UserError(f"Two of the texts to attack have the id {example.id!r}.")
        seen.add(example.id)
        if example.id in rows and rows[example.id].original != example.text:
            raise UserError(
                f"{path} has another text under the id {example.id!r}, so the attack cannot "
                "resume from it. Move or delete that file."
            )


def _forget_errors(examples: Sequence[Example], rows: dict[str, AttackRow], path: Path) -> None:
    """An error may have been transient, such as running out of memory."""
    if failed := [e.id for e in examples if e.id in rows and rows[e.id].outcome == "error"]:
        for key in failed:
            del rows[key]
        write_atomically(path, "".join(row.to_line() for row in rows.values()))


def _attack(
    jobs: list[Job], waiting: list[Example], rows: dict[str, AttackRow], path: Path, total: int
) -> None:
    outcomes = Counter(row.outcome for row in rows.values())
    path.parent.mkdir(parents=True, exist_ok=True)
    title = f"{jobs[0].spec.name} {jobs[0].spec.goal}"
    with (
        path.open("a", encoding="utf-8") as file,
        progress_bar(title, total, initial=total - len(waiting)) as bar,
    ):

        def record(row: AttackRow) -> None:
            file.write(row.to_line())
            file.flush()
            rows[row.id] = row
            outcomes[row.outcome] += 1
            if attacked := outcomes.total() - outcomes["skipped"]:
                bar.set_postfix_str(f"success {outcomes['success'] / attacked:.0%}", refresh=False)
            bar.update()

        if len(jobs) == 1:
            jobs[0].run(iter(waiting), record)
        else:
            attack_in_processes(jobs, iter(waiting), record)
