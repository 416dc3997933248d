"""Worker threads, and the one processor on which NumPy sorts slowly. This loads no NumPy."""

import os
import re
import runpy
import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from queue import SimpleQueue
from threading import Thread
from typing import TYPE_CHECKING, Any, Self, TypeVar

if TYPE_CHECKING:
    from concurrent.futures import Future

T = TypeVar("T")
R = TypeVar("R")

# More threads than this only queue for the GIL and hold more data in flight.
THREADS = min(4, len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else 2)

_DISABLED_FEATURES = "NPY_DISABLE_CPU_FEATURES"


class Workers:
    """A few threads that run calls for the length of a `with` block, which ends once they have.

    `ThreadPoolExecutor` refuses work after the main thread has ended and in `atexit` handlers,
    where programs do report their last figures. These threads take it, and where Python starts no
    more threads, each call runs as it is submitted.
    """

    def __init__(self, threads: int, name: str = "streampr") -> None:
        self._calls: SimpleQueue[Callable[[], None] | None] = SimpleQueue()
        self._threads: list[Thread] = []
        self._most, self._name = threads, name

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self._calls.put(None)
        interrupt = None
        # Threads may be sorting the caller's rows, so Ctrl-C must wait for them too.
        while self._threads and not sys.is_finalizing():
            try:
                self._threads[-1].join()
                self._threads.pop()
            except KeyboardInterrupt as caught:
                interrupt = caught
        if interrupt:
            raise interrupt

    def submit(self, function: Callable[..., R], *arguments: Any) -> "Future[R]":
        """Start a call. With one thread, calls run in the order in which they came."""
        from concurrent.futures import Future

        future: Future[R] = Future()

        def call() -> None:
            try:
                if future.set_running_or_notify_cancel():
                    future.set_result(function(*arguments))
            except BaseException as error:
                future.set_exception(error)

        if len(self._threads) < self._most:
            with suppress(RuntimeError):
                thread = Thread(target=self._work, name=self._name, daemon=True)
                thread.start()
                self._threads.append(thread)
        if self._threads:
            self._calls.put(call)
        else:
            call()
        return future

    def _work(self) -> None:
        while call := self._calls.get():
            call()
            del call  # its arguments may be large
        self._calls.put(None)  # for the next thread


def threaded_map(function: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
    """Like `map`, on several threads, and never more than a few items ahead of the caller."""
    with Workers(THREADS) as workers:
        running: deque[Future[R]] = deque()
        for item in items:
            running.append(workers.submit(function, item))
            if len(running) > THREADS:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()


def _is_zen4() -> bool:
    try:
        with Path("/proc/cpuinfo").open() as file:
            description = file.read(4096)
    except OSError:
        return False
    return bool(re.search(r"AuthenticAMD\s+cpu family\s+: 25\b.*avx512f", description, re.DOTALL))


@cache
def numpy_sorts_slowly() -> bool:
    """NumPy's AVX-512 sort leans on an instruction that AMD Zen 4 emulates, at 6 times the cost."""
    return _is_zen4() and not re.search("X86_V4|AVX512_SKX", os.environ.get(_DISABLED_FEATURES, ""))


def prefer_fast_numpy_sort() -> None:
    """Steer NumPy to its AVX2 sort. For a process of our own, before it imports NumPy."""
    if numpy_sorts_slowly() and "NPY_ENABLE_CPU_FEATURES" not in os.environ:
        # NumPy warns of a name that it does not know, and it changed the names in 2.4.
        is_old = _numpy_version() < (2, 4)
        features = "AVX512_SKX AVX512_ICL" if is_old else "X86_V4 AVX512_ICL AVX512_SPR"
        os.environ.setdefault(_DISABLED_FEATURES, features)
        numpy_sorts_slowly.cache_clear()


def _numpy_version() -> tuple[int, ...]:
    """From NumPy's own file, since `importlib.metadata` would add a tenth to a short run."""
    spec = find_spec("numpy")
    if spec is None or spec.origin is None:
        raise ModuleNotFoundError("No module named 'numpy'")
    version = runpy.run_path(str(Path(spec.origin).with_name("version.py")))["version"]
    return tuple(map(int, version.split(".")[:2]))
