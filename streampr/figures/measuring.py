"""The requested figures of one snapshot, or of every set of groups in a store.

Small sets are measured by the block, and large ones alone, through the same formulas.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streampr.common.cpu import threaded_map
from streampr.figures.certainty import bounds_of
from streampr.figures.request import Request
from streampr.figures.snapshot import Snapshot
from streampr.figures.workings import Reference, Workings
from streampr.metrics.sample import Sample
from streampr.metrics.summary import interval_columns
from streampr.scores.grid import Grid
from streampr.scores.grid_groups import GridGroups
from streampr.scores.groups import GroupBlock, GroupStore, SortedGroups, Unions

Groups = GroupStore | GridGroups
Columns = dict[str, NDArray[Any]]


def measure(
    snapshot: Snapshot, request: Request, reference: Reference | None = None
) -> dict[str, Any]:
    """A number for each column of a result. On a grid, some figures get certain bounds too."""
    workings = Workings(
        snapshot.sample, request, snapshot.score_bits, snapshot.unlabelled, reference
    )
    columns = _columns(workings, request)
    if not isinstance(snapshot.ranked, Grid):
        return columns
    columns |= _exact_bounds(columns, request)
    columns["approximate"] = snapshot.approximate
    for figure in request.bounded if snapshot.approximate else ():
        bounds = bounds_of(figure, workings)
        columns |= {f"{figure.name}_at_least": bounds.low, f"{figure.name}_at_most": bounds.high}
    return columns


def measure_groups(
    store: SortedGroups | GridGroups,
    unions: Unions,
    request: Request,
    unlabelled: SortedGroups | GridGroups | None = None,
    reference: Reference | None = None,
    score_bits: int = 64,
) -> Columns:
    """The columns of `measure`, each as an array over one set of groups or more.

    `unlabelled` holds the rows without a label under the same codes.
    """
    stores = [store] if unlabelled is None else [store, unlabelled]

    def alone(index: int) -> dict[str, Any]:
        members = unions[index : index + 1].members().tolist()
        labelled, *others = (each.freeze(members) for each in stores)
        snapshot = Snapshot(labelled, score_bits, next(iter(others), None))
        return measure(snapshot, request, reference and reference[index])

    if grids := [each for each in stores if isinstance(each, GridGroups)]:
        # Small sets are exact and go by the block. There, the others stand in as empty sets.
        pooled = np.any([each.may_be_pooled(unions) for each in grids], axis=0)
        small = replace(unions, stops=np.where(pooled, unions.starts, unions.stops))
        first, *others = (each.first for each in grids)
        columns = measure_groups(
            first, small, request, next(iter(others), None), reference, score_bits
        )
        columns |= _exact_bounds(columns, request) | {"approximate": pooled.copy()}
        for index in pooled.nonzero()[0].tolist():
            for name, value in alone(index).items():
                columns[name][index] = value
        return columns

    exact = [each for each in stores if not isinstance(each, GridGroups)]
    plan = _common_plan([each.plan(unions) for each in exact])
    # These use every thread themselves, and sort the store, which blocks then only read.
    large = {index: alone(index) for index in plan if isinstance(index, int)}
    slices = [sets for sets in plan if isinstance(sets, slice)]
    blocks = _measure_blocks(
        exact, unions, slices, partial(_of_block, request, score_bits), reference
    )
    parts = [large[sets] if isinstance(sets, int) else next(blocks) for sets in plan]
    return {name: np.hstack([part[name] for part in parts]) for name in parts[0]}


def _measure_blocks(
    stores: list[SortedGroups],
    unions: Unions,
    slices: list[slice],
    function: Any,
    reference: Reference | None,
) -> Iterator[Columns]:
    sets = [unions[each] for each in slices]
    if len(stores) == 1 and reference is None:
        return stores[0].map_blocks(partial(function, None), sets)
    # A block needs its own part of the reference, or a block of another store, so they meet here.
    references = (reference and reference[each] for each in slices)
    blocks = zip(references, *(store.map_blocks(_itself, sets) for store in stores), strict=True)
    return threaded_map(lambda arguments: function(*arguments), blocks)


def _of_block(
    request: Request,
    score_bits: int,
    reference: Reference | None,
    block: GroupBlock,
    unlabelled: GroupBlock | None = None,
) -> Columns:
    return _columns(Workings(Sample(block), request, score_bits, unlabelled, reference), request)


def _columns(workings: Workings, request: Request) -> dict[str, Any]:
    columns: dict[str, Any] = {}
    for figure in request.figures:
        if figure.compute is None:
            continue
        columns[figure.name] = figure.compute(workings)
        if figure.error and figure.interval:
            columns |= interval_columns(figure.name, figure.error(workings))
        elif figure.error and request.errors:
            columns[f"{figure.name}_standard_error"] = figure.error(workings)
    if request.errors:
        columns["effective_positives"] = workings.sample.positives.effective_rows * 1.0
        columns["effective_negatives"] = workings.sample.negatives.effective_rows * 1.0
    return columns


def _exact_bounds(columns: dict[str, Any], request: Request) -> dict[str, Any]:
    ends = ("least", "most")
    return {f"{f.name}_at_{end}": columns[f.name] * 1.0 for f in request.bounded for end in ends}


def _common_plan(plans: list[list[slice | int]]) -> list[slice | int]:
    """Blocks that are small in every store, and the sets that are large in any."""
    large = {sets for plan in plans for sets in plan if isinstance(sets, int)}
    stops = {sets + 1 if isinstance(sets, int) else sets.stop for plan in plans for sets in plan}
    return [a if a in large else slice(a, b) for a, b in pairwise(sorted({0, *stops}))]


def _itself(block: GroupBlock) -> GroupBlock:
    return block
