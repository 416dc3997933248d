"""Thresholds, further figures, class averages and checks."""

import math

import numpy as np
import polars as pl
import pytest
from scipy.stats import ks_2samp
from sklearn import metrics

from streampr import evaluate
from tests.evaluation.predictions import MODELS, in_segment, predictions

FRAME = predictions()
CLASSES = ["cat", "dog", "fox"]


def animals(rows=300):
    random = np.random.default_rng(1)
    truth = random.choice(3, rows, p=[0.6, 0.3, 0.1])
    scores = random.normal(np.eye(3)[truth]).round(1)
    return pl.DataFrame(scores, CLASSES).with_columns(
        label=np.array(CLASSES)[truth], weight=random.random(rows), half=np.arange(rows) % 2
    )


def test_further_figures_agree_with_scikit_learn_in_every_segment():
    asked = ["ks", "brier", "log-loss"]
    result = evaluate(FRAME, score="a", by="plan", threshold=0.4, metric=asked, partial_auc=0.2)
    for row in result.summary().iter_rows(named=True):
        y, score = in_segment(FRAME, row, ["plan"]).select("label", "a").to_numpy().T
        counts = metrics.confusion_matrix(y, score >= 0.4).ravel().tolist()
        assert [row[name] for name in ("tn", "fp", "fn", "tp")] == counts
        assert isinstance(row["tp"], int)
        assert row["mcc"] == pytest.approx(metrics.matthews_corrcoef(y, score >= 0.4))
        assert row["ks"] == pytest.approx(ks_2samp(score[y == 1], score[y == 0]).statistic)
        assert row["brier_score"] == pytest.approx(metrics.brier_score_loss(y, score))
        assert row["log_loss"] == pytest.approx(metrics.log_loss(y, score))
        assert row["partial_auc"] == pytest.approx(metrics.roc_auc_score(y, score, max_fpr=0.2))


@pytest.mark.parametrize(
    ("goal", "value"),
    [
        ({"maximize": "f1"}, lambda tp, fp, fn: 2 * tp / (2 * tp + fp + fn)),
        ({"min_precision": 0.6}, lambda tp, fp, fn: tp * (tp / (tp + fp) >= 0.6)),
        ({"min_recall": 0.9}, lambda tp, fp, fn: tp / (tp + fp) * (tp / (tp + fn) >= 0.9)),
        ({"fn_cost": 5}, lambda tp, fp, fn: -fp - 5 * fn),
    ],
)
def test_the_best_threshold_is_the_one_that_trying_all_finds(goal, value):
    y, score = FRAME["label"].to_numpy() == 1, FRAME["b"].to_numpy()

    def worth(cut):
        return value(sum(y & (score >= cut)), sum(~y & (score >= cut)), sum(y & (score < cut))), cut

    found = evaluate(FRAME, score="b", **goal).summary()["best_threshold"].item()
    assert found == max(set(score), key=worth)


@pytest.mark.parametrize("max_scores", [None, 1000])
def test_class_averages_agree_with_scikit_learn_in_every_segment(max_scores):
    frame = animals()
    result = evaluate(
        frame, score=CLASSES, classes=True, by="half", weight="weight", max_scores=max_scores
    )
    assert len(result.class_averages()) == 3 * 3
    for row in result.class_averages().iter_rows(named=True):
        rows = in_segment(frame.cast({"half": str}), row, ["half"])
        arguments = rows["label"].to_numpy()[:, None] == CLASSES, rows.select(CLASSES).to_numpy()
        for name in ("roc_auc", "average_precision"):
            score = getattr(metrics, f"{name}_score")
            expected = score(*arguments, average=row["average"], sample_weight=rows["weight"])
            assert row[name] == pytest.approx(expected)


def test_an_absent_class_leaves_the_weighted_average_as_it_is_without_that_class():
    frame = animals().filter(pl.col("label") != "fox")
    macro, weighted, _ = evaluate(frame, score=CLASSES, classes=True).class_averages()["roc_auc"]
    without = evaluate(frame, score=CLASSES[:2], classes=True).class_averages()["roc_auc"]
    assert math.isnan(macro)
    assert weighted == pytest.approx(without[1])


def test_a_check_holds_each_model_to_its_condition():
    result = evaluate(FRAME, score=MODELS, by="plan", check=["AUC >= 0.85", "ks>0.2"])
    assert [(check.condition, check.model, check.passed) for check in result.checks()] == [
        ("roc_auc>=0.85", "a", True),
        ("roc_auc>=0.85", "b", False),
        ("ks>0.2", "a", True),
        ("ks>0.2", "b", True),
    ]
    assert not result.passed


@pytest.mark.parametrize("condition", ["roc_auc>=0", "roc_auc<=1"])
def test_an_undefined_value_fails_a_check_in_either_direction(condition):
    assert not evaluate(FRAME.filter(label=1), score="a", check=condition).passed
    assert evaluate(FRAME, score="a", label="label", by="label", check=condition).passed
    assert not evaluate(
        FRAME, score="a", label="label", by="label", check=condition, check_segments=True
    ).passed


def test_a_check_can_name_a_class_average():
    result = evaluate(animals(), score=CLASSES, classes=True, check="micro_roc_auc>0.5")
    [check] = result.checks()
    assert (check.value, check.passed) == (result.class_averages()["roc_auc"][2], True)


def test_an_approximate_value_passes_only_if_its_bounds_do():
    rough = evaluate(FRAME, score="a", max_scores=8).summary().row(0, named=True)
    limit = (rough["roc_auc"] + rough["roc_auc_at_least"]) / 2
    assert not evaluate(FRAME, score="a", max_scores=8, check=f"roc_auc>={limit}").passed
