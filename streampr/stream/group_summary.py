"""The summary of every group in a store: small groups by the block, large ones by snapshot."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streampr.metrics.summary import block_figures
from streampr.scores.grid import Grid
from streampr.scores.grid_groups import GridGroups
from streampr.scores.groups import GroupStore, Unions
from streampr.stream.snapshot import Snapshot

Groups = GroupStore | GridGroups
LEVEL = 0.95


def summarise(snapshot: Snapshot, prevalence: float | None = None) -> dict[str, Any]:
    """The fields of `Snapshot.summary`. On a grid, also the certain bounds of both areas."""
    figures: dict[str, Any] = snapshot.summary(level=LEVEL, prevalence=prevalence)
    if isinstance(snapshot.ranked, Grid):
        figures["approximate"] = snapshot.approximate
        for name, bounds in (
            ("roc_auc", snapshot.roc_auc_bounds()),
            ("average_precision", snapshot.average_precision_bounds()),
        ):
            figures |= {f"{name}_at_least": bounds.low, f"{name}_at_most": bounds.high}
    return figures


def summarise_groups(
    store: Groups, unions: Unions, prevalence: float | None = None
) -> dict[str, NDArray[Any]]:
    """The fields of `summarise`, each as an array over one set of groups or more."""

    def alone(index: int) -> dict[str, Any]:
        members = unions[index : index + 1].members().tolist()
        return summarise(Snapshot(store.freeze(members)), prevalence)

    if isinstance(store, GridGroups):
        return _stacked([alone(index) for index in range(len(unions))])
    plan = store.plan(unions)
    # These use every thread themselves, and sort the store, which blocks then only read.
    large = {index: alone(index) for index in plan if isinstance(index, int)}
    blocks = store.map_blocks(
        partial(block_figures, level=LEVEL, prevalence=prevalence),
        [unions[sets] for sets in plan if isinstance(sets, slice)],
    )
    return _stacked([large[sets] if isinstance(sets, int) else next(blocks) for sets in plan])


def _stacked(parts: Sequence[dict[str, Any]]) -> dict[str, NDArray[Any]]:
    return {name: np.hstack([part[name] for part in parts]) for name in parts[0]}
