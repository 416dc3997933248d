"""The connection to a Dask cluster. Only `dask=` imports this module, and with it Dask."""

import logging
import signal
import time
import weakref
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from typing import Any

from streampr.common.errors import ClusterError, InputError, import_extra
from streampr.evaluation.grouped_scores import GroupedScores
from streampr.evaluation.rowwise.shuffle import Calls, Handle, Shelf
from streampr.scores.groups import GroupBlock, GroupStore
from streampr.scores.ranges import SortedRuns
from streampr.scores.run import Run

distributed = import_extra("distributed", extra="dask")
_LOG = logging.getLogger("streampr")


@dataclass(slots=True)
class ClusterTuning:
    """The sizes of a cluster's tasks, and how long to wait for it, in seconds."""

    # The scores that a task takes at a time. An evaluation that has no more is brought home.
    shard_entries: int = 1 << 21
    # Each task sends a slice to each shard, so thousands of small files must share a few tasks.
    fewest_tasks: int = 32
    tasks_per_thread: int = 4
    connecting: float = 10
    between_looks: float = 2  # at whether there are workers
    without_workers: float = 30
    # A caller's own cluster may grow on demand, through a queue of jobs.
    own_without_workers: float = 600


CLUSTER_TUNING = ClusterTuning()

# Dask weighs each result, to run tasks where their data is and to move the excess to disk.
sizeof = import_extra("dask.sizeof", extra="dask").sizeof
sizeof.register(Run, lambda run: run.nbytes)
sizeof.register(
    SortedRuns, lambda runs: sum(r.nbytes for r in runs.positive_runs + runs.negative_runs)
)
sizeof.register(GroupBlock, lambda block: block.positives.run.nbytes + block.negatives.run.nbytes)
sizeof.register(GroupStore, lambda store: store.nbytes)
sizeof.register(GroupedScores, lambda grouped: sum(store.nbytes for store in grouped.stores()))


class Cluster:
    """An `Executor` on Dask's workers. What it had to open itself closes with its last user."""

    def __init__(self, dask: object) -> None:
        with ExitStack() as opened:
            self._client = dask if isinstance(dask, distributed.Client) else _connect(dask, opened)
            self._check_running()
            self._is_own = self._client is dask
            self.threads = max(1, sum(self._client.nthreads().values()))
            weakref.finalize(self, opened.pop_all().close)

    @property
    def table_rows(self) -> int:
        return CLUSTER_TUNING.shard_entries

    def run(self, function: Callable[..., Any], *arguments: Any) -> Handle:
        """The future of a call, whose arguments may be futures or lists of them."""
        self._check_running()
        return self._client.submit(function, *arguments, pure=False)

    def run_each(self, function: Callable[..., Any], calls: Calls) -> Iterator[Handle]:
        return (self.run(function, *arguments) for arguments in calls)

    def fetch(self, handles: Any) -> Any:
        try:
            self._wait(handles)
            return self._client.gather(handles)
        except distributed.KilledWorker as error:
            raise ClusterError(
                "Dask workers died again and again on one task, most likely for lack of memory: "
                "give each more, or split the input into smaller files"
            ) from error
        except (CancelledError, distributed.comm.CommClosedError) as error:
            raise _gone() from error

    def fetch_each(self, handles: Iterable[Handle]) -> Iterator[Any]:
        """Fetch in order, taking only as many handles ahead as keep the workers busy."""
        running: deque[Handle] = deque()
        for handle in handles:
            running.append(handle)
            if len(running) > 2 * self.threads:
                yield self.fetch(running.popleft())
        while running:
            yield self.fetch(running.popleft())

    def cancel(self, handles: list[Handle]) -> None:
        if self._client.status == "running":
            self._client.cancel(handles)

    def shelf(self, share: float) -> Shelf:
        """Dask itself moves to disk what its workers cannot hold."""
        return dict

    def _wait(self, handles: Any) -> None:
        """Wait as long as there are workers. Unlike `gather`, it can be interrupted quietly."""
        tuning, empty_since = CLUSTER_TUNING, None
        patience = tuning.own_without_workers if self._is_own else tuning.without_workers
        while True:
            with suppress(TimeoutError), self._client.as_current():
                distributed.wait(handles, tuning.between_looks)
                return
            self._check_running()
            scheduler = f"the Dask scheduler at {self._client.scheduler.address}"
            if self._client.nthreads():
                empty_since = None
            elif empty_since is None:
                empty_since = time.monotonic()
                _LOG.warning("%s has no workers: waiting up to %g s for one", scheduler, patience)
            elif time.monotonic() - empty_since >= patience:
                raise ClusterError(
                    f"{scheduler} has had no workers for {patience:g} s: start some with "
                    "`dask worker ADDRESS`, or leave out dask (--dask)"
                )

    def _check_running(self) -> None:
        if self._client.status != "running":
            raise _gone()


def local_cluster(**sizes: int) -> Any:
    """Workers on this machine that listen on loopback alone, and on no fixed port."""
    return distributed.LocalCluster(
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
        scheduler_kwargs={"dashboard": False},
        silence_logs=logging.CRITICAL,  # a normal shutdown logs errors, and real ones are raised
        **sizes,
    )


def _connect(address: object, opened: ExitStack) -> Any:
    if not isinstance(address, str):
        raise InputError(f"dask must be a Client, an address or 'local', not {address!r}")
    scheduler = address
    if address == "local":
        scheduler = opened.enter_context(local_cluster())
    try:
        client = distributed.Client(
            scheduler, timeout=CLUSTER_TUNING.connecting, set_as_default=False
        )
    except (OSError, ValueError) as error:
        raise ClusterError(f"cannot reach a Dask scheduler at {address!r}: {error}") from None
    opened.callback(client.close)
    if address == "local":
        client.run(_ignore_interrupts)
    return client


def _ignore_interrupts() -> None:
    """Ctrl-C reaches every process of a terminal. Ours stops the workers, without tracebacks."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)


def _gone() -> ClusterError:
    return ClusterError(
        "the Dask cluster is closed, and the scores went with it: "
        "ask for curves and reports, or save() the result, while it runs"
    )
