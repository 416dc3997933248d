"""The two classes of a stream: which label is the positive one, and the refusal of a third."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from decimal import Context, Decimal
from enum import Enum
from functools import lru_cache
from numbers import Real
from typing import Any

import numpy as np

from streampr.common.errors import InputError
from streampr.values.arrays import single
from streampr.values.spelling import is_missing, plain_text

# Each pair is (positive, negative). True and false are read as 1 and 0.
KNOWN_PAIRS = (
    ("1", "0"),
    ("1", "-1"),
    ("t", "f"),
    ("yes", "no"),
    ("y", "n"),
    ("p", "n"),
    ("pos", "neg"),
    ("positive", "negative"),
    ("正", "负"),
)
# In lower case. The last three are how pandas, and MySQL and Hive, write their missing values.
MISSING_WORDS = frozenset(
    {"", "na", "n/a", "#n/a", "nan", "null", "none", "?", "<na>", "nat", r"\n"}
)

_KNOWN_POSITIVES = frozenset(positive for positive, _ in KNOWN_PAIRS)
_BOOLEANS = {"true": "1", "false": "0"}
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d{1,2})?")


class LabelError(InputError):
    """A label is missing or fits neither class. The caller adds where it stood."""


def class_name(label: object) -> str | None:
    """One spelling for each class, so that 1, 1.0, " 1" and True agree. None if it is missing."""
    if type(label) in (int, str, bool, float):
        return _class_name(str(label))
    label = single_label(label)
    if isinstance(label, bytes):
        return _class_name(label.decode(errors="replace"))
    if isinstance(label, str | Real | Decimal | Enum | np.bool_):
        return _class_name(plain_text(label) or "")
    if is_missing(label):
        return None
    raise LabelError(f"a label must be a number, text or a boolean, not a {type(label).__name__}")


def single_label(label: object) -> Any:
    """A label that can be a dict's key: the one element of a tensor or an array."""
    return single(label, "the label")


@lru_cache(maxsize=256)
def _class_name(spelling: str) -> str | None:
    text = spelling.strip().casefold()
    if text in MISSING_WORDS:
        return None
    if _NUMBER.fullmatch(text):
        exact = Context(prec=len(text) + 100)
        return f"{exact.add(exact.normalize(Decimal(text)), 0):f}"  # adding 0 turns -0 into 0
    return _BOOLEANS.get(text, text)


@dataclass(frozen=True, slots=True)
class Labels:
    """The two classes of a stream: those that were named, and those seen so far.

    It is immutable, so a caller adopts the result of `admit` only once a whole batch is accepted.
    """

    pos_label: str | None = None
    seen: frozenset[str] = frozenset()
    #: The labels whose rows are skipped. "" stands for every way to write a missing one.
    ignored: frozenset[str] = frozenset()

    @classmethod
    def named(
        cls, pos_label: object = None, neg_label: object = None, ignore_label: object = None
    ) -> "Labels":
        """Start from the user's settings. With both named, no class is learned from the data."""
        if pos_label is None and neg_label is None and ignore_label is None:
            return _UNNAMED
        ignored = frozenset(class_name(each) or "" for each in _one_or_several(ignore_label))
        positive, negative = class_name(pos_label), class_name(neg_label)
        for given, name in ((pos_label, positive), (neg_label, negative)):
            if given is not None and name is None:
                raise InputError(f"{given!r} means a missing label, so it cannot name a class")
            if name in ignored:
                raise InputError(f"the label {given!r} cannot be both a class and ignored")
        if negative is None:
            return cls(positive, ignored=ignored)
        if positive == negative:
            raise InputError(f"the positive and the negative label are both {pos_label!r}")
        return cls(positive, ignored=ignored).admit(neg_label)

    def is_ignored(self, label: object) -> bool:
        """Whether rows with this label are skipped."""
        return bool(self.ignored) and (class_name(label) or "") in self.ignored

    def admit(self, label: object) -> "Labels":
        """These labels after `label` has been seen. Raises LabelError if it fits neither class."""
        name = class_name(label)
        if name is None:
            raise LabelError(f"the label is missing ({label!r})")
        return self if name in self.seen else _with_class(self, name)

    def is_positive(self, label: object) -> bool:
        """Whether a label that was admitted is the positive class."""
        name = class_name(label)
        return name in _KNOWN_POSITIVES if self.pos_label is None else name == self.pos_label

    def merged(self, other: "Labels") -> "Labels":
        """The labels of two streams taken as one."""
        mine, theirs = self._positive(), other._positive()
        if mine and theirs and mine != theirs:
            raise InputError(f"cannot merge: the positive labels differ ({mine!r} and {theirs!r})")
        labels = Labels(self.pos_label or other.pos_label, ignored=self.ignored)
        try:
            for side in (self, other):
                for name in sorted(side.seen):
                    labels = labels.admit(name)
                    if labels.is_positive(name) != side.is_positive(name):
                        raise LabelError(f"{name!r} is the positive label on one side only")
        except LabelError as error:
            raise InputError(f"cannot merge: {error}") from None
        return labels

    def _positive(self) -> str | None:
        return self.pos_label or min(self.seen & _KNOWN_POSITIVES, default=None)


_UNNAMED = Labels()


@lru_cache(maxsize=256)
def _with_class(labels: Labels, name: str) -> Labels:
    pos_label, seen = labels.pos_label, labels.seen | {name}
    if len(seen) > 2:
        raise LabelError(
            f"the label {name!r} is a third class, after {_listed(labels.seen)}. "
            "To skip the rows of a label, name it with ignore_label (--ignore-label)"
        )
    if pos_label is not None:
        if len(seen - {pos_label}) > 1:
            raise LabelError(
                f"neither of the labels {_listed(seen)} is the positive, {pos_label!r}"
            )
    elif not any(seen <= set(pair) for pair in KNOWN_PAIRS):
        if _NUMBER.fullmatch(name) and "." in name:
            raise LabelError(f"the label {name} looks like a score: are labels and scores swapped?")
        raise LabelError(
            f"cannot tell which class is positive from {_listed(seen)}: "
            "name it with pos_label (--pos-label). For more than two classes, use "
            "MultiAccumulator (--classes)"
        )
    return replace(labels, seen=seen)


def _one_or_several(labels: Any) -> Iterable[object]:
    if isinstance(labels, list | tuple | set | frozenset | range) or np.ndim(labels) > 0:
        return list(labels)
    return () if labels is None else (labels,)


def _listed(names: Iterable[str]) -> str:
    return " and ".join(map(repr, sorted(names)))
