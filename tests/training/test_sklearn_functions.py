"""The four functions against scikit-learn's own."""

import inspect
import math
import warnings

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn import metrics
from sklearn.datasets import make_classification
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_score

import streampr

NAMES = ["roc_auc_score", "average_precision_score", "roc_curve", "precision_recall_curve"]
SEEDS = st.integers(0, 10**6)
PAIRS = st.sampled_from([(0, 1), (-1, 1), (False, True), (0.0, 1.0), (1, 2), ("spam", "ham")])


def assert_agree(name, *arguments, **keywords):
    ours = getattr(streampr, name)(*arguments, **keywords)
    with warnings.catch_warnings(action="ignore"):
        theirs = getattr(metrics, name)(*arguments, **keywords)
    assert type(ours) is type(theirs) or (type(ours), type(theirs)) == (float, np.float64)
    for mine, other in zip(
        *(x if name.endswith("curve") else [x] for x in (ours, theirs)), strict=True
    ):
        np.testing.assert_allclose(mine, other, rtol=0, atol=1e-12, strict=True)


def draw(seed, *columns):
    """Scores with ties, and weights that add up without rounding, of which the first are not 0."""
    random = np.random.default_rng(seed)
    rows = random.integers(6, 40)
    scores = random.random((rows, *columns)).round(random.choice([1, 9])) + 0.01
    weights = np.append(np.ones(5), random.choice([0, 0.25, 1, 3], rows - 5))
    return random, scores, weights if seed % 2 else None


@pytest.mark.parametrize("name", NAMES)
def test_the_signatures_are_scikit_learns(name):
    ours, theirs = (
        inspect.signature(getattr(home, name)).parameters for home in (streampr, metrics)
    )
    assert [(p.name, p.kind, p.default) for p in ours.values()] == [
        (p.name, p.kind, p.default) for p in theirs.values()
    ]


@settings(max_examples=60)
@given(SEEDS, PAIRS, st.booleans(), st.sampled_from([None, 1, 0.3]), st.sampled_from("fd"))
def test_two_classes(seed, pair, drop, max_fpr, dtype):
    random, scores, weights = draw(seed)
    y = np.array(pair)[np.append([0, 1], random.integers(2, size=len(scores) - 2))]
    scores, positive = scores.astype(dtype), pair[seed % 3 % 2]
    assert_agree("roc_auc_score", y, scores, sample_weight=weights, max_fpr=max_fpr)
    assert_agree("average_precision_score", y, scores, sample_weight=weights, pos_label=positive)
    for name in NAMES[2:]:
        options = {"sample_weight": weights, "drop_intermediate": drop}
        assert_agree(name, y, scores, pos_label=positive, **options)
        if pair[1] == 1:
            assert_agree(name, pd.Series(y), scores[:, None], **options)


@settings(max_examples=30)
@given(SEEDS, st.sampled_from([[0, 1, 2], [7, 3, 5, -1], ["b", "a", "c"]]))
def test_several_classes(seed, classes):
    random, scores, weights = draw(seed, len(classes))
    y = np.append(classes, random.choice(classes, len(scores) - len(classes)))
    scores /= scores.sum(axis=1, keepdims=True)
    for average in ("macro", "weighted", "micro", None):
        options = {"average": average, "sample_weight": weights}
        assert_agree("roc_auc_score", y, scores, multi_class="ovr", **options)
        assert_agree("average_precision_score", y, scores, **options)
    for average in ("macro", "weighted"):
        assert_agree("roc_auc_score", y, scores, multi_class="ovo", average=average)
    assert_agree("average_precision_score", y, scores, average="samples", sample_weight=weights)
    assert_agree("roc_curve", y, scores[:, 0], pos_label=classes[1])


@settings(max_examples=30)
@given(SEEDS, st.sampled_from(["macro", "weighted", "micro", "samples", None]))
def test_several_labels(seed, average):
    random, scores, weights = draw(seed, 4)
    y = random.integers(2, size=scores.shape)
    y[:, 1] = 1 - y[:, 0]
    y[:2] = [[0, 1, 0, 1], [1, 0, 1, 0]]
    options = {"average": average, "sample_weight": weights}
    assert_agree("roc_auc_score", y, scores, **options)
    assert_agree("roc_auc_score", y, scores, max_fpr=0.4, **options)
    assert_agree("average_precision_score", pd.DataFrame(y), scores.tolist(), **options)


@pytest.mark.parametrize("multi_class", ["ovr", "ovo"])
@pytest.mark.parametrize("average", ["macro", "weighted"])
def test_labels_name_a_class_that_has_no_rows(multi_class, average):
    scores = np.random.default_rng(0).dirichlet(np.ones(4), 30)
    options = {"labels": list("abcd"), "multi_class": multi_class, "average": average}
    assert_agree("roc_auc_score", list("abd") * 10, scores, **options)


@pytest.mark.parametrize(
    ("name", "classes", "options"),
    [("roc_auc_score", 2, {}), ("roc_auc_score", 3, {"multi_class": "ovo"}), (NAMES[1], 2, {})],
)
def test_they_serve_as_scorers(name, classes, options):
    x, y = make_classification(120, n_classes=classes, n_informative=4, random_state=0)
    ours, theirs = (
        cross_val_score(
            LogisticRegression(),
            x,
            y + 1,
            cv=2,
            scoring=metrics.make_scorer(
                getattr(home, name), response_method="predict_proba", **options
            ),
            error_score="raise",
        )
        for home in (streampr, metrics)
    )
    np.testing.assert_allclose(ours, theirs, atol=1e-12)


def test_what_is_undefined_is_nan():
    scores = [0.2, 0.5]
    assert math.isnan(streampr.roc_auc_score([1, 1], scores))
    assert math.isnan(streampr.roc_auc_score([], []))
    assert math.isnan(streampr.average_precision_score([0, 0], scores))
    assert np.isnan(streampr.precision_recall_curve([0, 0], scores)[1][:-1]).all()
    assert np.isnan(streampr.roc_curve([1, 1], scores)[0]).all()


@pytest.mark.parametrize(
    ("name", "y", "scores", "options", "message"),
    [
        (NAMES[0], [0.9, 0.1], [1, 0], {}, "swapped"),
        (NAMES[0], [1, None, 0], [1, 0, 1], {}, r"y_true\[1\]: the label is missing"),
        (NAMES[0], [1.0, 0, math.nan], [1, 0, 1], {}, r"y_true\[2\]: the label is missing"),
        (NAMES[0], [1, 0], [1, math.nan], {}, r"y_score\[1\]"),
        (NAMES[0], [1, 0], [1, 0], {"sample_weight": [1, -1]}, r"sample_weight\[1\]"),
        (NAMES[0], [1, 0], [[0.2, 0.8], [0.6, 0.4]], {}, r"\[:, 1\]"),
        (NAMES[0], [0, 1, 2], np.eye(3), {}, "multi_class='ovr' or 'ovo'"),
        (NAMES[0], [0, 1, 2], np.ones((3, 4)), {"multi_class": "ovr"}, "labels="),
        (NAMES[0], np.eye(2), [[1, 0], [math.nan, 1]], {}, r"y_score\[1, 0\]"),
        (NAMES[0], [1, 0], [1, 0], {"average": "mean"}, "average must be one of"),
        (NAMES[1], ["a", "b"], [1, 0], {}, "pos_label=1 is not among the labels"),
        (NAMES[2], [1, 2], [1, 0], {}, "pos_label"),
        (NAMES[3], [1, 0], [1, 0, 1], {}, "y_true has 2 values"),
    ],
)
def test_bad_input_is_a_value_error_that_names_the_cause(name, y, scores, options, message):
    with pytest.raises(streampr.InputError, match=message):
        getattr(streampr, name)(y, scores, **options)
