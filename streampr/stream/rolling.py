"""The ROC AUC after every row of finished columns, for all rows at once.

A row adds its pairs with the window before it, and on leaving takes away those with the window
after it. Both are rank queries over a stretch of rows, which a wavelet matrix answers together.
"""

from typing import TYPE_CHECKING, Any

import numpy as np

from streampr.common.arrays import Bools, Floats, Ints
from streampr.common.errors import InputError
from streampr.common.tuning import TUNING
from streampr.common.units import parse_span
from streampr.metrics.corners import ratio
from streampr.values.checking import check_rows
from streampr.values.labels import Labels

if TYPE_CHECKING:
    from numpy.typing import ArrayLike


def rolling_roc_auc(
    y_true: "ArrayLike", y_score: "ArrayLike", *, window: int | None, pos_label: object = None
) -> Floats:
    """The exact ROC AUC after each row. It is NaN while the window lacks a class.

    Args:
        y_true: The labels, in the order in which the rows came.
        y_score: The scores, higher for a positive.
        window: How many rows each value covers, its own included. None means all rows so far.
        pos_label: The positive class, unless the labels are a usual pair such as 0 and 1.

    Returns:
        An array with a value for each row.

    Example:
        >>> rolling_roc_auc([1, 0, 1, 0], [0.9, 0.6, 0.4, 0.1], window=3)
        array([nan, 1. , 0.5, 0.5])
    """
    size = None if window is None else parse_span(window, name="window")
    if not isinstance(size, int | None):
        raise InputError(
            f"window must be a number of rows, not {window!r}: "
            "for a length of time, use an Accumulator, or evaluate() with every="
        )
    _, rows = check_rows(Labels.named(pos_label), y_true, y_score)
    return _rolling_auc(rows.positive, rows.scores, size or len(rows))


def _rolling_auc(positive: Bools, scores: Floats, window: int) -> Floats:
    """The AUC of the last `window` rows, after each row. O(n log window), in exact integers."""
    rows = len(scores)
    window = min(window, rows)
    change = np.zeros(rows + window, np.int64)
    # Rows are ranked a block at a time, with a window on either side: fewer ranks, fewer passes.
    block = max(TUNING.rolling_rows, TUNING.rolling_windows * window)
    for start in range(0, rows, block):
        first, stop = max(0, start - window), min(start + block, rows)
        around = slice(first, stop + window)
        before, after = _margins(positive[around], scores[around], window)
        change[start:stop] += before[start - first : stop - first]
        change[start + window : stop + window] -= after[start - first : stop - first]
    positives, negatives = (_in_window(member, window) for member in (positive, ~positive))
    pairs = positives * negatives
    auc: Floats = ratio(pairs + change[:rows].cumsum(), 2 * pairs)
    return auc


def _in_window(member: Bools, window: int) -> Ints:
    counts = member.cumsum()
    counts[window:] = counts[window:] - counts[: len(counts) - window]
    return counts


def _margins(positive: Bools, scores: Floats, window: int) -> Ints:
    """Each row's well-ordered pairs less its misordered ones, with earlier rows and later ones."""
    row = np.arange(len(scores))
    edges = np.array((row - window + 1, row, row + window)).clip(0, len(row))
    if len(row) <= TUNING.pairwise_rows:
        order = (scores[:, None] > scores).astype(np.int8) - (scores[:, None] < scores)
        running = np.zeros((len(row) + 1, len(row)), np.int16)
        (order * (positive[:, None].astype(np.int8) - positive)).cumsum(0, out=running[1:])
        margins: Ints = np.diff(running[edges, row], axis=0).astype(np.int64)
        return margins
    # With the positives first and the negatives after them, a row's rivals stand side by side.
    ranks = _ranks(positive, scores)
    positives_before = np.concatenate(([0], positive.cumsum())).take(edges)
    edges = np.where(positive, edges - positives_before + positive.sum(), positives_before)
    by_class = np.concatenate((ranks.compress(positive), ranks.compress(~positive)))
    return _lower_less_higher(by_class, ranks, edges) * np.where(positive, 1, -1)


def _ranks(positive: Bools, scores: Floats) -> Ints:
    """Small integers that order the rows of one class against the other as their scores do."""
    rarer = positive if 2 * np.count_nonzero(positive) <= len(positive) else ~positive
    distinct = np.unique(scores.compress(rarer))
    below = distinct.searchsorted(scores)
    ranks: Ints = 2 * below + (np.append(distinct, np.nan).take(below) == scores)
    return ranks


def _lower_less_higher(values: Ints, queries: Ints, edges: Ints) -> Ints:
    """Between each query's neighbouring edges, the values below it less those above it.

    Each pass moves the values with a 0 in one bit ahead of those with a 1. The edges follow the
    values that agree with their query so far, and those that drop out are lower or higher.
    """
    size = len(values)
    narrow: Any = np.int32 if size < 1 << 29 else np.int64
    values, queries, edges = values.astype(narrow), queries.astype(narrow), edges.astype(narrow)
    position = np.arange(1, size + 1, dtype=narrow)
    moves, moved = np.zeros((2, size + 1), narrow), np.empty_like(values)
    total = edges[1:] - edges[:-1]
    lower, agreeing = np.zeros_like(total), total.copy()
    # A pass goes a part at a time, so that its temporary arrays stay in cache.
    step = TUNING.rolling_part_rows
    parts = [slice(start, start + step) for start in range(0, size, step)]
    for shift in reversed(range(int(queries.max()).bit_length())):
        zero = (values & (1 << shift)) == 0
        zeros = moves[1, 0] = int(np.count_nonzero(zero))
        for part in parts:
            first = moves[0, part.start]  # the zeros before this part
            if_zero, if_one = moves[:, 1:][:, part]
            zero[part].cumsum(out=if_zero, dtype=narrow)
            if_zero += first
            np.subtract(position[part], if_zero - zeros, out=if_one)
            moved[first : if_zero[-1]] = values[part].compress(zero[part])
            moved[moves[1, part.start] : if_one[-1]] = values[part].compress(~zero[part])
        values, moved = moved, values
        for part in parts:
            bit = (queries[part] >> shift) & 1
            edges[:, part] = new = moves.take(edges[:, part] + bit * (size + 1), mode="clip")
            still = new[1:] - new[:-1]
            lower[:, part] += (agreeing[:, part] - still) * bit
            agreeing[:, part] = still
    higher = total - lower - agreeing
    margins: Ints = lower - higher
    return margins
