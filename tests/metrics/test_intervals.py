import json
import math

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn.metrics import average_precision_score

from scripts.interval_coverage import Population, coverage
from streampr import Accumulator
from streampr.common.tuning import TUNING
from streampr.figures.measuring import measure_groups
from streampr.figures.request import Request
from streampr.metrics.intervals import normal_deviate, t_quantile
from streampr.scores.groups import GroupStore, Unions
from streampr.values.rows import Rows

AREAS = ("roc_auc", "average_precision")
FREEDOM = np.array([5, 9.5, 30, 1e3, 1e9])
SCORES = st.sampled_from([-math.inf, 0.0, 1.0, math.inf]) | st.floats(-3, 3)
ROWS = st.tuples(st.booleans(), SCORES, st.sampled_from([0.0, 0.25, 1.0, 7.0]))


def snapshot(labels, scores, weights=None):
    accumulator = Accumulator()
    accumulator.update_many(labels, scores, sample_weight=weights)
    return accumulator.snapshot()


def sample(rows, *, weighted, seed=0):
    random = np.random.default_rng(seed)
    labels = random.random(rows) < 0.3
    scores = (random.normal(size=rows) + labels).round(1)
    return labels, scores, random.lognormal(size=rows) if weighted else np.ones(rows)


def kish(weights):
    return weights.sum() ** 2 / (weights**2).sum()


def delong_variance(labels, scores, weights):
    credit = (np.sign(scores[labels, None] - scores[~labels]) + 1) / 2
    sides = weights[labels], weights[~labels]
    placements = np.average(credit, 1, sides[1]), np.average(credit, 0, sides[0])
    return sum(
        np.cov(placement, aweights=side, ddof=0) / (kish(side) - 1)
        for placement, side in zip(placements, sides, strict=True)
    )


def influence_variance(labels, scores, weights, prevalence):
    """From how scikit-learn's AP answers a nudge to the weight of each row in turn."""

    def precision(weights):
        if prevalence is not None:
            odds = weights[labels].sum() / weights[~labels].sum() * (1 - prevalence) / prevalence
            weights = np.where(labels, weights, weights * odds)
        return average_precision_score(labels, scores, sample_weight=weights)

    nudges = np.eye(len(labels)) * 1e-6
    slopes = np.array([precision(weights + nudge) - precision(weights - nudge) for nudge in nudges])
    return sum(
        np.average((slopes[side] / 2e-6 * weights[side].sum()) ** 2, weights=weights[side])
        / kish(weights[side])
        for side in (labels, ~labels)
    )


@pytest.fixture(params=["one range", "many ranges"])
def _cut(request, monkeypatch):
    if request.param == "many ranges":
        monkeypatch.setattr(TUNING, "range_entries", 4)
        monkeypatch.setattr(TUNING, "fence_stride", 2)


@pytest.mark.usefixtures("_cut")
@pytest.mark.parametrize("weighted", [False, True])
def test_the_auc_error_is_delongs(weighted):
    rows = sample(300, weighted=weighted)
    error = snapshot(*rows).roc_auc_interval().standard_error
    assert error**2 == pytest.approx(delong_variance(*rows), rel=1e-10)


@pytest.mark.usefixtures("_cut")
@pytest.mark.parametrize(("weighted", "prevalence"), [(False, None), (True, None), (True, 0.02)])
def test_the_ap_error_follows_from_the_influence_of_each_row(weighted, prevalence):
    rows = sample(40, weighted=weighted)
    error = snapshot(*rows).average_precision_interval(prevalence=prevalence).standard_error
    assert error**2 == pytest.approx(influence_variance(*rows, prevalence), rel=1e-6)


def test_delong_variances_are_those_that_proc_publishes(shared_data):
    table = pl.read_csv(shared_data / "asah.csv")
    values = json.loads((shared_data / "published.json").read_text())["asah.csv"]["values"]
    values = [v for v in values if v["metric"].startswith(("delong_variance", "delong_ci95"))]
    assert len(values) == 5
    for value in values:
        snap = snapshot(table["outcome"] == "Poor", table[value["score"]])
        error = snap.roc_auc_interval().standard_error
        ours = {
            "delong_variance": error**2,
            "delong_ci95_low": snap.roc_auc() - 1.959963984540054 * error,
            "delong_ci95_high": snap.roc_auc() + 1.959963984540054 * error,
        }
        assert ours[value["metric"]] == pytest.approx(float(value["published"]), abs=1e-13)


@given(st.lists(ROWS, min_size=1, max_size=12), st.sampled_from([None, 0.01]))
def test_an_interval_surrounds_its_value_within_zero_and_one(rows, prevalence):
    snap = snapshot(*zip(*rows, strict=True))
    narrow, wide = (snap.summary(level=level, prevalence=prevalence) for level in (0.8, 0.99))
    for name in AREAS:
        low, high = f"{name}_low", f"{name}_high"
        if math.isnan(narrow[name]):
            assert np.isnan([narrow[low], narrow[high], narrow[f"{name}_standard_error"]]).all()
        else:
            ends = [0, wide[low], narrow[low], narrow[name], narrow[high], wide[high], 1]
            assert ends == sorted(ends)
            assert narrow[low] < narrow[high]


@pytest.mark.parametrize("scale", [1e-200, 3.0, 1e200])
@pytest.mark.parametrize("weighted", [False, True])
def test_scaling_all_weights_changes_no_interval(weighted, scale):
    labels, scores, weights = sample(200, weighted=weighted)
    plain, scaled = (snapshot(labels, scores, weights * factor) for factor in (1.0, scale))
    for prevalence in (None, 0.1):
        expected, found = (snap.summary(prevalence=prevalence) for snap in (plain, scaled))
        for name in expected.keys() - {"positive_weight", "negative_weight"}:
            assert found[name] == pytest.approx(expected[name], rel=1e-9), name


@pytest.mark.parametrize("prevalence", [None, 0.05])
@pytest.mark.parametrize("scale", [None, 1.0, 1e200])
def test_groups_in_a_block_get_the_intervals_of_their_own_snapshots(scale, prevalence, monkeypatch):
    labels, scores, weights = sample(400, weighted=True)
    rows = Rows(labels, scores, scale and weights * np.where(scores < 0, 9, 1) * scale)
    codes = np.random.default_rng(1).geometric(0.25, len(rows)) - 1
    store = GroupStore()
    for positive, entries in zip((True, False), rows.by_class(), strict=True):
        store.add(positive, entries, codes[labels == positive])
    together = measure_groups(store, Unions.of_each(store.groups), Request(prevalence=prevalence))
    monkeypatch.setattr(TUNING, "range_entries", 4)
    monkeypatch.setattr(TUNING, "fence_stride", 2)
    for code in range(store.groups):
        group = rows[codes == code]
        alone = snapshot(group.positive, group.scores, group.weights).summary(prevalence=prevalence)
        found = {name: column[code] for name, column in together.items() if name in alone}
        assert found == pytest.approx(alone, rel=1e-6, abs=1e-7, nan_ok=True)


def test_a_perfect_sample_earns_trust_only_as_it_grows():
    perfect = [snapshot([0] * n + [1] * n, range(2 * n)) for n in (1, 3, 10, 1000)]
    for interval_of in ("roc_auc_interval", "average_precision_interval"):
        intervals = [getattr(snap, interval_of)() for snap in perfect]
        assert {interval.high for interval in intervals} == {1.0}
        one, three, ten, thousand = (interval.low for interval in intervals)
        assert one < 0.05 < three < 0.5 < ten < 0.9 < 0.99 < thousand < 1


def test_one_positive_says_next_to_nothing():
    interval = snapshot(np.arange(1000) == 800, np.arange(1000)).roc_auc_interval()
    assert interval.low < 0.05
    assert interval.high > 0.95
    assert math.isnan(interval.standard_error)


def test_one_error_of_next_to_no_weight_does_not_blow_up_the_interval():
    labels, weights = np.arange(2000) >= 1000, np.ones(2000)
    labels[0], weights[0] = True, 1e-6
    assert snapshot(labels, np.arange(2000), weights).roc_auc_interval().low > 0.99


@pytest.mark.parametrize("name", AREAS)
def test_a_large_sample_gets_the_textbook_width(name):
    interval = getattr(snapshot(*sample(100_000, weighted=False)), f"{name}_interval")()
    assert interval.high - interval.low == pytest.approx(3.92 * interval.standard_error, rel=0.03)


@pytest.mark.parametrize(("auc", "rate", "spread"), [(0.8, 0.1, 1), (0.95, 0.5, 2), (0.99, 0.5, 2)])
def test_95_percent_intervals_cover_the_truth_with_fifty_positives(auc, rate, spread):
    for measured in coverage(Population(auc, rate, 50, spread), samples=2000):
        assert 0.92 <= measured.covered <= 0.98


@pytest.mark.parametrize("weights", ["lognormal", "by score", "sampled negatives"])
def test_weighted_intervals_cover_the_truth_without_growing_wide(weights):
    for measured in coverage(Population(0.9, 0.5, 1000, weights=weights), samples=300):
        assert measured.covered >= 0.92
        assert measured.width < 1.5


@pytest.mark.parametrize(("tail", "tolerance"), [(0.025, 0.003), (0.005, 0.01), (1e-6, 0.1)])
def test_t_quantiles_are_close_to_the_exact_ones_and_can_be_undone(tail, tolerance):
    t = t_quantile(stats.norm.isf(tail), FREEDOM)
    assert t == pytest.approx(stats.t.isf(tail, FREEDOM), rel=tolerance)
    assert normal_deviate(t, FREEDOM) == pytest.approx(stats.norm.isf(tail))


def test_few_degrees_of_freedom_err_on_the_wide_side():
    freedom = np.array([1, 2, 3, 4])
    assert (t_quantile(stats.norm.isf(0.025), freedom) > stats.t.isf(0.025, freedom)).all()
