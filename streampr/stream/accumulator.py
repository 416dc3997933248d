"""The accumulator: predictions go in as they arrive, and exact metrics come out at any moment."""

from contextlib import suppress
from copy import copy
from datetime import datetime, timedelta
from typing import TYPE_CHECKING, Any

import numpy as np

from streampr.common.atomic import StrPath
from streampr.common.errors import InputError, StorageError
from streampr.common.units import format_span, from_micros, parse_size, parse_span
from streampr.figures.snapshot import Snapshot, as_html, as_text
from streampr.scores.budget import DEFAULT_MEMORY, Budget
from streampr.stream.cached_rows import CachedRows
from streampr.stream.engine_bridge import AVERAGE_PRECISION, ROC_AUC
from streampr.stream.row_store import Contents, NotHeldError, RowStore
from streampr.stream.window import BEFORE_ALL, size_of
from streampr.values.checking import (
    Time,
    check_rows,
    check_score,
    check_time,
    check_weight,
    score_bits,
)
from streampr.values.labels import Labels, single_label
from streampr.values.rows import Rows, widest

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

_KNOWN_SPELLINGS = 64
_NUMBERS = (float, int, np.floating, np.integer)


class Accumulator:
    """A store of labelled scores whose exact curves and areas are always current.

    Any number of threads may use it at once, and after a fork each process has its own. A call
    that raises changes nothing, and one that Ctrl-C stops is carried out whole or not at all.

    Args:
        window: Keep only the last N rows, or those of a length of time such as "1h".
        pos_label: The positive class, unless the labels are a usual pair such as 0 and 1.
        ignore_label: A label, or a list of them, whose rows are skipped, such as -100.
        memory: Scores beyond this size move to disk. A window always stays in memory.
        spill_dir: Where they go. The default is the system's temporary folder.
        max_scores: Fixed memory for an endless stream: past this many distinct scores, close ones
            are pooled, and results are approximate within certain bounds.

    Example:
        >>> acc = Accumulator(window=1000)
        >>> acc.update_many([1, 0, 1], [0.9, 0.6, 0.4])
        >>> acc.update(0, 0.1)
        >>> acc.roc_auc()
        0.75
    """

    def __init__(
        self,
        *,
        window: int | str | timedelta | None = None,
        pos_label: object = None,
        ignore_label: object = None,
        memory: int | str = DEFAULT_MEMORY,
        spill_dir: StrPath | None = None,
        max_scores: int | None = None,
    ) -> None:
        size = None if window is None else parse_span(window, name="window")
        held = RowStore(Labels.named(pos_label, None, ignore_label), size, max_scores)
        self._rows = CachedRows(held, Budget(parse_size(memory, name="memory"), spill_dir))
        self._pending, self._lock = self._rows.pending, self._rows.lock
        self._timed = isinstance(size, timedelta)

    def update(
        self, y_true: object, y_score: Any, sample_weight: float = 1.0, time: Time | None = None
    ) -> None:
        """Add one prediction, in O(1).

        Args:
            y_true: Its label.
            y_score: Its score, higher for a positive: a number, an array or tensor of one
                element, or a dict of each class's probability, as river's models give.
            sample_weight: Its weight, finite and not negative.
            time: When it was made: a datetime, ISO 8601 text or epoch seconds. A time window needs
                it, and nothing else uses it.

        Example:
            >>> acc = Accumulator()
            >>> acc.update(True, {False: 0.2, True: 0.8})
            >>> acc.update(False, 0.3, sample_weight=2)
            >>> len(acc), acc.roc_auc()
            (2, 1.0)
        """
        micros = check_time(time) if self._timed else 0
        if not self._pending.add(y_true, y_score, sample_weight, micros):
            self._check_and_add(y_true, y_score, sample_weight, micros)

    def update_many(
        self,
        y_true: "ArrayLike",
        y_score: "ArrayLike",
        *,
        sample_weight: "ArrayLike | None" = None,
        time: Any = None,
        counts: "ArrayLike | None" = None,
    ) -> None:
        """Add predictions from lists, tensors, or NumPy, Polars or pandas columns.

        Args:
            y_true: The labels.
            y_score: The scores. With three dimensions or more, each cell is a row.
            sample_weight: A weight for each row, or one for all.
            time: For a time window, a time for each row, or one for all.
            counts: How many identical rows each one stands for. Unlike a weight, a count adds to
                the number of rows, narrows the intervals and fills a count window.

        Example:
            >>> acc = Accumulator()
            >>> acc.update_many([1, 0, 1, 0], [0.9, 0.9, 0.1, 0.1], counts=[90, 10, 10, 90])
            >>> len(acc), round(acc.roc_auc(), 6)
            (200, 0.9)
        """
        if self._timed and time is None:
            check_time(time)
        cached = self._rows
        before = cached.held.labels
        time = time if self._timed else None
        labels, rows = check_rows(before, y_true, y_score, sample_weight, time, counts=counts)
        with self._lock:
            if cached.held.labels is not before:  # another thread has been here
                labels = cached.held.labels.merged(labels)
            cached.add(labels, rows)
            self._spill_if_possible()

    def remove(
        self, y_true: object, y_score: Any, *, sample_weight: float = 1.0, time: Time | None = None
    ) -> None:
        """Take out the oldest row with this label, score, weight and, if it is given, time.

        It costs O(log n), amortised, unless rows are on disk.

        Args:
            y_true: The row's label.
            y_score: Its score.
            sample_weight: Its weight.
            time: In a time window, its time. Without it, a row of any time will do.

        Raises:
            InputError: If no such row is held.

        Example:
            >>> acc = Accumulator()
            >>> acc.update_many([1, 0, 0], [0.6, 0.9, 0.1])
            >>> acc.remove(0, 0.9)
            >>> acc.roc_auc()
            1.0
        """
        label, labels = single_label(y_true), self._rows.held.labels
        if labels.is_ignored(label):
            return
        labels, weight = labels.admit(label), check_weight(sample_weight)
        row = Rows(
            np.array([labels.is_positive(label)]),
            np.array([check_score(y_score, labels)]),
            None if weight == 1 else np.array([weight]),
            np.array([check_time(time)]) if self._timed and time is not None else None,
        )
        with self._lock:
            self._rows.remove_one(row)

    def remove_many(
        self,
        y_true: "ArrayLike",
        y_score: "ArrayLike",
        *,
        sample_weight: "ArrayLike | None" = None,
        time: Any = None,
    ) -> None:
        """Take out a row for each one given, as `remove` does, or none if any is not held.

        Args:
            y_true: The rows' labels.
            y_score: Their scores.
            sample_weight: A weight for each row, or one for all.
            time: In a time window, a time for each row or one for all. Without it, any will do.

        Example:
            >>> acc = Accumulator()
            >>> acc.update_many([1, 0, 0], [0.6, 0.9, 0.1])
            >>> acc.remove_many([0, 0], [0.1, 0.9])
            >>> len(acc)
            1
        """
        labels, time = self._rows.held.labels, time if self._timed else None
        _, rows = check_rows(labels, y_true, y_score, sample_weight, time)
        with self._lock:
            try:
                if len(rows):
                    draft = self._rows.draft()
                    self._rows.commit(draft, draft.remove(rows))
            except NotHeldError as error:
                # Ignored rows are gone by now, so an index would name the wrong one.
                place = "" if labels.ignored else f"y_score[{error.index}]: "
                raise NotHeldError(f"{place}{error}", error.index) from None

    def clear(self) -> None:
        """Forget every row, and keep the settings: for the next epoch, say. Snapshots stay whole.

        Example:
            >>> acc = Accumulator(ignore_label=-100)
            >>> acc.update_many([1, 0, -100], [0.9, 0.1, 0.5])
            >>> len(acc)
            2
            >>> acc.clear()
            >>> len(acc)
            0
        """
        with self._lock:
            self._rows.clear()

    def advance(self, time: Time) -> None:
        """Let a time window move on though no row has come. It never moves back.

        Args:
            time: The new end of the window.

        Example:
            >>> acc = Accumulator(window="1h")
            >>> acc.update(1, 0.9, time="2026-05-01T12:00Z")
            >>> acc.advance("2026-05-01T13:00Z")
            >>> len(acc)
            0
        """
        micros = check_time(time)
        with self._lock:
            draft = self._rows.draft()
            self._rows.commit(draft, draft.advance(micros))

    def merge(self, other: "Accumulator") -> None:
        """Add the rows of another accumulator. The result is exact, in any order of merging.

        Args:
            other: One with the same positive class, and the same time window or none. It is left
                as it is.

        Example:
            >>> acc, other = Accumulator(), Accumulator()
            >>> acc.update(1, 0.9)
            >>> other.update(0, 0.1)
            >>> acc.merge(other)
            >>> acc.roc_auc()
            1.0
        """
        if not isinstance(other, Accumulator):
            raise InputError(f"can merge only another Accumulator, not {type(other).__name__}")
        contents = other._contents()
        with self._lock:
            draft = self._rows.draft()
            draft.merge(contents)
            self._rows.commit(draft, None)
            self._spill_if_possible()

    def roc_auc(self) -> float:
        """The area under the ROC curve, or NaN without both classes.

        Read after every event, it costs O(log n).

        Example:
            >>> acc = Accumulator()
            >>> acc.update_many([1, 0, 1, 0], [0.9, 0.6, 0.4, 0.1])
            >>> acc.roc_auc()
            0.75
        """
        auc = self._pending.roc_auc()
        if auc is not None:
            return auc
        with self._lock:
            return self._rows.area(ROC_AUC)

    def average_precision(self) -> float:
        """The step sum of precision over recall, or NaN without a positive.

        Read after every event, it costs one division for each distinct positive score.

        Example:
            >>> acc = Accumulator()
            >>> acc.update_many([1, 0, 1, 0], [0.9, 0.6, 0.4, 0.1])
            >>> round(acc.average_precision(), 4)
            0.8333
        """
        precision = self._pending.average_precision()
        if precision is not None:
            return precision
        with self._lock:
            return self._rows.area(AVERAGE_PRECISION)

    def snapshot(self) -> Snapshot:
        """The rows held now, for curves, thresholds and intervals. Later updates leave it alone.

        Example:
            >>> acc = Accumulator()
            >>> acc.update_many([1, 0, 1, 0], [0.9, 0.6, 0.4, 0.1])
            >>> acc.snapshot().at(0.5).precision
            0.5
        """
        with self._lock:
            return self._rows.snapshot()

    def __len__(self) -> int:
        """The number of rows held, whatever their weights."""
        with self._lock:
            return self._rows.count()

    @property
    def window(self) -> int | timedelta | None:
        """The size of the window, in rows or in time."""
        return size_of(self._rows.held.window)

    @property
    def late(self) -> int:
        """How many rows were already too old for the time window when they came."""
        with self._lock:
            window = self._rows.settled().window if self._timed else None
            return window.late if window else 0

    @property
    def latest(self) -> datetime | None:
        """The end of a time window, in UTC, once a row or `advance` has set it."""
        with self._lock:
            window = self._rows.settled().window if self._timed else None
            return from_micros(window.latest) if window and window.latest != BEFORE_ALL else None

    def save(self, path: StrPath) -> None:
        """Write the rows and settings to one file, atomically. See `streampr.load` for an example.

        Args:
            path: The file. It holds no pickle, and opens in every later release.
        """
        from streampr.stream.state import save

        save(path, {"score": self._contents()}, memory=self._rows.budget.limit)

    def copy(self) -> "Accumulator":
        """An independent accumulator with the same rows. Large runs are shared, not copied.

        Example:
            >>> acc = Accumulator()
            >>> acc.copy().update(1, 0.9)
            >>> len(acc)
            0
        """
        return copy(self)

    def __deepcopy__(self, memo: object) -> "Accumulator":
        return self.copy()

    def __reduce__(self) -> tuple[Any, ...]:
        budget = self._rows.budget
        return _rebuilt, (self._contents(), budget.limit, budget.folder)

    def __repr__(self) -> str:
        return f"<{self._title()}: {as_text(self.snapshot())}>"

    def _repr_html_(self) -> str:
        return as_html(self.snapshot(), self._title())

    def _title(self) -> str:
        if self.window is None:
            return "Accumulator"
        late = f", late={self.late:,}" if self.late else ""
        return f"Accumulator(window={format_span(self.window)}{late})"

    def _contents(self) -> Contents:
        with self._lock:
            return self._rows.settled().contents()

    def _check_and_add(self, y_true: object, y_score: Any, weight: float, micros: int) -> None:
        """The way in for a row that the pending buffer declines. It prepares the way for more."""
        label, cached, pending = single_label(y_true), self._rows, self._pending
        if cached.held.labels.is_ignored(label):
            return
        score = check_score(y_score, cached.held.labels.admit(label))
        mass, bits = check_weight(weight), score_bits(y_score)
        with self._lock:
            if pending.end >= pending.room:
                cached.make_room()
            held = cached.held
            held.labels, held.score_bits = held.labels.admit(label), widest(held.score_bits, bits)
            positive = held.labels.is_positive(label)
            pending.append(positive, score, mass, micros)
            if len(pending.is_positive) >= _KNOWN_SPELLINGS:
                pending.is_positive = {}
            pending.is_positive[label] = positive
            number = score if bits == 64 and isinstance(y_score, dict) else y_score
            for given, known in ((number, pending.score_types), (weight, pending.weight_types)):
                if isinstance(given, _NUMBERS) and type(given) not in known:
                    known.append(type(given))

    def _spill_if_possible(self) -> None:
        """The rows are in by now. If the disk is full, it is the next update that is refused."""
        if self._rows.is_over_budget():
            with suppress(StorageError):
                self._rows.make_room()


def load(
    path: StrPath,
    *,
    model: str | None = None,
    memory: int | str | None = None,
    spill_dir: StrPath | None = None,
) -> Accumulator:
    """Resume from a file that `Accumulator.save` or `streampr eval --save` wrote.

    Args:
        path: The file.
        model: Which model to take, if the file holds several.
        memory: The budget from now on. The default is the one that was saved.
        spill_dir: Where scores beyond it go. The default is the system's temporary folder.

    Returns:
        An accumulator with the saved rows, window and labels.

    Raises:
        StateError: If the file is damaged, or from a newer release.

    Example:
        >>> import tempfile
        >>> acc = Accumulator()
        >>> acc.update_many([1, 0], [0.9, 0.1])
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     acc.save(f"{folder}/model.streampr")
        ...     load(f"{folder}/model.streampr").roc_auc()
        1.0
    """
    from streampr.stream import state
    from streampr.stream.archive import read_archive

    with read_archive(path, state.KIND) as archive:
        if archive.header.get("evaluation", {}).get("group"):
            raise InputError(
                f"{path} was evaluated with group (--group), which an accumulator cannot allow "
                "for: use it as a baseline"
            )
        limit = archive.header.get("memory", DEFAULT_MEMORY) if memory is None else memory
        budget = Budget(parse_size(limit, name="memory"), spill_dir)
        index = state.model_index(archive, model)
        held = state.restore(
            archive,
            archive.header["models"][index],
            state.model_series(index),
            lambda held: budget.enforce([held.store]),
        )
    return _holding(held, budget)


def _rebuilt(contents: Contents, memory: int, spill_dir: StrPath | None) -> Accumulator:
    held = RowStore.like(contents)
    held.absorb(contents)
    return _holding(held, Budget(memory, spill_dir))


def _holding(held: RowStore, budget: Budget) -> Accumulator:
    accumulator = Accumulator(window=size_of(held.window))
    accumulator._rows.budget = budget
    accumulator._rows.commit(held, None)
    accumulator._spill_if_possible()
    return accumulator
