"""Both areas of a short column, by one walk down its scores."""

from typing import Any

from librt.vecs import extend, vec
from mypy_extensions import i64, u8

from .tree import is_moderate


def area_terms(classes: Any, column: Any, weight_column: Any) -> tuple[vec[float], float]:
    """The terms of `metrics.areas`, those of ROC AUC first, and the weight of the positives.

    The arguments are NumPy arrays. `classes` is 1 for a positive, and `weight_column` is empty if
    there are no weights. With one class or extreme weights there are no terms.
    """
    positive, scores, weights = vec[u8](classes), vec[float](column), vec[float](weight_column)
    size: i64 = len(scores)
    rises = falls = False
    for index in range(1, size):
        rises |= scores[index] > scores[index - 1]
        falls |= scores[index] < scores[index - 1]
        if rises and falls:
            break
    order = vec[i64](column.argsort()) if rises and falls else vec[i64]()
    # A place for each positive score, filled from the end. The copies are only the cheapest room.
    gains, above, precisions = vec[float](column), vec[float](column), vec[float](column)
    first = size
    tp = fp = gain = loss = previous = 0.0
    for step in range(size + 1):
        row = min(step, size - 1)
        row = size - 1 - row if rises else row
        row = order[row] if len(order) else row
        if scores[row] != previous or step == size:  # a tie, perhaps of one row, has ended
            if gain:
                tp += gain
                first -= 1
                gains[first], above[first] = gain, fp + loss / 2
                precisions[first] = gain * (tp / (tp + fp + loss))
            fp += loss
            previous, gain, loss = scores[row], 0.0, 0.0
        weight = weights[row] if len(weights) else 1.0
        if positive[row]:
            gain += weight
        else:
            loss += weight
    if not (tp and fp and is_moderate(tp) and is_moderate(fp)):
        return vec[float](), tp
    for at in range(first, size):
        gains[at] *= (fp - above[at]) / fp
    return extend(gains[first:], precisions[first:]), tp
