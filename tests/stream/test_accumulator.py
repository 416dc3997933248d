import doctest
import subprocess
import sys
import threading
import time
from collections import deque
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import average_precision_score, roc_auc_score

from streampr import Accumulator, InputError
from streampr.scores import run
from streampr.stream import accumulator as module
from tests import reference
from tests.reference import close, feed
from tests.tiny import tiny_sizes


def sample(rows, seed=0, positive_rate=0.1, decimals=None):
    rng = np.random.default_rng(seed)
    labels = rng.random(rows) < positive_rate
    scores = rng.normal(size=rows) + 1.5 * labels
    return labels, scores if decimals is None else scores.round(decimals)


@given(reference.tables, st.randoms(use_true_random=False), st.integers(1, 15))
def test_results_depend_on_neither_order_nor_batching(rows, random, batch):
    random.shuffle(rows)
    with tiny_sizes():
        accumulator = Accumulator()
        for start in range(0, len(rows), batch):
            feed(accumulator, rows[start : start + batch])
        reference.assert_matches(accumulator.snapshot(), rows)


@pytest.mark.parametrize("decimals", [None, 2, 5])
@pytest.mark.parametrize("weighted", [False, True])
def test_a_million_rows_agree_with_scikit_learn(decimals, weighted):
    labels, scores = sample(1_000_000, decimals=decimals)
    weights = np.random.default_rng(1).lognormal(size=len(labels)) if weighted else None
    accumulator = Accumulator()
    for part in (slice(700_000), slice(700_000, None)):
        weight = weights[part] if weighted else None
        accumulator.update_many(labels[part], scores[part], sample_weight=weight)
    auc = roc_auc_score(labels, scores, sample_weight=weights)
    ap = average_precision_score(labels, scores, sample_weight=weights)
    assert accumulator.roc_auc() == pytest.approx(auc, abs=1e-11)
    assert accumulator.average_precision() == pytest.approx(ap, abs=1e-11)


@pytest.mark.parametrize("window", [None, 700, 9_000])
@pytest.mark.parametrize("decimals", [None, 1])
def test_reading_after_every_event_agrees_with_scikit_learn(window, decimals):
    labels, scores = sample(20_000, decimals=decimals, positive_rate=0.5)
    accumulator = Accumulator(window=window)
    for end, row in enumerate(zip(labels.tolist(), scores.tolist(), strict=True), 1):
        accumulator.update(*row)
        auc = accumulator.roc_auc()
        ap = accumulator.average_precision() if end > 14_000 else None
        if end % 2_500 == 0:
            held = slice(max(0, end - (window or end)), end)
            assert auc == close(roc_auc_score(labels[held], scores[held]))
            assert ap in (None, close(average_precision_score(labels[held], scores[held])))


def test_a_read_sorts_only_the_new_rows(monkeypatch):
    accumulator = Accumulator()
    accumulator.update_many(*sample(100_000))
    accumulator.roc_auc()
    sorted_sizes, sort = [], run.sort_in_place
    monkeypatch.setattr(run, "sort_in_place", lambda a, *_: (sorted_sizes.append(len(a)), sort(a)))
    accumulator.update_many(*sample(500, seed=1))
    accumulator.snapshot().break_even()
    assert sum(sorted_sizes) == 500


@pytest.mark.parametrize(
    "column",
    [
        list,
        tuple,
        iter,
        np.array,
        pl.Series,
        pd.Series,
        lambda values, *_: np.array(values)[:, None],
    ],
)
@pytest.mark.parametrize("labels", [[1, 0, 1, 0], [True, False, True, False], list("PNpn")])
def test_columns_of_any_library(column, labels):
    accumulator = Accumulator()
    accumulator.update_many(
        column(labels), column([0.9, 0.6, 0.4, 0.1]), sample_weight=column([1, 2, 1, 2])
    )
    assert accumulator.roc_auc() == 0.75


@pytest.mark.parametrize(
    ("labels", "scores", "message"),
    [
        (pd.Series([1, None], dtype="Int64"), [1, 2], r"y_true\[1\].*missing"),
        (pd.Series([True, None], dtype="boolean"), [1, 2], r"y_true\[1\].*missing"),
        (pl.Series(["yes", None]), [1, 2], r"y_true\[1\].*missing"),
        ([1, 0], pl.Series([1, None]), r"y_score\[1\]"),
        ([1, 0], np.ma.array([1.0, 2.0], mask=[0, 1]), r"y_score\[1\] is masked"),
        ([1, 0], np.array([1, -(2**63) + 1]), r"y_score\[1\].*too large"),
        ([1, 0], deque([0.5, 2**53 + 1]), r"y_score\[1\].*too large"),
        ([1, 0], iter([0.5, 2**53 + 1]), r"y_score\[1\].*too large"),
        ([1, 0], np.array([1j, 2], np.complex64), r"y_score\[0\].*must be a number"),
        ([1, 0], np.array([2**60, 2**60 + 1], "datetime64[ns]"), r"y_score\[0\].*must be a number"),
        ([1, 0], np.ones((2, 2)), "positive class's column"),
        ([1, 0, 1], [1, 2], "y_true has 3 values, but y_score has 2"),
        (1, 0.5, "one value a row"),
    ],
)
def test_odd_columns_are_refused_by_name_and_place(labels, scores, message):
    with pytest.raises(InputError, match=message):
        Accumulator().update_many(labels, scores)


@pytest.mark.parametrize(
    "column",
    [
        pl.Series,
        pd.Series,
        lambda words: pl.Series(words, dtype=pl.Categorical),
        lambda words: pd.Series(words, dtype="category"),
        lambda words: pd.Series(words, dtype=object),
    ],
)
def test_long_text_columns_in_several_spellings(column):
    words, scores = ["Yes", "no", "yes ", "NO"] * 2_000, [0.9, 0.6, 0.4, 0.1] * 2_000
    accumulator = Accumulator()
    accumulator.update_many(column(words), scores)
    assert accumulator.roc_auc() == 0.75
    for last in (None, "maybe"):
        with pytest.raises(InputError, match=r"y_true\[7999\]"):
            accumulator.update_many(column([*words[:-1], last]), scores)


def test_scores_of_other_types_widen_exactly():
    accumulator = Accumulator()
    accumulator.update(np.True_, np.float32(0.1))
    accumulator.update(np.int8(0), Decimal("0.1"))
    accumulator.update("1.0", 2**60)
    assert accumulator.snapshot().curve()["threshold"].to_list() == [2**60, np.float32(0.1), 0.1]


def test_weights_whose_sum_overflows_are_refused_and_not_turned_into_zeros():
    accumulator = Accumulator()
    accumulator.update_many([1, 1, 0], [0.9, 0.1, 0.5], sample_weight=[1e308, 1e308, 1])
    with pytest.raises(InputError, match="scale them down"):
        accumulator.roc_auc()
    accumulator.remove_many([1, 1], [0.9, 0.1], sample_weight=1e308)
    accumulator.update(1, 0.9)
    assert accumulator.roc_auc() == 1


def test_rows_without_weight_have_an_empty_reliability_table():
    assert feed(Accumulator(), [(True, 0.5, 0.0)]).snapshot().reliability().is_empty()


def test_the_callers_arrays_are_neither_changed_nor_kept():
    labels, scores = np.array([True, True, False]), np.array([0.9, 0.1, 0.5])
    accumulators = [Accumulator(), Accumulator(window=5)]
    for accumulator in accumulators:
        accumulator.update_many(labels, scores)
    assert scores.tolist() == [0.9, 0.1, 0.5]
    labels[:], scores[:] = False, 0
    for accumulator in accumulators:
        accumulator.remove(True, 0.1)
        assert accumulator.roc_auc() == 1


@pytest.mark.parametrize("window", [None, 1_000_000])
def test_threads_lose_no_row_and_snapshots_are_whole(window):
    labels, scores = sample(60_000)
    accumulator, readings = Accumulator(window=window), []

    def write(part):
        for index, row in enumerate(zip(labels[part::3], scores[part::3], strict=True)):
            accumulator.update(*row)
            if index > 5_000 * part:
                readings.append(accumulator.roc_auc())

    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        writers = [threading.Thread(target=write, args=(part,)) for part in range(3)]
        for writer in writers:
            writer.start()
        while any(writer.is_alive() for writer in writers):
            snapshot = accumulator.snapshot()
            everything = snapshot.at(-np.inf)
            assert everything.tp + everything.fp == len(snapshot)
            time.sleep(0.02)
    finally:
        sys.setswitchinterval(interval)
    assert len(accumulator) == len(labels)
    assert readings[-10_000:] == pytest.approx([accumulator.roc_auc()] * 10_000, abs=0.01)
    assert accumulator.roc_auc() == close(roc_auc_score(labels, scores))


@pytest.mark.parametrize(
    ("mine", "theirs", "message"),
    [
        ({"window": 5}, {"window": 5}, "count windows"),
        ({"window": "1h"}, {"window": "2h"}, r"windows differ \(1h and 2h\)"),
        ({}, {"window": "1h"}, "windows differ"),
        ({"pos_label": 0}, {"pos_label": 1}, "positive labels differ"),
        ({"pos_label": 0}, {}, "positive labels differ"),
        ({}, {"max_scores": 9}, "max_scores differs"),
    ],
)
def test_a_merge_without_meaning_is_refused(mine, theirs, message):
    accumulators = [Accumulator(**mine), Accumulator(**theirs)]
    for accumulator in accumulators:
        accumulator.update_many([0, 1], [0.1, 0.2], time=0)
    with pytest.raises(InputError, match=message):
        accumulators[0].merge(accumulators[1])
    assert len(accumulators[0]) == 2


def test_merging_with_itself_doubles_the_rows():
    rows = [(True, 0.9, 1.0), (False, 0.5, 2.0), (True, 0.1, 1.0)]
    accumulator = feed(Accumulator(), rows)
    accumulator.merge(accumulator)
    reference.assert_matches(accumulator.snapshot(), rows * 2)


def test_reprs_give_the_figures_and_say_what_is_undefined():
    accumulator = Accumulator(window="90m")
    accumulator.update(1, 0.5, time=0)
    assert repr(accumulator) == (
        "<Accumulator(window=90m): rows 1, positives 1, ROC AUC undefined (no negatives), "
        "average precision 1.0000>"
    )
    assert "<th>average precision</th><td>1.0000</td>" in accumulator.snapshot()._repr_html_()


def test_the_docstring_examples_hold():
    failed, tried = doctest.testmod(module)
    assert (failed, tried > 40) == (0, True)


def test_the_per_event_path_loads_neither_polars_nor_altair():
    program = """
import sys, streampr
accumulator = streampr.Accumulator(window=10_000)
for index in range(40_000):
    accumulator.update(index % 3 == 0, index * 0.37 % 1)
    index < 100 and accumulator.roc_auc() + accumulator.average_precision()
accumulator.snapshot().best_threshold()
print(sorted({"polars", "altair"} & set(sys.modules)))
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "[]\n"


@pytest.mark.parametrize("options", [{}, {"window": 2_500}, {"memory": 500}, {"max_scores": 8}])
@pytest.mark.parametrize("weighted", [False, True])
def test_counted_rows_give_all_that_the_expanded_rows_do(options, weighted):
    labels, scores = sample(120, positive_rate=0.4, decimals=1)
    rng = np.random.default_rng(0)
    counts, weights = rng.integers(0, 90, 120), rng.choice([0.5, 3] if weighted else [1], 120)
    counted, expanded = Accumulator(**options), Accumulator(**options)
    for part in (slice(70), slice(70, 119), slice(119, None)):
        columns = labels[part], scores[part], weights[part]
        counted.update_many(*columns[:2], sample_weight=columns[2], counts=counts[part])
        columns = [column.repeat(counts[part]) for column in columns]
        expanded.update_many(*columns[:2], sample_weight=columns[2])
        assert counted.roc_auc() == pytest.approx(expanded.roc_auc())
    assert len(counted) == len(expanded)
    assert counted.snapshot().summary() == pytest.approx(expanded.snapshot().summary())


@pytest.mark.parametrize("window", [None, 10**13])
def test_counted_rows_are_never_expanded(window):
    accumulator = Accumulator(window=window)
    for _ in range(12):
        accumulator.update_many([1, 0, 1, 0], [2, 2, 1, 1], counts=np.array([4, 1, 1, 4]) * 10**11)
        assert accumulator.roc_auc() == close(0.8)
    accumulator.remove(1, 2)
    assert len(accumulator) == (window or 12 * 10**12) - 1
    with pytest.raises(InputError, match=r"2\*\*53"):
        accumulator.update_many([1], [0.5], counts=2**53 - 1)


def test_ignored_labels_are_skipped_and_take_no_place_in_a_window():
    accumulator = Accumulator(window=2, ignore_label=[-100, "void"])
    accumulator.update_many([1, -100], [0.9, np.nan])
    accumulator.update(0, 0.1)
    accumulator.update("void", None)
    accumulator.remove(-100, 0.5)
    assert (len(accumulator), accumulator.roc_auc()) == (2, 1)


def test_clear_forgets_rows_and_classes_and_leaves_snapshots_alone():
    accumulator = Accumulator(pos_label="cat", window=3)
    for label, score in (("cat", 0.9), ("dog", 0.1)):
        accumulator.update(label, score)
    snapshot = accumulator.snapshot()
    accumulator.update("dog", 0.3)
    accumulator.clear()
    for label, score in (("cat", 0.1), ("fox", 0.9)):
        accumulator.update(label, score)
    assert (snapshot.roc_auc(), accumulator.roc_auc(), accumulator.window) == (1, 0, 3)
    with pytest.raises(InputError, match="third class"):
        accumulator.update("dog", 0.5)


@pytest.mark.parametrize("score", [{0: 0.3, 1: 0.7}, {True: 0.7}, [0.7], np.array([[0.7]])])
def test_a_single_score_may_be_a_dict_of_probabilities_or_an_array_of_one(score):
    accumulator = Accumulator()
    accumulator.update(np.array([1]), score)
    assert accumulator.snapshot().score_range() == (0.7, 0.7)
    accumulator.remove(1, score)
    assert len(accumulator) == 0


@pytest.mark.parametrize(
    "row",
    [
        (1, np.nan),
        (1, "0.5"),
        (1, 2**53 + 1),
        (1, 10**400),
        (2, 0.5),
        ([1, 0], 0.5),
        (1, 0.5, -1),
        (1, 0.5, np.inf),
        (1, 0.5, "2"),
    ],
)
def test_a_bad_row_is_refused_even_after_good_ones(row):
    accumulator = Accumulator()
    for row_before in ((0, 0.5), (1, 0.5), (1, 7)):
        accumulator.update(*row_before)
    with pytest.raises(InputError):
        accumulator.update(*row)
    assert len(accumulator) == 3
