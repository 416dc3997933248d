"""The cost of each way to call the library."""

from datetime import datetime, timedelta

import numpy as np
import pandas as pd
import polars as pl
from river import metrics, utils

import streampr
from scripts.benchmark.arrays import by_streampr
from scripts.benchmark.data import predictions
from scripts.benchmark.files import scratch
from scripts.benchmark.peers import by_scors
from scripts.benchmark.timing import Result, race, timed


def _best(work, units=1):
    return min(timed(work, units)()[0] for _ in range(3))


def columns():
    """1M rows as each kind of column. The peer is given plain arrays."""
    labels, scores, _ = predictions(1_000_000)
    words = np.where(labels, "yes", "no")
    peers = {"scors, on arrays": timed(lambda: by_scors(labels, scores, None))}
    for name, pair in {
        "lists": (labels.astype(int).tolist(), scores.tolist()),
        "Polars columns": (pl.Series(labels.astype(int)), pl.Series(scores)),
        "Polars, text labels": (pl.Series(words), pl.Series(scores)),
        "pandas, text labels": (pd.Series(words), pd.Series(scores)),
    }.items():
        ours = timed(lambda pair=pair: by_streampr(*pair, None))
        yield Result("", f"AUC + AP, 1M rows in {name}", *race(ours, peers, 3))
    for name, frame in (("Polars", pl.DataFrame), ("pandas", pd.DataFrame)):
        rows = frame({"label": labels, "score": scores})
        ours = timed(lambda rows=rows: streampr.evaluate(rows).summary()["roc_auc"][0])
        peer = {"scors, on arrays": timed(lambda: by_scors(labels, scores, None)[0])}
        yield Result("", f"`evaluate`, 1M rows in a {name} frame", *race(ours, peer, 3))


def events():
    """Per-event work outside the tuned case, in a window of 1,000 rows."""
    labels, scores, _ = predictions(20_000)
    plain = list(zip(labels.tolist(), scores.tolist(), strict=True))
    start = datetime(2026, 1, 1)
    times = [start + timedelta(seconds=second) for second in range(len(plain))]

    def contender(make, pairs, keywords):
        def work():
            metric = make()
            read = getattr(metric, "roc_auc", None) or metric.get
            for pair, more in zip(pairs, keywords, strict=False):
                metric.update(*pair, **more)
                value = read()
            return value

        return timed(work, len(keywords))

    def counted():
        return streampr.Accumulator(window=1_000)

    def river_counted():
        return utils.Rolling(metrics.ROCAUC, window_size=1_000)

    scalars, nothing = list(zip(labels, scores, strict=True)), [{}] * len(plain)
    peers = {"river": contender(river_counted, scalars, nothing)}
    times_taken = race(contender(counted, scalars, nothing), peers, 3)
    yield Result("F", "AUC per event, NumPy scalars", *times_taken, unit="event")

    span = timedelta(seconds=1_000)
    ours = contender(lambda: streampr.Accumulator(window=span), plain, [{"time": t} for t in times])
    river = contender(
        lambda: utils.TimeRolling(metrics.ROCAUC, period=span), plain, [{"t": t} for t in times]
    )
    yield Result(
        "F", "AUC per event, a time window", *race(ours, {"river": river}, 3), unit="event"
    )

    weights = [{"sample_weight": 1 + index % 7 / 2} for index in range(3_000)]
    seconds = min(contender(counted, plain, weights)()[0] for _ in range(3))
    yield Result("F", "AUC per event, weights", seconds, unit="event")


def state():
    """Questions and files, on 10M rows held."""
    labels, scores, _ = predictions(10_000_000)
    accumulator = streampr.Accumulator()
    accumulator.update_many(labels, scores)
    snapshot, removed = accumulator.snapshot(), iter(zip(labels, scores, strict=True))
    with scratch() as folder:
        for name, work in {
            "at": lambda: snapshot.at(0.1),
            "best_threshold": snapshot.best_threshold,
            "curve(4000)": lambda: snapshot.curve(4_000),
            "curve()": snapshot.curve,
            "pr_chart": lambda: streampr.pr_chart(snapshot),
            "save": lambda: accumulator.save(folder / "state"),
            "load": lambda: streampr.load(folder / "state"),
            "merge": lambda: streampr.Accumulator().merge(accumulator),
            "remove": lambda: accumulator.remove(*next(removed)),
        }.items():
            yield Result("", f"`{name}`, 10M rows held", _best(work))
