"""Both areas of a few thousand rows, without runs, ranges or a corner table.

At this size a NumPy call costs more than the work in it, and the fold makes dozens.
"""

from typing import TYPE_CHECKING, Any

import numpy as np

from streampr.common.tuning import TUNING
from streampr.stream import engine
from streampr.values.rows import Rows

if TYPE_CHECKING:
    from streampr.stream.engine import walk
else:
    walk = engine.load("walk")


def is_small(rows: Rows) -> bool:
    return 0 < len(rows.scores) <= TUNING.small_rows and rows.counts is None


def small_areas(rows: Rows) -> tuple[float, float] | None:
    """ROC AUC and average precision, or None for rows that are left to the fold.

    Those are long columns, counts, a single class and extreme weights, among others.
    """
    if not is_small(rows):
        return None
    terms, positives = _walked_terms(rows) if engine.is_compiled() else _untied_terms(rows)
    if not len(terms):
        return None
    # The same terms as the fold's, added in the same order, give the same bits.
    auc, precision = np.add.reduce(np.frombuffer(terms).reshape(2, -1), 1).tolist()
    return min(auc / positives, 1.0), min(precision / positives, 1.0)


def _walked_terms(rows: Rows) -> tuple[Any, float]:
    weights = () if rows.weights is None else rows.weights
    return walk.area_terms(rows.positive.view(np.uint8), rows.scores, weights)


def _untied_terms(rows: Rows) -> tuple[Any, float]:
    """The usual case through NumPy, since the walk is slow when it is interpreted."""
    if rows.weights is not None:
        return (), 0
    hits, misses = rows.scores.compress(rows.positive), rows.scores.compress(~rows.positive)
    positives, negatives = len(hits), len(misses)
    hits.sort()
    if not negatives or np.count_nonzero(hits[1:] == hits[:-1]):
        return (), 0
    misses.sort()
    below, tp = misses.searchsorted(hits), np.arange(positives, 0.0, -1)
    outranked = (below + misses.searchsorted(hits, "right")) / (2 * negatives)
    return np.concatenate((outranked, tp / (tp + negatives - below))), positives
