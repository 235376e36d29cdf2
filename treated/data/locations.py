"""The folders that data is looked for in."""

import os
from pathlib import Path

from platformdirs import user_cache_path


def cache_root() -> Path:
    """Where downloads and finished stages are kept: TREATED_CACHE, else the user's cache folder."""
    return _from_environment("TREATED_CACHE") or user_cache_path("treated", appauthor=False)


def data_root() -> Path | None:
    """TREATED_DATA: a folder that is searched before any download, and never written to."""
    return _from_environment("TREATED_DATA")


def download_root() -> Path:
    """The part of the cache that is laid out like TREATED_DATA."""
    return cache_root() / "data"


def _from_environment(variable: str) -> Path | None:
    value = os.environ.get(variable)
    return Path(value).expanduser().absolute() if value else None
