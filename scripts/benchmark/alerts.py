"""What alerts and estimates add to `streampr monitor --once`, beside the same run without them."""

import tempfile
import time

import numpy as np
import polars as pl

from scripts.benchmark.files import scratch
from scripts.benchmark.timing import Result, run_python

DAY = 86_400


def traffic(rows, days, segments):
    """Labelled predictions of the last days."""
    random = np.random.default_rng(0)
    label = random.random(rows) < 0.1
    return pl.DataFrame(
        {
            "id": np.arange(rows),
            "time": time.time() - DAY * np.linspace(days, 0, rows),
            "shop": random.integers(segments, size=rows),
            "score": random.normal(size=rows) + 1.8 * label,
            "label": label,
        }
    )


def added_cost(work, folder, plain, full):
    """The best of three runs each, in turn, with the arguments `full` against those in `plain`."""

    def seconds(arguments):
        out = tempfile.mkdtemp(dir=folder)
        return run_python(["-m", "streampr", "monitor", *arguments, "--once", "--out", out]).seconds

    without, whole = np.min([(seconds(plain), seconds(full)) for _ in range(3)], axis=0)
    return Result("", work, whole, note=f"{whole / without:.2f}x a run without")


def many_segments(rows=1_200_000, segments=1000):
    with scratch() as folder:
        log, state = folder / "log.parquet", folder / "baseline.state"
        traffic(rows, 2, segments).write_parquet(log)
        run_python(["-m", "streampr", "eval", log, "--by=shop", "--save", state])
        hourly = ("hourly", "--time=time", "--every=1h")
        for (name, *periods), (rule, *flags) in (
            (hourly, ("`--alert`", "--alert=roc_auc<0.8")),
            (hourly, ("`--baseline`", "--baseline", state)),
            (("no `--time` or `--every`",), ("`--alert`", "--alert=roc_auc<0.8")),
        ):
            work = f"monitor with {rule}, {rows / 1e6:g}M rows in {segments:,} segments, {name}"
            plain = [log, "--by=shop", "--keep-reports=0", *periods]
            yield added_cost(work, folder, plain, [*plain, *flags])


def estimates(rows=2_000_000):
    """Positives are reported within ten days. Without the labels' times, nothing is estimated."""
    events = traffic(rows, 30, 10)
    delays = np.random.default_rng(1).uniform(0, 10 * DAY, rows)
    labels = events.select("id", "label", pl.col("time") + delays)
    labels = labels.filter("label", pl.col("time") < time.time()).sort("time")
    with scratch() as folder:
        log, dated, undated = (folder / f"{name}.parquet" for name in ("log", "dated", "undated"))
        events.drop("label").write_parquet(log)
        labels.write_parquet(dated)
        labels.drop("time").write_parquet(undated)
        joined = [log, "--id=id", "--time=time", "--unlabelled=negative", "--label-wait=10d"]
        for name, every in (("daily", "--every=1d"), ("hourly", "--every=1h")):
            common = [*joined, "--by=shop", every, "--keep-reports=0", "--labels"]
            work = f"monitor with estimates for 10 of 30 days, {rows / 1e6:g}M rows, {name}"
            yield added_cost(work, folder, [*common, undated], [*common, dated])
