"""The accumulator for multiclass and multilabel models."""

from collections.abc import Callable, Iterable
from copy import copy
from datetime import timedelta
from threading import RLock
from typing import TYPE_CHECKING, Any, Literal, overload

import numpy as np

from streampr.common.arrays import Floats
from streampr.common.atomic import StrPath
from streampr.common.errors import InputError
from streampr.common.fork import hold_across_fork
from streampr.common.units import parse_size, parse_span
from streampr.figures.averaging import class_average, pooled
from streampr.figures.snapshot import Snapshot
from streampr.scores.budget import DEFAULT_MEMORY, Budget
from streampr.stream.row_store import Contents, RowStore
from streampr.training.class_rows import Classes, ClassRows
from streampr.values.checking import Time, check_time
from streampr.values.labels import Labels

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

Average = Literal["macro", "weighted", "micro"]

# Each class costs a call, so small batches wait until they have this many scores together.
_WAITING_SCORES = 1 << 21


class MultiAccumulator:
    """An accumulator for each class of a model, which judges that class against the rest.

    >>> many = MultiAccumulator(classes=["cat", "dog", "fox"])
    >>> many.update_many(["cat", "dog", "fox"], [[0.7, 0.2, 0.1], [0.2, 0.5, 0.3], [0.3, 0.6, 0.1]])
    >>> many.roc_auc(average=None)
    array([1.  , 0.5 , 0.25])
    >>> many.snapshot("dog").at(0.5).recall
    1.0

    Any number of threads may use it at once, and a call that raises changes nothing. It can be
    pickled, to merge what several processes have seen.

    Args:
        classes: Their number, or their names in the order of the score columns.
        window: Keep only the last N rows, or those of a length of time such as "1h".
        ignore_label: A label or several, such as -100, whose rows are skipped. With a label for
            each class, only that class skips the row.
        memory: Scores beyond this size, for all classes together, move to disk.
        spill_dir: Where they go. The default is the system's temporary folder.
        max_scores: Fixed memory: past this many distinct scores of a class, close ones are pooled.
    """

    def __init__(
        self,
        classes: int | Iterable[object],
        *,
        window: int | str | timedelta | None = None,
        ignore_label: object = None,
        memory: int | str = DEFAULT_MEMORY,
        spill_dir: StrPath | None = None,
        max_scores: int | None = None,
    ) -> None:
        self._classes = Classes.named(classes, ignore_label)
        self._window = None if window is None else parse_span(window, name="window")
        self._max_scores = max_scores
        self._start(Budget(parse_size(memory, name="memory"), spill_dir))

    @property
    def classes(self) -> tuple[object, ...]:
        """The classes, in the order of the score columns."""
        return self._classes.given

    def update(
        self, y_true: Any, y_score: Any, *, sample_weight: float = 1.0, time: Time | None = None
    ) -> None:
        """Add one prediction.

        >>> MultiAccumulator(["cat", "dog"]).update("cat", {"cat": 0.8, "dog": 0.2})

        Args:
            y_true: Its class, or a 0 or 1 for each class.
            y_score: A score for each class: in their order, or by class in a dict, as river
                predicts them. A class that the dict lacks has the score 0.
            sample_weight: Its sampling weight.
            time: Its time, which only a time window uses.
        """
        scores = self._classes.in_order(y_score)
        self.update_many([y_true], [scores], sample_weight=sample_weight, time=time)

    def update_many(
        self,
        y_true: "ArrayLike",
        y_score: "ArrayLike",
        *,
        sample_weight: "ArrayLike | None" = None,
        time: Any = None,
        counts: "ArrayLike | None" = None,
    ) -> None:
        """Add n predictions, from lists, arrays, frames or tensors.

        >>> MultiAccumulator(3).update_many([[1, 0, 1]], [[0.9, 0.2, 0.6]])  # multilabel

        Args:
            y_true: Shape (n,), each row's class; or (n, k), a 0 or 1 for each class. Where the
                classes have names that are not numbers, 0 to k - 1 stand for them too.
            y_score: Shape (n, k). With further axes, as in segmentation, each cell is a row: scores
                (n, k, h, w) go with labels (n, h, w) or (n, k, h, w). A frame whose columns are
                named after the classes may have them in any order. With one class a row, pass the
                softmax: logits rank the rows differently, and usually worse.
            sample_weight: A sampling weight for each row, or one for all.
            time: A time for each row, or one for all. Only a time window uses it.
            counts: How many identical rows each one stands for.
        """
        if not isinstance(self._window, timedelta):
            time = None
        elif time is None:
            check_time(time)
        rows = self._classes.check(y_true, y_score, sample_weight, time, counts)
        with self.lock:
            if self._new_scores >= min(_WAITING_SCORES, self._budget.limit // 16):
                self._make_room()  # first, so that a full disk refuses these rows
            self._new_scores += rows.scores.size
            self._waiting.append(rows)

    @overload
    def roc_auc(self, average: Average = "macro") -> float: ...
    @overload
    def roc_auc(self, average: None) -> Floats: ...
    def roc_auc(self, average: Average | None = "macro") -> float | Floats:
        """The area under each class's ROC curve, averaged.

        >>> many = MultiAccumulator(2)
        >>> many.update_many([0, 1, 1], [[0.8, 0.2], [0.1, 0.9], [0.9, 0.1]])
        >>> many.roc_auc()
        0.5

        Args:
            average: "macro" counts each class once, and is NaN while one has no rows. "weighted"
                counts each by its positives. "micro" ranks the scores of all classes together.
                None gives an array, with a value for each class.
        """
        return self._averaged(Snapshot.roc_auc, average)

    @overload
    def average_precision(self, average: Average = "macro") -> float: ...
    @overload
    def average_precision(self, average: None) -> Floats: ...
    def average_precision(self, average: Average | None = "macro") -> float | Floats:
        """Each class's average precision, averaged.

        >>> many = MultiAccumulator(2)
        >>> many.update_many([0, 1, 1], [[0.8, 0.2], [0.1, 0.9], [0.9, 0.1]])
        >>> many.average_precision(None).round(2)
        array([0.5 , 0.83])

        Args:
            average: "macro", "weighted", "micro" or None, as for `roc_auc`.
        """
        return self._averaged(Snapshot.average_precision, average)

    def snapshot(self, label: object) -> Snapshot:
        """The rows of one class against the rest, for curves, thresholds and intervals.

        >>> many = MultiAccumulator(2)
        >>> many.update_many([0, 1, 1], [[0.8, 0.2], [0.1, 0.9], [0.9, 0.1]])
        >>> many.snapshot(1).at(0.5).recall
        0.5

        Args:
            label: The class, as `update` takes it.
        """
        place = self._classes.place(label)
        with self.lock:
            return _snapshot(self._settled()[place])

    def merge(self, other: "MultiAccumulator") -> None:
        """Add the rows of another, which is left as it is.

        >>> many = MultiAccumulator(2)
        >>> many.update_many([0, 1, 1], [[0.8, 0.2], [0.1, 0.9], [0.9, 0.1]])
        >>> many.merge(many.copy())
        >>> len(many)
        6

        Args:
            other: One with the same classes, window and `max_scores`.
        """
        if not isinstance(other, MultiAccumulator):
            raise InputError(f"can merge only another MultiAccumulator, not {type(other).__name__}")
        if self._classes.places != other._classes.places:
            raise InputError(f"cannot merge: the classes differ ({self.classes}, {other.classes})")
        theirs = other._contents()
        with self.lock:
            self._make_room()  # first, so that a full disk refuses these rows
            drafts = [store.draft() for store in self._stores]
            for draft, contents in zip(drafts, theirs, strict=True):
                draft.merge(contents)
            self._new_scores = _WAITING_SCORES
            self._adopt(drafts)

    def clear(self) -> None:
        """Drop every row and keep the settings, as between the epochs of a training run."""
        with self.lock:
            self._adopt([RowStore(Labels(), self._window, self._max_scores) for _ in self.classes])

    def copy(self) -> "MultiAccumulator":
        """An independent accumulator with the same rows and settings."""
        return copy(self)

    def __len__(self) -> int:
        """The number of rows held, by the class that holds the most."""
        with self.lock:
            return max(store.rows for store in self._settled())

    def __getstate__(self) -> tuple[Any, ...]:
        settings = (self._classes, self._window, self._max_scores)
        return settings, self._budget.limit, self._budget.folder, self._contents()

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        (self._classes, self._window, self._max_scores), memory, spill_dir, held = state
        self._start(Budget(memory, spill_dir))
        for store, contents in zip(self._stores, held, strict=True):
            store.absorb(contents)

    def __repr__(self) -> str:
        sizes = f"{len(self.classes):,} classes, rows {len(self):,}"
        return f"<MultiAccumulator: {sizes}, macro ROC AUC {self.roc_auc():.4f}>"

    def _start(self, budget: Budget) -> None:
        self._budget, self.lock = budget, RLock()
        self._new_scores = 0  # those that have come since the budget was last enforced
        hold_across_fork(self)
        self.clear()

    def _averaged(self, area: Callable[[Snapshot], float], average: str | None) -> float | Floats:
        if average not in ("macro", "weighted", "micro", None):
            raise InputError(f"average must be macro, weighted, micro or None, not {average!r}")
        with self.lock:
            snapshots = list(map(_snapshot, self._settled()))
        if average == "micro":
            return area(pooled(snapshots))
        values = np.array(list(map(area, snapshots)))
        weights = np.array([snapshot.positive_weight for snapshot in snapshots])
        return values if average is None else float(class_average(values, weights, average))

    def _contents(self) -> list[Contents]:
        with self.lock:
            return [store.contents() for store in self._settled()]

    def _settled(self) -> list[RowStore]:
        """The store of each class, once it has taken the waiting rows."""
        if self._waiting:
            rows, drafts = ClassRows.concatenate(self._waiting), [s.draft() for s in self._stores]
            for place, draft in enumerate(drafts):
                draft.add(rows.of_class(place))
            self._adopt(drafts)
        return self._stores

    def _adopt(self, stores: list[RowStore]) -> None:
        """One assignment, so that Ctrl-C leaves every class with the same rows."""
        self._stores, self._waiting = stores, list[ClassRows]()
        for each in stores:
            each.tidy()

    def _make_room(self) -> None:
        stores = [each.store for each in self._settled()]
        if self._window is None:
            self._budget.enforce(stores)
        self._new_scores = 0


def _snapshot(store: RowStore) -> Snapshot:
    return Snapshot(store.store.freeze(), store.score_bits)
