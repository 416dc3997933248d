"""Best thresholds, class averages, checks, and how an evaluation shows itself."""

import math

import numpy as np
import polars as pl
import pytest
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


@pytest.mark.parametrize("limit", [{}, {"memory": 1}, {"max_scores": 1000}], ids=str)
def test_class_averages_agree_with_scikit_learn_in_every_segment(limit):
    frame = animals().reverse()
    result = evaluate(frame, score=CLASSES, classes=True, by="half", weight="weight", **limit)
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


@pytest.mark.parametrize(("value", "rows"), [(True, 3), ("True", 3), (np.False_, 2), (None, 1)])
def test_a_segment_is_found_by_its_value_in_any_spelling(value, rows):
    frame = FRAME.head(6).with_columns(premium=pl.Series([True] * 3 + [False] * 2 + [None]))
    for options in ({"by": "premium"}, {"by_each": ["plan", "premium"]}):
        assert (
            len(evaluate(frame, score="a", **options).snapshot(segment={"premium": value})) == rows
        )


def test_a_printed_evaluation_shows_intervals_and_comparisons():
    result = evaluate(FRAME.rename({"b": "<b>"}), score=["a", "<b>"], compare=True)
    low, high = result.summary().select("roc_auc_low", "roc_auc_high").row(0)
    for shown in (repr(result), result._repr_html_()):
        assert f"[{low:.3f}, {high:.3f}]" in shown
        assert f"{result.comparisons()['difference'].item():+.4f}" in shown
        assert "take rows as independent" in shown
    assert "<b>" not in result._repr_html_()


def test_every_output_says_when_groups_were_taken_as_independent():
    result = evaluate(FRAME, score="a", group="country")
    assert "take the groups of country as independent" in result.to_text()
    assert result.to_dict()["independent"] == "groups"


def test_a_prompt_shows_both_ends_of_a_long_table():
    lines = repr(evaluate(FRAME.with_row_index(), score="a", by="index")).splitlines()
    assert lines[0] == "(without 581 rows in the middle)"
    assert "index=599" in lines[22]


def test_with_groups_and_a_prevalence_a_snapshot_has_the_summarys_intervals():
    result = evaluate(FRAME, score="a", group="country", prevalence=0.1)
    row, snapshot = result.summary().row(0, named=True), result.snapshot()
    assert snapshot.roc_auc_interval().low == row["roc_auc_low"]
    assert snapshot.average_precision_interval(prevalence=0.1).low == row["average_precision_low"]


@pytest.mark.parametrize(
    "periods", [{"every": 70, "window": 100}, {"time": "time", "every": "1d", "window": "36h"}]
)
def test_a_report_can_have_a_segments_rows_since_a_window_began(periods):
    result = evaluate(FRAME, score="a", by="plan", **periods)
    for last in result.timeline().group_by("segment").tail(1).to_dicts():
        rows = result.report_content().snapshot_since("a", last["segment"], last["window_start"])
        assert (len(rows), rows.roc_auc()) == pytest.approx((last["rows"], last["roc_auc"]))


def test_a_run_of_periods_without_rows_is_printed_as_one_line():
    days = ["1970-01-01", "2027-01-01", "2027-01-03", "2027-01-04"]
    frame = pl.DataFrame({"y": [1, 0, 1, 0], "score": [4, 3, 2, 1], "time": days})
    lines = evaluate(frame, time="time", every="1d").to_text().split("\n\n")[1].splitlines()
    assert [line.split("  ")[1] for line in lines[3:]] == [
        *("1970-01-01", "1970-01-02 to 2026-12-31"),
        *("2027-01-01", "2027-01-02", "2027-01-03", "2027-01-04"),
    ]


def test_a_figure_that_is_exactly_at_the_limit_is_judged_whatever_its_rounding():
    random = np.random.default_rng(0)
    for _ in range(30):
        label = random.permutation(np.arange(60) < 10)
        right = (np.arange(60)[label][:, None] > np.arange(60)[~label]).sum()
        checks = [f"roc_auc{sign}{right / 500}" for sign in (">=", "<=", ">", "<")]
        result = evaluate({"y": label, "score": np.arange(60)}, check=checks)
        assert [check.passed for check in result.checks()] == [True, True, False, False]
