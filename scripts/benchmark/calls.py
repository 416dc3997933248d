"""The cost of each way to call the library."""

from itertools import islice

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
    """Per-event work outside the tuned case: NumPy scalars, river's dicts, and removals."""
    labels, scores, _ = predictions(20_000)
    dicts = [{False: 1 - score, True: score} for score in scores.tolist()]

    def contender(make, reader, pairs):
        def work():
            metric = make()
            update, read = metric.update, getattr(metric, reader)
            for label, score in pairs:
                update(label, score)
                value = read()
            return value

        return timed(work, len(pairs))

    for name, given in (("NumPy scalars", (labels, scores)), ("dicts", (labels.tolist(), dicts))):
        pairs = list(zip(*given, strict=True))
        ours = contender(lambda: streampr.Accumulator(window=1_000), "roc_auc", pairs)
        river = contender(lambda: utils.Rolling(metrics.ROCAUC, window_size=1_000), "get", pairs)
        work = f"AUC per event; window 1,000, {name}"
        yield Result("F", work, *race(ours, {"river": river}, 3), unit="event")
    for window in (10_000, 1_000_000):
        yield Result("", f"`remove` and AUC; window {window:,}", _removals(window), unit="row")


def _removals(window, count=300):
    labels, scores, _ = predictions(window)
    accumulator = streampr.Accumulator(window=window)
    accumulator.update_many(labels, scores)
    places = iter(np.random.default_rng(0).permutation(window))

    def work():
        for place in islice(places, count):
            accumulator.remove(labels[place], scores[place])
            accumulator.roc_auc()

    return _best(work, count)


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
