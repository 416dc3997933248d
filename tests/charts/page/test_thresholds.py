"""A page's round thresholds and targets give what a snapshot's own calls give."""

import numpy as np
import pytest

from streampr import Accumulator
from streampr.charts.drawing.curves import curves_of
from streampr.charts.page.thresholds import holds_every_threshold, round_points
from tests.charts.contents import simulated, snapshot_of


@pytest.mark.parametrize("prevalence", [None, 0.01])
@pytest.mark.parametrize("kind", ["plain", "float32", "weighted", "spilled"])
def test_round_points_are_exact(kind, prevalence):
    labels, margins = simulated(150_000 if kind == "spilled" else 5000, gap=2.5)
    scores = 1 / (1 + np.exp(-margins))
    accumulator = Accumulator(**({"memory": "1MB"} if kind == "spilled" else {}))
    weights = np.random.default_rng(1).lognormal(size=len(labels)) if kind == "weighted" else None
    scores = scores.round(2).astype(np.float32) if kind == "float32" else scores
    accumulator.update_many(labels, scores, sample_weight=weights)
    snapshot = accumulator.snapshot()
    found = {row[0]: row[1:] for row in round_points(snapshot, prevalence).iter_rows()}
    goals = [{"min_precision": 0.8}, {"min_recall": 0.33}, {"max_fpr": 0.003}, {"max_fpr": 0.05}]
    points = {t: snapshot.at(t, prevalence=prevalence) for t in (0.07, 0.5, 0.7, 0.99)}
    for goal in goals:
        point = snapshot.best_threshold(**goal, prevalence=prevalence)
        points[point.threshold] = point
    for threshold, point in points.items():
        assert found[threshold] == pytest.approx((point.tp, point.fp), rel=1e-9)


def test_a_curve_that_heavy_ties_make_short_is_known_to_be_thinned():
    labels, scores = simulated(20_000)
    weights = np.append([1e6, 1e6], np.ones(20_000))
    snapshot = snapshot_of(np.append([0, 1], labels), np.append([-9, 9], scores), weights)
    [curve] = curves_of({"a": snapshot})
    assert len(curve.rows) < 1000
    assert not holds_every_threshold(curve)
    assert holds_every_threshold(*curves_of({"a": snapshot_of(labels[:900], scores[:900])}))
