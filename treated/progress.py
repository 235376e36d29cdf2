"""Progress bars that also suit a log file."""

import sys
from typing import Any

from tqdm import tqdm

LOG_SECONDS = 60


def progress_bar(title: str, total: int, **options: Any) -> tqdm:
    """Off a terminal it writes once a minute, so a long job does not look hung."""
    if not sys.stderr.isatty():
        options |= {"delay": LOG_SECONDS, "mininterval": LOG_SECONDS, "maxinterval": LOG_SECONDS}
    return tqdm(desc=title, total=total, unit="text", **options)
