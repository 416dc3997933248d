"""The refusal of columns whose names mislead: a predicted label, or a confidence for a score.

Hugging Face pipelines, PyCaret and Weka write the predicted class, often as `label`, and their
confidence in that class as the score. Other columns, the witnesses, show whether a source does.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field

import polars as pl

from streampr.common.errors import InputError
from streampr.common.text import quoted
from streampr.sources.options import Columns
from streampr.sources.rows import RawRows
from streampr.sources.vocabulary import is_predicted_name, is_truth_name, name_words
from streampr.values.columns.categories import as_text, label_name
from streampr.values.columns.lists import read_scores
from streampr.values.labels import KNOWN_PAIRS

# Any table may have features with these values, so sharing them with the label proves little.
_COMMON_VALUES = {"0", "1", "-1", "2", "yes", "no", "y", "n", "t", "f"}
_VERDICT_WORDS = {"status", "outcome", "verdict", "decision", "result"}
_NEGATIVE_WORDS = {"legit", "legitimate", "genuine", "benign", "ham", "ok", "good", "negative"}
_MOST_VERDICTS = 5
_FIRST_ROWS = 20_000


@dataclass
class _Witness:
    """What the rows so far show of one column: its classes, and how they go with the label's."""

    #: The lowest and the highest score beside each value.
    spans: dict[str, tuple[float, float]] = field(default_factory=dict)
    #: The number of rows for each value and label.
    pairs: dict[tuple[str, str], int] = field(default_factory=dict)

    def add(self, values: pl.Series, labels: pl.Series, scores: pl.Series) -> None:
        frame = pl.DataFrame({"value": values, "label": labels, "score": scores})
        extremes = pl.col("score").min().alias("low"), pl.col("score").max().alias("high")
        table = frame.drop_nulls("score").group_by("value", "label").agg(pl.len(), *extremes)
        for value, label, rows, low, high in table.iter_rows():
            if len(self.spans) > 2:
                return
            if (value := label_name(value)) is not None:
                before = self.spans.get(value, (low, high))
                self.spans[value] = min(low, before[0]), max(high, before[1])
                if (label := label_name(label)) is not None:
                    self.pairs[value, label] = self.pairs.get((value, label), 0) + rows

    @property
    def follows_from_score(self) -> bool:
        """Whether one threshold on the score would give this column."""
        spans = sorted(self.spans.values())
        return len(spans) < 2 or (len(spans) == 2 and spans[0][1] <= spans[1][0])

    @property
    def is_confident(self) -> bool:
        """Whether each score is one that the likelier of two classes could have."""
        return all(0.5 <= low <= high <= 1 for low, high in self.spans.values())

    @property
    def repeats_label(self) -> bool:
        """Whether the column and the label split the rows alike, in whatever words."""
        sides = [len(set(side)) for side in zip(*self.pairs, strict=True)]
        return all(size == len(self.pairs) for size in sides)

    def goes_with_label(self) -> bool:
        """Whether the column agrees with the label more often than chance would have it."""
        one, other = sorted(self.spans)
        a, b, c, d = (self.pairs.get((x, y), 0) for x in (one, other) for y in (one, other))
        spread = math.sqrt((a + b) * (c + d) * (a + c) * (b + d))
        correlation = (a * d - b * c) / spread if spread else 0
        return correlation >= min(0.3, max(0.2, 3 / math.sqrt(a + b + c + d or 1)))


def needed_witnesses(columns: Columns, chunks: Iterable[RawRows]) -> tuple[str, ...]:
    """The witnesses that are worth reading, given the labels and scores of the first rows."""
    if not columns.scored:
        return columns.witnesses or ()
    rows = next((each for each in chunks if each.frame.height), None)
    if rows is None:
        return ()
    label, (labels, scores) = _Witness(), _labels_and_scores(columns, rows, _FIRST_ROWS)
    label.add(labels, labels, scores)
    return tuple(name for name in columns.witnesses or () if _matters(name, columns, label, scores))


def refuse_doubtful(
    columns: Columns, chunks: Iterable[RawRows], pos_label: str | None = None
) -> None:
    """Refuse a source whose label may be a prediction, or whose score is a confidence.

    It stops taking chunks once the rows have cleared every doubt.
    """
    if not columns.scored:
        _refuse_unnamed_label(columns, chunks, pos_label)
        return
    label, where = _Witness(), ""
    witnesses = {name: _Witness() for name in columns.witnesses or ()}
    for rows in (each for each in chunks if each.frame.height):
        where = where or rows.match.where
        labels, scores = _labels_and_scores(columns, rows, rows.frame.height)
        label.add(labels, labels, scores)
        for name, witness in list(witnesses.items()):
            column = rows.column(name)
            matters = _matters(name, columns, label, scores) and _may_be_classes(column)
            if matters:
                witness.add(as_text(column), labels, scores)
            if not matters or len(witness.spans) > 2:
                del witnesses[name]
        if not witnesses:
            return
    of_two = {name: each for name, each in witnesses.items() if len(each.spans) == 2}
    for name, witness in of_two.items():
        if (
            columns.label_in_doubt
            and name not in columns.by
            and _may_be_truth(name, witness, label)
        ):
            raise InputError(
                f"{where}: {quoted(columns.label)} may hold the predicted class, and "
                f"{quoted(name)} the truth: name the column of true classes with --label"
            )
    for name, witness in of_two.items():
        is_class = is_predicted_name(name) or _has_own_words(witness, label)
        is_evident = is_class and witness.is_confident and not witness.follows_from_score
        if is_evident and columns.predicted is None:
            raise InputError(
                f"{where}: {quoted(columns.scores[0])} is from 0.5 to 1 for both classes of "
                f"{quoted(name)}, so it looks like the confidence in a predicted class. If it is, "
                f"pass --predicted {quoted(name)}; if not, --predicted none"
            )


def _refuse_unnamed_label(
    columns: Columns, chunks: Iterable[RawRows], pos_label: str | None
) -> None:
    """A source of labels without a label column lists the positives, unless a column says no."""
    found = {name: set[str | None]() for name in columns.witnesses or ()}
    for rows in chunks:
        for name, values in list(found.items()):
            if is_few := _may_be_classes(column := rows.column(name)):
                values |= set(map(label_name, as_text(column).unique().head(10))) - {None}
            if not is_few or len(values) > _MOST_VERDICTS:
                del found[name]
            elif len(values) > 1 and _are_verdicts(name, values, pos_label):
                raise InputError(
                    f"{rows.match.where}: no column has a usual name for the label, but "
                    f"{quoted(name)} holds {' and '.join(sorted(map(quoted, values)))}: name it "
                    "with --label, or pass --label none if every row is a positive"
                )
        if not found:
            return


def _are_verdicts(name: str, values: set[str | None], pos_label: str | None) -> bool:
    """Whether a column of a few values seems to tell the positives from other rows."""
    if pos_label in values or values & _NEGATIVE_WORDS or name_words(name) & _VERDICT_WORDS:
        return True
    return len(values) <= 3 and any(map(values.issuperset, KNOWN_PAIRS))


def _labels_and_scores(columns: Columns, rows: RawRows, size: int) -> tuple[pl.Series, pl.Series]:
    model = columns.scores[0]
    column = rows.column(model).head(size)
    scores, _ = read_scores(column, rows.decimal, rows.match.elements.get(model), 1)
    labels = column.clear(len(column)) if columns.label is None else rows.column(columns.label)
    return as_text(labels.head(size)), pl.Series(scores).fill_nan(None)


def _matters(name: str, columns: Columns, label: _Witness, scores: pl.Series) -> bool:
    """Whether a witness could still show anything, given the label so far and the last scores."""
    may_be_predicted = label.follows_from_score or label.is_confident
    if columns.label_in_doubt and (may_be_predicted or is_truth_name(name)):
        return True
    return scores.is_between(0.5, 1).all()


def _may_be_classes(column: pl.Series) -> bool:
    """A glance that spares spelling a whole column of ids or texts."""
    return not column.dtype.is_nested() and as_text(column.head(100)).n_unique() < 10


def _may_be_truth(name: str, witness: _Witness, label: _Witness) -> bool:
    if witness.repeats_label or is_predicted_name(name):
        return False
    same_classes = witness.spans.keys() >= label.spans.keys()
    if not (label.follows_from_score or label.is_confident):
        return same_classes and is_truth_name(name)
    if is_truth_name(name) or _has_own_words(witness, label):
        return True
    return same_classes and witness.goes_with_label()


def _has_own_words(witness: _Witness, label: _Witness) -> bool:
    """Whether a column has the label's classes, and those are not what any feature could hold."""
    return witness.spans.keys() == label.spans.keys() and not label.spans.keys() <= _COMMON_VALUES
