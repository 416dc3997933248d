"""Each question to a snapshot, over one range and over many, against an independent answer."""

import math
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from scipy.stats import ks_2samp
from sklearn import calibration, metrics

from streampr import Accumulator, InputError
from tests import reference
from tests.reference import close, feed
from tests.tiny import tiny_sizes


@pytest.fixture(autouse=True, scope="module")
def _many_ranges():
    with tiny_sizes():
        yield


@pytest.fixture(params=[False, True], ids=["plain", "weighted"])
def sample(request):
    rng = np.random.default_rng(3)
    labels = rng.random(300) < 0.3
    scores = (1 / (1 + np.exp(-rng.normal(size=300) - 2 * labels + 1))).round(2)
    weights = rng.lognormal(size=300) if request.param else None
    accumulator = Accumulator()
    accumulator.update_many(labels, scores, sample_weight=weights)
    return accumulator.snapshot(), labels, scores, weights


def snapshot_of(rows):
    return feed(Accumulator(), rows).snapshot()


@given(reference.tables, reference.scores)
def test_at_counts_the_rows_flagged(rows, threshold):
    point = snapshot_of(rows).at(threshold)
    tp, fp, tn, fn = reference.counts(rows, threshold)
    assert [point.tp, point.fp, point.tn, point.fn] == [close(n, rows) for n in (tp, fp, tn, fn)]
    assert point.precision == close(tp / (tp + fp) if tp + fp else math.nan, rows)
    assert point.recall == close(tp / (tp + fn) if tp + fn else math.nan, rows)


@given(st.lists(st.tuples(st.booleans(), reference.scores, st.sampled_from([1, 1, 0, 3]))))
def test_the_break_even_threshold_is_the_score_at_the_cut(rows):
    expected = reference.break_even(rows)[1]
    assert snapshot_of(rows).break_even().threshold == pytest.approx(expected, 0, 0, nan_ok=True)


def signed_square_of_mcc(tp, fp, tn, fn):
    covariance, variances = tp * tn - fp * fn, (tp + fp) * (tp + fn) * (tn + fp) * (tn + fn)
    return covariance * abs(covariance) / variances if variances else None


GOALS = [
    ({}, lambda tp, fp, tn, fn: 2 * tp / (2 * tp + fp + fn)),
    ({"maximize": "f2"}, lambda tp, fp, tn, fn: 5 * tp / (5 * tp + fp + 4 * fn)),
    ({"maximize": "youden"}, lambda tp, fp, tn, fn: tp / (tp + fn) - fp / (fp + tn)),
    ({"maximize": "mcc"}, signed_square_of_mcc),
    ({"fp_cost": 3, "fn_cost": 2}, lambda tp, fp, tn, fn: -3 * fp - 2 * fn),
    ({"min_precision": 0.75}, lambda tp, fp, tn, fn: tp if tp >= 3 * fp else None),
    ({"max_fpr": 0.25}, lambda tp, fp, tn, fn: tp if 3 * fp <= tn else None),
    ({"min_recall": 0.5}, lambda tp, fp, tn, fn: tp / (tp + fp) if tp >= fn else None),
]


@pytest.mark.parametrize(("goal", "merit"), GOALS)
@given(st.lists(reference.plain_rows, min_size=2, max_size=25), st.sampled_from([1.0, 0.1]))
def test_the_best_threshold_is_the_highest_of_the_best(goal, merit, rows, weight):
    assume(len({row[0] for row in rows}) == 2)
    merits = [(merit(*map(Fraction, counts)), cut) for cut, *counts in reference.curve(rows)]
    candidates = [candidate for candidate in merits if candidate[0] is not None]
    snapshot = snapshot_of([(label, score, weight) for label, score, _ in rows])
    if candidates:
        assert snapshot.best_threshold(**goal) == snapshot.at(max(candidates)[1])
    else:
        with pytest.raises(InputError, match=r"no threshold reaches|undefined"):
            snapshot.best_threshold(**goal)


def test_full_recall_is_reachable_with_weights(sample):
    snapshot, labels, scores, _ = sample
    best = snapshot.best_threshold(min_recall=1)
    assert (best.threshold, best.recall, best.fn) == (scores[labels].min(), 1, 0)


@pytest.mark.parametrize("max_fpr", [0.01, 0.1, 0.5, 1])
def test_partial_auc_agrees_with_scikit_learn(sample, max_fpr):
    snapshot, labels, scores, weights = sample
    expected = metrics.roc_auc_score(labels, scores, sample_weight=weights, max_fpr=max_fpr)
    assert snapshot.roc_auc(max_fpr=max_fpr) == close(expected)


@given(st.lists(reference.plain_rows, min_size=2, max_size=30))
def test_ks_agrees_with_scipy(rows):
    classes = [[score for label, score, _ in rows if label == side] for side in (True, False)]
    with np.errstate(all="ignore"):
        expected = ks_2samp(*classes, method="asymp").statistic if all(classes) else math.nan
    assert snapshot_of(rows).ks() == close(expected)


def test_calibration_agrees_with_scikit_learn(sample):
    snapshot, labels, scores, weights = sample
    brier = metrics.brier_score_loss(labels, scores, sample_weight=weights)
    assert snapshot.brier_score() == close(brier)
    assert snapshot.log_loss() == close(metrics.log_loss(labels, scores, sample_weight=weights))
    if weights is None:
        rate, mean = calibration.calibration_curve(labels, scores, n_bins=7, strategy="uniform")
        table = snapshot.reliability(7)
        np.testing.assert_allclose(table["positive_rate"], rate)
        np.testing.assert_allclose(table["mean_score"], mean)


def test_logits_have_no_calibration():
    snapshot = snapshot_of([(True, 2.0, 1), (False, 0.5, 1)])
    assert math.isnan(snapshot.brier_score())
    with pytest.raises(InputError, match="not probabilities"):
        snapshot.reliability()


@given(reference.tables)
def test_the_score_distribution_loses_no_row(rows):
    table = snapshot_of(rows).score_distribution(5)
    tp, fp, _, _ = reference.counts(rows, -math.inf)
    assert (table["positives"].sum(), table["negatives"].sum()) == (
        close(tp, rows),
        close(fp, rows),
    )


def test_another_prevalence_is_a_weight_on_the_negatives(sample):
    snapshot, labels, scores, weights = sample
    weights = np.ones(len(labels)) if weights is None else weights
    scale = np.where(labels, 0.02 / weights[labels].sum(), 0.98 / weights[~labels].sum())
    reweighted = snapshot_of(list(zip(labels, scores, weights * scale, strict=True)))
    expected = metrics.average_precision_score(labels, scores, sample_weight=weights * scale)
    assert snapshot.average_precision(prevalence=0.02) == close(expected)
    assert snapshot.break_even(prevalence=0.02).value == close(reweighted.break_even().value)
    assert snapshot.break_even(prevalence=0.02).threshold == reweighted.break_even().threshold
    assert snapshot.best_threshold(prevalence=0.02).f1 == close(reweighted.best_threshold().f1)
    precision = snapshot.curve(prevalence=0.02)["precision"]
    np.testing.assert_allclose(precision, reweighted.curve()["precision"])


@pytest.mark.parametrize("scale", [1e-200, 1e-8, 3.0, 1e200])
def test_scaling_all_weights_changes_nothing(sample, scale):
    snapshot, labels, scores, weights = sample
    weights = np.ones(len(labels)) if weights is None else weights
    scaled = snapshot_of(list(zip(labels, scores, weights * scale, strict=True)))
    for name, value in snapshot.summary().items():
        assert name.endswith("weight") or scaled.summary()[name] == pytest.approx(value, abs=1e-9)
    assert scaled.best_threshold("mcc").threshold == snapshot.best_threshold("mcc").threshold


@pytest.mark.parametrize("max_points", [2, 3, 4, 20, 1000])
def test_a_thinned_curve_is_a_subset_with_both_ends(sample, max_points):
    whole, thinned = sample[0].curve().rows(), sample[0].curve(max_points).rows()
    assert len(thinned) <= max_points
    assert [row for row in whole if row in thinned] == thinned
    assert (thinned[0], thinned[-1]) == (whole[0], whole[-1])
    assert max_points < len(whole) or thinned == whole


def test_curve_chunks_add_up_to_the_curve(sample):
    chunks = list(sample[0].curve_chunks())
    assert len(chunks) > 1
    assert [row for chunk in chunks for row in chunk.rows()] == sample[0].curve().rows()


@pytest.mark.parametrize(
    "question",
    [
        lambda snapshot: snapshot.at(math.nan),
        lambda snapshot: snapshot.roc_auc(max_fpr=0),
        lambda snapshot: snapshot.roc_auc_interval(95),
        lambda snapshot: snapshot.average_precision(prevalence=1),
        lambda snapshot: snapshot.best_threshold("accuracy"),
        lambda snapshot: snapshot.best_threshold(min_precision=90),
        lambda snapshot: snapshot.best_threshold("f1", fp_cost=1),
        lambda snapshot: snapshot.curve(1),
    ],
)
def test_a_question_without_meaning_is_refused(question):
    with pytest.raises(InputError):
        question(snapshot_of([(True, 0.9, 1), (False, 0.1, 1)]))
