"""The `streampr` command. Nothing heavy is imported here, for the process is set up first."""

import gc
import os
import signal
import sys
from typing import NoReturn

from streampr.common.cpu import prefer_fast_numpy_sort


def main() -> NoReturn:
    signal.signal(signal.SIGTERM, _stop)
    prefer_fast_numpy_sort()
    # We call no BLAS, and its threads would spin while Polars is being imported.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Imports make many objects and no garbage, and the exit needs no collection at all.
    gc.set_threshold(100_000)
    try:
        from streampr.cli.app import run

        status = run(sys.argv[1:])
    except KeyboardInterrupt:
        status = 128 + signal.SIGINT
    gc.freeze()
    sys.exit(status)


def _stop(number: int, frame: object) -> NoReturn:
    """Unwind as on Ctrl-C, so that drafts of files are removed."""
    sys.exit(128 + number)
