"""The time of this process's last kernel compilation or cache load. Does not import Numba."""

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager

_end_time = -math.inf


@contextmanager
def record_compilation() -> Iterator[None]:
    """Record a compilation. The caller must hold Numba's compiler lock, which serialises them."""
    global _end_time
    _end_time = math.inf
    try:
        yield
    finally:
        _end_time = time.monotonic()


def has_compiled_since(start_time: float) -> bool:
    """Return whether a compilation is running or ended after `start_time` (`time.monotonic`)."""
    return _end_time > start_time
