"""Single rows on their way to the store, and the tree that is kept current with them.

The pending rows and the store are the truth. The tracker is only a cache over both: it is set
aside while it changes, so that Ctrl-C can at worst cost a new one.
"""

import math
from collections.abc import Callable
from typing import Any, Final, final

from librt.threading import Lock
from librt.vecs import vec
from mypy_extensions import i64, u8
from sortedcontainers import SortedList

from .tree import ScoreTree, is_moderate

_NEVER: Final = 1 << 62
_EXACT_INTEGERS: Final = 2.0**53


@final
class Columns:
    """Rows in the arrays that compiled code can read. It is made from NumPy's by one copy each."""

    def __init__(self, positive: Any, scores: Any, weights: Any, times: Any, counts: Any) -> None:
        self.positive = vec[u8](positive)
        self.scores = vec[float](scores)
        self.weights = vec[float](weights)
        self.times = vec[i64](times)
        self.counts = vec[i64](counts)


_NO_ROWS: Final = Columns((), (), (), (), ())


@final
class Tracker:
    """A tree of the rows held, which follows the pending rows into the window and out of it.

    Rows leave from three places: `due`, a copy of the window's rows before the time `horizon`;
    the pending rows that came in order of time; and `stragglers`, those that did not.
    """

    def __init__(self, order: i64, span: i64, timed: bool) -> None:
        self.tree = ScoreTree(order)
        self.span = span  # 0 without a window
        self.timed = timed
        self.rows: i64 = 0
        self.most_behind: i64 = 0  # past this many new rows, a batch is quicker
        self.gives_precision = True  # unless the caller has a quicker way
        self.paused = True  # until `resume`, after each change to the store
        self.latest: i64 = 0
        self.horizon: i64 = 0
        self.due = _NO_ROWS
        self.due_gone: i64 = 0
        self.entered: i64 = 0  # the pending rows before this one are in the tree, or were
        self.passed: i64 = 0  # and those before this one have left
        self.passed_time: i64 = 0
        self.stragglers: SortedList[tuple[int, bool, float, float]] = SortedList()
        self.first_straggler: i64 = _NEVER
        # Rows too many for a tree stay outside it. This weighs a new row's good pairs with them.
        self.pairs_outside: Callable[[bool, float], float] | None = None
        self.outside_positives = 0.0
        self.outside_negatives = 0.0
        self.outside_pairs = 0.0

    def load(self, rows: Columns) -> None:
        """Fill a new tree, from the highest score down."""
        for index in range(i64(len(rows.scores))):
            count = rows.counts[index]
            self.tree.load(
                rows.positive[index] != 0, rows.scores[index], rows.weights[index], count
            )
            self.rows += count

    def start_outside(
        self,
        weigh: Callable[[bool, float], float],
        positives: float,
        negatives: float,
        pairs: float,
    ) -> None:
        """In place of `load`, for rows that will never leave. Only the AUC can then be read."""
        self.pairs_outside, self.outside_pairs = weigh, pairs
        self.outside_positives, self.outside_negatives = positives, negatives

    def change(self, rows: Columns, sign: i64) -> None:
        """Follow a change to the store: rows that came, or with a sign of -1, went."""
        for index in range(i64(len(rows.scores))):
            self._count(rows, index, sign * rows.counts[index])

    def resume(self, due: Columns, horizon: i64, latest: i64, first_pending: i64) -> None:
        self.due, self.due_gone, self.horizon = due, 0, horizon
        self.latest = self.passed_time = latest
        self.entered = self.passed = first_pending
        if self.first_straggler != _NEVER:
            self.stragglers.clear()
            self.first_straggler = _NEVER
        self.paused = False

    def follow(self, pending: Columns, end: i64) -> bool:
        """Count the pending rows before `end`. False if the store must take them in first."""
        if self.paused or end - self.entered > self.most_behind:
            return False
        while self.entered < end:
            index = self.entered
            if not self.span:
                self._count(pending, index, 1)
            elif not self._enter_window(pending, index):
                return False
            self.entered += 1
        return True

    def roc_auc(self) -> float | None:
        root = self.tree.root
        positives = root.positives + self.outside_positives
        negatives = root.negatives + self.outside_negatives
        if not (is_moderate(positives) and is_moderate(negatives) and self.tree.is_precise()):
            return None
        return _share(root.pairs + self.outside_pairs, positives * negatives)

    def average_precision(self) -> float | None:
        if not self.gives_precision or self.pairs_outside is not None or self.roc_auc() is None:
            return None
        return _share(self.tree.precision_sum(), self.tree.root.positives)

    def _enter_window(self, pending: Columns, index: i64) -> bool:
        if not self.timed:
            pending.times[index] = self.latest + 1
        time = pending.times[index]
        if time >= self.latest:
            if time - self.span >= self.horizon:
                return False
            self.latest = time
            self._expire(pending, time - self.span)
        elif time <= self.latest - self.span:
            return True
        elif time < self.horizon:
            positive = pending.positive[index] != 0
            self.stragglers.add((time, positive, pending.scores[index], pending.weights[index]))
            self.first_straggler = min(self.first_straggler, time)
        self._count(pending, index, 1)
        return True

    def _expire(self, pending: Columns, cutoff: i64) -> None:
        due = self.due
        while self.due_gone < len(due.times):
            index = self.due_gone
            count = due.counts[index]
            # In a count window, each row of a counted entry has a number of its own.
            staying = due.times[index] - cutoff
            if staying > 0:
                if not self.timed and staying < count:
                    self._count(due, index, staying - count)
                    due.counts[index] = staying
                break
            self._count(due, index, -count)
            self.due_gone += 1
        while self.passed < self.entered and pending.times[self.passed] <= cutoff:
            if pending.times[self.passed] >= self.passed_time:  # or it was a straggler, or late
                self.passed_time = pending.times[self.passed]
                self._count(pending, self.passed, -1)
            self.passed += 1
        while self.first_straggler <= cutoff:
            _, positive, score, weight = self.stragglers.pop(0)
            self.tree.add(positive, score, -weight, 1)
            self.rows -= 1
            self.first_straggler = self.stragglers[0][0] if self.stragglers else _NEVER

    def _count(self, rows: Columns, index: i64, count: i64) -> None:
        """Put so many of one row into the tree, or with a negative count, take them out."""
        positive, score, weight = rows.positive[index] != 0, rows.scores[index], rows.weights[index]
        self.rows += count
        if count < 0:
            self.tree.add(positive, score, -weight, -count)
            return
        self.tree.add(positive, score, weight, count)
        if self.pairs_outside is not None:
            self.outside_pairs += weight * float(count) * self.pairs_outside(positive, score)


@final
class PendingRows:
    """The rows from `start` to `end` of some columns, which have yet to join the store.

    `add` and the two areas are the whole of the per-event path. They take the lock, and decline
    whatever is unusual. For all else, the caller holds the lock.
    """

    def __init__(self) -> None:
        self.lock = Lock()
        self.columns = _NO_ROWS
        self.start: i64 = 0
        self.end: i64 = 0
        self.room: i64 = 0  # `add` declines once `end` is here
        self.tracker: Tracker | None = None
        # What has passed the full checks before: labels as they were spelt, and types of number.
        self.is_positive: dict[object, bool] = {}
        self.score_types: list[object] = []
        self.weight_types: list[object] = []

    def add(self, label: object, score: Any, weight: Any, time: i64) -> bool:
        """Append a row, if it is like those before it and there is room."""
        with self.lock:
            if self.end >= self.room:
                return False
            if type(score) is dict:
                score = self._score_of_positives(score)
            value = _as_float(score, self.score_types)
            mass = weight if isinstance(weight, float) else _as_float(weight, self.weight_types)
            if math.isnan(value) or not 0 <= mass < math.inf:
                return False
            try:
                positive = self.is_positive.get(label)
            except TypeError:
                return False
            if positive is None:
                return False
            self.append(positive, value, mass, time)
        return True

    def _score_of_positives(self, by_class: dict[object, object]) -> object:
        """None unless every class is spelt as labels have been, and just one is positive."""
        score: object = None
        positives = 0
        for label, value in by_class.items():
            positive = self.is_positive.get(label)
            if positive is None:
                return None
            if positive:
                score, positives = value, positives + 1
        return score if positives == 1 else None

    def append(self, positive: bool, score: float, weight: float, time: i64) -> None:
        columns, index = self.columns, self.end
        columns.positive[index] = u8(positive)
        columns.scores[index] = score
        columns.weights[index] = weight
        columns.times[index] = time
        self.end = index + 1

    def roc_auc(self) -> float | None:
        with self.lock:
            tracker = self.current_tracker()
            return None if tracker is None else tracker.roc_auc()

    def average_precision(self) -> float | None:
        with self.lock:
            tracker = self.current_tracker()
            return None if tracker is None else tracker.average_precision()

    def current_tracker(self) -> Tracker | None:
        """The tracker, if there is one and it can catch up with the pending rows."""
        tracker = self.tracker
        if tracker is None or self.start == self.end:
            return tracker
        self.tracker = None
        caught_up = tracker.follow(self.columns, self.end)
        self.tracker = tracker
        return tracker if caught_up else None


def _as_float(number: Any, known_types: list[object]) -> float:
    """NaN unless the number is of a known type, and a float certainly holds it exactly."""
    for known in known_types:
        if type(number) is known:
            if isinstance(number, float):
                return number
            try:
                value = float(number)
            except OverflowError:
                break
            return value if abs(value) < _EXACT_INTEGERS else math.nan
    return math.nan


def _share(part: float, whole: float) -> float:
    """NaN of nothing. Rounding of weights cannot push it out of [0, 1]."""
    return max(0.0, min(part / whole, 1.0)) if whole else math.nan
