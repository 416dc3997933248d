"""Estimated figures against scikit-learn and the bootstrap, and the delays behind them."""

import json

import numpy as np
import polars as pl
import pytest
from sklearn import metrics

from streampr.monitor.estimating.delays import Delays
from streampr.monitor.estimating.weighted_figures import ESTIMATED, WeightedRows, estimate


def sample(random, count=3000):
    labels = (random.random(count) < 0.1).astype(int)
    return labels, (random.normal(size=count) + 1.8 * labels).round(2)


def estimated(labels, scores, inverse, weights=None, segments=None, rest_negative=False, rate=None):
    count = len(labels)
    none = np.zeros((2, count), int)
    weights = np.ones(count) if weights is None else weights
    rows = WeightedRows(labels, weights, inverse, none * 0.0, none, np.zeros(count), rest_negative)
    segments = none[0] if segments is None else segments
    return estimate(rows, scores, segments, threshold=1.0, prevalence=rate, baseline_rates=None)


def reference(labels, scores, weights):
    return [
        metrics.roc_auc_score(labels, scores, sample_weight=weights),
        metrics.average_precision_score(labels, scores, sample_weight=weights),
        metrics.precision_score(labels, scores >= 1, sample_weight=weights),
        metrics.recall_score(labels, scores >= 1, sample_weight=weights),
    ]


@pytest.mark.parametrize("rate", [None, 0.02])
def test_weighted_negatives_give_the_weighted_figures_of_each_segment(rate):
    random = np.random.default_rng(0)
    labels, scores = sample(random)
    labels[(labels == 0) & (random.random(len(labels)) < 0.5)] = -1
    weights, segments = random.lognormal(size=len(labels)), random.integers(3, size=len(labels))
    inverse = np.stack((np.where(scores > 1, 1.5, 4.0), np.ones(len(labels))))
    found = estimated(labels, scores, inverse, weights, segments, rate=rate)
    for segment in range(3):
        own = (labels >= 0) & (segments == segment)
        y, weight = labels[own], (weights * np.where(labels == 1, *inverse[::-1]))[own]
        if rate:
            weight = (
                np.where(y, rate / weight[y == 1].sum(), (1 - rate) / weight[y == 0].sum()) * weight
            )
        values = [found[f"estimated_{name}"][segment] for name in ESTIMATED]
        assert values == pytest.approx(reference(y, scores[own], weight), abs=1e-12)


@pytest.mark.parametrize("rest_negative", [False, True])
@pytest.mark.parametrize("rate", [None, 0.05])
def test_estimates_are_centred_and_their_errors_are_their_spread(rest_negative, rate):
    random, found, complete = np.random.default_rng(1), [], []
    for _ in range(200):
        labels, scores = sample(random)
        shares = np.stack((np.full(len(labels), 0.5), np.where(scores >= 1, 0.6, 0.25)))
        has_come = random.random(len(labels)) < np.where(
            labels, shares[1], shares[0] * (not rest_negative)
        )
        known = np.where(has_come, labels, -1)
        found.append(estimated(known, scores, 1 / shares, rest_negative=rest_negative, rate=rate))
        complete.append(estimated(labels, scores, np.ones_like(shares), rate=rate))
    for name in (f"estimated_{name}" for name in ESTIMATED):
        values, truths = (np.ravel([each[name] for each in runs]) for runs in (found, complete))
        errors = np.ravel([each[f"{name}_standard_error"] for each in found])
        assert abs(values.mean() - truths.mean()) < 0.3 * values.std()
        assert 0.85 < errors.mean() / values.std() < 1.35


def test_delays_are_learned_apart_only_where_they_differ_and_survive_saving():
    random = np.random.default_rng(2)
    labels, scores = sample(random, 40_000)
    quick = (labels == 1) & (scores >= 1.5)
    delays = np.where(quick, 100, 1000) * random.random(len(labels))
    rows = pl.DataFrame({"label": labels, "score0": scores, "time": 0, "label_time": delays})
    learned = Delays.for_scores(scores, labels, 1.5).including(rows, "score0", 1000, 1.0)
    learned = Delays.restored(json.loads(json.dumps(learned.saved)))
    assert learned.groups.max(axis=1).tolist() == [0, 1]
    shares = learned.shares(np.array([0.04, 0.06])).share[:, learned.bands(np.array([1.49, 1.5]))]
    assert shares == pytest.approx(np.array([[0.05, 0.05], [0.05, 0.5]]), rel=0.25)
