"""Worker threads, which take calls even while Python is shutting down."""

import os
import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from queue import SimpleQueue
from threading import Thread
from typing import TYPE_CHECKING, Any, Self, TypeVar

if TYPE_CHECKING:
    from concurrent.futures import Future

T = TypeVar("T")
R = TypeVar("R")

# More threads than this only queue for the GIL and hold more data in flight.
THREADS = min(4, len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else 2)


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
