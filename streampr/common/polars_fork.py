"""A check for processes in which Polars would hang: those forked after it started its threads."""

import os
import re
from contextlib import suppress
from functools import cache
from pathlib import Path

from streampr.common.errors import StreamprError

_PROCESS = Path("/proc/self")
_FORKED_WITHOUT_EXEC = 0x40  # among the flags of a Linux process


def require_polars(caller: str) -> None:
    """Refuse at once where Polars would wait for ever."""
    if polars_would_hang():
        raise StreamprError(
            f"{caller} cannot run in a process that was forked after Polars had been used, because "
            "Polars would hang: start workers with multiprocessing.get_context('spawn')"
        )


def polars_would_hang() -> bool:
    return _has_lost_its_threads(os.getpid())


@cache
def _has_lost_its_threads(process: int) -> bool:
    """The system is asked, since the fork may have come before streampr was imported."""
    status = _PROCESS / "stat"
    flags = int(status.read_bytes().rpartition(b")")[2].split()[6]) if status.exists() else 0
    if not flags & _FORKED_WITHOUT_EXEC:
        return False
    import polars as pl

    before = _threads()
    pl.thread_pool_size()  # starts the pool, unless Polars believes that it is running
    started = _threads().keys() - before.keys()
    return not (started or any(re.match(rb"polars-\d", name) for name in before.values()))


def _threads() -> dict[str, bytes]:
    """The name of each thread of this process."""
    names = {}
    for thread in (_PROCESS / "task").iterdir():
        with suppress(OSError):  # it has ended meanwhile
            names[thread.name] = (thread / "comm").read_bytes()
    return names
