"""Small inputs on which evaluators are known to go wrong, with their answers as fractions."""

import math

import numpy as np
import pytest

import streampr
from tests.reference import close

NAN, INF = math.nan, math.inf

# labels, scores, options, then ROC AUC, average precision and break-even
ANSWERS = {
    "ties": ([1, 1, 0, 0, 0], [0.7, 0.4, 0.4, 0.4, 0.1], {}, 5 / 6, 3 / 4, 2 / 3),
    "ties far apart": ([1, 0, 1, 0], [0.3, 0.8, 0.6, 0.3], {}, 3 / 8, 1 / 2, 1 / 2),
    "a tie on top": ([1, 0, 1, 0, 0], [0.9, 0.9, 0.5, 0.2, 0.2], {}, 3 / 4, 7 / 12, 1 / 2),
    "a constant": ([1] + [0] * 9, [0.2] * 10, {}, 1 / 2, 1 / 10, 1 / 10),
    "adjacent": ([0, 1, 0, 1], [1e-300, 2e-300, 1, math.nextafter(1, 2)], {}, 3 / 4, 5 / 6, 1 / 2),
    "signed zeros": ([1, 0], [0.0, -0.0], {}, 1 / 2, 1 / 2, 1 / 2),
    "logits": ([0, 0, 1, 1], [-2, 0.9, 1.5, 2], {}, 1, 1, 1),
    "points": ([0, 1, 0, 1], [510, 640, 700, 720], {}, 3 / 4, 5 / 6, 1 / 2),
    "infinities": ([1, 0, 1, 0], [INF, INF, 0, -INF], {}, 5 / 8, 7 / 12, 1 / 2),
    "upside down": ([1, 1, 0, 0], [0.1, 0.2, 0.8, 0.9], {}, 0, 5 / 12, 0),
    "no negatives": ([1, 1, 1], [0.2, 0.5, 0.9], {}, NAN, 1, 1),
    "no positives": ([0, 0, 0], [0.2, 0.5, 0.9], {}, NAN, NAN, NAN),
    "no rows": ([], [], {}, NAN, NAN, NAN),
    "minus one": ([-1, 1, -1, 1], [0.1, 0.2, 0.3, 0.4], {}, 3 / 4, 5 / 6, 1 / 2),
    "a positive that sorts first": (
        ["fail", "pass", "fail", "pass"], [0.9, 0.6, 0.4, 0.1], {"pos_label": "fail"},
        3 / 4, 5 / 6, 1 / 2,
    ),
    "no weight on top": (
        [0, 1, 0, 1], [0.9, 0.7, 0.5, 0.3], {"weights": [0, 1, 1, 1]}, 1 / 2, 5 / 6, 1 / 2,
    ),
    "weights that float32 cannot add": (
        [1, 1, 0], [0.9, 0.1, 0.5], {"weights": np.array([2**24, 1, 1], np.float32)},
        2**24 / (2**24 + 1), 1 - 1 / (2**24 + 1) / (2**24 + 2), 2**24 / (2**24 + 1),
    ),
}  # fmt: skip

REFUSALS = {
    "a negative weight": ([1, 1, 0], [0.9, 0.1, 0.5], [2, -1, 1], r"sample_weight\[1\].*-1"),
    "an infinite weight": ([1, 0], [0.9, 0.1], [1, INF], r"sample_weight\[1\].*inf"),
    "a NaN score": ([1, 0], [NAN, 0.5], None, r"y_score\[0\].*nan"),
    "a missing score": ([1, 0], [0.5, None], None, r"y_score\[1\].*None"),
    "text for a score": ([1, 0], [0.5, "high"], None, r"y_score\[1\].*'high'"),
    "an inexact integer": ([1, 0], [0.5, 2**53 + 1], None, r"y_score\[1\].*9007199254740993"),
    "a missing label": ([1, None, 0], [0.9, 0.5, 0.1], None, r"y_true\[1\].*missing"),
    "a NaN label": ([1, NAN, 0], [0.9, 0.5, 0.1], None, r"y_true\[1\].*missing"),
    "labels 1 and 2": ([1, 2], [0.9, 0.1], None, r"y_true\[1\].*'1' and '2'.*pos_label"),
    "three classes": ([1, 0, -1], [0.9, 0.5, 0.1], None, r"y_true\[2\].*'-1'.*third"),
    "swapped": ([0.9, 0.1], [1, 0], None, r"y_true\[0\].*swapped"),
}


def as_batch(accumulator, labels, scores, weights):
    accumulator.update_many(labels, scores, sample_weight=weights)


def backwards(accumulator, labels, scores, weights):
    as_batch(accumulator, labels[::-1], scores[::-1], None if weights is None else weights[::-1])


def one_at_a_time(accumulator, labels, scores, weights):
    for index, (label, score) in enumerate(zip(labels, scores, strict=True)):
        accumulator.update(label, score, sample_weight=1 if weights is None else weights[index])
        accumulator.roc_auc()


@pytest.mark.parametrize("send", [as_batch, backwards, one_at_a_time])
@pytest.mark.parametrize("name", ANSWERS)
def test_known_answer(name, send):
    labels, scores, options, auc, ap, break_even = ANSWERS[name]
    accumulator = streampr.Accumulator(pos_label=options.get("pos_label"))
    send(accumulator, labels, scores, options.get("weights"))
    assert accumulator.roc_auc() == close(auc)
    assert accumulator.average_precision() == close(ap)
    assert accumulator.snapshot().break_even().value == close(break_even)


def test_more_pairs_than_32_bits_hold():
    accumulator = streampr.Accumulator()
    accumulator.update_many([1, 1, 0, 0] * 50_000, [0.8, 0.4, 0.6, 0.2] * 50_000)
    assert (accumulator.roc_auc(), accumulator.average_precision()) == (0.75, close(5 / 6))
    assert accumulator.snapshot().break_even().value == 0.5


@pytest.mark.parametrize("name", REFUSALS)
def test_a_refused_batch_names_the_value_and_leaves_no_trace(name):
    *columns, message = REFUSALS[name]
    accumulator = streampr.Accumulator()
    with pytest.raises(ValueError, match=message):
        as_batch(accumulator, *columns)
    assert len(accumulator) == 0
    accumulator.update_many(["yes", "no"], [2, 1])  # no class was learned either
    assert accumulator.roc_auc() == 1


@pytest.mark.parametrize("name", REFUSALS)
def test_single_rows_are_refused_too(name):
    with pytest.raises(streampr.InputError):
        one_at_a_time(streampr.Accumulator(), *REFUSALS[name][:3])
