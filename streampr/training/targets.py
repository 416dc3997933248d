"""Labels as scikit-learn reads them: any values, compared as they are, in their sorted order."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from streampr.common.arrays import Bools, Floats
from streampr.common.errors import InputError
from streampr.training.class_rows import checked_scores
from streampr.values.arrays import as_array
from streampr.values.checking import check_rows
from streampr.values.labels import LabelError, Labels
from streampr.values.rows import Rows
from streampr.values.spelling import is_missing

_UNNAMED = Labels()


class Target:
    """A `y_true`: one class a row or, if `multilabel`, a 0 or 1 for each of several labels."""

    def __init__(self, y_true: Any) -> None:
        values = as_array(y_true, "y_true")
        self.multilabel = values.ndim == 2 and values.shape[1] > 1
        if not self.multilabel and values.ndim != 1 and values.shape[1:] != (1,):
            raise InputError(f"y_true must have shape (n,) or (n, k), not {values.shape}")
        self._values = values if self.multilabel else values.ravel()
        #: The distinct labels, in order.
        self.classes = _distinct(self._values)
        if self.multilabel and not set(self.classes) <= {0, 1}:
            raise LabelError(f"y_true has several labels a row, which must be 0 or 1: {self._seen}")

    def is_class(self, label: object, *, required: bool = False) -> Bools:
        if label in self.classes:
            equal: Bools = self._values == self.classes[self.classes.index(label)]
            return equal
        if required:
            raise LabelError(f"pos_label={label!r} is not among the labels, {self._seen}")
        return np.zeros(len(self._values), np.bool_)

    def is_last_class(self) -> Bools:
        return self.is_class(self.classes[-1] if self.classes else None)

    def positives(self, pos_label: object) -> Bools:
        """The rows of one class, which must be named unless the labels are 0 or -1, and 1."""
        if self.multilabel:
            raise InputError("a curve needs one label a row: pass one column of y_true")
        if pos_label is None and not any(set(self.classes) <= {other, 1} for other in (0, -1)):
            raise LabelError(f"name the positive one of the labels {self._seen} with pos_label")
        label = 1 if pos_label is None else pos_label
        return self.is_class(label, required=len(self.classes) > 1)

    def members(self, labels: Any = None) -> Bools:
        """A column for each class or label, which marks its rows."""
        if self.multilabel:
            marked: Bools = self._values == 1
            return marked
        classes = self.classes if labels is None else as_array(labels, "labels").tolist()
        if len(set(classes)) < len(classes) or not set(self.classes) <= set(classes):
            raise LabelError(f"labels must name each class once, {self._seen} among them")
        return np.column_stack([self.is_class(label) for label in classes])

    @property
    def _seen(self) -> str:
        return ", ".join(map(repr, self.classes[:10])) + ", ..." * (len(self.classes) > 10)


def usual_rows(y_true: Any, y_score: Any, weights: Any) -> Rows | None:
    """The rows of two plain columns whose labels are 1 and 0 or -1, at the cost of one check."""
    plain = type(y_true) is type(y_score) is np.ndarray and y_true.ndim == y_score.ndim == 1
    try:
        is_numeric = plain and y_true.dtype.kind in "biuf"
        return check_rows(_UNNAMED, y_true, y_score, weights)[1] if is_numeric else None
    except LabelError:
        return None


def checked_rows(positive: Bools, y_score: Any, weights: Any) -> Rows:
    return check_rows(_UNNAMED, positive, y_score, weights)[1]


def checked_columns(members: Bools, y_score: Any, weights: Any) -> tuple[Floats, Floats | None]:
    """The scores of each class, and the weight of each row."""
    scores = as_array(y_score, "y_score")
    if scores.shape != members.shape:
        raise InputError(
            f"y_score must have shape {members.shape}, a column for each class of y_true, not "
            f"{scores.shape}. If y_true lacks a class, name them all with labels="
        )
    rows = checked_rows(members[:, 0], np.zeros(len(scores)), weights)
    return checked_scores(scores, np.ones(scores.shape, np.bool_)), rows.weights


def _distinct(values: NDArray[Any]) -> list[Any]:
    if values.dtype.kind in "biu" and values.size:
        lowest, highest = values.item(values.argmin()), values.item(values.argmax())
        if highest - lowest < 2:
            return [lowest] if lowest == highest else [lowest, highest]
    found = set(values.ravel().tolist()) if values.dtype.kind == "O" else np.unique(values).tolist()
    for label in found:
        if is_missing(label):
            place = next(i for i, value in enumerate(values.flat) if is_missing(value))
            raise LabelError(f"y_true[{place}]: the label is missing ({label!r})")
        if isinstance(label, float) and not label.is_integer():
            raise LabelError(
                f"the label {label} looks like a score: are labels and scores swapped?"
            )
    try:
        return sorted(found)
    except TypeError as error:
        raise LabelError(f"y_true mixes labels that have no order: {error}") from None
