"""Rows that have a score for each class, and the checks that admit them."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from numbers import Integral, Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streampr.common.arrays import Bools, Floats, Ints
from streampr.common.errors import InputError
from streampr.values.arrays import as_array
from streampr.values.checking import (
    EXACT_INTEGERS,
    check_count,
    check_rows,
    check_score,
    score_bits,
)
from streampr.values.labels import LabelError, Labels, class_name
from streampr.values.rows import Rows

_IGNORED = -1
_MEMBERSHIPS = {"0": 0, "1": 1}


@dataclass(frozen=True)
class ClassRows:
    """Checked rows, with a column of labels and a column of scores for each class."""

    #: 1 where the row is of the class, 0 where it is not, and -1 where the class skips it.
    members: NDArray[np.int8]
    scores: Floats
    #: The weights, times and counts, which all classes share.
    shared: Rows

    @classmethod
    def concatenate(cls, parts: Sequence["ClassRows"]) -> "ClassRows":
        return cls(
            np.concatenate([part.members for part in parts]),
            np.concatenate([part.scores for part in parts]),
            Rows.concatenate([part.shared for part in parts]),
        )

    def of_class(self, place: int) -> Rows:
        members = self.members[:, place].copy()
        rows = replace(self.shared, positive=members == 1, scores=self.scores[:, place].copy())
        return rows[members != _IGNORED] if members.min(initial=0) == _IGNORED else rows


@dataclass(frozen=True)
class Classes:
    """The classes of a model, and the score column that each spelling of a label stands for."""

    given: tuple[object, ...]
    places: dict[str, int]
    ignored: Labels

    @classmethod
    def named(cls, classes: int | Iterable[object], ignore_label: object = None) -> "Classes":
        if isinstance(classes, set | frozenset):
            raise InputError("classes must be in the order of the score columns, which a set lacks")
        if isinstance(classes, Integral | str) or not isinstance(classes, Iterable):
            check_count(classes, "classes", least=1)
            classes = range(int(classes))
        given = tuple(classes)
        places = {class_name(label) or "": place for place, label in enumerate(given)}
        if not given or "" in places or len(places) < len(given):
            raise InputError(f"classes must be distinct labels, none of them missing, not {given}")
        if not any(name.lstrip("-").isdigit() for name in places):
            places |= {str(place): place for place in range(len(given))}
        return cls(given, places, Labels.named(ignore_label=ignore_label))

    def place(self, label: object) -> int:
        """The score column of a class."""
        if (name := class_name(label)) not in self.places:
            shown = ", ".join(map(repr, self.given[:10])) + ", ..." * (len(self.given) > 10)
            raise LabelError(f"the label {label!r} is none of the classes ({shown})")
        return self.places[name]

    def in_order(self, scores: Any) -> Any:
        """One row's scores, which may be given by class."""
        if not isinstance(scores, Mapping):
            return scores
        by_place = {self.place(label): score for label, score in scores.items()}
        return [by_place.get(place, 0.0) for place in range(len(self.given))]

    def check(self, y_true: Any, y_score: Any, weights: Any, time: Any, counts: Any) -> ClassRows:
        """Rows in arrays of their own, without those whose class is ignored."""
        truth, scores = self._as_array(y_true, "y_true"), self._as_array(y_score, "y_score")
        classes = len(self.given)
        if scores.shape == (0,):
            scores = scores.reshape(0, classes)
        if scores.shape[1:2] != (classes,):
            raise InputError(
                f"y_score must have a column for each of the {classes} classes, on its second "
                f"axis, not shape {scores.shape}"
            )
        cells = (len(scores), *scores.shape[2:])
        multilabel = truth.shape == scores.shape
        if not multilabel and truth.shape not in (cells, (cells[0], 1, *cells[1:])):
            raise InputError(
                f"y_true must have shape {cells} for a class in each row, or {scores.shape} for a "
                f"0 or 1 for each class, not {truth.shape}"
            )
        shared, kept = _shared_columns(cells, weights, time, counts)
        shared.score_bits = min(score_bits(y_score), score_bits(scores))
        codes = self._codes(truth, kept, multilabel=multilabel)
        if multilabel:
            members = _as_rows(codes.astype(np.int8))
        else:
            places = codes.reshape(-1, 1)
            members = (places == np.arange(classes)).view(np.int8) - (places == _IGNORED)
        checked = checked_scores(_as_rows(scores), members != _IGNORED)
        if kept is not None:
            members, checked = members[kept], checked[kept]
        return ClassRows(members, checked, shared)

    def _as_array(self, values: Any, name: str) -> NDArray[Any]:
        """A frame whose columns are named after the classes is read by name, not by position."""
        array = as_array(values, name)
        columns = getattr(values, "column_names", None) if hasattr(values, "schema") else None
        headings = list(columns or getattr(values, "columns", ()))
        # A frame numbers its own columns from 0 when it is given no names.
        if headings == list(range(len(headings))) or not all(
            isinstance(heading, str | Real) for heading in headings
        ):
            return array
        names, own = list(map(class_name, headings)), list(map(class_name, self.given))
        if array.ndim != 2 or len(names) != len(own) or set(names) != set(own):
            return array
        return array[:, list(map(names.index, own))]

    def _codes(self, truth: NDArray[Any], kept: Bools | None, *, multilabel: bool) -> Ints:
        """Each label's score column or, with a label for each class, its 0 or 1."""
        places = np.arange(truth.size)
        if kept is not None:
            shaped = places.reshape(truth.shape)
            places = (_as_rows(shaped) if multilabel else places)[kept].ravel()
        labels = truth.ravel() if kept is None else truth.ravel()[places]
        if truth.dtype.kind == "O":
            values, which = labels.tolist(), np.arange(len(labels))
        else:
            distinct, which = np.unique(labels, return_inverse=True)
            values = distinct.tolist()
        known: list[int] = []
        try:
            known.extend(self._code(value, multilabel=multilabel) for value in values)
        except LabelError as error:
            place = np.unravel_index(places[(which == len(known)).argmax()], truth.shape)
            raise LabelError(f"y_true{list(map(int, place))}: {error}") from None
        codes = np.full(truth.size, _IGNORED)
        codes[places] = np.array(known, np.int64)[which]
        return codes.reshape(truth.shape)

    def _code(self, label: object, *, multilabel: bool) -> int:
        if self.ignored.is_ignored(label):
            return _IGNORED
        if not multilabel:
            return self.place(label)
        if (name := class_name(label)) not in _MEMBERSHIPS:
            raise LabelError(f"with a label for each class, each must be 0 or 1, not {label!r}")
        return _MEMBERSHIPS[name]


def _as_rows(cells: NDArray[Any]) -> NDArray[Any]:
    """Shape (n, k, ...) as a row for each cell and a column for each class."""
    return cells if cells.ndim == 2 else np.moveaxis(cells, 1, -1).reshape(-1, cells.shape[1])


def _shared_columns(cells: tuple[int, ...], *columns: Any) -> tuple[Rows, Bools | None]:
    """Checked weights, times and counts. If some counts are 0, also a mask of the other rows."""
    weights, time, counts = (
        as_array(values, "").ravel() if len(cells) > 1 and np.ndim(values) else values
        for values in columns
    )
    numbers = np.arange(float(math.prod(cells)))  # as scores, they show which rows are left
    rows = check_rows(Labels(), numbers < 0, numbers, weights, time, counts=counts)[1]
    return rows.copy(), None if len(rows) == len(numbers) else np.isin(numbers, rows.scores)


def checked_scores(scores: NDArray[Any], used: Bools) -> Floats:
    """A table of scores in an array of its own. Only the cells that are `used` must be numbers."""
    checked, unsure = np.zeros(scores.shape), used
    if scores.dtype.kind in "fiub":
        checked[:] = scores
        unsure = used & (
            scores != scores if scores.dtype.kind == "f" else abs(checked) >= EXACT_INTEGERS
        )
    for row, place in zip(*unsure.nonzero(), strict=True) if unsure.any() else ():
        try:
            checked[row, place] = check_score(scores[row, place])
        except InputError as error:
            raise InputError(f"y_score[{row}, {place}]: {error}") from None
    return checked
