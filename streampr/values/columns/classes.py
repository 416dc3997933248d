"""Columns of classes: true labels of two classes or of many, and predicted classes."""

import re
from collections.abc import Sequence

import numpy as np
import polars as pl

from streampr.common.arrays import Bools, Ints
from streampr.values.columns.categories import encode, label_name
from streampr.values.columns.flaws import MISSING, Flaw
from streampr.values.labels import KNOWN_PAIRS, LabelError, Labels, class_name

_UNKNOWN = "the label {value} is neither of the two classes (see --pos-label, --neg-label)"
_NO_COLUMN = "no score column is named after the class {value}: name one for each with --score"
_CLASS_PREFIX = re.compile(r"\.?(pred|probability|proba|prob|score|p)[_. ]", re.IGNORECASE)
_UNNAMED_CLASS = re.compile("^label_(?=[01]$)")  # as Hugging Face calls the classes 0 and 1
_USUAL_SIDE = {name: name == pair[0] for pair in KNOWN_PAIRS for name in pair}


class LabelColumn:
    """A column of labels, coded so that Python looks only at its distinct values."""

    def __init__(self, column: pl.Series, labels: Labels) -> None:
        values, self._codes = encode(column)
        self._names = [label_name(value) for value in values]
        self._labels = labels
        self.ignored = self._rows([labels.is_ignored(name) for name in self._names])
        is_absent = [name is None and not labels.is_ignored(name) for name in self._names]
        self.flaws = [Flaw(self._rows(is_absent), MISSING)] if any(is_absent) else []

    def positives(self, *, learn: bool) -> tuple[Bools, Labels]:
        """Which rows are positive, and the labels afterwards. Without `learn`, none is new."""
        labels = self._labels
        for code, name in self._judged():
            try:
                labels = labels.admit(name) if learn else labels
            except LabelError as error:
                self.flaws.append(Flaw(self._codes == code, str(error)))
                break
        is_new = [False] * len(self._names)
        for code, name in self._judged():
            is_new[code] = name not in labels.seen
        if any(is_new):
            self.flaws.append(Flaw(self._rows(is_new), _UNKNOWN))
        is_positive = [name in labels.seen and labels.is_positive(name) for name in self._names]
        return self._rows(is_positive), labels

    def class_codes(self, scores: Sequence[str]) -> Ints:
        """The index of each row's class among the score columns."""
        known = class_columns(scores)
        if unknown := [code for code, name in self._judged() if name not in known]:
            self.flaws.append(Flaw(np.isin(self._codes, unknown), _NO_COLUMN))
        return np.array([known.get(name, -1) for name in self._names], np.int64).take(self._codes)

    def _judged(self) -> list[tuple[int, str]]:
        """The values that name a class, in order of appearance."""
        names = enumerate(self._names)
        return [(code, name) for code, name in names if name and not self._labels.is_ignored(name)]

    def _rows(self, chosen: list[bool]) -> Bools:
        if sum(chosen) > 1:
            return np.array(chosen).take(self._codes)
        rows: Bools = (
            self._codes == chosen.index(True) if any(chosen) else np.zeros(len(self._codes), bool)
        )
        return rows


def read_predicted(column: pl.Series, labels: Labels) -> tuple[Bools, list[Flaw]]:
    """Which rows were predicted to be positive: in the labels' words, or in any usual ones."""
    values, codes = encode(column)
    positive, flaws = np.zeros(len(values), bool), []
    usual_side = _USUAL_SIDE.get(labels.pos_label or "1")
    for code, value in enumerate(values):
        if (name := label_name(value)) is None:
            flaws.append(Flaw(codes == code, MISSING))
            continue
        side = _USUAL_SIDE.get(_UNNAMED_CLASS.sub("", name))
        if name not in labels.seen and None not in (side, usual_side):
            positive[code] = side == usual_side
            continue
        try:
            labels = labels.admit(name)
            positive[code] = labels.is_positive(name)
        except LabelError as error:
            flaws.append(Flaw(codes == code, f"as a prediction, {error}"))
        if len(flaws) > 20:  # such a column holds no classes at all
            flaws.append(Flaw(codes > code, "the column does not hold two predicted classes"))
            break
    return positive[codes], flaws


def class_columns(scores: Sequence[str]) -> dict[str | None, int]:
    """The score column of each class: "cat", or else "prob_cat", ".pred_cat" or "probs[2]"."""
    prefixed = {
        class_name(name[match.end() :]): index
        for index, name in enumerate(scores)
        if (match := _CLASS_PREFIX.match(name))
    }
    for index, name in enumerate(scores):
        if match := re.search(r"\[([0-9]+)\]$", name):
            prefixed[match[1]] = index
    return prefixed | {class_name(name): index for index, name in enumerate(scores)}
