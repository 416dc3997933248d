"""The exact store of scores: a few sorted runs for each class.

Adding and discarding only note the rows, and change nothing that is shared, so they can be
tried on a `draft`. The slow work is left to `tidy`, `sort` and `settle`. Those change no row, and
each of their steps ends in one assignment, so Ctrl-C may stop them anywhere.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from streampr.common.arrays import Floats
from streampr.common.tuning import TUNING
from streampr.scores.ranges import SortedRuns
from streampr.scores.run import EMPTY, Run, bounds_from, collapse, join
from streampr.scores.spill import AnyRun, SpilledRun, SpillFile
from streampr.scores.unsorted import NO_ROWS, UnsortedBuffer


@dataclass(slots=True, eq=False)
class ClassScores:
    """The rows of one class: unsorted ones, sorted ones, and `gone` ones, due to be taken out."""

    runs: tuple[Run, ...] = ()
    spilled: tuple[SpilledRun, ...] = ()
    gone: tuple[Run, ...] = ()
    unsorted: UnsortedBuffer = NO_ROWS
    unsorted_gone: UnsortedBuffer = NO_ROWS

    @property
    def nbytes(self) -> int:
        waiting = self.unsorted.nbytes + self.unsorted_gone.nbytes
        return waiting + sum([run.nbytes for run in self.runs + self.gone])

    @property
    def plain(self) -> bool:
        """Whether all rows are in memory and without weights, so that they can be ranked."""
        for run in self.runs + self.gone:
            if run.weights is not None:
                return False
        return not (self.unsorted.weighted or self.unsorted_gone.weighted or self.spilled)

    def draft(self) -> "ClassScores":
        return ClassScores(self.runs, self.spilled, self.gone, self.unsorted, self.unsorted_gone)

    def add(self, rows: Run) -> None:
        """Take over rows in any order, and their arrays. O(1) each until they are sorted."""
        if len(rows.scores):
            self.unsorted = self.unsorted.plus(rows)

    def add_sorted(self, run: AnyRun) -> None:
        if isinstance(run, SpilledRun):
            self.spilled += (run,)
        elif len(run.scores):
            self.runs = _stacked(self.runs, run, collapsing=True)

    def discard(self, rows: Run) -> None:
        """Take out rows that are known to be held. O(1) each, amortised over `settle`."""
        if len(rows.scores):
            self.unsorted_gone = self.unsorted_gone.plus(rows)

    def tidy(self) -> None:
        """Sort or settle, if enough rows have come or gone that they should wait no longer."""
        unsorted, leaving = self.unsorted, self.unsorted_gone
        if leaving.rows and self._owes_much():
            self.settle()
            return
        leaving.pack()
        unsorted.pack()
        if leaving.full or unsorted.full or self._may_collapse():
            self.sort()

    def sort(self) -> None:
        """Put unsorted rows into runs. Rows that are in runs already are merged, never sorted."""
        if self.unsorted.rows:
            runs = _stacked(self.runs, self.unsorted.sorted(), collapsing=True)
            self.runs, self.unsorted = runs, NO_ROWS
        if self.unsorted_gone.rows:
            gone = _stacked(self.gone, self.unsorted_gone.sorted(), collapsing=False)
            self.gone, self.unsorted_gone = gone, NO_ROWS

    def settle(self) -> None:
        """Sort, and cancel the rows that are due to go, so that the runs hold what is left."""
        self.sort()
        if self.gone:
            left, _ = self.without(join(self.gone))
            self.runs, self.spilled, self.gone = left.runs, left.spilled, ()

    def without(self, wanted: Run) -> tuple["ClassScores", Run]:
        """What the runs would hold without `wanted`, and the part of it that they do not hold."""
        runs, spilled = [], []
        for run in self.runs:
            run, wanted = run.without(wanted)
            if len(run):
                runs.append(_unweighted_if_ones(run))
        for on_disk in self.spilled:
            on_disk, wanted = on_disk.without(wanted)
            if on_disk.rows:
                spilled.append(on_disk)
        return ClassScores(tuple(runs), tuple(spilled)), wanted

    def frozen(self) -> list[AnyRun]:
        self.settle()
        return [*self.runs, *self.spilled]

    def rows_from(self, scores: Floats) -> tuple[Floats, Floats]:
        """For a plain class, the rows at or above each score, and those above. O(log n) each."""
        at_or_above, tied = np.zeros((2, len(scores)))
        self.sort()
        for run, sign in [*((run, 1) for run in self.runs), *((run, -1) for run in self.gone)]:
            below, up_to = run.ranks(scores)
            if run.counts is not None:
                rows_before = bounds_from(run.counts)
                below, up_to = rows_before[below], rows_before[up_to]
            at_or_above += run.rows - below if sign > 0 else below - run.rows
            if up_to is not below:
                tied += sign * (up_to - below)
        return at_or_above, at_or_above - tied

    def holds(self, wanted: Run) -> bool:
        """Whether memory has a row of its own for each of these sorted rows. O(log n) each."""
        if not len(wanted):
            return True
        if self.plain and not wanted.weighted:
            at_or_above, above = self.rows_from(wanted.scores)
            below, up_to = wanted.ranks(wanted.scores)
            return bool((at_or_above - above >= up_to - below).all())
        self.sort()
        lacking = join([wanted, *(gone[gone.tied_with(wanted)] for gone in self.gone)])
        for run in self.runs:
            _, lacking = run[run.tied_with(lacking)].without(lacking)
        return not len(lacking)

    def spill(self, file: SpillFile) -> None:
        self.settle()
        while self.runs:
            on_disk = SpilledRun.write(self.runs[-1], file)
            self.runs, self.spilled = self.runs[:-1], (*self.spilled, on_disk)

    def _owes_much(self) -> bool:
        owed = sum(map(len, self.gone)) + self.unsorted_gone.rows
        return owed * 3 > sum(map(len, self.runs)) + self.unsorted.rows

    def _may_collapse(self) -> bool:
        unsorted = self.unsorted
        if unsorted.rows < TUNING.early_sort_rows:
            return False
        if not self.runs:
            return unsorted.has_just_reached(TUNING.early_sort_rows) and unsorted.seems_to_repeat()
        return self.runs[-1].counts is not None and unsorted.rows >= len(self.runs[-1])


@dataclass(slots=True, eq=False)
class ScoreStore:
    """The scores of both classes, kept apart so that sorting moves values and no indices."""

    positives: ClassScores = field(default_factory=ClassScores)
    negatives: ClassScores = field(default_factory=ClassScores)

    def __iter__(self) -> Iterator[ClassScores]:
        return iter((self.positives, self.negatives))

    @property
    def nbytes(self) -> int:
        return self.positives.nbytes + self.negatives.nbytes

    @property
    def plain(self) -> bool:
        return self.positives.plain and self.negatives.plain

    @property
    def unsorted_gone(self) -> int:
        """The entries that have been discarded since the last sort."""
        return self.positives.unsorted_gone.rows + self.negatives.unsorted_gone.rows

    def draft(self) -> "ScoreStore":
        """A copy to try one change on, in O(1). Afterwards only one of the two may be used."""
        return ScoreStore(self.positives.draft(), self.negatives.draft())

    def tidy(self) -> None:
        """Call this after each change, but never on a draft that might still be dropped."""
        self.positives.tidy()
        self.negatives.tidy()

    def add(self, positives: Run, negatives: Run) -> None:
        """Take over unsorted rows, and their arrays."""
        self.positives.add(positives)
        self.negatives.add(negatives)

    def discard(self, positives: Run, negatives: Run) -> None:
        """Take out unsorted rows that are known to be held."""
        self.positives.discard(positives)
        self.negatives.discard(negatives)

    def remove(self, positives: Run, negatives: Run) -> tuple[Run, Run]:
        """Take out these sorted rows, or none if any is not held. Returns those that are not.

        O(log n) a row, amortised, unless rows are on disk. Then O(n).
        """
        in_memory = not (self.positives.spilled or self.negatives.spilled)
        if in_memory and self.positives.holds(positives) and self.negatives.holds(negatives):
            self.discard(positives, negatives)
            return EMPTY, EMPTY
        self.shrink()
        kept_positives, absent_positives = self.positives.without(positives)
        kept_negatives, absent_negatives = self.negatives.without(negatives)
        if len(absent_positives) or len(absent_negatives):
            return absent_positives, absent_negatives
        self.positives, self.negatives = kept_positives, kept_negatives
        return EMPTY, EMPTY

    def merge(self, other: SortedRuns) -> None:
        """Add the rows of a frozen store. Large runs are shared, not copied."""
        for side, runs in zip(self, (other.positive_runs, other.negative_runs), strict=True):
            for run in runs:
                side.add_sorted(run)

    def freeze(self) -> SortedRuns:
        """The rows held now. It shares the runs, and later changes do not reach it."""
        return SortedRuns(self.positives.frozen(), self.negatives.frozen())

    def shrink(self) -> None:
        for side in self:
            side.settle()

    def spill(self, file: SpillFile) -> None:
        for side in self:
            side.spill(file)


def _stacked(runs: tuple[Run, ...], run: Run, *, collapsing: bool) -> tuple[Run, ...]:
    """The runs with one more on top, merged with those that are not much larger."""
    while True:
        run = collapse(run) if collapsing else run
        size = len(run.scores)
        if not (runs and size * TUNING.run_ratio > len(runs[-1]) <= TUNING.largest_merge - size):
            return (*runs, run)
        runs, run = runs[:-1], join([runs[-1], run])


def _unweighted_if_ones(run: Run) -> Run:
    """Once the last weighted row has gone, the fast unweighted paths apply again."""
    return (
        Run(run.scores, run.counts) if run.weights is not None and (run.weights == 1).all() else run
    )
