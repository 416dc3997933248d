"""The sums by group of one sweep. The rows of a group are first brought into one table."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial, reduce
from itertools import groupby
from typing import Any, NamedTuple, TypeVar

import numpy as np

from streampr.common.arrays import Floats, Ints
from streampr.evaluation.rowwise.kept_rows import RowTable, column_of, concatenate, sorted_by
from streampr.evaluation.rowwise.shuffle import Executor, Shelf, Shuffle, deal, sample_of
from streampr.evaluation.rowwise.sweep import SetRows, Sweep
from streampr.metrics.areas import AREAS
from streampr.metrics.corners import ratio
from streampr.metrics.rowwise.group_errors import GroupSizes, InfluenceSums, MeanSums, with_pairs
from streampr.metrics.rowwise.row_influence import (
    CellRows,
    roc_aucs,
    stretch_numbers,
    sum_cells,
    total_of,
)
from streampr.scores.run import distinct_starts

T = TypeVar("T")

# The shares of the free memory for the rows on their way, and for the tables that they end in.
_FOR_DEALING, _FOR_TABLES = 0.75, 0.25
_FOR_LARGE = 0.25  # what a sweep leaves free once it has placed its rows


class GroupTables(NamedTuple):
    """Tables in the order of their groups. Those of one pile share a group too large for one."""

    tables: list[list[RowTable]]
    piles: list[int]


class GroupSums(NamedTuple):
    """The groups' part of the errors of both areas, and to both kinds of group AUC."""

    influence: InfluenceSums
    by_rows: MeanSums
    unweighted: MeanSums


def bring_together(executor: Executor, tables: list[list[RowTable]]) -> GroupTables:
    """Shuffle tables by group. `tables` is emptied as that goes, to free its memory."""
    samples = executor.run_each(sample_of, ((column_of(table, "group"),) for table in tables))
    shuffle, shelf = Shuffle(executor, list(samples)), executor.shelf(_FOR_DEALING)

    def dealt(table: Sequence[RowTable]) -> object:
        return deal(concatenate(table), "group", shuffle.lows, shelf)[0]

    shuffle.collect(list(executor.run_each(dealt, ((tables.pop(),) for _ in range(len(tables))))))
    portions = [portion for portions in shuffle.ranges() for portion in portions]
    shelf = executor.shelf(_FOR_TABLES)
    calls = ((shuffle.slices(portion), shelf) for portion in portions)
    return GroupTables(list(executor.run_each(_joined, calls)), [each.range for each in portions])


def _joined(slices: Sequence[RowTable], shelf: Shelf) -> list[RowTable]:
    return [shelf(sorted_by(concatenate(slices), "group")[0])]


class _Groups(NamedTuple):
    """Some groups, set by set. A group that has rows in several sets is there once for each."""

    sets: Ints
    mass: Floats  # by group and class
    influence: Floats  # by model, area, class and group, in the unit of `mass`
    aucs: Floats  # by model and group


class GroupSweep:
    """The groups of a sweep over `GroupTables`."""

    def __init__(self, sweep: Sweep, piles: Sequence[int]) -> None:
        self._sweep = sweep
        numbered = groupby(range(len(sweep.tables)), lambda table: piles[sweep.filled[table]])
        self._piles = [list(tables) for _, tables in numbered]
        self._class_shares = np.nan_to_num(ratio(sweep.weights.T, sweep.weights.sum(axis=1)))
        self.sizes: GroupSizes = total_of(self._map(self._sizes, placed=False))
        #: Kish's effective number of negative rows in each set.
        self.negative_rows = sweep.mass[:, 0]
        if sweep.view.weighted:
            squares = sweep.executor.run_each(self._squares, zip(sweep.tables))
            self.negative_rows = np.nan_to_num(ratio(1.0, reduce(np.add, squares)[:, 0]))

    def sums(self, *, pairs: bool) -> GroupSums:
        """For each model, and if asked each pair. The sweep must have placed its rows."""
        total = None
        for sums in self._map(partial(self._sums, pairs=pairs), placed=True):
            total = GroupSums(*map(total_of, zip(total, sums, strict=True))) if total else sums
        assert total is not None
        return total

    def _squares(self, table: Sequence[RowTable]) -> Floats:
        rows = SetRows(table, self._sweep.view)
        assert rows.mass is not None
        assert rows.weights is not None
        return sum_cells(rows.cells, rows.mass * rows.weights, self._sweep.sets)

    def _map(self, function: Callable[[_Groups], T], *, placed: bool) -> Iterator[T]:
        whole = ((pile[0],) for pile in self._piles if len(pile) == 1)
        run_each = self._sweep.executor.run_each
        yield from run_each(lambda table: function(self._groups(table, placed=placed)), whole)
        for pile in self._piles:
            if len(pile) > 1:
                yield function(self._large_group(pile, placed=placed))

    def _groups(self, table: int, *, placed: bool, partial_group: bool = False) -> _Groups:
        """The groups of one table. Part of a group has an entry for every set, to be added up."""
        sweep = self._sweep
        rows = SetRows(sweep.tables[table], sweep.view)
        sets, cells = np.arange(sweep.sets), rows.cells
        if not partial_group:
            starts = distinct_starts(rows.column("group"), cells >> 1)
            sets = cells.take(starts).astype(np.int64) >> 1
            cells = 2 * stretch_numbers(starts, len(cells)) + (cells & 1)
        mass = sum_cells(cells, rows.mass, len(sets))
        if not placed:
            return _Groups(sets, mass, np.empty(0), np.empty(0))
        own, whole = rows.mass, mass
        if rows.weights is not None:  # as shares, so that no group drowns in another's rounding
            own, whole = np.nan_to_num(ratio(own, mass.take(cells))), np.sign(mass)
        centres = sweep.centres.reshape(len(sweep.models), len(AREAS), -1, 2).take(sets, axis=2)
        sums, aucs = -centres * mass, []
        for model, of_model, returned in zip(
            sweep.models, sums, sweep.returned(table), strict=True
        ):
            order = np.asarray(returned[0]["order"]).astype(np.int64)
            cells_by_score = cells.take(order).astype(np.int64)
            for name, of_area in zip(AREAS, of_model, strict=True):
                terms = column_of(returned[1:], name)
                terms = terms if rows.mass is None else terms * rows.mass.take(order)
                of_area += sum_cells(cells_by_score, terms, len(sets))
            if not partial_group:
                scores = rows.column(f"score{model}")
                aucs.append(roc_aucs(CellRows(scores, cells, own), order, whole))
        return _Groups(sets, mass, sums.swapaxes(2, 3), np.array(aucs))

    def _large_group(self, pile: Sequence[int], *, placed: bool) -> _Groups:
        """Its AUC takes a sweep of its own."""
        sweep = self._sweep
        part = partial(self._groups, placed=placed, partial_group=True)
        groups: _Groups = total_of(sweep.executor.run_each(part, ((table,) for table in pile)))
        groups = groups._replace(sets=np.arange(sweep.sets))
        if not placed:
            return groups
        tables = [sweep.tables[table] for table in pile]
        alone = Sweep(
            sweep.executor, tables, replace(sweep.view, unit=None), sweep.models, _FOR_LARGE
        )
        alone.place(None)
        return groups._replace(aucs=alone.areas[0])

    def _shares(self, groups: _Groups) -> tuple[Floats, Floats, Floats]:
        """The mass of each group's classes in its set, its shares of them, and its own weight.

        That weight is 0 unless the group has both classes.
        """
        whole = self._of_set(np.where(self._sweep.mass > 0, self._sweep.mass, 1.0).T, groups.sets)
        shares = np.ascontiguousarray(groups.mass.T) / whole
        weights = (shares * self._of_set(self._class_shares, groups.sets)).sum(axis=0)
        return whole, shares, weights * (shares > 0).all(axis=0)

    def _sizes(self, groups: _Groups) -> GroupSizes:
        _, shares, weights = self._shares(groups)
        return GroupSizes.of(shares, weights, self._bounds(groups.sets))

    def _sums(self, groups: _Groups, *, pairs: bool) -> GroupSums:
        whole, shares, weights = self._shares(groups)
        [mixed] = (weights > 0).nonzero()
        influence, aucs = groups.influence / whole, groups.aucs.take(mixed, axis=1)
        if pairs:
            influence, aucs = with_pairs(influence), with_pairs(aucs)
        sets = groups.sets.take(mixed)
        bounds = self._bounds(sets)
        return GroupSums(
            InfluenceSums.of(influence, shares, self._bounds(groups.sets)),
            MeanSums.of(aucs, weights.take(mixed) / self.sizes.mixed_share.take(sets), bounds),
            MeanSums.of(aucs, 1 / self.sizes.mixed.take(sets), bounds),
        )

    def _of_set(self, values: Any, sets: Ints) -> Any:
        return values if self._sweep.sets == 1 else values.take(sets, axis=-1)

    def _bounds(self, sets: Ints) -> Ints:
        return sets.searchsorted(np.arange(self._sweep.sets + 1))
