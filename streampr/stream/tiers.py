"""Answer each read in the cheapest way that the caller's rhythm allows.

Rows wait in a pending buffer and then join the held rows as a batch. Three caches sit on top:
a snapshot, for reads after large changes; a patched corner table, for reads after small batches;
and a view of the pending rows, for reads after every event.
"""

from typing import Any

import numpy as np

from streampr.metrics import areas
from streampr.metrics.corners import Corners, corners_of
from streampr.metrics.patching import Change, CornerTable
from streampr.scores.store import ScoreStore
from streampr.stream import recent
from streampr.stream.held import Changes, Held
from streampr.stream.recent import FIELDS, Recent
from streampr.stream.rows import Rows
from streampr.stream.snapshot import Snapshot

# Patching beats rebuilding while less than one row in this many has changed.
PATCH_RATIO = 16
# Opening a view costs as much as several batches, so the rhythm must have lasted this many reads.
READS_BEFORE_FOLLOWING = 4
_EXACT_FLOATS = 2**53


class Tiers:
    """The held rows and their caches. Only `pending` may be touched without the caller's lock."""

    __slots__ = (
        "_changed",
        "_quick_reads",
        "_snapshot",
        "_table",
        "_unpatched",
        "held",
        "pending",
        "recent",
    )

    def __init__(self, held: Held) -> None:
        self.held = held
        self.pending: list[Any] = []
        self.recent: Recent | None = None
        self._snapshot: Snapshot | None = None
        self._table: CornerTable | None = None
        self._unpatched: tuple[list[Change], list[Change]] = ([], [])
        self._changed = 0  # rows since the last read of an area
        self._quick_reads = 0  # successive reads with only a few single rows between them

    def settled(self) -> Held:
        """The held rows with the pending ones among them. Report any change to `note`."""
        self._quick_reads = 0
        if self.pending or self.recent is not None:
            self.drain()
        return self.held

    def drain(self) -> int | None:
        """Move the pending rows into the held ones. Returns the view's pair count, if current."""
        view, self.recent = self.recent, None
        end = len(self.pending)
        if view is not None:
            self._take(view.cursor)
            self._table, self._changed = view.table, 0
            end -= view.cursor
        self._take(end)
        return None if view is None or end else view.pairs

    def note(self, changes: Changes | None) -> None:
        """Record how the held rows changed. None stands for a change of unknown rows."""
        self._snapshot = None
        for rows, _ in changes or ():
            self._changed += len(rows.scores)
        if self._table is None:
            return
        if changes is None or self._store_to_patch() is None:
            self._table, self._unpatched = None, ([], [])
            return
        for rows, step in changes:
            for unpatched, run in zip(self._unpatched, rows.by_class(), strict=True):
                if len(run):
                    run.scores.sort()
                    unpatched.append((run.scores, step))

    def snapshot(self) -> Snapshot:
        if self.pending or self.recent is not None:
            self.settled()
        if self._snapshot is None:
            self._snapshot = Snapshot(self.held.store.freeze())
        return self._snapshot

    def roc_auc(self) -> float:
        """For when there is no view, or it cannot catch up."""
        if view := self._view(with_table=False):
            return view.roc_auc()
        if corners := self._corners():
            return float(areas.mean_over_positives(areas.roc_auc_sum(corners), corners.positives))
        return self.snapshot().roc_auc()

    def average_precision(self) -> float:
        view = self.recent
        if view is None or not view.catch_up() or view.table is None:
            view = self._view(with_table=True)
        if view is not None and view.table is not None:
            view.unread = 0
            corners: Corners | None = view.table.corners(*view.class_rows())
        else:
            corners = self._corners()
        if corners is None:
            return self.snapshot().average_precision()
        total = areas.average_precision_sum(corners)
        return float(areas.mean_over_positives(total, corners.positives))

    def _take(self, end: int) -> None:
        """Other threads may be appending, so only the first `end` values are touched."""
        if not end:
            return
        values, count = self.pending[:end], end // FIELDS
        weights = values[2::FIELDS]
        rows = Rows(
            np.frombuffer(bytes(values[::FIELDS]), np.bool_),
            np.fromiter(values[1::FIELDS], np.float64, count),
            None if weights.count(1.0) == count else np.array(weights),
            None if values[3] is None else np.array(values[3::FIELDS], np.int64),
        )
        del self.pending[:end]
        self.note(self.held.add(rows))

    def _view(self, *, with_table: bool) -> Recent | None:
        """Drain, and open a new view if reads have been following single rows."""
        unseen = len(self.pending) - (self.recent.cursor if self.recent else 0)
        if unseen > recent.FEW_ROWS * FIELDS:
            self._quick_reads = 0
        elif unseen:
            self._quick_reads += 1
        elif self.recent is None and self._quick_reads < READS_BEFORE_FOLLOWING:
            return None
        pairs = self.drain()
        store = self.held.plain_store
        if self._quick_reads < READS_BEFORE_FOLLOWING or store is None:
            return None
        table = self._patched_table(store) if with_table or self._table else None
        if pairs is None:
            corners = (table or self._patched_table(store)).corners(*store.class_rows())
            if 2 * corners.positives * corners.negatives >= _EXACT_FLOATS:
                return None
            pairs = round(2 * corners.weigh(areas.negatives_outranked(corners)))
        self._table = None  # the view owns it, since it runs ahead of the held rows
        classes = (store.positives, store.negatives)
        self.recent = Recent(self.pending, classes, self.held.window, pairs, table)
        return self.recent

    def _corners(self) -> Corners | None:
        """The patched table, if changes between reads are small enough to make it pay."""
        store = self._store_to_patch() if self._table or self._snapshot is None else None
        if store is None:
            self._changed = 0
            return None
        return self._patched_table(store).corners(*store.class_rows())

    def _store_to_patch(self) -> ScoreStore | None:
        return self.held.plain_store if self._changed * PATCH_RATIO < self.held.rows else None

    def _patched_table(self, store: ScoreStore) -> CornerTable:
        if self._table is None:
            self._table = CornerTable(store.freeze().map(corners_of))
        elif any(self._unpatched):
            self._table.change_many(*self._unpatched, store.negatives.rows_from)
        self._unpatched, self._changed = ([], []), 0
        return self._table
