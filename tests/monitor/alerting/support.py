"""Traffic for the monitor, and what its alerts made of it."""

from statistics import NormalDist

import numpy as np
import polars as pl

import streampr
from tests.monitor import support

HOUR, DAY = 3600, 86_400
MIDNIGHT = 1_699_920_000  # 2023-11-14
BUILT_IN = ("silence of predictions", "input", "scores", "labels")
JOINED = {"labels": "labels.jsonl", "id": "id", "time": "time"}


def traffic(*aucs, rows=1000, first=0, length=HOUR, rate=0.2, seed=0):
    """A period of `rows` for each AUC, from the period `first`."""
    random = np.random.default_rng([seed, first])
    index = np.arange(first * rows, (first + len(aucs)) * rows)
    labels = random.random(len(index)) < rate
    gaps = np.repeat([2**0.5 * NormalDist().inv_cdf(auc) for auc in aucs], rows)
    return pl.DataFrame(
        {
            "id": index,
            "time": MIDNIGHT + index * length / rows,
            "score": random.normal(size=len(index)) + labels * gaps,
            "label": labels.astype(int),
        }
    )


def once(source, **options):
    """The traffic has fixed dates, so a long `silence` keeps it from being old data."""
    return support.once(source, **{"silence": "5000w", **options})


def write(rows, path="log.jsonl"):
    with open(path, "ab") as file:  # noqa: PTH123
        rows.write_ndjson(file)


def write_joined(rows, delay=60.0, until=None):
    """Predictions, and those of their labels that have come, by the last prediction or `until`."""
    write(rows.drop("label"))
    labels = rows.select("id", "label", pl.col("time") + delay).drop_nulls()
    write(labels.filter(pl.col("time") <= (until or rows["time"].max())), "labels.jsonl")


def saved_baseline(rows=None, **options):
    rows = traffic(0.9, rows=10_000, seed=5) if rows is None else rows
    streampr.evaluate(rows, save="baseline.state", **options)
    return "baseline.state"


def alerts(found, segment=None):
    """By rule, the alerts on one segment, or on all rows."""
    every = found["monitor"]["alerts"]
    return {alert["rule"]: alert for alert in every if alert["segment"] == (segment or {})}


def states(found, segment=None):
    """By rule, the states of the alerts on figures, and of any built-in one that fires."""
    return {
        rule: alert["state"]
        for rule, alert in alerts(found, segment).items()
        if rule not in BUILT_IN or alert["state"] == "firing"
    }


def changes(*keys):
    return [tuple(line[key] for key in keys) for line in support.read_lines("out/alerts.jsonl")]
