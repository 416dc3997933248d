"""Answer each read in the cheapest way that the caller's rhythm allows.

Rows wait in a pending buffer and then join the held rows as a batch. Three caches sit on top:
a snapshot, for reads after large changes; a patched corner table, for reads after small batches;
and a view of the pending rows, for reads after every event.

Ctrl-C can come at any moment. So a change is made on a draft, which replaces the held rows in one
step, and the table is set aside while it is being patched.
"""

from typing import Any

from streampr.common.tuning import TUNING
from streampr.figures.snapshot import Snapshot
from streampr.metrics import areas
from streampr.metrics.corners import Corners, corners_of
from streampr.metrics.patching import Change, CornerTable
from streampr.scores.store import ScoreStore
from streampr.stream import pairs
from streampr.stream.pairs import Tally
from streampr.stream.recent import NO_AUCS, Recent
from streampr.stream.row_store import Changes, RowStore
from streampr.stream.steps import FIELDS, rows_of

# Opening a view costs as much as several batches, so the rhythm must have lasted this many reads.
READS_BEFORE_FOLLOWING = 4
# A view counts half pairs in a float, which is exact to 2**52.
_MOST_PAIRS = 2**51


class Tiers:
    """The held rows and their caches. All but `pending` and `unlocked_aucs` need a lock."""

    def __init__(self, held: RowStore) -> None:
        self.held = held
        self.pending: list[Any] = []
        self.unlocked_aucs = NO_AUCS  # the view's, if there is one
        self._view: Recent | None = None
        self._snapshot: Snapshot | None = None
        self._table: CornerTable | None = None
        self._unpatched: tuple[list[Change], list[Change]] = ([], [])
        self._changed = 0  # rows since the last read of an area
        self._quick_reads = 0  # successive reads with only a few single rows between them

    def settled(self) -> RowStore:
        """The held rows with the pending ones among them. Make any change through `draft`."""
        self._quick_reads = 0
        if self._view is not None:
            self._close_view()
        if self.pending:
            self._take(len(self.pending))
        return self.held

    def draft(self) -> RowStore:
        """A copy of the settled rows, to change and then `commit`."""
        return self.settled().draft()

    def commit(self, draft: RowStore, changes: Changes | None, *, taken: int = 0) -> None:
        """Hold the draft, which has taken in that many pending values. None: unknown changes."""
        table = self._table
        self.held, self._snapshot, self._table = draft, None, None
        del self.pending[:taken]
        for rows, _ in changes or ():
            self._changed += len(rows.scores)
        if table is not None and changes is not None and self._store_to_patch() is not None:
            for rows, sign in changes:
                for unpatched, run in zip(self._unpatched, rows.by_class(), strict=True):
                    if len(run):
                        run.scores.sort()
                        unpatched.append((run.scores, sign))
            self._table = table
        else:
            self._unpatched = ([], [])
        draft.store.tidy()

    def rows(self) -> int:
        if self.held.window is None:
            return self.held.rows + len(self.pending) // FIELDS
        tally = self._view and self._view.tally()
        return int(tally.positives + tally.negatives) if tally else self.settled().rows

    def snapshot(self) -> Snapshot:
        if self.pending:
            self.settled()
        if self._snapshot is None:
            self._snapshot = Snapshot(self.held.store.freeze())
        return self._snapshot

    def roc_auc(self) -> float:
        auc = self._view.roc_auc() if self._view else None
        if auc is None and self.pending and (view := self._new_view(with_table=False)):
            auc = view.roc_auc()
        if auc is not None:
            return auc
        corners = self._corners()
        if corners is None:
            return self.snapshot().roc_auc()
        return float(areas.mean_over_positives(areas.roc_auc_sum(corners), corners.positives))

    def average_precision(self) -> float:
        corners = self._view and self._view.corners()
        if not corners and self.pending and (view := self._new_view(with_table=True)):
            corners = view.corners()
        corners = corners or self._corners()
        if corners is None:
            return self.snapshot().average_precision()
        total = areas.average_precision_sum(corners)
        return float(areas.mean_over_positives(total, corners.positives))

    def _take(self, end: int) -> None:
        """Other threads may be appending, so only the first `end` values are touched."""
        if end:
            draft = self.held.draft()
            passed = draft.window.pass_over(end // FIELDS) if draft.window else 0
            self.commit(draft, draft.add(rows_of(self.pending, passed * FIELDS, end)), taken=end)

    def _close_view(self) -> Tally | None:
        """Take in the rows that the view has counted. Returns the tally of the held rows."""
        view, self._view, self.unlocked_aucs = self._view, None, NO_AUCS
        counted = view and view.close()
        if not counted:
            return None
        end, tally, table = counted
        self._take(end)
        self._table, self._changed = table, 0
        return tally

    def _new_view(self, *, with_table: bool) -> Recent | None:
        """Open a view, if reads have been following single rows."""
        tally = self._close_view()
        is_quick = len(self.pending) <= pairs.FEW_ROWS * FIELDS
        self._quick_reads = self._quick_reads + 1 if is_quick else 0
        store = self.held.plain_store
        if self._quick_reads < READS_BEFORE_FOLLOWING or store is None:
            return None
        wanted = with_table or (self._table is not None and tally is not None)
        table = self._patched_table(store) if wanted else None
        if tally is None:
            corners = self._patched_table(store).corners(*store.class_rows())
            ordered = corners.weigh(areas.negatives_outranked(corners))
            tally = Tally(float(corners.positives), float(corners.negatives), float(ordered))
        if tally.positives * tally.negatives >= _MOST_PAIRS:
            return None
        self._table = None  # the view's table runs ahead of the held rows
        self._view = Recent(self.pending, store, self.held.window, tally, table)
        self.unlocked_aucs = self._view.unlocked_aucs
        return self._view

    def _corners(self) -> Corners | None:
        """The patched table of all rows, if changes between reads are small enough for that."""
        if self._view is not None:
            self._close_view()
        if self.pending:
            self._take(len(self.pending))
        store = self._store_to_patch() if self._table or self._snapshot is None else None
        if store is None:
            self._changed = 0
            return None
        return self._patched_table(store).corners(*store.class_rows())

    def _store_to_patch(self) -> ScoreStore | None:
        is_small = self._changed * TUNING.patch_ratio < self.held.rows
        return self.held.plain_store if is_small else None

    def _patched_table(self, store: ScoreStore) -> CornerTable:
        table, self._table = self._table, None
        if table is None:
            table = CornerTable(store.freeze().map(corners_of))
        elif any(self._unpatched):
            table.change_many(*self._unpatched, store.negatives.rows_from)
        self._table, self._unpatched, self._changed = table, ([], []), 0
        return table
