"""An accumulator's rows, with the caches that answer each read in the cheapest way.

Single rows wait in a pending buffer and then join the store as a batch. Three caches sit on top:
a snapshot, for reads after large changes; a patched corner table, for reads after small batches;
and a tracker with its tree, for reads after every few events.

Ctrl-C can come at any moment. So a change is made on a draft, which replaces the held rows in one
step, and a cache is set aside until it has been brought up to date.
"""

import math
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from streampr.common.fork import hold_across_fork
from streampr.common.tuning import TUNING
from streampr.figures.snapshot import Snapshot
from streampr.metrics import areas
from streampr.metrics.corners import Corners, corners_of
from streampr.scores.budget import Budget
from streampr.scores.store import ScoreStore
from streampr.stream import engine, engine_bridge
from streampr.stream.corner_table import Change, CornerTable
from streampr.stream.engine_bridge import ROC_AUC
from streampr.stream.row_store import Changes, RowStore, not_held
from streampr.stream.window_index import WindowIndex
from streampr.values.labels import Labels
from streampr.values.rows import Rows

if TYPE_CHECKING:
    from streampr.stream.engine.events import Tracker

_LARGEST_ROW_BYTES = 24


class CachedRows:
    """A RowStore, the rows pending for it, and their caches. Every method needs `lock` held."""

    def __init__(self, held: RowStore, budget: Budget) -> None:
        self.held, self.budget = held, budget
        self.pending = engine_bridge.events.PendingRows()
        self.lock = self.pending.lock
        self.must_spill = False
        # A small first batch waits too, since its areas may be all that is ever asked for.
        self._first: Rows | None = None
        self._first_areas: tuple[float, float] | None = None
        self._snapshot: Snapshot | None = None
        self._table: CornerTable | None = None
        self._unpatched: tuple[list[Change], list[Change]] = ([], [])
        self._index: WindowIndex | None = None
        self._changed = 0  # rows since an area was last read without the tracker
        self._quick_reads = 0  # successive reads with only a few rows between them
        self._last_tracked = 0  # the rows that the tracker followed before its last pause
        hold_across_fork(self)

    def settled(self) -> RowStore:
        """The held rows with the pending ones among them. Make any change through `draft`."""
        if self._first is not None:
            draft = self.held.draft()
            draft.add(self._first)
            self.held, self._first, self._changed = draft, None, draft.rows
        pending = self.pending
        if pending.end:
            tracker = pending.tracker
            if tracker is not None and not tracker.paused:
                self._last_tracked = tracker.entered - pending.start
                self._take(tracker.entered, tracked=True)
            self._take(pending.end, tracked=False)
        return self.held

    def draft(self) -> RowStore:
        """A copy of the settled rows, to change and then `commit`."""
        return self.settled().draft()

    def commit(
        self, draft: RowStore, changes: Changes | None, taken: int = 0, tracked: bool = False
    ) -> None:
        """Hold the draft. `changes` is None if they are unknown, which costs every cache.

        The draft has the pending rows before `taken`, which the tracker may have `tracked`.
        """
        pending = self.pending
        tracker, table, index = pending.tracker, self._table, self._index
        # There is no call in these lines, so Ctrl-C cannot come between them.
        self.held, self._snapshot = draft, None
        pending.tracker = self._table = self._index = None
        pending.start, pending.end = (0, 0) if taken == pending.end else (taken, pending.end)
        if changes is not None:
            size = 0
            for rows, _ in changes:
                size += len(rows.scores)
            self._changed += size
            if tracker is not None and (tracked or size <= 2 * tracker.most_behind):
                self._keep_tracker(tracker, [] if tracked else changes)
            if table is not None:
                self._keep_table(table, changes)
            if index is not None and all(index.add(rows) for rows, sign in changes if sign > 0):
                self._index = index
        if table is not None and self._table is None:
            self._unpatched = ([], [])
        draft.tidy()

    def add(self, labels: Labels, rows: Rows) -> None:
        """Hold a batch, and the labels after it."""
        if self.must_spill:
            self.make_room()
        held = self.settled()
        is_first = not held.rows and held.window is None and self.pending.tracker is None
        fits = len(rows.scores) * _LARGEST_ROW_BYTES <= self.budget.limit
        if (
            is_first
            and fits
            and engine_bridge.is_small(rows)
            and isinstance(held.store, ScoreStore)
        ):
            held.labels, self._first = labels, rows.copy()
            self._first_areas = self._snapshot = self._table = None
            return
        draft = held.draft()
        draft.labels = labels
        self.commit(draft, draft.add(rows))

    def remove_one(self, row: Rows) -> None:
        """Take out the oldest row like this one, or raise NotHeldError. O(log n), amortised."""
        draft = self.draft()
        window = draft.window
        if window is not None and window.chunks and row.times is None:
            index, self._index = self._index or WindowIndex(window), None
            for time in index.times(row, window.latest - window.span):
                if window.find(row, time) is not None:
                    row = replace(row, times=np.array([time]))
                    break
            self._index = index
            if row.times is None:
                raise not_held(row)
        self.commit(draft, draft.remove(row))

    def clear(self) -> None:
        pending, empty = self.pending, self.settled().emptied()
        pending.is_positive, pending.score_types = {}, []
        self.commit(empty, None)

    def make_room(self) -> None:
        """Empty the pending buffer and keep the budget. A full disk raises, and loses nothing."""
        pending = self.pending
        size = len(pending.columns.scores)
        is_full = pending.end == size
        self.settled()
        if self.is_over_budget():
            self.commit(self.held, None)  # the caches would keep spilled runs in memory
            self.budget.enforce([self.held.store])
        if is_full and size < TUNING.pending_rows:
            size = min(max(TUNING.first_pending_rows, 8 * size), TUNING.pending_rows)
            pending.columns = engine_bridge.empty_columns(size)
        pending.room, self.must_spill = size, False

    def is_over_budget(self) -> bool:
        """If so, the next update will make room first: reads never write to disk."""
        held, limit = self.held, self.budget.room
        if held.window is None and held.rows * _LARGEST_ROW_BYTES > limit < held.store.nbytes:
            self.pending.room, self.must_spill = 0, True
            return True
        return False

    def count(self) -> int:
        if self.held.window is None:
            waiting = self.pending.end - self.pending.start + len(self._first or ())
            return self.held.rows + waiting
        tracker = self.pending.current_tracker()
        return self.settled().rows if tracker is None else tracker.rows

    def snapshot(self) -> Snapshot:
        held = self.settled()
        if self._snapshot is None:
            self._snapshot = Snapshot(held.store.freeze(), held.score_bits)
            self.is_over_budget()
        return self._snapshot

    def area(self, which: int) -> float:
        """`ROC_AUC` or `AVERAGE_PRECISION`, from the quickest of the caches that applies."""
        if self._first is not None and not self.pending.end:
            self._first_areas = self._first_areas or engine_bridge.small_areas(self._first)
            if self._first_areas:
                return self._first_areas[which]
        if (tracker := self._tracker()) is not None:
            area = tracker.roc_auc() if which == ROC_AUC else tracker.average_precision()
            if area is not None:
                return area
        if (corners := self._corners()) is None:
            snapshot = self.snapshot()
            return snapshot.roc_auc() if which == ROC_AUC else snapshot.average_precision()
        total = (areas.roc_auc_sum if which == ROC_AUC else areas.average_precision_sum)(corners)
        return float(areas.mean_over_positives(total, corners.positives))

    def _take(self, end: int, *, tracked: bool) -> None:
        """Move the pending rows before `end` to the store."""
        start = self.pending.start
        if start < end:
            draft = self.held.draft()
            window = draft.window
            part = slice(start + (window.pass_over(end - start) if window else 0), end)
            timed = window is not None and window.timed
            rows = engine_bridge.rows_of(self.pending.columns, part, timed=timed)
            self.commit(draft, draft.add(rows), end, tracked)

    def _tracker(self) -> "Tracker | None":
        """A tracker of all rows, if reads have been coming after every few of them."""
        pending = self.pending
        tracker = pending.tracker
        if tracker is None:
            changed = self._changed + pending.end - pending.start
            if changed:
                is_quick = changed <= self._most_behind()
                self._quick_reads = self._quick_reads + 1 if is_quick else 0
            # A tree is built once the reads without one have cost about as much.
            if self._quick_reads >= TUNING.reads_before_tree + min(self.held.rows >> 12, 32):
                self._start_tracking()
            return pending.tracker
        if tracker.paused and pending.end:
            self._resume(tracker)
        if pending.current_tracker() is None:
            self.settled()
        if not tracker.tree.is_precise():
            pending.tracker = None
        return pending.tracker

    def _start_tracking(self) -> None:
        self._quick_reads = 0
        held = self.settled()
        if isinstance(held.store, ScoreStore):
            tracker = engine_bridge.new_tracker(
                held.store.freeze(), held.window, self._tree_room() / 2
            )
            if tracker is not None:
                self._set_limits(tracker)
                self.pending.tracker = tracker

    def _resume(self, tracker: "Tracker") -> None:
        window = self.held.window
        due, horizon = None, 0
        if window is not None:
            wanted = min(
                max(TUNING.first_pending_rows, 2 * self._last_tracked), TUNING.pending_rows
            )
            due, horizon = window.next_to_expire(wanted)
        columns = engine_bridge.empty_columns(0) if due is None else engine_bridge.columns_of(due)
        tracker.resume(columns, horizon, window.latest if window else 0, self.pending.start)

    def _keep_tracker(self, tracker: "Tracker", changes: Changes) -> None:
        for rows, sign in changes:
            if sign < 0 and tracker.pairs_outside is not None:
                return
            tracker.change(engine_bridge.columns_of(rows), sign)
        tracker.paused = True
        self._set_limits(tracker)
        if not tracker.tree.is_worn(self.held.rows) and tracker.tree.nbytes() <= self._tree_room():
            self.pending.tracker = tracker

    def _set_limits(self, tracker: "Tracker") -> None:
        tracker.most_behind = self._most_behind()
        # Interpreted, a walk over many positives is slower than patching the table.
        is_short = self.held.rows <= TUNING.small_rows
        tracker.gives_precision = engine.is_compiled() or is_short or self.held.weighted

    def _most_behind(self) -> int:
        """Up to how many changed rows between two reads the tree is quicker than a batch."""
        most = TUNING.tracked_rows + self.held.rows // (64 if self.held.weighted else 4096)
        return most if engine.is_compiled() else max(2, most // 64)

    def _tree_room(self) -> float:
        """The bytes that a tree may take. A window stays in memory whatever the budget."""
        if self.held.window is not None:
            return math.inf
        return max(self.budget.limit - self.held.store.nbytes, TUNING.least_tree_bytes)

    def _corners(self) -> Corners | None:
        """The patched table of all rows, if changes between reads are small enough for that."""
        self.settled()
        store = self._store_to_patch() if self._table or self._snapshot is None else None
        if store is None:
            self._changed = 0
            return None
        table, self._table = self._table, None
        if table is None:
            table = CornerTable(store.freeze().map(corners_of))
        elif any(self._unpatched):
            table.change(*self._unpatched, store.negatives.rows_from)
        self._table, self._unpatched, self._changed = table, ([], []), 0
        self.is_over_budget()
        return table.corners(self.held.rows)

    def _keep_table(self, table: CornerTable, changes: Changes) -> None:
        if self._store_to_patch() is None or any(rows.counts is not None for rows, _ in changes):
            return
        for rows, sign in changes:
            for unpatched, run in zip(self._unpatched, rows.by_class(), strict=True):
                if len(run):
                    run.scores.sort()
                    unpatched.append((run.scores, sign))
        self._table = table

    def _store_to_patch(self) -> ScoreStore | None:
        is_few = self._changed * TUNING.patch_ratio < self.held.rows
        return self.held.plain_store if is_few else None
