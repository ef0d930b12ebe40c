"""Keep BLAS to one thread during a Python call. The command does so by its environment.

plic's matrices are so thin that further threads gain nothing, and spin on cores that others need.
"""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache

from threadpoolctl import ThreadpoolController

_libraries = cache(ThreadpoolController)  # finding them takes milliseconds
_lock, _limit, _calls = threading.Lock(), ExitStack(), 0


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """The limit is the whole process's, so of overlapping calls only the last may lift it."""
    global _calls
    with _lock:
        if not _calls:
            _limit.enter_context(_libraries().limit(limits=1, user_api="blas"))
        _calls += 1
    try:
        yield
    finally:
        with _lock:
            _calls -= 1
            if not _calls:
                _limit.close()
