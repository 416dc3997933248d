"""What the processor offers: its cores, and one sorting fault. This module loads no NumPy."""

import os
import re
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from pathlib import Path
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")

# More threads than this only queue for the GIL and hold more data in flight.
THREADS = min(4, len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else 2)

_DISABLED_FEATURES = "NPY_DISABLE_CPU_FEATURES"


def threaded_map(function: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
    """Like `map`, on several threads, and never more than a few items ahead of the caller."""
    from concurrent.futures import Future, ThreadPoolExecutor

    with ThreadPoolExecutor(THREADS) as pool:
        running: deque[Future[R]] = deque()
        for item in items:
            running.append(pool.submit(function, item))
            if len(running) > THREADS:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()


@cache
def _is_zen4() -> bool:
    try:
        with Path("/proc/cpuinfo").open() as file:
            description = file.read(4096)
    except OSError:
        return False
    return bool(re.search(r"AuthenticAMD\s+cpu family\s+: 25\b.*avx512f", description, re.DOTALL))


def numpy_sorts_slowly() -> bool:
    """NumPy's AVX-512 sort leans on an instruction that AMD Zen 4 emulates, at 6 times the cost."""
    return _is_zen4() and "X86_V4" not in os.environ.get(_DISABLED_FEATURES, "")


def prefer_fast_numpy_sort() -> None:
    """Steer NumPy to its AVX2 sort. For a process of our own, before it imports NumPy."""
    if numpy_sorts_slowly() and "NPY_ENABLE_CPU_FEATURES" not in os.environ:
        os.environ.setdefault(_DISABLED_FEATURES, "X86_V4 AVX512_ICL AVX512_SPR")
