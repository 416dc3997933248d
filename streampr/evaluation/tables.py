"""The tidy frames of an evaluation: by segment, by period, and averaged over classes."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import polars as pl

from streampr.common.arrays import Ints
from streampr.evaluation.grouped_scores import ALL_ROWS, GroupedScores
from streampr.figures.group_summary import summarise, summarise_groups
from streampr.figures.snapshot import Snapshot
from streampr.metrics.corners import ratio
from streampr.scores.grid import Grid, GridStore
from streampr.scores.groups import Unions
from streampr.scores.ranges import SortedRuns

AREAS = ("roc_auc", "average_precision")


def summary_table(
    grouped: GroupedScores,
    totals: Mapping[str, Snapshot],
    segments: Mapping[str, int],
    prevalence: float | None,
) -> pl.DataFrame:
    """A row for each segment and model. `segments` has their codes by name, all rows first."""
    codes = np.fromiter(segments.values(), np.int64)
    frames = []
    for model, snapshot in totals.items():
        figures = {name: np.array([x]) for name, x in summarise(snapshot, prevalence).items()}
        if len(codes) > 1:
            each = Unions.of_each(len(codes) - 1)
            groups = summarise_groups(grouped.segments.stores[model], each, prevalence)
            figures = {name: np.append(figures[name], groups[name][codes[1:]]) for name in figures}
        frames.append(_frame(model, {"segment": list(segments)}, figures))
    by_segment = np.arange(len(frames) * len(codes)).reshape(len(frames), -1).T.ravel()
    return pl.concat(frames)[by_segment]


def timeline_table(
    grouped: GroupedScores, segments: Mapping[str, int], prevalence: float | None
) -> pl.DataFrame:
    """A row for each model, segment and period, from the first period with a row to the last."""
    periods, span = grouped.plan.periods, grouped.period_numbers()
    assert periods is not None
    numbers = np.arange(span.start, span.stop)
    codes = np.fromiter(segments.values(), np.int64)
    unions = _windows(grouped.timeline.index.keys, codes, *periods.windows(numbers))
    edges = periods.edges(np.append(numbers, span.stop))
    segment, period = np.divmod(np.arange(len(unions)), len(numbers))
    keys = {
        "segment": pl.Series(list(segments))[segment],
        "start": edges[period],
        "end": edges[period + 1],
    }
    return pl.concat(
        _frame(model, keys, summarise_groups(store, unions, prevalence))
        for model, store in grouped.timeline.stores.items()
    )


def class_average_table(summary: pl.DataFrame, micro: Sequence[dict[str, Any]]) -> pl.DataFrame:
    """The macro, weighted and micro averages of each segment, given the figures of the last.

    A class without rows leaves the macro average undefined, and has no say in the weighted one.
    """
    weight = summary["positive_weight"].to_numpy().reshape(len(micro), -1)
    columns: dict[str, Any] = {
        "average": ["macro", "weighted", "micro"] * len(micro),
        "segment": summary["segment"][np.arange(len(micro)).repeat(3) * weight.shape[1]],
    }
    for name in AREAS:
        values = summary[name].to_numpy().reshape(weight.shape)
        weighted = ratio(np.where(weight > 0, values * weight, 0).sum(axis=1), weight.sum(axis=1))
        pooled = [figures[name] for figures in micro]
        columns[name] = np.column_stack((values.mean(axis=1), weighted, pooled)).ravel()
    return pl.DataFrame(columns)


def pooled(snapshots: Sequence[Snapshot]) -> Snapshot:
    """The rows of several snapshots as one."""
    parts = [snapshot.ranked for snapshot in snapshots]
    if grids := [part for part in parts if isinstance(part, Grid)]:
        store = GridStore(grids[0].max_scores)
        for grid in grids:
            store.merge(grid)
        return Snapshot(store.freeze())
    from streampr.evaluation.dask.scores import ClusterScores

    if remote := [part for part in parts if isinstance(part, ClusterScores)]:
        return Snapshot(remote[0].pooled(parts))
    exact = [part for part in parts if isinstance(part, SortedRuns)]
    assert len(exact) == len(parts)
    positives = [run for part in exact for run in part.positive_runs]
    return Snapshot(SortedRuns(positives, [run for part in exact for run in part.negative_runs]))


def _windows(keys: pl.DataFrame, segment_codes: Ints, starts: Ints, stops: Ints) -> Unions:
    """For each segment and window of slots, the groups that it covers."""
    segments, slots = (column.to_numpy() for column in keys.get_columns())
    first, stride = slots.min(), stops[-1] - slots.min()

    def place(segment: Ints, slot: Ints) -> Ints:
        """One number that orders groups by segment, then by slot."""
        return np.ravel((segment - ALL_ROWS) * stride + (slot - first).clip(0))

    places = place(segments, slots)
    order = places.argsort()
    return Unions(
        order,
        *(places[order].searchsorted(place(segment_codes[:, None], at)) for at in (starts, stops)),
    )


def _frame(model: str, keys: Mapping[str, Any], figures: Mapping[str, Any]) -> pl.DataFrame:
    figures = dict(figures)
    counts = {name: figures.pop(name) for name in ("positives", "negatives")}
    weights = {name: figures.pop(name) * 1.0 for name in ("positive_weight", "negative_weight")}
    rows = counts["positives"] + counts["negatives"]
    return pl.DataFrame(
        {
            "model": [model] * len(rows),
            **keys,
            "rows": rows,
            **counts,
            **figures,
            "positive_rate": ratio(weights["positive_weight"], sum(weights.values())),
            **weights,
        }
    )
