"""Averages over classes, each of which was judged against the rest."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from streampr.common.arrays import Floats
from streampr.figures.snapshot import Snapshot
from streampr.metrics.corners import Values, ratio
from streampr.scores.grid import Grid, GridStore
from streampr.scores.ranges import SortedRuns


def class_average(values: Floats, weights: Floats, average: str) -> Values:
    """The "macro" or the "weighted" average over the last axis, given each class's weight.

    A class without rows leaves the first undefined, and has no say in the second.
    """
    if average == "macro":
        return values.mean(axis=-1)
    return ratio(np.where(weights > 0, values * weights, 0).sum(axis=-1), weights.sum(axis=-1))


def pooled(snapshots: Sequence[Snapshot]) -> Snapshot:
    """The labelled rows of several snapshots as one, which gives the micro average."""
    parts: list[Any] = [snapshot.ranked for snapshot in snapshots]
    if all(isinstance(part, SortedRuns) for part in parts):
        positives = [run for part in parts for run in part.positive_runs]
        return Snapshot(
            SortedRuns(positives, [run for part in parts for run in part.negative_runs])
        )
    other: Any = next(part for part in parts if not isinstance(part, SortedRuns))
    if not isinstance(other, Grid):  # scores on a cluster are pooled there
        return Snapshot(other.pooled(parts))
    store = GridStore(other.max_scores)
    for part in parts:
        store.merge(part)
    return Snapshot(store.freeze())
