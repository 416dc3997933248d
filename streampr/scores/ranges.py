"""Ranges of scores, which readers walk from the highest down, wherever they are kept.

Every metric is a fold over these ranges, so it is written once for memory, disk and a cluster.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Protocol, TypeVar

import numpy as np

from streampr.common.arrays import Floats
from streampr.common.errors import InputError
from streampr.common.threads import threaded_map
from streampr.common.tuning import TUNING
from streampr.scores.run import EMPTY, Run, join
from streampr.scores.spill import AnyRun

T = TypeVar("T")

# Metrics add a few class totals together, and that must not overflow.
_MOST_WEIGHT = 1e307


@dataclass(slots=True)
class Total:
    """The size of one class: its rows, their weight, and the root of their squared weights."""

    rows: int
    weight: float
    norm: float
    weighted: bool = False

    @classmethod
    def of(cls, parts: Sequence[AnyRun]) -> "Total":
        rows, weighted = 0, False
        for part in parts:
            rows += part.rows
            weighted |= part.weighted
        if not weighted:
            return cls(rows, rows, math.sqrt(rows))
        with np.errstate(over="ignore"):
            weights = [part.weight() for part in parts]
        if sum(weights) > _MOST_WEIGHT:
            raise InputError(f"the weights add up to more than {_MOST_WEIGHT}: scale them down")
        return cls(rows, math.fsum(weights), math.hypot(*(part.norm() for part in parts)), True)

    def __add__(self, other: "Total") -> "Total":
        norm, weighted = math.hypot(self.norm, other.norm), self.weighted or other.weighted
        return Total(self.rows + other.rows, self.weight + other.weight, norm, weighted)

    @property
    def effective_rows(self) -> float:
        """Kish's effective sample size."""
        return (self.weight / self.norm) ** 2 if self.weighted and self.norm else self.weight


@dataclass(slots=True)
class ClassRange:
    """What one class has in a range of scores, and what it weighs above the range and in all.

    Every entry of `run` has weight. Its counts may be fractions: see `_pooled_tie`.
    """

    run: Run
    above: float
    total: Total


@dataclass(slots=True)
class ScoreRange:
    """Neighbouring scores of both classes. Equal scores never fall in different ranges."""

    positives: ClassRange
    negatives: ClassRange

    @property
    def weighted(self) -> bool:
        return self.positives.total.weighted or self.negatives.total.weighted


class Ranked(Protocol):
    """An unchanging set of labelled scores."""

    @property
    def positives(self) -> Total: ...

    @property
    def negatives(self) -> Total: ...

    def map(self, function: Callable[[ScoreRange], T]) -> Iterator[T]:
        """The function's result for each range, highest first. There is one range at least."""


class ExactScores(Ranked, Protocol):
    """Ranked scores that can also be listed: in this process, or on a cluster."""

    def pieces(self, *, positive: bool) -> Iterator[Run]:
        """The entries of one class, in sorted pieces of bounded size."""


class SortedRuns:
    """The ranges of runs in memory and on disk."""

    __slots__ = ("_only_range", "negative_runs", "negatives", "positive_runs", "positives")

    def __init__(self, positives: Sequence[AnyRun], negatives: Sequence[AnyRun]) -> None:
        self.positive_runs = tuple(positives)
        self.negative_runs = tuple(negatives)
        self.positives = Total.of(positives)
        self.negatives = Total.of(negatives)
        self._only_range: ScoreRange | None = None

    def map(self, function: Callable[[ScoreRange], T]) -> Iterator[T]:
        if self._only_range is None:
            every_run = self.positive_runs + self.negative_runs
            if sum(map(len, every_run)) > TUNING.range_entries:
                return threaded_map(function, self._placed(self._slices(every_run)))
            self._only_range = ScoreRange(
                ClassRange(_whole(self.positive_runs), 0, self.positives),
                ClassRange(_whole(self.negative_runs), 0, self.negatives),
            )
        return iter((function(self._only_range),))

    def fences(self) -> Floats:
        """One score in every TUNING.fence_stride entries."""
        every_run = (EMPTY, *self.positive_runs, *self.negative_runs)
        return np.concatenate([run.fences for run in every_run])

    def pieces(
        self, low: float = -math.inf, high: float = math.inf, *, positive: bool
    ) -> Iterator[Run]:
        """The entries of one class with low <= score <= high, in sorted pieces of bounded size."""
        for run in self.positive_runs if positive else self.negative_runs:
            yield from run.pieces(low, high)

    def slice(self, bounds: tuple[float, float]) -> tuple[Run, Run]:
        """The positives and the negatives with low <= score <= high."""
        return _joined(self._read(bounds))

    def _slices(self, every_run: Sequence[AnyRun]) -> Iterator[tuple[Run, Run]]:
        # Each run on disk costs a read for each range, so many long ones get longer ranges.
        long_runs = sum(len(run) > 16 * TUNING.range_entries for run in every_run)
        bounds = score_bounds(self.fences(), TUNING.range_entries * min(4, 1 + long_runs // 8))
        if all(isinstance(run, Run) for run in every_run):
            return threaded_map(self.slice, bounds)
        # Reading has threads of its own, so that no core waits for the disk.
        return threaded_map(_joined, threaded_map(self._read, bounds))

    def _read(self, bounds: tuple[float, float]) -> list[list[Run]]:
        """The pieces of each class in an interval. One score may have more than memory holds."""
        low, high = bounds
        sides = (self.pieces(low, high, positive=positive) for positive in (True, False))
        return [list(map(_pooled_tie, pieces) if low == high else pieces) for pieces in sides]

    def _placed(self, slices: Iterable[tuple[Run, Run]]) -> Iterator[ScoreRange]:
        tp: float = 0
        fp: float = 0
        for positives, negatives in slices:
            yield ScoreRange(
                ClassRange(positives, tp, self.positives), ClassRange(negatives, fp, self.negatives)
            )
            tp += positives.weight()
            fp += negatives.weight()


def score_bounds(fences: Floats, entries: int) -> list[tuple[float, float]]:
    """Closed intervals, highest first, that cover all scores with about `entries` entries each.

    `fences` samples the scores, in any order. A score with more entries stands alone.
    """
    fences = np.sort(fences)
    step = max(1, entries // TUNING.fence_stride)
    cuts, repeats = np.unique(fences[step::step], return_counts=True)
    crowded = cuts[(repeats > 1) & (cuts < math.inf)].tolist()
    lows = sorted({-math.inf, *cuts.tolist(), *(math.nextafter(cut, math.inf) for cut in crowded)})
    highs = [*(math.nextafter(low, -math.inf) for low in lows[1:]), math.inf]
    return list(zip(lows, highs, strict=True))[::-1]


def _pooled_tie(tied: Run) -> Run:
    """One entry with the weight, and the sum of squared weights, of many entries of one score."""
    if not tied.weighted:
        return Run(tied.scores[:1].copy(), np.array([tied.rows]))
    size = Total.of([tied]).effective_rows
    return Run(tied.scores[:1].copy(), np.array([size]), np.array([tied.weight() / (size or 1)]))


def _joined(pieces: list[list[Run]]) -> tuple[Run, Run]:
    positives, negatives = (_with_weight(join(side)) for side in pieces)
    return positives, negatives


def _whole(parts: Sequence[AnyRun]) -> Run:
    return _with_weight(join([p if isinstance(p, Run) else p.read(0, len(p)) for p in parts]))


def _with_weight(run: Run) -> Run:
    """A row of weight 0 adds no threshold."""
    mass = run.mass()
    return run if mass is None or mass.all() else run[mass > 0]
