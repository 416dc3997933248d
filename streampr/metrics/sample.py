"""A sample: the rows that a metric is computed from, be they one large set or many small ones.

A metric folds a function over the sample's sorted scores, and combines the parts. For one set the
parts are its ranges of scores, in memory, on disk or on a cluster, and the result is a number. For
a block of groups there is one part, and the result is an array with an element for each group.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from copy import copy
from dataclasses import dataclass, replace
from functools import partial, reduce
from operator import add
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from streampr.common.arrays import Floats, Ints
from streampr.metrics.corners import (
    Corners,
    Stacked,
    Values,
    corners_of,
    corners_of_groups,
    ratio,
    sum_groups,
    upward_sums,
)
from streampr.scores.grid import Grid, GridBlock
from streampr.scores.groups import GroupBlock, GroupedRun
from streampr.scores.ranges import ClassRange, Ranked, ScoreRange, Total
from streampr.scores.run import Run

T = TypeVar("T")


class ClassSize(NamedTuple):
    """The size of a whole class: its rows, their weight, and Kish's effective number of rows."""

    rows: Values
    weight: Values
    effective_rows: Values

    @classmethod
    def of(cls, total: Total) -> "ClassSize":
        return cls(total.rows, total.weight, total.effective_rows)

    @classmethod
    def of_groups(cls, groups: GroupedRun) -> "ClassSize":
        run, bounds, rows = groups.run, groups.bounds, groups.rows()
        if run.weights is None:
            return cls(rows, rows * 1.0, rows * 1.0)
        weight = sum_groups(_mass(run), bounds)
        shares = np.nan_to_num(ratio(run.weights, weight.repeat(np.diff(bounds))))
        squares = sum_groups(_mass(Run(run.scores, run.counts, shares**2)), bounds)
        return cls(rows, weight, np.nan_to_num(ratio(1.0, squares)))


@dataclass
class ClassEntries(Stacked):
    """The entries that one class has in a range of scores, or in each group of a block."""

    run: Run
    size: ClassSize
    above: float = 0.0  # the weight of the class in higher ranges
    bounds: Ints | None = None
    tops: Floats | None = None  # on a grid, the highest score of each entry's cell

    def weigh(self, terms: NDArray[Any]) -> Values:
        """Add up one term for each row."""
        mass = self.run.mass()
        return self.sum(terms if mass is None else terms * mass) * 1.0

    def weigh_bins(self, inner_edges: Floats, terms: Values = 1.0) -> Floats:
        """Add up one term for each row in each bin of scores. The bins make the first axis."""
        scores, terms, count = self.run.scores, terms * _mass(self.run), len(inner_edges) + 1
        if self.bounds is None:
            return sum_groups(terms, np.r_[0, scores.searchsorted(inner_edges), len(scores)])
        groups = len(self.bounds) - 1
        cells = self.each(np.arange(groups) * count) + inner_edges.searchsorted(scores, "right")
        return np.bincount(cells, terms, groups * count).astype(np.float64).reshape(groups, count).T

    @property
    def group_bounds(self) -> Ints:
        """`bounds`, with one set of rows taken as one group."""
        return np.array([0, len(self.run)]) if self.bounds is None else self.bounds

    def weight(self) -> Values:
        """The weight of the entries that are here."""
        return self.run.weight() if self.bounds is None else self.size.weight

    def split(self, threshold: Values) -> Floats:
        """The weight here at or above a threshold, and the weight below it."""
        scores = self.run.scores
        if self.bounds is None:
            cut = scores.searchsorted(threshold)
            return np.array([self.run[cut:].weight(), self.run[:cut].weight()], np.float64)
        flagged = scores >= self.each(threshold)
        return np.array([self.weigh(flagged), self.weigh(~flagged)])

    def weight_upward(self) -> Floats:
        """The weight of the class from each entry upward."""
        mass = _mass(self.run)
        if self.bounds is None:
            return np.append(self.above, mass[::-1]).cumsum(dtype=np.float64)[:0:-1]
        return upward_sums(mass, self.bounds)

    def ends(self) -> Floats:
        """The lowest and the highest score. NaN if there is none."""
        scores = self.run.scores
        if self.bounds is None:
            return scores[[0, -1]] if len(scores) else np.full(2, np.nan)
        ends, filled = np.full((2, len(self.bounds) - 1), np.nan), np.diff(self.bounds) > 0
        ends[:, filled] = scores[self.bounds[:-1][filled]], scores[self.bounds[1:][filled] - 1]
        return ends

    def squared(self) -> "ClassEntries":
        """The rows by their squared weights, which add up to 1 over the whole class."""
        run, (rows, weight, effective_rows) = self.run, self.size
        weights = np.ones(len(run)) if run.weights is None else run.weights
        # Measuring in a unit of their own size keeps the squares from overflowing.
        unit = ratio(weight, np.sqrt(effective_rows))
        squares = Run(run.scores, run.counts, (weights / self.each(unit)) ** 2)
        return replace(self, run=squares, size=ClassSize(rows, np.sign(weight), rows), above=0.0)


@dataclass(slots=True)
class SortedScores:
    """The argument of a fold: both classes of one range, or of a block. Every entry has weight."""

    positives: ClassEntries
    negatives: ClassEntries
    weighted: bool
    _corners: Corners | None = None

    def __iter__(self) -> Iterator[ClassEntries]:
        return iter((self.positives, self.negatives))

    @property
    def corners(self) -> Corners:
        if self._corners is None:
            first, second = self
            if first.bounds is None or second.bounds is None:
                totals = (Total(side.size.rows, side.size.weight, 0.0) for side in self)
                sides = (ClassRange(s.run, s.above, t) for s, t in zip(self, totals, strict=True))
                self._corners = corners_of(ScoreRange(*sides))
            else:
                self._corners = corners_of_groups(
                    first.run, first.bounds, second.run, second.bounds
                )
        return self._corners

    def squared(self) -> "SortedScores":
        return SortedScores(self.positives.squared(), self.negatives.squared(), weighted=True)


SampleRows = Ranked | GroupBlock | SortedScores


class Sample:
    """One set of rows, or a block of small groups."""

    def __init__(self, rows: SampleRows) -> None:
        #: On a grid, whether it has put different scores together. None for exact rows.
        self.approximate: Values = None
        self._folds: dict[Any, list[Any]] = {}
        self._rows: Ranked | SortedScores
        if isinstance(rows, GridBlock):
            self._rows, self.approximate = scores_of_block(rows), rows.approximate
            for side, tops, counts in zip(self._rows, rows.tops, rows.rows, strict=True):
                side.tops, side.size = tops, side.size._replace(rows=counts)
        elif isinstance(rows, Grid):
            [self._rows], self.approximate = rows.map(_of_range), rows.cells.level > 0
            for side in self._rows:
                side.tops = rows.cells.high[rows.cells.low.searchsorted(side.run.scores)]
        else:
            self._rows = scores_of_block(rows) if isinstance(rows, GroupBlock) else rows
        if isinstance(self._rows, SortedScores):
            self.positives, self.negatives = (side.size for side in self._rows)
        else:
            self.positives, self.negatives = map(
                ClassSize.of, (self._rows.positives, self._rows.negatives)
            )

    @property
    def weight(self) -> Values:
        return self.positives.weight + self.negatives.weight

    @property
    def effective_rows(self) -> tuple[Values, Values]:
        """Those of the positives, and those of the negatives."""
        return self.positives.effective_rows, self.negatives.effective_rows

    @property
    def weighted(self) -> bool:
        if isinstance(self._rows, SortedScores):
            return self._rows.weighted
        return self._rows.positives.weighted or self._rows.negatives.weighted

    def fold(self, function: Callable[..., T], *arguments: Any) -> list[T]:
        """`function(scores, *arguments)` for each part, highest first.

        Without arguments, or with only None, the result is kept for the next call.
        """
        kept = all(argument is None for argument in arguments)
        if kept and function in self._folds:
            return self._folds[function]
        if isinstance(self._rows, SortedScores):
            parts = [function(self._rows, *arguments)]
        else:
            parts = list(self._rows.map(partial(_on_range, function, arguments)))
        if kept:
            self._folds[function] = parts
        return parts

    def kept(self, function: Callable[..., T]) -> list[T] | None:
        """The parts of a fold, if it has been made and kept."""
        return self._folds.get(function)

    def total(self, function: Callable[..., Any], *arguments: Any) -> Values:
        """The sum of a fold's parts."""
        return reduce(add, self.fold(function, *arguments))

    def highest(self, function: Callable[..., Any], *arguments: Any) -> Values:
        """The highest of a fold's parts, leaving out NaN."""
        return reduce(np.fmax, self.fold(function, *arguments))

    def score_range(self) -> tuple[Values, Values]:
        """The lowest and the highest score. NaN without rows."""
        low, high = self.highest(_outermost)
        return 0.0 - low, high + 0.0  # neither is then -0.0

    def finite_range(self) -> tuple[float, float] | None:
        """The lowest and the highest finite score of one set of rows, if it has any."""
        finite = [score for part in self.fold(_finite_ends) for score in part]
        return (min(finite), max(finite)) if finite else None

    def at_tops(self, tops: Sequence[bool]) -> "Sample":
        """The rows of a grid with the positives, the negatives or both at their cells' tops."""
        assert isinstance(self._rows, SortedScores)
        first, second = (
            replace(side, run=replace(side.run, scores=side.tops))
            if top and side.tops is not None
            else side
            for side, top in zip(self._rows, tops, strict=True)
        )
        moved = copy(self)
        moved._rows, moved._folds = SortedScores(first, second, self._rows.weighted), {}
        return moved


def where(condition: Values, value: Values, otherwise: Values = math.nan) -> Values:
    """`numpy.where` that gives a number for numbers."""
    chosen: Values = np.where(condition, value, otherwise)
    return chosen[()]


def scores_of_block(block: GroupBlock) -> SortedScores:
    first, second = (
        ClassEntries(held.run, ClassSize.of_groups(groups), bounds=held.bounds)
        for groups in (block.positives, block.negatives)
        for held in [groups.with_weight()]
    )
    return SortedScores(first, second, first.run.weighted or second.run.weighted)


def _of_range(scores: ScoreRange) -> SortedScores:
    first, second = (
        ClassEntries(side.run, ClassSize.of(side.total), side.above)
        for side in (scores.positives, scores.negatives)
    )
    return SortedScores(first, second, scores.weighted)


def _on_range(function: Callable[..., T], arguments: tuple[Any, ...], scores: ScoreRange) -> T:
    return function(_of_range(scores), *arguments)


def _outermost(scores: SortedScores) -> Floats:
    """The lowest score with its sign turned, and the highest."""
    lows = [side.ends()[0] for side in scores]
    highs = [side.ends()[1] if side.tops is None else side.highest(side.tops) for side in scores]
    return np.array([-np.fmin(*lows), np.fmax(*highs)])


def _finite_ends(scores: SortedScores) -> list[float]:
    finite = (side.run.scores[np.isfinite(side.run.scores)] for side in scores)
    return [float(values[end]) for values in finite if len(values) for end in (0, -1)]


def _mass(run: Run) -> NDArray[Any]:
    mass = run.mass()
    return np.broadcast_to(1.0, len(run)) if mass is None else mass
