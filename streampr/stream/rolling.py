"""The ROC AUC after every row of finished columns."""

from typing import TYPE_CHECKING

from streampr.common.arrays import Floats
from streampr.common.errors import InputError
from streampr.common.units import parse_span
from streampr.metrics.rolling import rolling_auc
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
    return rolling_auc(rows.positive, rows.scores, size or len(rows))
