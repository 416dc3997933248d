"""The rows that an accumulator holds, changed a batch at a time."""

from dataclasses import dataclass, replace
from datetime import timedelta
from typing import Any

import numpy as np

from streampr.common.arrays import Bools
from streampr.common.cpu import numpy_sorts_slowly
from streampr.common.errors import InputError
from streampr.common.tuning import TUNING
from streampr.common.units import format_span
from streampr.scores.grid import Grid, GridStore
from streampr.scores.matching import claim
from streampr.scores.ranges import ExactScores
from streampr.scores.run import Run, sort_entries
from streampr.scores.store import ScoreStore
from streampr.stream.window import Window, size_of
from streampr.values.checking import EXACT_INTEGERS, check_count
from streampr.values.labels import Labels
from streampr.values.rows import NO_SCORES, Rows, widest

# Rows, and +1 if they came or -1 if they went.
Changes = list[tuple[Rows, int]]

_NO_UNDOING = "a grid cannot take a row out again"


@dataclass(frozen=True, slots=True, eq=False)
class Contents:
    """The rows and labels of a RowStore at one moment: what is saved, copied and merged."""

    labels: Labels
    scores: ExactScores | Grid
    window: Window | None = None
    score_bits: int = NO_SCORES


class NotHeldError(InputError):
    """The error of removing a row that is not there."""

    def __init__(self, message: str, index: int = 0) -> None:
        super().__init__(message)
        self.index = index


class RowStore:
    """A store of scores and, with a window, the same rows in the order of their expiry.

    After a change, call `tidy`.
    """

    __slots__ = ("_store", "labels", "rows", "score_bits", "window")

    def __init__(
        self, labels: Labels, window: int | timedelta | None = None, max_scores: int | None = None
    ) -> None:
        if max_scores is not None:
            check_count(max_scores, "max_scores", least=2)
            if window is not None:
                raise InputError(f"max_scores cannot have a window: {_NO_UNDOING}")
        self.labels = labels
        self.window = None if window is None else Window(window)
        self._store: ScoreStore | GridStore | None = (
            ScoreStore() if max_scores is None else GridStore(int(max_scores))
        )
        self.rows = 0
        self.score_bits = NO_SCORES  # of the widest floats that scores have come as

    @classmethod
    def like(cls, contents: Contents) -> "RowStore":
        """Nothing yet, with the settings under which `contents` was held."""
        return cls(contents.labels, size_of(contents.window), _max_scores(contents.scores))

    def emptied(self) -> "RowStore":
        """A store with the same settings, which has seen nothing."""
        labels = replace(self.labels, seen=frozenset())
        return RowStore(labels, size_of(self.window), _max_scores(self._store))

    @property
    def store(self) -> ScoreStore | GridStore:
        """The scores. When much of a window has turned over, they are sorted anew, on demand."""
        if self._store is None:
            store = ScoreStore()
            for chunk in self.window.chunks if self.window else ():
                store.add(*chunk.by_class())
            self._store = store
        return self._store

    @property
    def plain_store(self) -> ScoreStore | None:
        """The store, if all its rows are exact, unweighted and in memory."""
        store = self.store
        return store if isinstance(store, ScoreStore) and store.plain else None

    @property
    def weighted(self) -> bool:
        """Whether some rows may have a weight. Asking does not sort a window."""
        if self.window is not None:
            return any(chunk.weights is not None for chunk in self.window.chunks)
        return self.plain_store is None

    def tidy(self) -> None:
        """Sort what should wait no longer. Never call it on a draft that might be dropped."""
        if self._store is not None:
            self._store.tidy()

    def draft(self) -> "RowStore":
        """A copy to try one change on. Afterwards only one of the two may be used."""
        draft = object.__new__(RowStore)
        draft.labels, draft.rows = self.labels, self.rows
        draft._store = None if self._store is None else self._store.draft()
        draft.window = self.window and self.window.copy()
        draft.score_bits = self.score_bits
        return draft

    def add(self, rows: Rows) -> Changes:
        if rows.counts is not None:
            rows = rows.occupied()
            counted = self.window.latest if self.window and not self.window.timed else self.rows
            if counted + rows.total >= EXACT_INTEGERS:
                raise InputError("the counts of all batches must add up to less than 2**53")
        if rows.score_bits != self.score_bits and len(rows):
            self.score_bits = widest(self.score_bits, rows.score_bits)
        if self.window is None:
            return self._exchange(rows, [])
        return self._exchange(*self.window.admit(rows))

    def advance(self, time: int) -> Changes:
        if self.window is None or not self.window.timed:
            raise InputError("only a time window can be advanced")
        return self._exchange(None, self.window.advance(time))

    def remove(self, rows: Rows) -> Changes:
        """Take out all of the rows, or raise NotHeldError and take out none."""
        if self.window is not None:
            found = self.window.remove(rows)
            if not found.all():
                raise not_held(rows, int(found.argmin()))
            return self._exchange(None, [rows])
        if isinstance(self.store, GridStore):
            raise InputError(f"cannot remove rows under max_scores: {_NO_UNDOING}")
        absent = self.store.remove(*map(sort_entries, rows.by_class()))
        if any(map(len, absent)):
            raise not_held(rows, int(_last_among(rows, *absent).argmax()))
        self.rows -= len(rows)
        return [(rows, -1)]

    def merge(self, other: Contents) -> None:
        """Add what another holds, or raise InputError and change nothing."""
        mine, theirs = self.window, other.window
        if any(window is not None and not window.timed for window in (mine, theirs)):
            raise InputError("cannot merge count windows: their rows have no common order")
        sizes = [
            "none" if window is None else format_span(window.size) for window in (mine, theirs)
        ]
        if sizes[0] != sizes[1]:
            raise InputError(f"cannot merge: the windows differ ({sizes[0]} and {sizes[1]})")
        limits = (_max_scores(self.store), _max_scores(other.scores))
        if limits[1] is not None and limits[0] != limits[1]:
            raise InputError(f"cannot merge: max_scores differs ({limits[0]} and {limits[1]})")
        self.labels = self.labels.merged(other.labels)
        self.absorb(other)

    def absorb(self, other: Contents) -> None:
        """Add rows whose labels and window are known to agree with ours."""
        self.score_bits = widest(self.score_bits, other.score_bits)
        if self.window is None or other.window is None:
            scores: Any = other.scores  # runs, or a grid if this is one too
            self.store.merge(scores)
            self.rows += other.scores.positives.rows + other.scores.negatives.rows
            return
        self.window.late += other.window.late
        self._exchange(None, self.window.advance(other.window.latest))
        for chunk in other.window.chunks:
            self.hold(chunk, other.window.latest)

    def hold(self, rows: Rows, latest: int) -> None:
        """Add rows that come from another window, with their times."""
        assert self.window is not None
        self._exchange(*self.window.hold(rows, latest))

    def contents(self) -> Contents:
        window = self.window and self.window.copy()
        return Contents(self.labels, self.store.freeze(), window, self.score_bits)

    def _exchange(self, entering: Rows | None, leaving: list[Rows]) -> Changes:
        changes: Changes = []
        if leaving:
            gone = leaving[0] if len(leaving) == 1 else Rows.concatenate(leaving)
            self.rows -= gone.total
            store = self._store
            if isinstance(store, ScoreStore) and _worth_keeping(store, len(gone), self.rows):
                store.discard(*gone.by_class())
            else:
                self._store = None
            changes.append((gone, -1))
        if entering is not None:
            if self._store is not None:
                self._store.add(*entering.by_class())
            self.rows += entering.total
            changes.append((entering, 1))
        return changes


def _worth_keeping(store: ScoreStore, leaving: int, staying: int) -> bool:
    """Whether cancelling the rows that leave is quicker than sorting those that stay."""
    ratio = min(3, TUNING.turnover_ratio) if numpy_sorts_slowly() else TUNING.turnover_ratio
    return (store.unsorted_gone + leaving) * ratio < staying


def _max_scores(scores: object) -> int | None:
    return scores.max_scores if isinstance(scores, Grid | GridStore) else None


def _last_among(rows: Rows, positives: Run, negatives: Run) -> Bools:
    """Mark the rows that the two runs name. Of equal rows, the last are the ones too many."""
    named = Rows.concatenate(
        [
            Rows(np.full(len(run), positive), run.scores, run.weights)
            for positive, run in ((True, positives), (False, negatives))
        ]
    )
    keys = [(part.positive, part.scores, part.weights_or_ones()) for part in (named, rows[::-1])]
    _, lacking = claim(keys[0], named.counts_or_ones(), keys[1], rows.counts_or_ones())
    marked: Bools = lacking[::-1] == 0
    return marked


def not_held(rows: Rows, index: int = 0) -> NotHeldError:
    kind = "positive" if rows.positive[index] else "negative"
    details = f"score {rows.scores[index]}"
    if rows.weights is not None:
        details += f" and weight {rows.weights[index]}"
    when = "" if rows.times is None else " at that time"
    return NotHeldError(f"no {kind} row with {details} is held{when}", index)
