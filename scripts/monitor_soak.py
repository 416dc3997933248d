"""Show that a monitor's memory and disk stop growing, over a long stream.

    python -m scripts.monitor_soak [--events 50000000]

It needs Linux, and about 1 GB in the temporary folder: each log is deleted once it has been read.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import polars as pl

from scripts.benchmark.watched import Watched, events

START, PER_SECOND, ROUND = 1_600_000_000, 100, 500_000
FLAGS = "--label-wait=2h --keep=8h --every=1h --by=group --alert=roc_auc<0.8 --keep-reports=5"


def soak(total):
    print("| Events | Resident MB | Peak MB | Folder MB |\n|--:|--:|--:|--:|")
    rounds = total // (2 * ROUND)
    with (
        tempfile.TemporaryDirectory() as name,
        Watched(Path(name), *FLAGS.split(), "--refresh=1s") as monitor,
    ):
        for done in range(1, rounds + 1):
            numbers = np.arange((done - 1) * ROUND, done * ROUND)
            rows = events(numbers, START + numbers / PER_SECOND)
            monitor.deliver("predictions", rows.drop("label"), "predictions", done * ROUND)
            labels = rows.select("id", pl.col("time") + 600, "label")
            monitor.deliver("labels", labels, "labelled_predictions", done * ROUND)
            if done % max(rounds // 10, 1) == 0:
                disk = sum(path.stat().st_size for path in Path(name).glob("out/**/[!.]*")) / 1e6
                memory = f"{monitor.megabytes('VmRSS'):.0f} | {monitor.megabytes('VmHWM'):.0f}"
                print(f"| {2 * done * ROUND:,} | {memory} | {disk:.0f} |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--events", type=int, default=50_000_000)
    soak(parser.parse_args().events)
