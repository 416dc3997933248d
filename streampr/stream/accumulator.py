"""The accumulator: predictions go in as they arrive, and exact metrics come out at any moment."""

import threading
from contextlib import suppress
from datetime import datetime, timedelta
from typing import TYPE_CHECKING, Any

import numpy as np

from streampr.common.atomic import StrPath
from streampr.common.errors import InputError, StorageError
from streampr.common.tuning import TUNING
from streampr.common.units import format_span, from_micros, parse_size, parse_span
from streampr.figures import display
from streampr.figures.snapshot import Snapshot
from streampr.scores.budget import DEFAULT_MEMORY, Budget
from streampr.stream.row_store import Contents, NotHeldError, RowStore
from streampr.stream.steps import FIELDS
from streampr.stream.tiers import Tiers
from streampr.stream.window import BEFORE_ALL, size_of
from streampr.values.checking import Time, check_rows, check_score, check_time, check_weight
from streampr.values.labels import Labels
from streampr.values.rows import Rows

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

_ONE = 1.0
_KNOWN_SPELLINGS = 64
_LARGEST_ROW_BYTES = 24


class Accumulator:
    """Holds labelled scores in order, so that exact curves and areas are always current.

    >>> acc = Accumulator(window=1000)
    >>> acc.update_many([1, 0, 1], [0.9, 0.6, 0.4])
    >>> acc.update(0, 0.1)
    >>> acc.roc_auc()
    0.75

    Any number of threads may use it at once. A call that raises changes nothing, and one that
    Ctrl-C stops is carried out whole or not at all.

    Args:
        window: Keep only the last N rows, or those of a length of time such as "1h".
        pos_label: The positive class, unless the labels are a usual pair such as 0 and 1.
        memory: Scores beyond this size move to disk. A window always stays in memory.
        spill_dir: Where they go. The default is the system's temporary folder.
        max_scores: Fixed memory for an endless stream: past this many distinct scores, close ones
            are pooled, and results are approximate within certain bounds.
    """

    def __init__(
        self,
        *,
        window: int | str | timedelta | None = None,
        pos_label: object = None,
        memory: int | str = DEFAULT_MEMORY,
        spill_dir: StrPath | None = None,
        max_scores: int | None = None,
    ) -> None:
        size = None if window is None else parse_span(window, name="window")
        self._budget = Budget(parse_size(memory, name="memory"), spill_dir)
        self._tiers = Tiers(RowStore(Labels.named(pos_label), size, max_scores))
        self._timed = isinstance(size, timedelta)
        self._lock = threading.Lock()
        self._pending = self._tiers.pending
        self._pending_limit = TUNING.pending_rows * FIELDS
        self._is_positive: dict[object, bool] = {}  # labels as they were spelt

    def update(
        self,
        y_true: object,
        y_score: float,
        *,
        sample_weight: float = _ONE,
        time: Time | None = None,
    ) -> None:
        """Add one prediction. O(1) until a metric is read. Only a time window uses `time`."""
        if type(y_score) is not float or y_score != y_score:
            y_score = check_score(y_score)
        rest: object = check_time(time) if self._timed else None
        if sample_weight is not _ONE and (weight := check_weight(sample_weight)) != 1:
            rest = (rest, weight)
        pending = self._pending
        if len(pending) >= self._pending_limit:
            self._make_room()
        try:
            positive = self._is_positive[y_true]
        except (KeyError, TypeError):
            positive = self._learn(y_true)
        pending += (positive, y_score, rest)  # one atomic step, so no lock

    def update_many(
        self,
        y_true: "ArrayLike",
        y_score: "ArrayLike",
        *,
        sample_weight: "ArrayLike | None" = None,
        time: Any = None,
    ) -> None:
        """Add predictions from lists, or from NumPy, Polars or pandas columns."""
        if self._timed and time is None:
            check_time(time)
        if not self._pending_limit:
            self._make_room()
        with self._lock:
            labels, rows = self._check(y_true, y_score, sample_weight, time)
            draft = self._tiers.draft()
            draft.labels = labels
            self._tiers.commit(draft, draft.add(rows))
            self._spill_if_possible()

    def remove(
        self,
        y_true: object,
        y_score: float,
        *,
        sample_weight: float = 1.0,
        time: Time | None = None,
    ) -> None:
        """Take out the oldest row with this label, score, weight and, if it is given, time."""
        score, weight = check_score(y_score), check_weight(sample_weight)
        times = np.array([check_time(time)]) if self._timed and time is not None else None
        with self._lock:
            positive = self._tiers.held.labels.admit(y_true).is_positive(y_true)
            weights = None if weight == 1 else np.array([weight])
            row = Rows(np.array([positive]), np.array([score]), weights, times)
            draft = self._tiers.draft()
            self._tiers.commit(draft, draft.remove(row))

    def remove_many(
        self,
        y_true: "ArrayLike",
        y_score: "ArrayLike",
        *,
        sample_weight: "ArrayLike | None" = None,
        time: Any = None,
    ) -> None:
        """Take out a row for each one given, as `remove` does, or none if any is not held."""
        with self._lock:
            _, rows = self._check(y_true, y_score, sample_weight, time)
            try:
                if len(rows):
                    draft = self._tiers.draft()
                    self._tiers.commit(draft, draft.remove(rows))
            except NotHeldError as error:
                raise NotHeldError(f"y_score[{error.index}]: {error}", error.index) from None

    def advance(self, time: Time) -> None:
        """Let a time window move on to `time` though no row has come. It never moves back."""
        micros = check_time(time)
        with self._lock:
            draft = self._tiers.draft()
            self._tiers.commit(draft, draft.advance(micros))

    def merge(self, other: "Accumulator") -> None:
        """Add the rows of another accumulator, which is left as it is."""
        if not isinstance(other, Accumulator):
            raise InputError(f"can merge only another Accumulator, not {type(other).__name__}")
        contents = other.contents()
        with self._lock:
            draft = self._tiers.draft()
            draft.merge(contents)
            self._tiers.commit(draft, None)
            self._spill_if_possible()

    def roc_auc(self) -> float:
        """The area under the ROC curve, or NaN without both classes.

        After a single unweighted row it costs O(log n).
        """
        try:
            for auc in self._tiers.unlocked_aucs:
                return auc
        except ValueError:
            pass  # another thread is counting
        with self._lock:
            auc = self._tiers.roc_auc()
            self._note_size()
            return auc

    def average_precision(self) -> float:
        """The step sum of precision over recall, or NaN without a positive.

        After a few unweighted rows it costs one division for each distinct positive score.
        """
        with self._lock:
            ap = self._tiers.average_precision()
            self._note_size()
            return ap

    def snapshot(self) -> Snapshot:
        """The rows held now, for curves, thresholds and intervals. Later updates leave it alone."""
        with self._lock:
            snapshot = self._tiers.snapshot()
            self._note_size()
            return snapshot

    def __len__(self) -> int:
        """The number of rows held, whatever their weights."""
        with self._lock:
            return self._tiers.rows()

    @property
    def window(self) -> int | timedelta | None:
        """The size of the window, in rows or in time."""
        return size_of(self._tiers.held.window)

    @property
    def late(self) -> int:
        """How many rows were already too old for the time window when they came."""
        with self._lock:
            window = self._tiers.held.window and self._tiers.settled().window
            return window.late if window else 0

    @property
    def latest(self) -> datetime | None:
        """The end of a time window, in UTC, once a row or `advance` has set it."""
        with self._lock:
            window = self._tiers.settled().window if self._timed else None
            return from_micros(window.latest) if window and window.latest != BEFORE_ALL else None

    def save(self, path: StrPath) -> None:
        """Write everything to one file, atomically. `streampr.load` resumes from it."""
        from streampr.stream.state import save

        save(path, {"score": self.contents()}, memory=self._budget.limit)

    def contents(self) -> Contents:
        """Everything held now, in the form that saving and merging use."""
        with self._lock:
            return self._tiers.settled().contents()

    @classmethod
    def holding(cls, held: RowStore, budget: Budget) -> "Accumulator":
        """An accumulator that takes over rows which were read from a file."""
        accumulator = cls(window=size_of(held.window))
        accumulator._budget = budget
        accumulator._tiers.commit(held, None)
        return accumulator

    def copy(self) -> "Accumulator":
        """An independent accumulator with the same rows. Large runs are shared, not copied."""
        return _rebuilt(self.contents(), self._budget.limit, self._budget.folder)

    def __copy__(self) -> "Accumulator":
        return self.copy()

    def __deepcopy__(self, memo: object) -> "Accumulator":
        return self.copy()

    def __reduce__(self) -> tuple[Any, ...]:
        return _rebuilt, (self.contents(), self._budget.limit, self._budget.folder)

    def __repr__(self) -> str:
        return f"<{self._title()}: {display.as_text(self.snapshot())}>"

    def _repr_html_(self) -> str:
        return display.as_html(self.snapshot(), self._title())

    def _title(self) -> str:
        window = self.window
        return "Accumulator" if window is None else f"Accumulator(window={format_span(window)})"

    def _check(self, y_true: Any, y_score: Any, weight: Any, time: Any) -> tuple[Labels, Rows]:
        labels = self._tiers.held.labels
        return check_rows(labels, y_true, y_score, weight, time if self._timed else None)

    def _learn(self, label: object) -> bool:
        with self._lock:
            held = self._tiers.held
            if np.ndim(label):  # type: ignore[arg-type]
                raise InputError("update takes one label: use update_many for several")
            held.labels = held.labels.admit(label)
            positive = held.labels.is_positive(label)
            if isinstance(label, str | int | float | np.generic):
                if len(self._is_positive) >= _KNOWN_SPELLINGS:
                    self._is_positive = {}
                self._is_positive[label] = positive
            return positive

    def _make_room(self) -> None:
        """Runs before an update is accepted, so that a full disk refuses it and loses nothing."""
        with self._lock:
            self._tiers.settled()
            self._spill()
            self._pending_limit = TUNING.pending_rows * FIELDS

    def _spill(self) -> None:
        if self._note_size():
            # The caches would keep the spilled runs in memory.
            self._tiers.commit(self._tiers.held, None)
            self._budget.enforce([self._tiers.held.store])

    def _spill_if_possible(self) -> None:
        """The rows are in by now. If the disk is full, it is the next update that is refused."""
        with suppress(StorageError):
            self._spill()

    def _note_size(self) -> bool:
        """If memory is over budget, have the next update make room. Reads never write to disk."""
        held, limit = self._tiers.held, self._budget.limit
        if held.window is None and held.rows * _LARGEST_ROW_BYTES > limit < held.store.nbytes:
            self._pending_limit = 0
            return True
        return False


def load(
    path: StrPath,
    *,
    model: str | None = None,
    memory: int | str | None = None,
    spill_dir: StrPath | None = None,
) -> Accumulator:
    """Resume from a file that `Accumulator.save` or `streampr eval --save` wrote.

    Args:
        model: Which model to take, if the file holds several.
        memory: The budget from now on. The default is the one that was saved.
    """
    from streampr.stream import state
    from streampr.stream.archive import read_archive

    with read_archive(path, state.KIND) as archive:
        limit = archive.header.get("memory", DEFAULT_MEMORY) if memory is None else memory
        budget = Budget(parse_size(limit, name="memory"), spill_dir)
        index = state.model_index(archive, model)
        held = state.restore(
            archive,
            archive.header["models"][index],
            state.model_series(index),
            lambda held: budget.enforce([held.store]),
        )
    return Accumulator.holding(held, budget)


def _rebuilt(contents: Contents, memory: int, spill_dir: StrPath | None) -> Accumulator:
    held = RowStore.like(contents)
    held.absorb(contents)
    accumulator = Accumulator.holding(held, Budget(memory, spill_dir))
    accumulator._spill_if_possible()
    return accumulator
