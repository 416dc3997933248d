"""Measure the monitor's memory and disk: over a long stream, and with many waiting predictions.

    python scripts/monitor_soak.py [--events 50000000] [--waiting 1000000]

It needs Linux, and under 1 GB in the temporary folder: the logs are rotated and then deleted.
"""

import argparse
import json
import re
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import polars as pl

PER_SECOND = 100
ROUND = 500_000
START = 1_600_000_000


def events(first, count):
    """Predictions with ids as long as UUIDs, and their labels, which come ten minutes later."""
    random = np.random.default_rng(first)
    number = np.arange(first, first + count)
    label = random.random(count) < 0.1
    rows = pl.DataFrame(
        {
            "id": pl.Series(number).cast(pl.String).str.zfill(36),
            "time": START + number / PER_SECOND,
            "group": pl.Series(number % 5).cast(pl.String),
            "score": random.normal(size=count) + 1.8 * label,
            "label": label,
        }
    )
    return rows.drop("label"), rows.select("id", pl.col("time") + 600, "label")


class Watched:
    def __init__(self, folder, process):
        self.folder, self.process = folder, process

    def feed(self, name, rows):
        """Put a new log in the place of the last one, which has been read."""
        rows.write_ndjson(self.folder / "draft")
        (self.folder / "draft").replace(self.folder / name)

    def await_count(self, name, count):
        latest = self.folder / "out/latest.json"
        while (
            not latest.exists() or json.loads(latest.read_text())["monitor"]["counts"][name] < count
        ):
            assert self.process.poll() is None, "the monitor has ended"
            time.sleep(0.2)

    def megabytes(self, field):
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(re.search(rf"{field}:\s+(\d+) kB", status)[1]) * 1024 / 1e6

    def disk(self):
        return sum(path.stat().st_size for path in self.folder.glob("out/**/[!.]*")) / 1e6


@contextmanager
def monitor(*flags):
    with tempfile.TemporaryDirectory() as name:
        for log in ("log.jsonl", "labels.jsonl"):
            Path(name, log).touch()
        command = (
            "monitor log.jsonl --labels labels.jsonl --id id --time time --out out --refresh 1s"
        )
        process = subprocess.Popen(
            [sys.executable, "-m", "streampr", *command.split(), *flags], cwd=name
        )
        try:
            watched = Watched(Path(name), process)
            watched.await_count("predictions", 0)
            yield watched
        finally:
            process.terminate()
            process.wait()


def long_stream(total):
    print("| Events | Resident MB | Peak MB | Folder MB |\n|--:|--:|--:|--:|")
    flags = "--label-wait 2h --every 1h --by group --alert roc_auc<0.8 --keep-reports 5"
    rounds = total // (2 * ROUND)
    with monitor(*flags.split()) as watched:
        for done in range(1, rounds + 1):
            predictions, labels = events((done - 1) * ROUND, ROUND)
            watched.feed("log.jsonl", predictions)
            watched.feed("labels.jsonl", labels)
            watched.await_count("labelled_predictions", done * ROUND)
            if done % max(rounds // 10, 1) == 0:
                memory = f"{watched.megabytes('VmRSS'):.0f} | {watched.megabytes('VmHWM'):.0f}"
                print(f"| {2 * done * ROUND:,} | {memory} | {watched.disk():.0f} |", flush=True)


def many_waiting(count):
    with monitor("--label-wait", "52w") as watched:
        predictions, labels = events(0, count)
        watched.feed("log.jsonl", predictions)
        watched.await_count("waiting_predictions", count)
        waiting = watched.megabytes("VmHWM")
        watched.feed("labels.jsonl", labels)
        watched.await_count("labelled_predictions", count)
        joined = watched.megabytes("VmHWM")
        print(f"{count:,} waiting: peak {waiting:.0f} MB; after their labels: {joined:.0f} MB")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--events", type=int, default=50_000_000)
    parser.add_argument("--waiting", type=int, default=1_000_000)
    arguments = parser.parse_args()
    many_waiting(arguments.waiting)
    long_stream(arguments.events)
