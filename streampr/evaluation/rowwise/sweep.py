"""A sweep: every row's influence on both areas of its set, under each model, in bounded memory.

For one model after another the rows are shuffled by score, and the ranges are placed from the
highest score down. Each row's influences then go back to the table that it came from.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from operator import add, attrgetter, getitem
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streampr.common.arrays import Floats
from streampr.evaluation.rowwise.kept_rows import RowTable, column_of, concatenate
from streampr.evaluation.rowwise.shuffle import (
    DealtTable,
    Executor,
    Handle,
    Portion,
    Shelf,
    Shuffle,
    deal,
    sample_of,
)
from streampr.evaluation.rowwise.splits import Split
from streampr.metrics.areas import AREAS
from streampr.metrics.corners import Values, ratio
from streampr.metrics.rowwise.row_influence import (
    AreaSums,
    CellRows,
    PlacedRange,
    Population,
    place,
    stable_order,
    sum_cells,
    total_of,
)

# The shares of a sweep's memory for all models' influences, and for one model's dealt scores.
_FOR_INFLUENCES, _FOR_SCORES = 2 / 3, 1 / 3


@dataclass(frozen=True)
class SweepView:
    """The split that a sweep takes of the kept rows, and how it weighs them."""

    split: Split
    weighted: bool
    counted: bool
    #: What the weights of each cell are divided by.
    unit: Floats | None = None


class SetRows:
    """The rows of one table that a split takes. With groups, those of a set stand together."""

    def __init__(self, table: Sequence[RowTable], view: SweepView) -> None:
        self._table, self._rows, split = table, None, view.split
        positive = column_of(table, "label") == split.positive_class
        self.cells: NDArray[Any] = positive.view(np.uint8)
        if split.column is not None and split.sets is not None:
            sets = split.sets.take(column_of(table, split.column))
            [self._rows] = (sets >= 0).nonzero()
            if "group" in table[0]:
                self._rows = self._rows.take(stable_order(sets.take(self._rows), len(split)))
            self.cells = (2 * sets + positive).take(self._rows)
        self.weights = self.column("weight") if view.weighted else None
        if self.weights is not None and view.unit is not None:
            self.weights = self.weights / view.unit.take(self.cells)
        self.mass = self.weights
        if view.counted:
            self.mass = self.column("count") * (1.0 if self.weights is None else self.weights)

    def column(self, name: str) -> Floats:
        column = column_of(self._table, name)
        return column if self._rows is None else column.take(self._rows)


class _PlacedModel(NamedTuple):
    """One model's shuffle, the order that it gave each table's rows, and its sums."""

    shuffle: Shuffle
    orders: list[Handle]
    sums: AreaSums


class Sweep:
    """The sets of one split, under some models. Each of `tables` is a list of slices of tables.

    It may fill `memory`, a share of what the executor has free.
    """

    def __init__(
        self,
        executor: Executor,
        tables: Sequence[Handle],
        view: SweepView,
        models: Sequence[int],
        memory: float = 0.75,
    ) -> None:
        self._memory = memory
        self.executor, self.models, self.sets = executor, models, len(view.split)
        run, sizes, self._samples = executor.run, [], []
        weights: Handle = np.zeros((self.sets, 2))
        for survey in executor.run_each(_survey, ((table, view, models) for table in tables)):
            weights = run(add, weights, run(getitem, survey, 0))
            sizes.append(run(getitem, survey, 1))
            self._samples.append(run(getitem, survey, 2))
        #: Which of the tables have rows here.
        self.filled: list[int] = np.flatnonzero(executor.fetch(sizes)).tolist()
        self.tables = [tables[index] for index in self.filled]
        self.weights: Floats = executor.fetch(weights)
        # Counts stay whole. Weights become shares, so that no set drowns in another's rounding.
        unit = np.where(view.weighted & (self.weights > 0), self.weights, 1.0)
        self.view, self.mass = replace(view, unit=unit), self.weights / unit
        self._placed: list[_PlacedModel] = []

    def place(
        self, prevalence: Values, negative_size: Floats | None = None, *, curves: bool = False
    ) -> list[AreaSums]:
        """Place the rows under each model, and return its sums.

        `prevalence` is the positive rate of all sets, or of each, or None for their own.
        """
        with np.errstate(over="ignore"):
            odds = ratio(*self.weights.T) if prevalence is None else (1 - prevalence) / prevalence
        odds = np.broadcast_to(np.nan_to_num(odds, posinf=1e300), self.sets)
        sizes = np.ones(self.sets) if negative_size is None else negative_size
        population = Population(self.mass, odds, sizes, curves)
        self._placed = []
        shelf = self.executor.shelf(self._memory * _FOR_INFLUENCES)
        samples = zip(*self.executor.fetch(self._samples), strict=True)
        self._placed = [
            self._place(model, Shuffle(self.executor, sample), population, shelf)
            for model, sample in zip(self.models, samples, strict=True)
        ]
        sums = [placed.sums for placed in self._placed]
        self.centres = np.array([each.centres(fixed_rate=prevalence is not None) for each in sums])
        #: By area, model and set.
        self.areas = np.array([[each[area] for each in sums] for area in range(len(AREAS))])
        has_negatives, has_positives = (self.mass > 0).T
        self.areas[0, :, ~(has_positives & has_negatives)] = np.nan
        self.areas[1, :, ~(has_positives & (has_negatives | (prevalence is None)))] = np.nan
        if prevalence is not None:
            self.areas[1, :, np.broadcast_to(np.isnan(prevalence), self.sets)] = np.nan
        return sums

    def returned(self, table: int) -> list[list[Handle]]:
        """Each model's order of a table's rows, and then their influences."""
        return [[each.orders[table], *each.shuffle.results(table)] for each in self._placed]

    def _place(
        self, model: int, shuffle: Shuffle, population: Population, shelf: Shelf
    ) -> _PlacedModel:
        executor, run = self.executor, self.executor.run
        arguments = (
            self.view,
            model,
            shuffle.lows,
            executor.shelf(self._memory * _FOR_SCORES),
            shelf,
        )
        dealt = list(executor.run_each(_deal, ((table, *arguments) for table in self.tables)))
        shuffle.collect([run(getitem, each, 0) for each in dealt])
        orders = [run(getitem, each, 1) for each in dealt]
        del dealt, arguments

        ranges = list(shuffle.ranges())
        results = executor.run_each(_place, self._calls(shuffle, ranges, population))
        sums: Handle = None
        for portions in ranges:
            steps_above = None if sums is None else run(attrgetter("steps"), sums)
            for portion, result in zip(portions, results, strict=False):
                shuffle.send_back(portion, run(_influences, result, steps_above, shelf))
                part = run(attrgetter("sums"), result)
                sums = part if sums is None else run(total_of, [sums, part])
        shuffle.release()
        return _PlacedModel(shuffle, orders, executor.fetch(sums))

    def _calls(
        self, shuffle: Shuffle, ranges: Sequence[Sequence[Portion]], population: Population
    ) -> Iterator[tuple[Any, ...]]:
        """The arguments of `_place` for each portion."""
        run, above = self.executor.run, np.zeros_like(self.mass)
        for portions in ranges:
            tables = (run(concatenate, shuffle.slices(portion)) for portion in portions)
            if len(portions) == 1:
                [table] = tables
                mass = run(_mass, table, self.sets)
                yield table, population, above, None
            else:
                mass = reduce(partial(run, add), (run(_mass, each, self.sets) for each in tables))
                for portion in portions:
                    yield run(concatenate, shuffle.slices(portion)), population, above, mass
            above = run(add, above, mass)


def _survey(
    table: Sequence[RowTable], view: SweepView, models: Sequence[int]
) -> tuple[Floats, int, list[Floats]]:
    rows = SetRows(table, view)
    samples = [-sample_of(rows.column(f"score{model}")) for model in models]
    return sum_cells(rows.cells, rows.mass, len(view.split)), len(rows.cells), samples


def _deal(
    table: Sequence[RowTable],
    view: SweepView,
    model: int,
    lows: Floats,
    shelf: Shelf,
    for_order: Shelf,
) -> tuple[DealtTable, RowTable]:
    rows = SetRows(table, view)
    columns = {"keys": -rows.column(f"score{model}"), "cells": rows.cells}
    if rows.mass is not None:
        columns["mass"] = rows.mass
    dealt, order = deal(columns, "keys", lows, shelf)
    return dealt, for_order({"order": order.astype(np.int32)})


def _mass(table: RowTable, sets: int) -> Floats:
    return sum_cells(table["cells"], table.get("mass"), sets)


def _place(
    table: RowTable, population: Population, above: Floats, tied: Floats | None
) -> PlacedRange:
    return place(CellRows(**table), population, above, tied)


def _influences(placed: PlacedRange, steps_above: Floats | None, shelf: Shelf) -> RowTable:
    return shelf(dict(zip(AREAS, placed.influences(steps_above), strict=True)))
