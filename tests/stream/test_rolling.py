import math
import tracemalloc

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import roc_auc_score

from streampr import InputError, rolling_roc_auc
from streampr.common.tuning import TUNING

AWKWARD = [-math.inf, -0.0, 0.0, 5e-324, 0.5, math.nextafter(0.5, 1), math.inf]
ROWS = st.lists(
    st.tuples(st.booleans(), st.sampled_from(AWKWARD) | st.floats(allow_nan=False)), max_size=40
)


def auc_by_pairs(rows):
    credits = [(p > n) + (p == n) / 2 for y, p in rows if y for other, n in rows if not other]
    return sum(credits) / len(credits) if credits else math.nan


@pytest.mark.parametrize(
    "sizes",
    [
        {},
        {"pairwise_rows": 0, "rolling_part_rows": 7},
        {"pairwise_rows": 4, "rolling_rows": 3, "rolling_windows": 0},
    ],
    ids=["pairwise", "wavelet", "blocks"],
)
@given(rows=ROWS, window=st.none() | st.integers(1, 45))
def test_every_value_equals_a_count_of_the_pairs_in_its_window(sizes, rows, window):
    with pytest.MonkeyPatch.context() as patch:
        for name, size in sizes.items():
            patch.setattr(TUNING, name, size)
        values = rolling_roc_auc([y for y, _ in rows], [s for _, s in rows], window=window)
    held = [rows[: end + 1][-(window or len(rows)) :] for end in range(len(rows))]
    np.testing.assert_array_equal(values, list(map(auc_by_pairs, held)))


@pytest.mark.parametrize(
    ("rate", "decimals", "window"), [(0.1, 15, 700), (0.5, 1, 3000), (0.97, 3, None)]
)
def test_long_sequences_agree_with_scikit_learn(rate, decimals, window):
    random = np.random.default_rng(0)
    labels = random.random(70_000) < rate
    scores = (random.normal(size=len(labels)) + labels).round(decimals)
    values = rolling_roc_auc(labels, scores, window=window)
    for end in (699, 8192, 8193, 30_001, 70_000):
        held = slice(max(0, end - (window or end)), end)
        expected = roc_auc_score(labels[held], scores[held])
        assert values[end - 1] == pytest.approx(expected, abs=1e-12)


def test_memory_is_a_few_columns_however_long_the_sequence():
    random = np.random.default_rng(0)
    labels, scores = random.random(300_000) < 0.3, random.random(300_000)
    tracemalloc.start()
    rolling_roc_auc(labels, scores, window=1000)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 10 * scores.nbytes


def test_labels_are_read_as_everywhere_else():
    labels, scores = pl.Series(["spam", "ham", "spam"]), pl.Series([0.9, 0.6, 0.4])
    assert rolling_roc_auc(labels, scores, window=10**30, pos_label="spam")[-1] == 0.5
    with pytest.raises(InputError, match="pos_label"):
        rolling_roc_auc(labels, scores, window=2)


@pytest.mark.parametrize(
    ("scores", "window", "message"),
    [
        ([0.1, math.nan], 2, r"y_score\[1\]"),
        ([0.1], 2, "y_score has 1"),
        ([0.1, 0.2], 0, "1 row or more"),
        ([0.1, 0.2], "1h", "number of rows"),
    ],
)
def test_bad_input_is_named(scores, window, message):
    with pytest.raises(InputError, match=message):
        rolling_roc_auc([0, 1], scores, window=window)
