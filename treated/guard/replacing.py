"""Replace a folder whole, so that a kill at any moment loses nothing.

A save works in a hidden folder beside its target, and holds a lock for as long as it lives:

    .guard-ID.lock
    .guard-ID/target      the name of the folder to replace
    .guard-ID/draft/      its new content
    .guard-ID/previous/   its old content, from the first rename until the second is done
"""

import logging
import os
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from uuid import uuid4

from filelock import FileLock

log = logging.getLogger(__name__)

_WORK = re.compile(r"\.guard-[0-9a-f]{32}")


@contextmanager
def replacing(target: Path) -> Iterator[Path]:
    """Yield an empty folder to fill, and then put it in the place of `target`."""
    work = target.with_name(f".guard-{uuid4().hex}")
    work.parent.mkdir(parents=True, exist_ok=True)
    with _owning(work):
        (work / "draft").mkdir(parents=True)
        (work / "target").write_bytes(os.fsencode(target.name))
        yield work / "draft"
        if target.exists():
            target.rename(work / "previous")
        (work / "draft").rename(target)


def clear_abandoned(parent: Path) -> None:
    """Clear up after the killed saves in `parent`, putting back what they had moved aside."""
    for work in parent.glob(".guard-*"):
        if _WORK.fullmatch(work.name):
            # A live save holds its lock, and another user's folder is not ours to clear.
            with suppress(OSError), _owning(work):
                pass


def moved_aside(target: Path) -> Path | None:
    """Where a save that was killed between its two renames left the content of `target`."""
    works = (previous.parent for previous in target.parent.glob(".guard-*/previous"))
    return next((work / "previous" for work in works if _displaced(work) == target), None)


@contextmanager
def _owning(work: Path) -> Iterator[None]:
    """Lock `work`, and clear it at the end. A lock ends with its process, however that ends."""
    lock = work.with_name(f"{work.name}.lock")
    with FileLock(lock, blocking=False):
        try:
            yield
        finally:
            if target := _displaced(work):
                _put_back(work / "previous", target)
            with suppress(OSError):  # first, so that a half-deleted guard is never put back
                (work / "target").unlink()
            shutil.rmtree(work, ignore_errors=True)
            with suppress(OSError):
                lock.unlink()


def _displaced(work: Path) -> Path | None:
    """The target, if it was moved aside and the draft never took its place."""
    if all((work / part).exists() for part in ("previous", "draft", "target")):
        return work.with_name(os.fsdecode((work / "target").read_bytes()))
    return None


def _put_back(previous: Path, target: Path) -> None:
    with suppress(OSError):
        target.rmdir()  # if someone made it again, empty
    if target.exists():
        _keep_in_sight(previous, target.parent)
    else:
        previous.rename(target)


def _keep_in_sight(previous: Path, parent: Path) -> None:
    kept = previous.rename(parent / f"recovered-guard-{uuid4().hex[:8]}")
    log.warning("An interrupted save had moved a guard aside. It is now in %s.", kept)
