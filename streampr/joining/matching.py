"""The rules of the join, as one function of the predictions and labels of a closed set of ids.

In order of time, a prediction within the wait of the last counted one with its id is a duplicate.
A label belongs to the latest prediction at or before it, or else to the earliest. Of several
labels, the last stands: by time, and where that does not tell, in the order of the source.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from streampr.common.arrays import Bools, Ints
from streampr.joining.ids import IdHashes, number_ids

#: In place of an index, where there is no such row.
UNMATCHED = -1
#: In place of the time of a label that has none. It is before every prediction.
NO_TIME = -(1 << 62)

#: Gives the scores, then any weight, then any segment values of the predictions at some indexes.
Contents = Callable[[Ints], pl.DataFrame]


@dataclass(frozen=True)
class Events:
    """Predictions or labels in the order of their source. Times are microseconds since 1970."""

    ids: IdHashes
    times: Ints | None = None
    #: The times are those of arrival, so of two predictions at one time the first counts.
    by_arrival: bool = False

    def __len__(self) -> int:
        return len(self.ids)

    def times_at(self, rows: Ints) -> Ints:
        return np.full(len(rows), NO_TIME) if self.times is None else self.times.take(rows)


@dataclass(frozen=True)
class Matches:
    """What became of each prediction and each label."""

    #: For each prediction, whether it is a duplicate, and so does not count.
    duplicate: Bools
    #: For each prediction, the index of the label that stands, or UNMATCHED. A repeat changes
    #: nothing, so this is the label that brought the final value, and its time is when it came.
    label: Ints
    #: For each label, the index of its prediction, or UNMATCHED.
    prediction: Ints
    #: For each label, whether its prediction's previous label had the same value, or another.
    repeated: Bools
    corrected: Bools


def match(
    predictions: Events,
    labels: Events,
    values: NDArray[Any],
    wait: int,
    contents: Contents | None = None,
) -> Matches:
    """Join all the predictions and labels that some ids have. `values` are the labels' classes.

    Of predictions with equal times, the one with the least `contents` counts, whatever their order.

    Ids with one prediction and one label take linear time. The others are sorted.
    """
    numbers = number_ids(np.concatenate([predictions.ids, labels.ids]))
    predicted, labelled = numbers[: len(predictions)], numbers[len(predictions) :]
    duplicate = np.zeros(len(predictions), np.bool_)
    holder, shared = _holders(predicted, len(numbers))
    owner = holder.take(labelled)
    if len(shared):
        shared = _in_order(predictions, predicted, shared, contents)
        duplicate[shared] = _duplicates(predicted[shared], predictions.times_at(shared), wait)
        counted = shared[~duplicate[shared]]
        [unsure] = np.isin(labelled, predicted[counted], kind="table").nonzero()
        owner[unsure] = counted[
            _latest_or_earliest(
                predicted[counted],
                predictions.times_at(counted),
                labelled[unsure],
                labels.times_at(unsure),
            )
        ]
    standing, repeated, corrected = _standing(labels, values, owner, len(predictions))
    return Matches(duplicate, standing, owner, repeated, corrected)


def _holders(numbers: Ints, size: int) -> tuple[Ints, Ints]:
    """A row with each number below `size`, and the rows that share their number with another.

    Rows whose number is UNMATCHED are left out.
    """
    rows = np.arange(len(numbers))
    holder = np.full(size + 1, UNMATCHED)
    holder[numbers] = rows
    displaced = numbers[(holder.take(numbers) != rows) & (numbers != UNMATCHED)]
    shared = np.isin(numbers, displaced, kind="table").nonzero()[0] if len(displaced) else rows[:0]
    return holder[:size], shared


def _in_order(predictions: Events, numbers: Ints, rows: Ints, contents: Contents | None) -> Ints:
    """Some predictions by id, time and contents."""
    keys = [pl.Series(numbers[rows]), pl.Series(predictions.times_at(rows))]
    if contents and not predictions.by_arrival:
        keys += contents(rows).get_columns()
    return _sorted(rows, keys)


def _sorted(rows: Ints, keys: list[pl.Series]) -> Ints:
    table = pl.DataFrame({str(index): key for index, key in enumerate(keys)})
    order = table.select(pl.arg_sort_by(table.columns, maintain_order=True))
    return rows.take(order.to_series().to_numpy())


def _duplicates(numbers: Ints, times: Ints, wait: int) -> Bools:
    """Of predictions in order of id and time, those within the wait of the last counted one."""
    counted = np.ones(len(numbers) + 1, np.bool_)
    counted[1:-1] = (np.diff(numbers) != 0) | (np.diff(times) > wait)
    # If a prediction counts, so does the first past its wait. Each round doubles these jumps.
    jump = np.append(_count_through(numbers, times, numbers, times + wait), len(numbers))
    while not counted[reached := jump[counted]].all():
        counted[reached] = True
        jump = jump[jump]
    return ~counted[:-1]


def _latest_or_earliest(numbers: Ints, times: Ints, at_numbers: Ints, at_times: Ints) -> Ints:
    """Among sorted predictions, the latest of an id at or before a time, or else its earliest."""
    after = _count_through(numbers, times, at_numbers, at_times)
    return np.where((after > 0) & (numbers[after - 1] == at_numbers), after - 1, after)


def _count_through(numbers: Ints, times: Ints, at_numbers: Ints, at_times: Ints) -> Ints:
    """How many of some sorted (number, time) pairs are at or before each of some others."""
    ranks = np.unique(np.concatenate([times, at_times]), return_inverse=True)[1]
    keys = np.concatenate([numbers, at_numbers]) << 32 | ranks
    return keys[: len(times)].searchsorted(keys[len(times) :], "right")


def _standing(
    labels: Events, values: NDArray[Any], owner: Ints, predictions: int
) -> tuple[Ints, Bools, Bools]:
    """The label that stands for each prediction, and the labels that repeat or correct another."""
    repeated, corrected = np.zeros((2, len(labels)), np.bool_)
    standing, shared = _holders(owner, predictions)
    if len(shared):
        times = labels.times_at(shared)
        shared = _sorted(shared, [pl.Series(owner[shared]), pl.Series(times)])
        earlier, later = shared[:-1], shared[1:]
        follows, same = owner[later] == owner[earlier], values[later] == values[earlier]
        repeated[later], corrected[later] = follows & same, follows & ~same
        changes = shared[~repeated[shared]]
        last = changes[np.diff(owner[changes], append=UNMATCHED) != 0]
        standing[owner[last]] = last
    return standing, repeated, corrected
