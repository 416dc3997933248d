"""The way of events from their sources into the store, which pauses when the disk runs short."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from streampr.common.arrays import Ints
from streampr.common.cpu import Workers
from streampr.monitor.storing.arrivals import ArrivalBuffer
from streampr.monitor.storing.events import EventStore
from streampr.monitor.storing.files import StoreFolder
from streampr.monitor.storing.joiner import Arrivals
from streampr.monitor.tuning import LIMITS

if TYPE_CHECKING:
    from concurrent.futures import Future

# The store takes a few times the bytes that events have in memory, as it files them twice.
_DISK_PER_BYTE = 4


class Ingestion:
    """A worker joins and writes one lot of events while the next is read.

    `on_change` is given the places of the rows that have changed. The store may be read only
    after `flush`.
    """

    def __init__(
        self,
        arrivals: ArrivalBuffer,
        store: EventStore,
        folder: StoreFolder,
        worker: Workers,
        on_change: Callable[[Ints], None],
    ) -> None:
        self._arrivals, self._store, self._folder = arrivals, store, folder
        self._worker, self._on_change = worker, on_change
        self._storing: tuple[Future[Ints], Arrivals] | None = None
        #: Why events or the checkpoint could not be written, until a refresh has succeeded.
        self.failure: str | None = None

    def trouble(self) -> str | None:
        """Why intake has paused, if it has."""
        if self.failure is None and self._folder.room() < 0:
            return f"the disk of {self._folder.path.parent} is nearly full"
        return self.failure

    def step(self) -> bool:
        """Read on. Returns whether there may be more at once."""
        arrivals = self._arrivals
        if self.trouble():
            arrivals.caught_up = False
            return False
        more = arrivals.read()
        is_short = arrivals.bytes * _DISK_PER_BYTE > self._folder.room()
        if arrivals.rows >= LIMITS.bulk_rows or is_short:
            try:
                self._start_storing()
            except OSError as error:
                self.failure = str(error)
        return more

    def flush(self) -> None:
        """Store every event that has been read. After an error they are all still held."""
        self._start_storing()
        self._finish_storing()

    def _start_storing(self) -> None:
        self._finish_storing()
        if self._arrivals.rows:
            events = self._arrivals.take()
            self._storing = self._worker.submit(self._store.add, events), events

    def _finish_storing(self) -> None:
        if self._storing:
            (stored, events), self._storing = self._storing, None
            try:
                self._on_change(stored.result())
            except OSError:
                self._arrivals.put_back(events)
                raise
