"""Which prediction each label belongs to: the answer of one event at a time, for a whole batch.

An id is held from a prediction's arrival until the clock passes its deadline, and may be used
again after that. Ids come as integer codes, and rows are numbered in order of arrival.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streampr.common.arrays import Bools, Ints
from streampr.monitor.records import NEVER

UNMATCHED = -1


class Events(NamedTuple):
    """Predictions or labels. A label's `place` is the row of the next prediction to arrive."""

    code: Ints
    place: Ints
    clock: Ints
    deadline: Ints


def codes(key: NDArray[np.uint64], check: NDArray[np.uint64]) -> Ints:
    """A small number for each 128-bit hash: the index of one of the events that have it.

    All write their index into a table, and those that read back another hash's try again. This
    takes a fifth of the time of grouping by the ids' text.
    """
    found = np.arange(len(key))
    table = np.empty(1 << (4 * len(key)).bit_length(), np.int32)
    left = found.copy()
    while len(left):
        keys = key.take(left)
        slots = (keys & np.uint64(len(table) - 1)).view(np.int64)
        table[slots] = left
        found[left] = winners = table.take(slots)
        left = left.compress(
            (key.take(winners) != keys) | (check.take(winners) != check.take(left))
        )
    return found


def repeats(predictions: Events) -> Bools:
    """The predictions that arrive while an earlier one holds their id."""
    code, _, clock, deadline = predictions
    repeated = np.zeros(len(code), np.bool_)
    # Whether one is a repeat depends on whether the one before was, but few share an id at all.
    [shared] = (np.bincount(code)[code] > 1).nonzero()
    held_until: dict[int, int] = {}
    for index, key, now, until in zip(
        *(column.tolist() for column in (shared, code[shared], clock[shared], deadline[shared])),
        strict=True,
    ):
        if key in held_until and now <= held_until[key]:
            repeated[index] = True
        else:
            held_until[key] = until
    return repeated


def match(predictions: Events, labels: Events, wait: int) -> Ints:
    """For each label, the index of its prediction, or UNMATCHED.

    That is the one that holds the id when the label arrives, or else the next to bring the id,
    if each comes before the other's deadline.
    """
    if not len(predictions.code):
        return np.full(len(labels.code), UNMATCHED)
    before, after = _neighbours(predictions, labels)
    held = (before != UNMATCHED) & (labels.clock <= predictions.deadline[before])
    awaited = (after != UNMATCHED) & (predictions.clock[after] <= labels.deadline)
    awaited &= (labels.deadline == NEVER) | (labels.deadline - wait <= predictions.deadline[after])
    return np.where(held, before, np.where(awaited, after, UNMATCHED))


def _neighbours(predictions: Events, labels: Events) -> tuple[Ints, Ints]:
    """The predictions with each label's id that come last before it and first after it."""
    indexes = np.arange(len(predictions.code))
    owner = np.full(max(predictions.code.max(), labels.code.max(initial=0)) + 1, UNMATCHED)
    owner[predictions.code] = indexes
    if (owner[predictions.code] == indexes).all():  # no id is used twice, so nothing needs sorting
        only = owner[labels.code]
        first = predictions.place[only] < labels.place
        return np.where(first, only, UNMATCHED), np.where(first, UNMATCHED, only)
    keys = predictions.code << 32 | predictions.place
    order = np.append(keys.argsort(kind="stable"), UNMATCHED)
    at = keys[order[:-1]].searchsorted(labels.code << 32 | labels.place)
    before, after = (
        np.where(predictions.code[each] == labels.code, each, UNMATCHED)
        for each in (order[at - 1], order[at])
    )
    return before, after
