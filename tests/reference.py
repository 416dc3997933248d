"""The metrics by their plain definitions, in fractions. A row is (positive, score, weight)."""

import math
from fractions import Fraction

import pytest
from hypothesis import strategies as st

# Few values make ties common. The rest are the floats that go wrong.
scores = st.one_of(
    st.sampled_from([0.1, 0.2, 0.5, 0.9]),
    st.sampled_from([0.0, -0.0, 1.0, 1.0000000000000002, 5e-324, -3.0, math.inf, -math.inf]),
    st.floats(allow_nan=False),
)
weights = st.sampled_from([1.0, 1.0, 0.0, 0.1, 2.0, 3.5, 1e-3, 1e3])
plain_rows = st.tuples(st.booleans(), scores, st.just(1.0))
weighted_rows = st.tuples(st.booleans(), scores, weights)
tables = st.lists(plain_rows, max_size=40) | st.lists(weighted_rows, max_size=40)


def counts(rows, threshold):
    """TP, FP, TN and FN of flagging score >= threshold."""

    def weight(positive, flagged):
        return sum(Fraction(w) for y, s, w in rows if y == positive and (s >= threshold) == flagged)

    return weight(True, True), weight(False, True), weight(False, False), weight(True, False)


def curve(rows):
    thresholds = sorted({score for _, score, weight in rows if weight}, reverse=True)
    return [(threshold, *counts(rows, threshold)) for threshold in thresholds]


def roc_auc(rows):
    pairs = [
        (Fraction(weight) * Fraction(other_weight), Fraction((s > other) + (s >= other), 2))
        for y, s, weight in rows
        for other_y, other, other_weight in rows
        if y and not other_y
    ]
    total = sum(weight for weight, _ in pairs)
    return sum(weight * credit for weight, credit in pairs) / total if total else math.nan


def average_precision(rows):
    area = before = 0
    for _, tp, fp, _, _ in curve(rows):
        area += (tp - before) * tp / (tp + fp)
        before = tp
    return area / before if before else math.nan


def break_even(rows):
    """The value, and the score at the cut."""
    positives = sum(Fraction(weight) for y, _, weight in rows if y)
    tp_before = flagged_before = 0
    for threshold, tp, fp, _, _ in curve(rows) if positives else ():
        if tp + fp >= positives:
            share = (positives - flagged_before) / (tp + fp - flagged_before)
            return (tp_before + share * (tp - tp_before)) / positives, threshold
        tp_before, flagged_before = tp, tp + fp
    return math.nan, math.nan


def close(expected, rows=()):
    """Equal to 1e-12, or to 1e-9 if any of the rows is weighted."""
    tolerance = 1e-9 if any(row[2] != 1 for row in rows) else 1e-12
    return pytest.approx(float(expected), rel=tolerance, abs=tolerance, nan_ok=True)


def feed(accumulator, rows):
    """Add rows as one batch, and return the accumulator."""
    labels, scores, weights = ([row[column] for row in rows] for column in range(3))
    accumulator.update_many(labels, scores, sample_weight=weights)
    return accumulator


def assert_matches(snapshot, rows):
    """The snapshot's size, areas, break-even value and whole curve are those of the rows."""
    assert len(snapshot) == len(rows)
    assert snapshot.positives == sum(row[0] for row in rows)
    assert snapshot.roc_auc() == close(roc_auc(rows), rows)
    assert snapshot.average_precision() == close(average_precision(rows), rows)
    assert snapshot.break_even().value == close(break_even(rows)[0], rows)
    expected = curve(rows)
    actual = snapshot.curve().select("threshold", "tp", "fp", "tn", "fn").rows()
    assert [point[0] for point in actual] == [point[0] for point in expected]
    for point, exact in zip(actual, expected, strict=True):
        assert list(point[1:]) == [close(count, rows) for count in exact[1:]]
