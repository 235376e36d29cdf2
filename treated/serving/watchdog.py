"""Ends the process if a classifier hangs without letting go of Python's interpreter lock.

A regular expression that backtracks does that. No timer, route or signal handler can run then, but
faulthandler's timer can, since it is written in C. It prints the stacks, which hold no text.
"""

import faulthandler
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

SPARE_SECONDS = 5  # so that, where Python still runs, the ordinary timeout comes first


class Watchdog:
    """Armed only during calls, so that an idle server can be suspended for any time."""

    def __init__(self, seconds: float) -> None:
        self.calls = 0
        self._seconds = seconds + SPARE_SECONDS
        self._lock = threading.Lock()
        threading.Thread(target=self._keep_postponing, daemon=True).start()

    @contextmanager
    def watching(self) -> Iterator[None]:
        self._postpone(calls=+1)
        try:
            yield
        finally:
            self._postpone(calls=-1)

    def _keep_postponing(self) -> None:
        while True:
            time.sleep(1)
            self._postpone(calls=0)

    def _postpone(self, calls: int) -> None:
        with self._lock:
            self.calls += calls
            if self.calls:
                faulthandler.dump_traceback_later(self._seconds, exit=True)
            else:
                faulthandler.cancel_dump_traceback_later()
