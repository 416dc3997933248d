"""MultiAccumulator against scikit-learn."""

import math
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.metrics import average_precision_score, roc_auc_score

from streampr import InputError, MultiAccumulator, StorageError

RANDOM = np.random.default_rng(0)
CLASSES, SCORES = np.arange(300) % 4, RANDOM.random((300, 4)).round(2)
MEMBERS = np.eye(4, dtype=int)[CLASSES]
WEIGHTS = RANDOM.choice([0.5, 1, 3], 300)


def assert_areas(many, members, scores, weights=None):
    for average in ("macro", "weighted", "micro", None):
        options = {"average": average, "sample_weight": weights}
        assert many.roc_auc(average) == pytest.approx(roc_auc_score(members, scores, **options))
        expected = average_precision_score(members, scores, **options)
        assert many.average_precision(average) == pytest.approx(expected)


@settings(max_examples=25)
@given(st.lists(st.integers(0, 300), max_size=5), st.booleans(), st.sampled_from([200, "1GB"]))
def test_batches_merges_pickles_and_spills_change_nothing(cuts, multilabel, memory):
    members = (SCORES + np.sin(np.arange(1200)).reshape(300, 4) > 0.7) if multilabel else MEMBERS
    halves = [MultiAccumulator(4, memory=memory) for _ in range(2)]
    for number, rows in enumerate(np.split(np.arange(300), sorted(cuts))):
        truth = members[rows] if multilabel else CLASSES[rows]
        halves[number % 2].update_many(truth, SCORES[rows], sample_weight=WEIGHTS[rows])
    halves[0].merge(pickle.loads(pickle.dumps(halves[1])))
    assert len(halves[0]) == 300
    assert_areas(halves[0], members, SCORES, WEIGHTS)


def test_named_classes_take_names_numbers_and_dicts_and_a_window_slides():
    names = ["cat", "dog", "fox", "owl"]
    many = MultiAccumulator(names, window=100)
    many.update_many(CLASSES[:230], SCORES[:230])
    many.update_many([names[place].upper() for place in CLASSES[230:290]], SCORES[230:290].tolist())
    for place, scores in zip(CLASSES[290:], SCORES[290:], strict=True):
        many.update(names[place], dict(reversed(list(zip(names, scores, strict=True)))))
    assert_areas(many, MEMBERS[200:], SCORES[200:])
    assert many.snapshot("fox").roc_auc() == many.snapshot(2).roc_auc() == many.roc_auc(None)[2]


def test_a_time_window_follows_the_rows_times():
    many = MultiAccumulator(4, window="100s")
    many.update_many(CLASSES, SCORES, time=np.arange(300))
    assert_areas(many, MEMBERS[200:], SCORES[200:])
    with pytest.raises(InputError, match="time is missing"):
        many.update(0, SCORES[0])


def test_an_ignored_label_skips_a_row_or_one_cell():
    many, cells = MultiAccumulator(4, ignore_label=-100), MultiAccumulator(4, ignore_label=-100)
    padded = np.where(np.arange(300)[:, None] < 50, math.nan, SCORES)
    many.update_many(np.where(np.arange(300) < 50, -100, CLASSES), padded)
    assert_areas(many, MEMBERS[50:], SCORES[50:])
    truth = MEMBERS.copy()
    truth[:50, 1] = -100
    cells.update_many(truth, SCORES)
    assert [len(cells.snapshot(place)) for place in range(4)] == [300, 250, 300, 300]
    assert cells.roc_auc(None)[1] == many.roc_auc(None)[1]


@pytest.mark.parametrize("truth", [CLASSES.reshape(3, 10, 10), CLASSES.reshape(3, 1, 10, 10), None])
def test_each_cell_of_a_segmentation_mask_is_a_row(truth):
    def as_images(table):
        return table.reshape(3, 10, 10, 4).transpose(0, 3, 1, 2)

    many, weights = MultiAccumulator(4), WEIGHTS.reshape(3, 10, 10)
    truth = as_images(MEMBERS) if truth is None else truth
    many.update_many(truth, as_images(SCORES), sample_weight=weights)
    assert_areas(many, MEMBERS, SCORES, WEIGHTS)


def test_counts_stand_for_repeated_rows():
    many, counts = MultiAccumulator(4), np.arange(300) % 3
    many.update_many(CLASSES, SCORES, counts=counts)
    assert len(many) == 300
    assert_areas(many, MEMBERS.repeat(counts, axis=0), SCORES.repeat(counts, axis=0))


@pytest.mark.parametrize("truth", [CLASSES, MEMBERS])
def test_a_row_with_a_count_of_0_may_hold_anything(truth):
    many, truth, scores = MultiAccumulator(4), truth.copy(), SCORES.copy()
    truth[:9], scores[:9] = 7, math.nan
    many.update_many(truth, scores, counts=(np.arange(300) >= 9).astype(int))
    assert_areas(many, MEMBERS[9:], SCORES[9:])


@pytest.mark.parametrize("merging", [False, True])
def test_the_budget_holds_when_every_batch_is_read_or_merged(merging, tmp_path):
    many = MultiAccumulator(4, memory="200kB", spill_dir=tmp_path / "absent")

    def feed():
        for _ in range(100):
            part = MultiAccumulator(4) if merging else many
            part.update_many(CLASSES, RANDOM.random((300, 4)))
            if merging:
                many.merge(part)
            many.roc_auc()

    with pytest.raises(StorageError, match="cannot spill"):
        feed()


def test_the_callers_arrays_are_not_kept_and_copies_are_independent():
    many, scores, weights = MultiAccumulator(4), SCORES.copy(), WEIGHTS.copy()
    many.update_many(CLASSES, scores, sample_weight=weights)
    scores[:] = weights[:] = 0
    other = many.copy()
    many.clear()
    assert (len(many), math.isnan(many.roc_auc())) == (0, True)
    assert_areas(other, MEMBERS, SCORES, WEIGHTS)


def test_float32_scores_keep_their_thresholds():
    many = MultiAccumulator(2)
    many.update_many([1, 0], np.float32([[0.3, 0.7], [0.8, 0.2]]))
    assert many.snapshot(1).at(0.7).tp == 1


@pytest.mark.parametrize(
    ("truth", "scores", "message"),
    [
        ([0, 4], SCORES[:2], r"y_true\[1\]: the label 4 is none of the classes \(0, 1, 2, 3\)"),
        ([0, None], SCORES[:2], r"y_true\[1\]: the label None is none"),
        ([[0, 1, 2, 0]], SCORES[:1], r"y_true\[0, 2\]: .* must be 0 or 1"),
        ([0], [[0.1, 0.2, math.nan, 0.3]], r"y_score\[0, 2\]"),
        ([0, 1], SCORES[:2, :3], "a column for each of the 4 classes"),
        ([0, 1, 2], SCORES[:2], r"y_true must have shape \(2,\)"),
    ],
)
def test_a_bad_batch_names_its_place_and_changes_nothing(truth, scores, message):
    many = MultiAccumulator(4)
    many.update_many(CLASSES, SCORES)
    with pytest.raises(InputError, match=message):
        many.update_many(truth, scores)
    assert_areas(many, MEMBERS, SCORES)


def test_other_classes_do_not_merge():
    with pytest.raises(InputError, match="classes differ"):
        MultiAccumulator(["a", "b"]).merge(MultiAccumulator(["b", "a"]))


@pytest.mark.parametrize("frame", [pl.DataFrame, pd.DataFrame, pa.table])
def test_columns_named_after_the_classes_are_read_by_name(frame):
    def table(values, names, order):
        return frame({names[place]: values[:, place] for place in order})

    many = MultiAccumulator(list("abcd"))
    many.update_many(table(MEMBERS, "abcd", [1, 0, 3, 2]), table(SCORES, "abcd", [2, 0, 3, 1]))
    assert_areas(many, MEMBERS, SCORES)
    many.clear()
    many.update_many(CLASSES, table(SCORES, "zyxw", range(4)))
    assert_areas(many, MEMBERS, SCORES)


def test_the_numbers_that_pandas_gives_its_columns_name_no_classes():
    many = MultiAccumulator([3, 2, 1, 0])
    many.update_many(3 - CLASSES, pd.DataFrame(SCORES))
    assert_areas(many, MEMBERS, SCORES)


def test_a_set_of_classes_is_refused_for_it_has_no_order():
    with pytest.raises(InputError, match="order of the score columns"):
        MultiAccumulator({"cat", "dog"})
