"""The summary of every group in a store: small groups by the block, large ones by snapshot."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streampr.figures.snapshot import Snapshot
from streampr.metrics.bounds import Bounds
from streampr.metrics.summary import block_figures
from streampr.scores.grid import Grid
from streampr.scores.grid_groups import GridGroups
from streampr.scores.groups import GroupStore, Unions

Groups = GroupStore | GridGroups
LEVEL = 0.95


def summarise(snapshot: Snapshot, prevalence: float | None = None) -> dict[str, Any]:
    """The fields of `Snapshot.summary`. On a grid, also the certain bounds of both areas."""
    figures: dict[str, Any] = snapshot.summary(level=LEVEL, prevalence=prevalence)
    if not isinstance(snapshot.ranked, Grid):
        return figures
    bounds = snapshot.roc_auc_bounds(), snapshot.average_precision_bounds()
    return figures | _grid_fields(snapshot.approximate, *bounds)


def summarise_groups(
    store: Groups, unions: Unions, prevalence: float | None = None
) -> dict[str, NDArray[Any]]:
    """The fields of `summarise`, each as an array over one set of groups or more."""
    if isinstance(store, GridGroups):
        return _summarise_grids(store, unions, prevalence)
    plan = store.plan(unions)
    # These use every thread themselves, and sort the store, which blocks then only read.
    large = {i: _alone(store, unions, i, prevalence) for i in plan if isinstance(i, int)}
    blocks = store.map_blocks(
        partial(block_figures, level=LEVEL, prevalence=prevalence),
        [unions[sets] for sets in plan if isinstance(sets, slice)],
    )
    parts = [large[sets] if isinstance(sets, int) else next(blocks) for sets in plan]
    return {name: np.hstack([part[name] for part in parts]) for name in parts[0]}


def _summarise_grids(
    store: GridGroups, unions: Unions, prevalence: float | None
) -> dict[str, NDArray[Any]]:
    """Small sets are exact and go by the block. There, the others stand in as empty sets."""
    pooled = store.may_be_pooled(unions)
    small = replace(unions, stops=np.where(pooled, unions.starts, unions.stops))
    figures = summarise_groups(store.first, small, prevalence)
    areas = figures["roc_auc"], figures["average_precision"]
    figures |= _grid_fields(pooled.copy(), *(Bounds(*np.tile(area, (2, 1))) for area in areas))
    for index in pooled.nonzero()[0].tolist():
        for name, value in _alone(store, unions, index, prevalence).items():
            figures[name][index] = value
    return figures


def _alone(store: Groups, unions: Unions, index: int, prevalence: float | None) -> dict[str, Any]:
    members = unions[index : index + 1].members().tolist()
    return summarise(Snapshot(store.freeze(members)), prevalence)


def _grid_fields(approximate: Any, roc_auc: Bounds, average_precision: Bounds) -> dict[str, Any]:
    return {
        "approximate": approximate,
        "roc_auc_at_least": roc_auc.low,
        "roc_auc_at_most": roc_auc.high,
        "average_precision_at_least": average_precision.low,
        "average_precision_at_most": average_precision.high,
    }
