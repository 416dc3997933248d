"""Report contents made straight from snapshots, for the tests of this folder."""

from datetime import UTC, datetime, timedelta

import numpy as np
import polars as pl

from streampr import Accumulator
from streampr.charts.content import AlertStatus, CheckResult, MonitorStatus, ReportContent

HOSTILE = "</script><b>x</b>\"'&amp;{{7*7}}\\"
NOW = datetime(2026, 3, 1, 12, tzinfo=UTC)


def snapshot_of(labels, scores, weights=None, **options):
    accumulator = Accumulator(**options)
    accumulator.update_many(labels, scores, sample_weight=weights)
    return accumulator.snapshot()


def simulated(rows, rate=0.2, gap=1.5, seed=0):
    """Labels, and normal scores that are `gap` higher for positives."""
    random = np.random.default_rng(seed)
    labels = random.random(rows) < rate
    return labels, random.normal(size=rows) + gap * labels


def summary_row(model, snapshot, segment=""):
    return {"model": model, "segment": segment, "rows": len(snapshot), **snapshot.summary()}


def content_of(models, segments=(), **more):
    """`segments` holds further rows of the summary."""
    rows = [summary_row(name, snapshot) for name, snapshot in models.items()]
    return ReportContent(models=models, summary=pl.DataFrame([*rows, *segments]), **more)


def made_up_figures(size, seed):
    """Summary columns with no rows behind them, for tests of size and layout."""
    random = np.random.default_rng(seed)
    rows = random.integers(50, 5000, size)
    areas = {"roc_auc": random.normal(0.85, 0.02, size)}
    areas["average_precision"] = random.normal(0.6, 0.03, size)
    ends = {
        f"{name}_{end}": values + sign / rows**0.5
        for name, values in areas.items()
        for end, sign in (("low", -0.6), ("high", 0.5))
    }
    sizes = {"rows": rows, "positives": rows // 5, "negatives": rows - rows // 5}
    return pl.DataFrame(sizes | areas | ends).with_columns(break_even=pl.lit(0.5))


def timeline_of(models, periods, empty=()):
    """Hourly periods, of which the last is provisional."""
    hour, place = timedelta(hours=1), pl.int_range(pl.len())
    starts = pl.datetime_range(NOW, NOW + hour * periods, hour, closed="left", eager=True)
    sizes = made_up_figures(periods, 0)["rows"]
    is_empty = place.is_in(list(empty))
    return pl.concat(
        made_up_figures(periods, seed)
        .with_columns(sizes, positive_rate=0.2 + 1 / sizes)
        .with_columns(
            pl.when(is_empty).then(np.nan).otherwise(pl.col(pl.Float64)).name.keep(),
            rows=pl.when(is_empty).then(0).otherwise("rows"),
            model=pl.lit(model),
            segment=pl.lit(""),
            start=starts,
            end=starts + hour,
            provisional=place == periods - 1,
        )
        for seed, model in enumerate(models)
    )


def full_content(names, rows=3000, periods=48, segments=4, weights=None, text="country"):
    """Every part that a page can have, with `text` wherever else a user's words can go."""
    models = {}
    for seed, name in enumerate(names):
        labels, _ = simulated(rows)
        margins = np.random.default_rng(seed + 1).normal(-1.5, 1, rows) + labels * (2 - seed / 8)
        models[name] = snapshot_of(labels, 1 / (1 + np.exp(-margins)), weights)
    parts = [
        made_up_figures(segments, seed).with_columns(
            model=pl.lit(name), segment=pl.lit(f"{text}=") + pl.int_range(segments).cast(pl.String)
        )
        for seed, name in enumerate(names)
    ]
    pairs = [
        {"model_a": a, "model_b": b, "segment": "", "curves_cross": place % 2 == 0}
        | {"difference": 0.02, "low": 0.01, "high": 0.03, "p_value": 0.002}
        for place, a in enumerate(names)
        for b in names[place + 1 :]
    ]
    alerts = [
        AlertStatus("roc_auc<0.8", state, names[0], f"{text}=1", f"in {text}", NOW)
        for state in ("ok", "firing", "too few positives")
    ]
    return ReportContent(
        models=models,
        summary=pl.concat([content_of(models).summary, *parts], how="diagonal_relaxed"),
        source=f"{text}.csv",
        segment_columns=[text],
        timeline=timeline_of(names, periods, empty=(10, 11, 13)),
        comparisons=pl.DataFrame(pairs) if pairs else None,
        checks=[CheckResult("roc_auc>=0.99", names[0], 0.9, passed=False)],
        dropped=1234,
        notes=[f"A note on {text}."],
        monitor=MonitorStatus(
            NOW, 0.75, alerts, [("Waiting", 12345), (text, text)], [f"{text}.log was deleted."]
        ),
    )
