"""scikit-learn's four ranking functions, with its arguments and results. Undefined is NaN."""

from collections.abc import Callable
from functools import partial
from itertools import combinations
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from streampr.common.arrays import Bools, Floats
from streampr.common.errors import InputError
from streampr.figures.averaging import class_average
from streampr.metrics import areas, confusion
from streampr.metrics.corners import Corners, ratio
from streampr.metrics.sample import Sample
from streampr.scores.groups import GroupBlock, GroupedRun
from streampr.scores.ranges import SortedRuns
from streampr.scores.run import Run, bounds_from, sort_entries
from streampr.stream.engine_bridge import AVERAGE_PRECISION, ROC_AUC, small_areas
from streampr.training.targets import Target, checked_columns, checked_rows, usual_rows
from streampr.values.arrays import as_array
from streampr.values.rows import Rows

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

_AVERAGES = ("macro", "weighted", "micro", "samples", None)


def roc_auc_score(
    y_true: "ArrayLike",
    y_score: "ArrayLike",
    *,
    average: str | None = "macro",
    sample_weight: "ArrayLike | None" = None,
    max_fpr: float | None = None,
    multi_class: str = "raise",
    labels: "ArrayLike | None" = None,
) -> Any:
    """The area under the ROC curve, as `sklearn.metrics.roc_auc_score` gives it.

    >>> roc_auc_score([1, 0, 1, 0], [0.9, 0.6, 0.4, 0.1])
    0.75

    Args:
        y_true: Shape (n,), each row's class; or (n, k), a 0 or 1 for each of k labels. Of two
            classes, the one that sorts last is positive, as in scikit-learn.
        y_score: Shape (n,), the positive class's scores; or (n, k), those of each class or label.
            Unlike scikit-learn's, those of a row need not add up to 1. Still, pass the softmax of
            multiclass logits: as they are, they rank the rows differently.
        average: For several classes or labels: "macro", "weighted", "micro", "samples" (over
            the labels of each row), or None for an array with the value of each.
        sample_weight: A weight for each row.
        max_fpr: Give the standardised area up to this false positive rate. Not for multiclass.
        multi_class: "ovr" judges each class against the rest, and "ovo" each pair of classes.
            Multiclass labels need one of the two.
        labels: The class of each score column. By default, those of `y_true` in sorted order.

    Returns:
        A float, or an array if `average` is None. It is NaN where a class has no rows.
    """
    if max_fpr is not None and not 0 < max_fpr <= 1:
        raise InputError(f"max_fpr must be above 0 and at most 1, not {max_fpr!r}")
    _check_choice("multi_class", multi_class, ("raise", "ovr", "ovo"))
    _check_choice("average", average, _AVERAGES)
    area = (
        _Area(partial(areas.partial_auc, max_fpr=max_fpr)) if max_fpr and max_fpr < 1 else _ROC_AUC
    )
    if (rows := usual_rows(y_true, y_score, sample_weight)) is not None:
        return area.of(rows)
    target, scores = Target(y_true), as_array(y_score, "y_score")
    if target.multilabel:
        return area.averaged(target.members(), scores, sample_weight, average)
    if len(target.classes) <= 2 and (scores.ndim != 2 or scores.shape[1] <= 2):
        return area.of(checked_rows(target.is_last_class(), scores, sample_weight))

    if max_fpr not in (None, 1):
        raise InputError("max_fpr is for two classes, or for multilabel")
    if multi_class == "raise":
        raise InputError("y_true has several classes: pass multi_class='ovr' or 'ovo'")
    members = target.members(labels)
    if multi_class == "ovr":
        _check_choice("average of multiclass", average, ("macro", "weighted", "micro", None))
        return area.averaged(members, scores, sample_weight, average)
    _check_choice("average under 'ovo'", average, ("macro", "weighted"))
    if sample_weight is not None:
        raise InputError("multi_class='ovo' takes no sample_weight")
    return area.between_pairs(members, checked_columns(members, scores, None)[0], average)


def average_precision_score(
    y_true: "ArrayLike",
    y_score: "ArrayLike",
    *,
    average: str | None = "macro",
    pos_label: object = 1,
    sample_weight: "ArrayLike | None" = None,
) -> Any:
    """Average precision, as `sklearn.metrics.average_precision_score` gives it.

    >>> average_precision_score(["spam", "ham", "spam"], [0.9, 0.6, 0.6], pos_label="spam")
    0.8333333333333333

    Args:
        y_true: Shape (n,), each row's class; or (n, k), a 0 or 1 for each of k labels.
        y_score: Shape (n,), the positive class's scores; or (n, k), those of each label, or of
            each class in sorted order.
        average: For several classes or labels: "macro", "weighted", "micro", "samples" (over
            the labels of each row), or None for an array with the value of each.
        pos_label: The positive one of two classes.
        sample_weight: A weight for each row.

    Returns:
        A float, or an array if `average` is None. Without a positive it is NaN, where
        scikit-learn gives 0.
    """
    _check_choice("average", average, _AVERAGES)
    area = _AVERAGE_PRECISION
    if pos_label == 1 and (rows := usual_rows(y_true, y_score, sample_weight)) is not None:
        return area.of(rows)
    target = Target(y_true)
    if not target.multilabel and len(target.classes) <= 2:
        positive = target.is_class(pos_label, required=len(target.classes) == 2)
        return area.of(checked_rows(positive, y_score, sample_weight))
    if pos_label != 1:
        raise InputError("pos_label is for two classes: with more, each is positive in turn")
    return area.averaged(target.members(), y_score, sample_weight, average)


def roc_curve(
    y_true: "ArrayLike",
    y_score: "ArrayLike",
    *,
    pos_label: object = None,
    sample_weight: "ArrayLike | None" = None,
    drop_intermediate: bool = True,
) -> tuple[Floats, Floats, Floats]:
    """The points of the ROC curve, as `sklearn.metrics.roc_curve` gives them.

    >>> roc_curve([1, 0, 1, 0], [0.9, 0.6, 0.4, 0.1])[1]
    array([0. , 0.5, 0.5, 1. , 1. ])

    Args:
        y_true: Each row's class.
        y_score: The positive class's scores.
        pos_label: The positive class, unless the labels are 0 and 1, or -1 and 1.
        sample_weight: A weight for each row.
        drop_intermediate: Leave out points in the middle of equal steps.

    Returns:
        The false positive rates, the true positive rates, and the thresholds, which fall from
        infinity. A rate is NaN if its class has no rows.
    """
    thresholds, tp, fp = _counts(y_true, y_score, pos_label, sample_weight)
    if drop_intermediate:
        thresholds, tp, fp = _thinned(
            (np.diff(fp, 2) != 0) | (np.diff(tp, 2) != 0), thresholds, tp, fp
        )
    fpr, tpr = (ratio(counts, counts[-1]) for counts in (np.append(0.0, fp), np.append(0.0, tp)))
    return fpr, tpr, np.append(np.inf, thresholds)


def precision_recall_curve(
    y_true: "ArrayLike",
    y_score: "ArrayLike",
    *,
    pos_label: object = None,
    sample_weight: "ArrayLike | None" = None,
    drop_intermediate: bool = False,
) -> tuple[Floats, Floats, NDArray[Any]]:
    """The points of the PR curve, as `sklearn.metrics.precision_recall_curve` gives them.

    >>> precision_recall_curve([1, 0, 1, 0], [0.9, 0.6, 0.4, 0.1])[1]
    array([1. , 1. , 0.5, 0.5, 0. ])

    Args:
        y_true: Each row's class.
        y_score: The positive class's scores.
        pos_label: The positive class, unless the labels are 0 and 1, or -1 and 1.
        sample_weight: A weight for each row.
        drop_intermediate: Leave out points whose neighbours both have the same recall.

    Returns:
        The precisions, the recalls, and the rising thresholds. A last point, of precision 1 and
        recall 0, has no threshold. Without a positive, recall is NaN.
    """
    scores = as_array(y_score, "y_score")
    thresholds, tp, fp = _counts(y_true, scores, pos_label, sample_weight)
    if drop_intermediate:
        thresholds, tp, fp = _thinned(tp[2:] != tp[:-2], thresholds, tp, fp)
    precision, recall = tp / (tp + fp), ratio(tp, tp[-1] if len(tp) else 0)
    rising = thresholds[::-1].astype(scores.dtype if scores.dtype.kind in "fiu" else np.float64)
    return np.append(precision[::-1], 1.0), np.append(recall[::-1], 0.0), rising


class _Area:
    """One of the areas, and scikit-learn's ways to average it."""

    def __init__(self, measure: Callable[[Sample], Any], among_small: int | None = None) -> None:
        self._measure, self._among_small = measure, among_small

    def of(self, rows: Rows) -> float:
        if self._among_small is not None and (both := small_areas(rows)):
            return both[self._among_small]
        return float(self._measure(Sample(_ranked(rows))))

    def averaged(self, members: Bools, y_score: Any, weights: Any, average: str | None) -> Any:
        scores, weights = checked_columns(members, y_score, weights)
        if average == "micro":
            repeated = None if weights is None else weights.repeat(scores.shape[1])
            return self.of(Rows(members.ravel(), scores.ravel(), repeated))
        if average == "samples":
            values, sizes = self._of_each_row(members, scores), weights
            return float(class_average(values, sizes, "macro" if sizes is None else "weighted"))
        columns = zip(members.T.copy(), scores.T.copy(), strict=True)
        values = np.array([self.of(Rows(*column, weights)) for column in columns])
        sizes = members.sum(axis=0) if weights is None else weights @ members
        return values if average is None else float(class_average(values, sizes, average))

    def between_pairs(self, members: Bools, scores: Floats, average: Any) -> float:
        """Hand and Till's mean over the pairs of classes that have rows."""
        rows = {
            place: column.nonzero()[0] for place, column in enumerate(members.T) if column.any()
        }
        values, sizes = [], []
        for a, b in combinations(rows, 2):
            both = np.concatenate((rows[a], rows[b]))
            values.append(sum(self.of(Rows(members[both, c], scores[both, c])) for c in (a, b)) / 2)
            sizes.append(len(both))
        return (
            float(class_average(np.array(values), np.array(sizes), average)) if values else np.nan
        )

    def _of_each_row(self, members: Bools, scores: Floats) -> Floats:
        """The labels of each row are ranked among themselves, all rows at once."""
        order = scores.argsort(axis=1)
        positive, ascending = (
            np.take_along_axis(members, order, 1),
            np.take_along_axis(scores, order, 1),
        )
        sides = (
            GroupedRun(Run(ascending[chosen]), bounds_from(chosen.sum(axis=1)))
            for chosen in (positive, ~positive)
        )
        values: Floats = self._measure(Sample(GroupBlock(*sides)))
        return values


def _over_positives(term_sum: Callable[[Corners], Any]) -> Callable[[Sample], Any]:
    return lambda sample: areas.mean_over_positives(
        sample.total(lambda scores: term_sum(scores.corners)), sample.positives.weight
    )


_ROC_AUC = _Area(_over_positives(areas.roc_auc_sum), ROC_AUC)
_AVERAGE_PRECISION = _Area(_over_positives(areas.average_precision_sum), AVERAGE_PRECISION)


def _ranked(rows: Rows) -> SortedRuns:
    return SortedRuns(*([sort_entries(run)] for run in rows.by_class()))


def _counts(y_true: Any, y_score: Any, pos_label: object, weights: Any) -> tuple[Floats, ...]:
    """Each distinct score, highest first, with the true and the false positives from there up."""
    rows = checked_rows(Target(y_true).positives(pos_label), y_score, weights)
    table = confusion.stack(_ranked(rows).map(confusion.full_curve))
    return table.threshold, table.tp, table.fp


def _thinned(inner: Bools, *columns: Floats) -> tuple[Floats, ...]:
    """The first and last point, and those between them that are marked."""
    kept = np.ones(len(columns[0]), np.bool_)
    kept[1:-1] = inner
    return tuple(column[kept] for column in columns)


def _check_choice(name: str, value: object, choices: tuple[str | None, ...]) -> None:
    if value not in choices:
        raise InputError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}")
