"""Exact ROC AUC and average precision as river metrics. Importing this module loads river."""

from datetime import timedelta
from typing import Any

from streampr.common.errors import InputError, import_extra
from streampr.common.units import parse_span
from streampr.stream.accumulator import Accumulator
from streampr.values.spelling import is_missing

import_extra("river", extra="river")

from river import metrics  # noqa: E402

__all__ = ["ROCAUC", "AveragePrecision"]


class _ExactArea(metrics.base.BinaryMetric):
    """An accumulator behind river's interface."""

    def __init__(self, window: int | None = None, pos_val: Any = True) -> None:
        if window is not None and isinstance(parse_span(window, name="window"), timedelta):
            raise InputError("window must be a number of rows: river gives a metric no times")
        self.window, self.pos_val = window, pos_val
        #: The rows so far, for curves, thresholds and intervals.
        self.accumulator = Accumulator(window=window)

    @property
    def requires_labels(self) -> bool:
        """False, so that river passes probabilities and not predicted classes."""
        return False

    def works_with(self, model: Any) -> bool:
        """Whether the model gives scores, as river's own ROC AUC judges that."""
        return metrics.ROCAUC().works_with(model)

    def update(self, y_true: Any, y_pred: Any, w: float = 1.0) -> None:
        """Add a prediction: a score, or a dict of each class's probability."""
        self.accumulator.update(self._is_positive(y_true), self._score(y_pred), w)

    def revert(self, y_true: Any, y_pred: Any, w: float = 1.0) -> None:
        """Take out a prediction that was added, as `river.utils.Rolling` does."""
        self.accumulator.remove(self._is_positive(y_true), self._score(y_pred), sample_weight=w)

    def _is_positive(self, y_true: Any) -> Any:
        if type(y_true) not in (bool, int) and is_missing(y_true):
            raise InputError(f"the label is missing ({y_true!r}): add the row once it has one")
        return y_true == self.pos_val

    def _score(self, y_pred: Any) -> Any:
        return y_pred.get(self.pos_val, 0.0) if isinstance(y_pred, dict) else y_pred


class ROCAUC(_ExactArea):
    """The exact area under the ROC curve. It is NaN until both classes have come.

    >>> from river import datasets, evaluate, linear_model, preprocessing
    >>> model = preprocessing.StandardScaler() | linear_model.LogisticRegression()
    >>> evaluate.progressive_val_score(datasets.Phishing(), model, ROCAUC(window=500))
    ROCAUC: 96.74%

    Args:
        window: Keep only the last so many rows. By default, all.
        pos_val: The positive class. Any other label is negative, as in river.
    """

    def get(self) -> float:
        """The current value."""
        return self.accumulator.roc_auc()


class AveragePrecision(_ExactArea):
    """The exact average precision. It is NaN until a positive has come.

    >>> metric = AveragePrecision()
    >>> for label, score in [(True, 0.9), (False, 0.6), (True, 0.4)]:
    ...     metric.update(label, {True: score, False: 1 - score})
    >>> metric
    AveragePrecision: 83.33%

    Args:
        window: Keep only the last so many rows. By default, all.
        pos_val: The positive class. Any other label is negative, as in river.
    """

    def get(self) -> float:
        """The current value."""
        return self.accumulator.average_precision()
