"""A check that predictions are old enough for the lack of a label to mean a negative."""

from collections.abc import Iterable
from datetime import timedelta

import numpy as np

from streampr.common.arrays import Ints
from streampr.common.errors import InputError
from streampr.common.units import MICROS_PER_SECOND, format_span

_HOUR = 3600 * MICROS_PER_SECOND
_MOST_HOURS = 24 * 400
# No more than this share of the positives may still be to come, if so many labels show it.
_MOST_MISSING, _FEWEST_LABELS = 0.05, 20


def count_by_hours(lengths: Ints) -> Ints:
    """How many of some lengths of time, in microseconds, have each number of whole hours."""
    return np.bincount((lengths // _HOUR).clip(0, _MOST_HOURS), minlength=_MOST_HOURS + 1)


def refuse_short_wait(name: str, counts: Iterable[tuple[Ints, Ints]]) -> None:
    """Refuse the default wait, given the positives' delays and the predictions' ages in hours."""
    delays, ages = np.sum(list(counts), axis=0)
    if delays.sum() < _FEWEST_LABELS or not ages.any():
        return
    slower = 1 - delays.cumsum() / delays.sum()
    if (missing := slower @ ages / ages.sum()) > _MOST_MISSING:
        wait = format_span(timedelta(days=int(np.argmax(slower <= _MOST_MISSING)) // 24 + 1))
        raise InputError(
            f"{name}: labels take up to {wait} to come (95% of them), so about {missing:.0%} of "
            "the positives are not known yet and would count as negatives: "
            f"pass --label-wait {wait} to leave out the predictions that are too young"
        )
