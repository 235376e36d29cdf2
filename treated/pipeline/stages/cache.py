"""One run's view of the stage cache."""

import logging
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from treated.data.examples import Example
from treated.data.resources import cache_root
from treated.hashing import json_digest
from treated.store import Stage, Store

log = logging.getLogger(__name__)


class StageCache:
    """Announces each stage that it builds, and checks each stage's files once."""

    def __init__(self) -> None:
        self.store = Store(cache_root())
        self._seen: dict[str, Stage] = {}

    def stage(
        self,
        name: str,
        title: str,
        key: dict[str, Any],
        build: Callable[[Path], None],
        unfinished: Callable[[Path], bool] | None = None,
    ) -> Stage:
        def announced(folder: Path) -> None:
            log.info("%s", title)
            build(folder)

        identity = json_digest([name, key])
        if identity not in self._seen:
            self._seen[identity] = self.store.stage(name, key, announced, unfinished)
        return self._seen[identity]


def examples_digest(examples: Iterable[Example]) -> str:
    return json_digest([(example.id, example.text, example.label) for example in examples])
