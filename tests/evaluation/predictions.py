"""Seeded predictions, and what scikit-learn makes of them."""

import math
from datetime import UTC, datetime

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from sklearn.metrics import average_precision_score, roc_auc_score

START = datetime(2026, 3, 25, tzinfo=UTC)
MODELS = ["a", "b"]


def predictions(rows=600, seed=0):
    """Two models, the second with ties, at shuffled times over ten days."""
    random = np.random.default_rng(seed)
    label = random.random(rows) < 0.3
    seconds = pl.Series(random.integers(10 * 86_400, size=rows))
    return pl.DataFrame(
        {
            "label": label.astype(int),
            "a": 1 / (1 + np.exp(1 - random.normal(2 * label))),
            "b": random.normal(label).round(1),
            "weight": random.choice([0.5, 1.0, 3.0], rows),
            "country": random.choice(["US", "DE", "NA"], rows),
            "plan": random.choice(["10", "9"], rows),
        }
    ).with_columns(time=START + pl.duration(seconds=seconds))


def assert_areas(result, rows, *, weighted=False):
    """A result's size and areas are scikit-learn's for these rows."""
    assert (result["rows"], result["positives"]) == (len(rows), rows["label"].sum())
    arguments = rows["label"], rows[result["model"]]
    weights = rows["weight"] if weighted else None
    auc = ap = math.nan
    if result["positives"]:
        ap = average_precision_score(*arguments, sample_weight=weights)
    if 0 < result["positives"] < len(rows):
        auc = roc_auc_score(*arguments, sample_weight=weights)
    assert result["roc_auc"] == pytest.approx(auc, abs=1e-12, nan_ok=True)
    assert result["average_precision"] == pytest.approx(ap, abs=1e-12, nan_ok=True)


def in_segment(frame, result, by):
    return frame.filter(**{c: result[c] for c in by}) if result["segment"] else frame


def assert_same_tables(actual, expected):
    assert_frame_equal(actual.summary(), expected.summary(), abs_tol=1e-9, rel_tol=0)
    if expected.grouped.plan.periods:
        assert_frame_equal(actual.timeline(), expected.timeline(), abs_tol=1e-9, rel_tol=0)
    assert actual.dropped == expected.dropped
