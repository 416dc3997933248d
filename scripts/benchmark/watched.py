"""A `streampr monitor` process that is fed events and watched through Linux's /proc."""

import json
import os
import re
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import polars as pl


def events(numbers, times):
    """Labelled predictions with ids as long as UUIDs. A number always has the same label."""
    label = numbers * 7919 % 1000 < 100
    return pl.DataFrame(
        {
            "id": pl.Series(numbers).cast(pl.String).str.zfill(36),
            "time": np.broadcast_to(times, len(numbers)),
            "group": pl.Series(numbers // 7 % 5).cast(pl.String),
            "score": np.random.default_rng(numbers[0]).normal(size=len(numbers)) + 1.8 * label,
            "label": label,
        }
    )


class Watched:
    """The monitor of two folders, `predictions` and `labels`, for the length of a `with` block."""

    def __init__(self, folder, *flags):
        self.folder, self._latest = folder, folder / "out/latest.json"
        for name in ("predictions", "labels"):
            (folder / name).mkdir(exist_ok=True)
            (folder / name / "live.jsonl").touch()
        self._latest.unlink(missing_ok=True)
        command = "monitor predictions --labels labels --id id --time time --out out"
        self._command = [sys.executable, "-m", "streampr", *command.split(), *flags]

    def __enter__(self):
        started = time.monotonic()
        self._process = subprocess.Popen(self._command, cwd=self.folder, stdout=subprocess.DEVNULL)
        self.wait_until(lambda status: True)
        self.seconds_to_start = time.monotonic() - started
        return self

    def __exit__(self, *error):
        self._process.terminate()
        self._process.wait()

    def append(self, side, rows):
        with (self.folder / side / "live.jsonl").open("ab") as log:
            rows.write_ndjson(log)

    def deliver(self, side, rows, counter, total):
        """Hand over a file, and delete it once a counter shows that it has been read."""
        path = self.folder / side / f"{total}.jsonl"
        rows.write_ndjson(self.folder / "draft")
        (self.folder / "draft").replace(path)
        self.wait_until(lambda status: status["counts"][counter] >= total)
        path.unlink()

    def wait_until(self, holds):
        seen = None
        while True:
            stamp = self._latest.exists() and self._latest.stat().st_mtime_ns
            if stamp and stamp != seen and holds(json.loads(self._latest.read_text())["monitor"]):
                return
            assert self._process.poll() is None, "the monitor has ended"
            seen = stamp
            time.sleep(0.02)

    def megabytes(self, field):
        """`VmRSS` is the resident memory, and `VmHWM` its peak."""
        return int(re.search(rf"{field}:\s+(\d+) kB", self._proc("status"))[1]) * 1024 / 1e6

    def usage(self):
        """The CPU seconds and the bytes written so far."""
        user, system = self._proc("stat").rpartition(")")[2].split()[11:13]
        written = int(re.search(r"^write_bytes: (\d+)", self._proc("io"), re.M)[1])
        return np.array([(int(user) + int(system)) / os.sysconf("SC_CLK_TCK"), written])

    def _proc(self, name):
        return Path(f"/proc/{self._process.pid}/{name}").read_text()
