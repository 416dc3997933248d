"""Rows of users who repeat, and every figure and variance from its definition, pair by pair."""

from contextlib import contextmanager

import numpy as np
import polars as pl
import pytest

from streampr.common.tuning import TUNING
from streampr.evaluation.rowwise.shuffle import SWEEP_TUNING


def predictions(rows, seed=0, users=40):
    """Three models: distinct scores, rounded ones, and many of one score. User 0 is large."""
    random = np.random.default_rng(seed)
    user = random.integers(users, size=rows) * (random.random(rows) < 0.7)
    y = random.random(rows) < random.uniform(0.05, 0.6, users)[user]
    a = random.normal(size=rows) + y + random.normal(size=users)[user]
    return pl.DataFrame(
        {
            "y": y,
            "a": a,
            "b": (a + random.normal(size=rows)).round(),
            "c": (a + random.normal(size=rows)).clip(0),
            "w": random.lognormal(size=rows) * (random.random(rows) < 0.9),
            "n": random.integers(1, 5, rows),
            "g": random.choice(["z", "10", "9"], rows),
            "h": random.choice(["p", "q"], rows),
            "user": user,
            "t": 1_800_057_600 + random.integers(5 * 86_400, size=rows),
        }
    )


@contextmanager
def small_tables(rows, fence_stride=1):
    """Cut kept rows so finely that a few hundred take the paths of a billion."""
    with pytest.MonkeyPatch.context() as patch:
        for name, size in (("table_rows", rows), ("growth", 0), ("most_sets", 2)):
            patch.setattr(SWEEP_TUNING, name, size)
        patch.setattr(TUNING, "fence_stride", fence_stride)
        yield


def _columns(rows, model, weight):
    return rows["y"].to_numpy(), rows[model].to_numpy(), rows[weight].to_numpy() if weight else 1.0


def roc_auc(rows, model, weight=None):
    """The area, and each row's placement less the area."""
    y, scores, weights = _columns(rows, model, weight)
    weights = np.broadcast_to(weights, len(y))
    right = (scores[y, None] > scores[~y]) + (scores[y, None] == scores[~y]) / 2
    placement = np.empty(len(y))
    placement[y], placement[~y] = (
        np.average(right, 1, weights[~y]),
        np.average(right, 0, weights[y]),
    )
    area = np.average(placement[y], weights=weights[y])
    return area, placement - area


def average_precision(rows, model, weight=None, prevalence=None):
    """The area, and its derivative by each row's share of its class, taken by a complex step."""
    y, scores, weights = _columns(rows, model, weight)
    weights = np.broadcast_to(weights, len(y))
    class_weight = np.where(y, weights[y].sum(), weights[~y].sum())
    nudged = weights + 1e-30j * np.diag(class_weight)
    hits, misses = nudged * y, nudged * ~y
    if prevalence:
        misses *= (hits.sum(1) / misses.sum(1))[:, None] * (1 - prevalence) / prevalence
    counted = y & (weights > 0)
    flagged = scores[:, None] >= scores[counted]
    tp, fp = hits @ flagged, misses @ flagged
    areas = (hits[:, counted] * tp / (tp + fp)).sum(1) / hits.sum(1)
    return areas[0].real, areas.imag * 1e30


def row_variances(rows, influence, weight=None):
    """DeLong's variance with Kish's sizes, and the sandwich variance."""
    y, _, weights = _columns(rows, "y", weight)
    weights = np.broadcast_to(weights, len(y))
    sides = [(influence[side], weights[side]) for side in (y, ~y)]
    return [
        sum(np.average(x**2, weights=w**power) / (w.sum() ** 2 / (w @ w) - 1) for x, w in sides)
        for power in (1, 2)
    ]


def group_sums(rows, influence, weight=None):
    """For each class: each user's summed influence, and each user's weight."""
    y, _, weights = _columns(rows, "y", weight)
    _, user = np.unique(rows["user"].to_numpy(), return_inverse=True)
    sides = [weights * side for side in (y, ~y)]
    return [(np.bincount(user, w * influence), np.bincount(user, w)) for w in sides]


def obuchowski(rows, influence, weight=None):
    """The variance of Obuchowski (1997), S10 / M + S01 / N + 2 S11 / (M N)."""
    (v10, m), (v01, n) = group_sums(rows, influence, weight)
    i10, i01, i = (np.count_nonzero(sizes) for sizes in (m, n, m + n))
    s10 = i10 / ((i10 - 1) * m.sum()) * (v10**2).sum()
    s01 = i01 / ((i01 - 1) * n.sum()) * (v01**2).sum()
    s11 = i / (i - 1) * (v10 * v01).sum()
    return s10 / m.sum() + s01 / n.sum() + 2 * s11 / (m.sum() * n.sum())


def clustered(rows, influence, weight=None):
    """The sum of the users' squared influences."""
    return (sum(x / w.sum() for x, w in group_sums(rows, influence, weight)) ** 2).sum()


def user_aucs(rows, model, weight=None):
    """The AUC and the weight of each user who has both classes."""
    users = (rows.filter(pl.col(weight) > 0) if weight else rows).sort("user").partition_by("user")
    mixed = [user for user in users if user["y"].n_unique() == 2]
    aucs = [roc_auc(user, model, weight)[0] for user in mixed]
    return np.array(aucs), np.array([user[weight].sum() if weight else len(user) for user in mixed])


def mean_and_variance(values, weights):
    mean, count = np.average(values, weights=weights), len(values)
    return mean, ((weights * (values - mean) / weights.sum()) ** 2).sum() * count / (count - 1)
