"""The requested figures of one snapshot, or of every set of groups in a store.

Small sets are measured by the block, large ones alone, and sliding windows by the stretch. All go
through the same formulas.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streampr.common.cpu import threaded_map
from streampr.figures.certainty import bound_columns
from streampr.figures.context import BaselineReference, FigureContext
from streampr.figures.request import Request
from streampr.figures.snapshot import Snapshot
from streampr.metrics import sliding
from streampr.metrics.sample import Sample, SampleRows
from streampr.metrics.summary import interval_columns
from streampr.scores.grid_groups import GridGroups
from streampr.scores.groups import GroupBlock, GroupStore, SortedGroups, Unions

Groups = GroupStore | GridGroups
Columns = dict[str, NDArray[Any]]


def measure(
    snapshot: Snapshot, request: Request, reference: BaselineReference | None = None
) -> Columns:
    """A number for each column of a result. On a grid, some figures get certain bounds too."""
    bits, unlabelled = snapshot.score_bits, snapshot.unlabelled
    return _columns(FigureContext(snapshot.sample, request, bits, unlabelled, reference), request)


def measure_groups(
    store: SortedGroups,
    unions: Unions,
    request: Request,
    unlabelled: SortedGroups | None = None,
    reference: BaselineReference | None = None,
    score_bits: int = 64,
) -> Columns:
    """The columns of `measure`, each as an array over one set of groups or more.

    `unlabelled` holds the rows without a label under the same codes.
    """
    stores = [store] if unlabelled is None else [store, unlabelled]
    measurer = _SetMeasurer(request, score_bits, reference)
    local = [each for each in stores if isinstance(each, GroupStore)]
    stretches = []
    if len(local) == len(stores):
        groups = int(unions.codes.max(initial=0)) + 1
        stretches = sliding.stretches(
            unions, np.sum([each.sizes(groups) for each in local], axis=0)
        )
    slides = np.zeros(len(unions), np.bool_)
    for stretch in stretches:
        slides[stretch] = True
    [others] = (~slides).nonzero()
    parts = list(measurer[others].by_plan(stores, unions[others])) if len(others) else []
    parts += threaded_map(lambda sets: measurer[sets].by_sliding(local, unions[sets]), stretches)
    order = slides.argsort(kind="stable").argsort()
    return {name: column[order] for name, column in _joined(parts).items()}


@dataclass(frozen=True)
class _SetMeasurer:
    """A function from the labelled rows of some sets, and any others, to the requested columns."""

    request: Request
    score_bits: int
    reference: BaselineReference | None

    def __getitem__(self, sets: Any) -> "_SetMeasurer":
        return _SetMeasurer(self.request, self.score_bits, self.reference and self.reference[sets])

    def __call__(self, rows: SampleRows, others: SampleRows | None = None) -> Columns:
        context = FigureContext(Sample(rows), self.request, self.score_bits, others, self.reference)
        return _columns(context, self.request)

    def by_plan(self, stores: Sequence[SortedGroups], unions: Unions) -> Iterator[Columns]:
        plan = _common_plan([store.plan(unions) for store in stores])
        # These use every thread themselves, and sort the store, which blocks then only read.
        large = {
            index: self[index](
                *(store.freeze(unions[index : index + 1].members().tolist()) for store in stores)
            )
            for index in plan
            if isinstance(index, int)
        }
        slices = [sets for sets in plan if isinstance(sets, slice)]
        sets = [unions[each] for each in slices]
        if len(stores) == 1 and self.reference is None:
            blocks = stores[0].map_blocks(self, sets)
        else:  # a block needs its own part of the reference, or another store's, so they meet here
            met = zip(slices, *(store.map_blocks(_itself, sets) for store in stores), strict=True)
            blocks = threaded_map(lambda each: self[each[0]](*each[1:]), met)
        return (large[each] if isinstance(each, int) else next(blocks) for each in plan)

    def by_sliding(self, stores: Sequence[GroupStore], windows: Unions) -> Columns:
        return _joined([self[sets](*scores) for sets, scores in sliding.slide(stores, windows)])


def _columns(context: FigureContext, request: Request) -> Columns:
    columns: dict[str, Any] = {}
    for figure in request.figures:
        if figure.compute is None:
            continue
        columns[figure.name] = figure.compute(context)
        if figure.error and figure.interval:
            columns |= interval_columns(figure.name, figure.error(context))
        elif figure.error and request.wants_error(figure):
            columns[f"{figure.name}_standard_error"] = figure.error(context)
    if request.errors:
        columns["effective_positives"] = context.sample.positives.effective_rows * 1.0
        columns["effective_negatives"] = context.sample.negatives.effective_rows * 1.0
    if context.sample.approximate is not None:
        columns["approximate"] = context.approximate
        columns |= bound_columns(request, context)
    return columns


def _joined(parts: Sequence[Columns]) -> Columns:
    return {name: np.hstack([part[name] for part in parts]) for name in parts[0]}


def _common_plan(plans: list[list[slice | int]]) -> list[slice | int]:
    """Blocks that are small in every store, and the sets that are large in any."""
    large = {sets for plan in plans for sets in plan if isinstance(sets, int)}
    stops = {sets + 1 if isinstance(sets, int) else sets.stop for plan in plans for sets in plan}
    return [a if a in large else slice(a, b) for a, b in pairwise(sorted({0, *stops}))]


def _itself(block: GroupBlock) -> GroupBlock:
    return block
