"""Which files in a folder were written by a run, so that no other file is ever replaced."""

import json
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from treated.compat.run_folders import written_without_ledger
from treated.errors import UserError
from treated.hashing import file_digest
from treated.store import write_atomically

FORMAT_VERSION = 1
LEDGER = ".treated-files.json"


class Ledger:
    """Files are named by their path in the folder, with forward slashes."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        # None stands for a file whose writing was begun, but may have been cut short.
        self._digests: dict[str, str | None] = self._read()

    def names(self) -> list[str]:
        """The files that a run wrote, and that are still there."""
        return [name for name in self._digests if (self.folder / name).is_file()]

    def is_edited(self, name: str) -> bool:
        path = self.folder / name
        return path.is_file() and self._digests.get(name) not in (None, file_digest(path))

    def check_replaceable(self, names: Iterable[str]) -> None:
        for name in names:
            path = self.folder / name
            if file := next((parent for parent in path.parents if parent.is_file()), None):
                raise UserError(f"Cannot write {path}: {file} is a file. Name another `out`.")
            if (path.exists() or path.is_symlink()) and name not in self.names():
                raise UserError(
                    f"{path} was not written by a run of treated, and this run would replace it. "
                    "Move it, or name another `out`."
                )

    @contextmanager
    def writing(self, names: Iterable[str]) -> Iterator[None]:
        """The names are recorded first, so that a run killed meanwhile can replace its files."""
        names = list(names)
        self.check_replaceable(names)
        self._record(dict.fromkeys(names))
        yield
        self._record({name: file_digest(self.folder / name) for name in names})

    def forget_missing(self) -> None:
        self._record({})

    def _record(self, digests: dict[str, str | None]) -> None:
        self._digests = {name: self._digests[name] for name in self.names()} | digests
        content = {"format": FORMAT_VERSION, "files": self._digests}
        write_atomically(self.folder / LEDGER, json.dumps(content, indent=1) + "\n")

    def _read(self) -> dict[str, str | None]:
        try:
            content = json.loads((self.folder / LEDGER).read_bytes())
            version, digests = int(content["format"]), dict(content["files"])
        except (OSError, ValueError, KeyError, TypeError):
            # Their digests are unknown, so they count as edited, and are kept.
            return dict.fromkeys(written_without_ledger(self.folder), "")
        if version > FORMAT_VERSION:
            raise UserError(f"{self.folder} was written by a newer version of treated: upgrade.")
        inside = self.folder.resolve()
        return {
            name: digest
            for name, digest in digests.items()
            if (inside / name).resolve().is_relative_to(inside)
        }
