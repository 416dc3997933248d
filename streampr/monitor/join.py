"""Which prediction each label belongs to: the answer of one event at a time, for a whole batch.

An id is held from a prediction's arrival until the clock passes its deadline, and may be used
again after that. Ids come as integer codes, and rows are numbered in order of arrival.
"""

from typing import NamedTuple

import numpy as np

from streampr.common.arrays import Bools, Ints

UNMATCHED = -1


class Events(NamedTuple):
    """Predictions or labels. A label's `place` is the row of the next prediction to arrive."""

    code: Ints
    place: Ints
    clock: Ints
    deadline: Ints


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


def match(predictions: Events, labels: Events) -> Ints:
    """For each label, the index of its prediction, or UNMATCHED.

    That is the one that holds the id when the label arrives, or else the next to bring the id,
    if it does so before the label's own deadline.
    """
    if not len(predictions.code):
        return np.full(len(labels.code), UNMATCHED)
    keys = predictions.code << 32 | predictions.place
    order = keys.argsort(kind="stable")
    at = keys[order].searchsorted(labels.code << 32 | labels.place)
    before, after = order.take(at - 1, mode="clip"), order.take(at, mode="clip")
    held = (at > 0) & (predictions.code[before] == labels.code)
    held &= labels.clock <= predictions.deadline[before]
    awaited = (at < len(order)) & (predictions.code[after] == labels.code)
    awaited &= predictions.clock[after] <= labels.deadline
    return np.where(held, before, np.where(awaited, after, UNMATCHED))
