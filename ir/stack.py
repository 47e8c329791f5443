"""Room for the compiler's recursion, however deep its caller already is."""

import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

_FRAMES = 10_000  # enough for whatever `limits` lets through


class _Users:
    lock = threading.Lock()
    count = 0


@contextmanager
def deep_stack() -> Iterator[None]:
    """Python has one limit for all threads, so it stays raised until the last of them is done."""
    _change(1)
    try:
        yield
    finally:
        _change(-1)


def _change(step: int) -> None:
    with _Users.lock:
        _Users.count += step
        limit = sys.getrecursionlimit() + step * _FRAMES
        if _Users.count == max(step, 0) and 0 < limit < 1 << 31:
            sys.setrecursionlimit(limit)
