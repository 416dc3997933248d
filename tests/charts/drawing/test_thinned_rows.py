"""What is drawn stays within 0.002 of the whole curve, and a timeline keeps what matters."""

from itertools import pairwise

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.neighbors import KDTree

from streampr.charts.drawing.curves import curves_of
from streampr.charts.drawing.timeline import thin_periods
from tests.charts.contents import simulated, snapshot_of


def farthest(points, path):
    """The greatest distance, on either axis, from any of `points` to the line along `path`."""
    along = np.concatenate(([0], abs(np.diff(path, axis=0)).max(axis=1).cumsum()))
    places = np.union1d(along, np.arange(0, along[-1], 1e-4))
    dense = np.column_stack([np.interp(places, along, axis) for axis in path.T])
    return KDTree(dense, metric="chebyshev").query(points)[0].max()


def roc_path(rows):
    return rows.select("fpr", "recall").to_numpy()


def pr_path(rows):
    recall, precision = rows["recall"].to_numpy(), rows["precision"].to_numpy()
    return np.column_stack((recall.repeat(2)[:-1], precision.repeat(2)[1:]))


def assert_faithful(snapshot, prevalence=None):
    # Among twelve models each gets the fewest points.
    others = dict.fromkeys("bcdefghijkl", snapshot_of([], []))
    drawn = curves_of({"a": snapshot} | others, prevalence)[0].rows
    whole = snapshot.curve(prevalence=prevalence)
    assert len(drawn) < 1200
    assert drawn[1:].join(whole, on=whole.columns, how="anti").is_empty()
    assert farthest(roc_path(whole), roc_path(drawn)) <= 0.002
    assert farthest(whole.select("recall", "precision").to_numpy(), pr_path(drawn)) <= 0.002


@pytest.mark.parametrize(("rate", "gap"), [(0.5, 1), (0.001, 3), (0.999, 1), (0.1, 0), (0.1, -2)])
def test_large_curves_are_drawn_within_the_tolerance(rate, gap):
    assert_faithful(snapshot_of(*simulated(60_000, rate, gap)))


@settings(max_examples=20)
@given(
    rows=st.integers(200, 6000),
    seed=st.integers(0, 99),
    decimals=st.sampled_from([1, 2, 12]),
    weight_spread=st.sampled_from([0, 1, 4]),
    prevalence=st.sampled_from([None, 0.01]),
)
def test_ties_weights_and_prevalence_stay_within_the_tolerance(
    rows, seed, decimals, weight_spread, prevalence
):
    labels, scores = simulated(rows, seed=seed)
    weights = np.random.default_rng(seed).lognormal(0, weight_spread, rows)
    assert_faithful(snapshot_of(labels, scores.round(decimals), weights), prevalence)


def test_a_short_curve_keeps_every_threshold():
    snapshot = snapshot_of(*simulated(900))
    assert curves_of({"a": snapshot})[0].rows[1:].equals(snapshot.curve())


@pytest.mark.parametrize("empty_share", [0.001, 0.3, 0.9])
def test_thinned_periods_keep_the_extremes_and_never_bridge_a_gap(empty_share):
    random = np.random.default_rng(0)
    values = np.where(random.random(20_000) < empty_share, np.nan, random.random(20_000))
    periods = pl.DataFrame({"auc": values}).fill_nan(None).with_row_index()
    kept = thin_periods(periods, ["auc"], 200)
    assert 100 < len(kept) <= 200
    assert (kept["auc"].min(), kept["auc"].max()) == (np.nanmin(values), np.nanmax(values))
    assert kept["index"].gather([0, -1]).to_list() == [0, 19_999]
    for (start, left), (end, right) in pairwise(kept.rows()):
        if left is not None and right is not None:
            assert not np.isnan(values[start:end]).any()
