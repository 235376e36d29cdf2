"""Keeps NumPy's small products on one thread.

OpenBLAS's other threads gain nothing on them, and then spin on the cores that PyTorch needs.
"""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache

from threadpoolctl import ThreadpoolController

_lock = threading.Lock()
_limit = ExitStack()
_inside: set[object] = set()


@cache
def _openblas() -> ThreadpoolController:
    return ThreadpoolController().select(internal_api="openblas")


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """The setting is the whole process's, so the last caller to leave restores it."""
    caller = object()
    with _lock:
        if not _inside:
            _limit.enter_context(_openblas().limit(limits=1))
        _inside.add(caller)
    try:
        yield
    finally:
        with _lock:
            _inside.remove(caller)
            if not _inside:
                _limit.close()
