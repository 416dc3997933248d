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

from streampr.common.threads import threaded_map
from streampr.figures.context import BaselineReference, FigureContext
from streampr.figures.request import Request
from streampr.figures.snapshot import Snapshot
from streampr.metrics import bounds, sliding
from streampr.metrics.intervals import CONFIDENCE_LEVEL, interval_columns
from streampr.metrics.sample import Sample, SampleRows
from streampr.scores.grid_groups import GridGroups
from streampr.scores.groups import GroupBlock, GroupStore, SortedGroups, Unions

Groups = GroupStore | GridGroups
Columns = dict[str, NDArray[Any]]


def measure(
    snapshot: Snapshot, request: Request, reference: BaselineReference | None = None
) -> Columns:
    """A number for each column of a result. On a grid, some figures get certain bounds too."""
    others = [] if snapshot.unlabelled is None else [Sample(snapshot.unlabelled)]
    samples = [snapshot.sample, *others]
    return _columns(FigureContext(samples, request, snapshot.score_bits, reference))


def measure_groups(
    store: SortedGroups,
    unions: Unions,
    request: Request,
    *unlabelled: SortedGroups,
    score_bits: int = 64,
    reference: BaselineReference | None = None,
) -> Columns:
    """The columns of `measure`, each as an array over one set of groups or more.

    Any `unlabelled` store holds the rows without a label under the same codes.
    """
    stores, measurer = [store, *unlabelled], _SetMeasurer(request, score_bits, reference)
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
    return {name: column[order] for name, column in joined(parts).items()}


@dataclass(frozen=True, eq=False)
class _SetMeasurer:
    """A function from the labelled rows of some sets, and any others, to the requested columns."""

    request: Request
    score_bits: int
    reference: BaselineReference | None

    def __getitem__(self, sets: Any) -> "_SetMeasurer":
        return _SetMeasurer(self.request, self.score_bits, self.reference and self.reference[sets])

    def __call__(self, *rows: SampleRows) -> Columns:
        samples = list(map(Sample, rows))
        return _columns(FigureContext(samples, self.request, self.score_bits, self.reference))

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
        return joined([self[sets](*scores) for sets, scores in sliding.slide(stores, windows)])


def _columns(context: FigureContext) -> Columns:
    request = context.request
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
        columns |= _bound_columns(context)
    return columns


def _bound_columns(context: FigureContext) -> Columns:
    """NAME_at_least and NAME_at_most, for the areas and for what is checked."""
    columns: dict[str, Any] = {}
    found = {figure.name: context.bounds(figure) for figure in context.request.bounded}
    for name, ends in found.items():
        columns |= {f"{name}_at_least": ends.low, f"{name}_at_most": ends.high}
    if any(x.column in ("roc_auc_low", "roc_auc_high") for x in context.request.conditions):
        error = context.summary().intervals["roc_auc"].standard_error
        ends = bounds.of_roc_auc_interval(context.sample, found["roc_auc"], error, CONFIDENCE_LEVEL)
        columns |= {"roc_auc_low_at_least": ends.low, "roc_auc_high_at_most": ends.high}
    return columns


def joined(parts: Sequence[Columns]) -> Columns:
    """The results of several measurements, end to end."""
    return {name: np.hstack([part[name] for part in parts]) for name in parts[0]}


def _common_plan(plans: list[list[slice | int]]) -> list[slice | int]:
    """Blocks that are small in every store, and the sets that are large in any."""
    large = {sets for plan in plans for sets in plan if isinstance(sets, int)}
    stops = {sets + 1 if isinstance(sets, int) else sets.stop for plan in plans for sets in plan}
    return [a if a in large else slice(a, b) for a, b in pairwise(sorted({0, *stops}))]


def _itself(block: GroupBlock) -> GroupBlock:
    return block
