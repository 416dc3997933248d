"""A run: the scores of one class in ascending order, never changed once it is made."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streampr.common.arrays import Floats, Ints
from streampr.common.threads import THREADS
from streampr.common.tuning import TUNING
from streampr.scores.matching import claim
from streampr.scores.sorting import sort_in_place, sorted_with_order


@dataclass(slots=True, eq=False)
class Run:
    """Entries of `counts` equal rows, each with a score and a weight. None stands for all ones.

    A score may fill several entries. Distinct, unweighted scores take 8 bytes a row.
    """

    scores: Floats
    counts: NDArray[Any] | None = None
    weights: Floats | None = None

    def __len__(self) -> int:
        return len(self.scores)

    def __getitem__(self, index: slice | NDArray[Any]) -> "Run":
        return Run(
            self.scores[index],
            None if self.counts is None else self.counts[index],
            None if self.weights is None else self.weights[index],
        )

    @property
    def columns(self) -> dict[str, NDArray[Any]]:
        """The arrays that are present, by the name of their field."""
        named = {"scores": self.scores, "counts": self.counts, "weights": self.weights}
        return {name: column for name, column in named.items() if column is not None}

    @property
    def nbytes(self) -> int:
        return self.scores.nbytes * (1 + (self.counts is not None) + (self.weights is not None))

    @property
    def rows(self) -> int:
        return len(self.scores) if self.counts is None else int(self.counts.sum())

    @property
    def weighted(self) -> bool:
        return self.weights is not None

    @property
    def fences(self) -> Floats:
        """A sample of the scores, at a fixed stride, that shows where they lie."""
        return self.scores[:: TUNING.fence_stride]

    def mass(self) -> NDArray[Any] | None:
        """The total weight of each entry, or None if that is always one."""
        if self.weights is None:
            return self.counts
        return self.weights if self.counts is None else self.weights * self.counts

    def weight(self) -> float:
        """The sum of all rows' weights."""
        mass = self.mass()
        return len(self.scores) if mass is None else mass.sum().item()

    def norm(self) -> float:
        """The root of the sum of squared weights. Unlike that sum, it cannot overflow."""
        if self.weights is None:
            return math.sqrt(self.rows)
        unit = float(self.weights.max(initial=0.0)) or 1.0
        return unit * math.sqrt(Run(self.scores, self.counts, (self.weights / unit) ** 2).weight())

    def read(self, start: int, stop: int) -> "Run":
        return self[start:stop]

    def pieces(self, low: float = -math.inf, high: float = math.inf) -> Iterator["Run"]:
        """The entries with low <= score <= high, a bounded number at a time."""
        start, stop = self.scores.searchsorted(low), self.scores.searchsorted(high, "right")
        for first in range(start, stop, TUNING.piece_entries):
            yield self[first : min(first + TUNING.piece_entries, stop)]

    def ranks(self, scores: Floats) -> tuple[Ints, Ints]:
        """How many entries lie below each score, and how many at or below it."""
        below = self.scores.searchsorted(scores)
        if len(self.scores) and np.count_nonzero(self.scores.take(below, mode="clip") == scores):
            return below, self.scores.searchsorted(scores, "right")
        return below, below

    def tied_with(self, other: "Run") -> Ints:
        """The entries whose score another run has too."""
        return spans(*self.ranks(other.scores[distinct_starts(other.scores)]))

    def find(self, wanted: "Run") -> tuple[Ints, "Run"]:
        """Match the rows of `wanted`, a run without counts, by score and weight.

        Returns the entry that each match was found in, and the rows that found none.
        """
        if not len(self) or not len(wanted):
            return np.empty(0, np.int64), wanted
        if self.counts is None and self.weights is None and wanted.weights is None:
            entries = self.scores.searchsorted(wanted.scores)
            if np.count_nonzero(wanted.scores[1:] == wanted.scores[:-1]):
                entries += np.arange(len(wanted)) - wanted.scores.searchsorted(wanted.scores)
            found = (self.scores.take(entries, mode="clip") == wanted.scores) & (
                entries < len(self)
            )
            return entries[found], wanted[~found]
        candidates, taken, unmatched = self._claim(wanted)
        return candidates.repeat(taken), unmatched

    def less(self, entries: Ints) -> "Run":
        """This run with one row fewer for each mention of an entry. Emptied entries remain."""
        counts = _or_ones(self.counts, len(self), np.int64)
        return Run(self.scores, counts - np.bincount(entries, minlength=len(self)), self.weights)

    def without(self, wanted: "Run") -> tuple["Run", "Run"]:
        """What is left of this run, and of `wanted`, once matching rows cancel. O(n)."""
        if not len(self) or not len(wanted):
            return self, wanted
        if self.counts is None and wanted.counts is None:
            entries, unmatched = self.find(wanted)
            kept = np.ones(len(self), np.bool_)
            kept[entries] = False
            return self[kept] if entries.size else self, unmatched
        candidates, taken, unmatched = self._claim(wanted)
        counts = _or_ones(self.counts, len(self), np.int64).copy()
        counts[candidates] -= taken
        return Run(self.scores, counts, self.weights).occupied(), unmatched

    def _claim(self, wanted: "Run") -> tuple[Ints, Ints, "Run"]:
        """The entries with a wanted score, the rows that each gives up, and the rows not found."""
        candidates = self.tied_with(wanted)
        held = self[candidates]
        taken, lacking = claim(
            (held.scores, _or_ones(held.weights, len(held))),
            _or_ones(held.counts, len(held), np.int64),
            (wanted.scores, _or_ones(wanted.weights, len(wanted))),
            _or_ones(wanted.counts, len(wanted), np.int64),
        )
        left = Run(wanted.scores, None if wanted.counts is None else lacking, wanted.weights)
        return candidates, taken, left[lacking > 0]

    def occupied(self) -> "Run":
        """The entries that hold a row."""
        return self if self.counts is None or self.counts.all() else self[self.counts > 0]


EMPTY = Run(np.empty(0))


def distinct_starts(*columns: NDArray[Any]) -> Ints:
    """The positions at which any of the columns takes a new value."""
    return _changes(columns).nonzero()[0]


def bounds_from(sizes: Ints) -> Ints:
    """Where stretches of these sizes start when they stand end to end, and where the last ends."""
    return np.concatenate(([0], sizes.cumsum()))


def spans(starts: Ints, stops: Ints) -> Ints:
    """The integers of every range(start, stop), one range after another."""
    lengths = stops - starts
    positions: Ints = (stops - lengths.cumsum()).repeat(lengths)
    positions += np.arange(len(positions))
    return positions


def concatenate(runs: Sequence[Run]) -> Run:
    """The entries of several runs end to end, in new arrays."""
    counts = weights = None
    if any(run.counts is not None for run in runs):
        counts = np.concatenate([_or_ones(run.counts, len(run), np.int64) for run in runs])
    if any(run.weights is not None for run in runs):
        weights = np.concatenate([_or_ones(run.weights, len(run)) for run in runs])
    return Run(np.concatenate([run.scores for run in runs]), counts, weights)


def sort_entries(entries: Run, threads: int = THREADS) -> Run:
    """Make a run of entries in any order. It may reuse their arrays. O(n log n)."""
    if entries.counts is None and entries.weights is None:
        sort_in_place(entries.scores, threads)
        return entries
    scores, order = sorted_with_order(entries.scores)
    counts, weights = (c if c is None else c.take(order) for c in (entries.counts, entries.weights))
    return Run(scores, counts, weights)


def join(runs: Sequence[Run]) -> Run:
    """Merge runs into one. O(n) when one of them is most of it, or there are few."""
    if len(runs) < 2:
        return runs[0] if runs else EMPTY
    *others, largest = sorted(runs, key=len)
    if len(runs) > 3 and len(largest) < sum(map(len, others)):
        return sort_entries(concatenate(runs), threads=1)  # a fold joins on every core already
    # The stable sort finds the two ordered stretches and only merges them.
    both = concatenate([largest, join(others)])
    if both.counts is None and both.weights is None:
        both.scores.sort(kind="stable")
        return both
    return both[both.scores.argsort(kind="stable")]


def collapse(run: Run, *, apart: NDArray[Any] | None = None) -> Run:
    """Store neighbouring equal rows as one entry and a count, if that takes less room.

    Rows that differ in the column `apart` stay apart.
    """
    if run.counts is None and (len(run) < TUNING.collapse_entries or _seldom_repeats(run.scores)):
        return run
    keys = [column for column in (run.scores, run.weights, apart) if column is not None]
    changes = _changes(keys)
    if np.count_nonzero(changes) * 2 > run.rows:
        return run if run.counts is None else _expanded(run)
    starts = changes.nonzero()[0]
    first = run[starts]
    if run.counts is None:
        return Run(first.scores, np.diff(starts, append=len(run)), first.weights)
    return Run(first.scores, np.add.reduceat(run.counts, starts), first.weights)


def _seldom_repeats(scores: Floats) -> bool:
    """Whether a sample of sorted scores shows that far fewer than half equal their neighbour."""
    stride = len(scores) >> 10 | 1
    repeats = scores[1::stride] == scores[:-1:stride]
    return 8 * int(np.count_nonzero(repeats)) < len(repeats)


def _expanded(run: Run) -> Run:
    assert run.counts is not None
    return Run(run.scores, None, run.weights)[np.arange(len(run)).repeat(run.counts)]


def _changes(columns: Sequence[NDArray[Any]]) -> NDArray[np.bool_]:
    first, *others = columns
    changes = np.empty(len(first), np.bool_)
    changes[:1] = True
    np.not_equal(first[1:], first[:-1], out=changes[1:])
    for column in others:
        changes[1:] |= column[1:] != column[:-1]
    return changes


def _or_ones(column: NDArray[Any] | None, size: int, dtype: type = np.float64) -> NDArray[Any]:
    return np.ones(size, dtype) if column is None else column
