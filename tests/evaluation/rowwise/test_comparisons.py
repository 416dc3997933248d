import json
import math
from itertools import combinations

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from polars.testing import assert_frame_equal
from scipy import optimize, stats
from sklearn.metrics import roc_curve

from scripts.paired_error_rates import simulate
from streampr import InputError, evaluate
from streampr.evaluation.rowwise.kept_rows import recut
from streampr.evaluation.rowwise.shuffle import LocalExecutor
from streampr.evaluation.rowwise.splits import Split
from streampr.evaluation.rowwise.sweep import Sweep, SweepView
from streampr.metrics.rowwise.curve_crossing import KNOTS
from streampr.metrics.rowwise.paired_tests import holm
from tests.evaluation.rowwise import reference
from tests.evaluation.rowwise.reference import predictions, small_tables

MODELS = ["a", "b", "c"]
PAIR = {"score": ["a", "b"], "compare": True}
SCORES = st.sampled_from([-math.inf, -0.0, 0.0, 1.0, math.inf]) | st.floats(-3, 3)


def gap_of(rows, pair, figure, weight=None, **options):
    """The difference between two models, and its Kish and sandwich variances."""
    (a, of_a), (b, of_b) = (figure(rows, model, weight, **options) for model in pair)
    return a - b, *reference.row_variances(rows, of_a - of_b, weight)


def test_every_paired_value_that_proc_publishes(shared_data):
    published = json.loads((shared_data / "published.json").read_text())["asah.csv"]
    values = [value for value in published["values"] if value["metric"].startswith("delong_paired")]
    assert len(values) == 12
    for value in values:
        options = {"label": "outcome", "pos_label": "Poor", "score": value["scores"]}
        result = evaluate(shared_data / "asah.csv", **options, compare=True)
        [test] = result.to_dict()["comparisons"]
        ours = {
            "z": test["difference"] / test["standard_error"],
            "p": test["p_value"],
            "diff_ci95_low": test["low"],
            "diff_ci95_high": test["high"],
        }[value["metric"].removeprefix("delong_paired_")]
        assert test["models"] == value["scores"]
        assert ours == pytest.approx(float(value["published"]), abs=1e-12)


@pytest.mark.parametrize(("weight", "prevalence"), [(None, None), ("w", None), (None, 0.02)])
def test_each_pair_in_each_segment_is_tested_on_its_own_rows(weight, prevalence):
    rows = predictions(200)
    options = {"by_each": ["g", "h"], "weight": weight, "prevalence": prevalence}
    found = evaluate(rows, score=MODELS, **options, compare=True).comparisons()
    segments = {("", ""), *(("g", g) for g in ("9", "10", "z")), ("h", "p"), ("h", "q")}
    assert {tuple(name.partition("=")[::2]) for name in found["segment"]} == segments
    assert found.select("model_a", "model_b").rows() == list(combinations(MODELS, 2)) * 6
    for test in found.to_dicts():
        own = rows.filter(True, **{name: test[name] for name in "gh" if test[name]})
        pair = test["model_a"], test["model_b"]
        of_ap = gap_of(own, pair, reference.average_precision, weight, prevalence=prevalence)
        for prefix, (difference, kish, sandwich) in (
            ("", gap_of(own, pair, reference.roc_auc, weight)),
            ("average_precision_", of_ap),
        ):
            error = test[f"{prefix}standard_error"]
            assert test[f"{prefix}difference"] == pytest.approx(difference, abs=1e-12)
            assert sandwich - 1e-14 <= error**2 <= max(kish, sandwich) + 1e-14
            w = own.filter("y")[weight] if weight else pl.ones(own["y"].sum(), eager=True)
            freedom = w.sum() ** 2 / (w**2).sum() - 1 if prefix else math.inf
            z = stats.norm.isf(stats.t.sf(abs(difference) / error, freedom))
            found_z = stats.norm.isf(test[f"{prefix}p_value"] / 2)
            assert found_z == pytest.approx(z, rel=0.02 if prefix else 1e-6)
    for prefix in ("", "average_precision_"):
        corrected = holm(found[f"{prefix}p_value"].to_numpy())
        assert found[f"{prefix}holm_p_value"].to_list() == corrected.tolist()


def test_holm_multiplies_by_the_tests_left_and_keeps_the_order():
    found = holm(np.array([0.04, math.nan, 0.01, 0.03, 0.005, 0.6, 0.7]))
    assert found == pytest.approx([0.12, math.nan, 0.05, 0.12, 0.03, 1, 1], nan_ok=True)


@settings(max_examples=50)
@given(st.lists(st.tuples(SCORES, SCORES), min_size=4, max_size=20), st.integers(1, 8))
def test_ties_and_infinities_get_the_same_test_in_ranges_of_any_size(scores, table_rows):
    rows = pl.DataFrame(scores, ["a", "b"], orient="row").with_columns(
        y=np.arange(len(scores)) % 3 == 0
    )
    with small_tables(table_rows):
        [test] = evaluate(rows, **PAIR).comparisons().to_dicts()
    for prefix, figure in (
        ("", reference.roc_auc),
        ("average_precision_", reference.average_precision),
    ):
        difference, variance, _ = gap_of(rows, "ab", figure)
        assert test[f"{prefix}difference"] == pytest.approx(difference, abs=1e-12)
        if variance > 1e-20:
            assert test[f"{prefix}standard_error"] ** 2 == pytest.approx(variance)


@pytest.mark.parametrize("weight", [None, "w"])
@pytest.mark.parametrize("limit", [{"memory": 2000}, {"max_scores": 16}], ids=str)
def test_spilling_and_a_grid_change_no_comparison(limit, weight, tmp_path):
    rows = predictions(1500)
    options = {"score": MODELS, "by": "g", "weight": weight, "compare": True}
    expected = evaluate(rows, **options).comparisons()
    for number, part in enumerate(rows.iter_slices(200)):
        part.write_parquet(tmp_path / f"{number}.parquet")
    with small_tables(200):
        found = evaluate(tmp_path, **options, **limit).comparisons()
    assert_frame_equal(found, expected, rel_tol=1e-9, abs_tol=1e-12)


def test_scaling_all_weights_changes_no_comparison():
    rows = predictions(300)
    plain, scaled = (
        evaluate(rows.with_columns(pl.col("w") * scale), weight="w", **PAIR).comparisons()
        for scale in (1, 1e200)
    )
    assert_frame_equal(scaled, plain, rel_tol=1e-9)


@pytest.mark.parametrize("weight", [None, "w"])
def test_counted_rows_are_compared_as_the_expanded_rows_are(weight):
    rows = predictions(200)
    expanded = rows[np.arange(len(rows)).repeat(rows["n"])]
    found = evaluate(rows, **PAIR, by="g", weight=weight, count="n").comparisons()
    assert_frame_equal(found, evaluate(expanded, **PAIR, by="g", weight=weight).comparisons())


def test_only_the_labelled_rows_in_the_range_of_time_are_compared():
    rows = predictions(300).with_row_index("id")
    labels = rows.select("id", "y").head(200).reverse()
    options = {**PAIR, "by": "g", "time": "t"}
    found = evaluate(rows.drop("y"), labels=labels, id="id", since="2027-01-17", **options)
    own = rows.head(200).filter(pl.col("t") >= 1_800_144_000)
    assert_frame_equal(found.comparisons(), evaluate(own, **options).comparisons())


def test_a_source_that_can_be_read_only_once_is_compared_too():
    rows = predictions(100)
    found = evaluate(rows.iter_slices(7), **PAIR).comparisons()
    assert_frame_equal(found, evaluate(rows, **PAIR).comparisons())


@pytest.mark.parametrize("weight", [None, "w"])
def test_models_that_rank_alike_do_not_differ(weight):
    rows = predictions(2000).with_columns(a=pl.col("b").exp())
    found = evaluate(rows, by="g", weight=weight, **PAIR).comparisons()
    columns = ("difference", "low", "high", "p_value", "curves_cross")
    assert set(found.select(columns).rows()) == {(0, 0, 0, 1, False)}
    assert set(found["average_precision_p_value"]) == {1}


@pytest.mark.parametrize(("each", "significant"), [(2, False), (50, True)])
def test_a_gap_without_any_spread_is_trusted_only_with_enough_rows(each, significant):
    rows = pl.DataFrame({"y": [0, 1] * each, "a": [0.0, 1.0] * each, "b": 0.5})
    [test] = evaluate(rows, **PAIR).comparisons().to_dicts()
    assert test["low"] < test["difference"] == 0.5 < test["high"] <= 1
    assert (test["p_value"] < 0.05) == significant


def test_a_segment_with_too_few_positives_has_no_test():
    rows = predictions(8).with_columns(y=np.arange(8) == 0, g=np.arange(8) // 4)
    _, one, none = evaluate(rows, by="g", **PAIR).to_dict()["comparisons"]
    assert one["difference"] is not None
    assert [one["p_value"], one["low"], none["difference"], none["p_value"]] == [None] * 4


@pytest.mark.parametrize("model", MODELS)
def test_curves_are_compared_at_their_exact_heights(model):
    rows = predictions(997)
    columns = {"label": "y", "weight": "w", "score0": model}
    table = {name: rows[column].to_numpy() for name, column in columns.items()}
    view = SweepView(Split(np.zeros(1, int)), weighted=True, counted=False)
    with small_tables(100):
        [sums] = Sweep(LocalExecutor(997), recut([table], 100), view, [0]).place(None, curves=True)
    fpr, tpr, _ = roc_curve(rows["y"], rows[model], sample_weight=rows["w"])
    assert sums.recall[0] == pytest.approx(np.interp(KNOTS, fpr, tpr), abs=1e-12)


@pytest.mark.parametrize("pair", ["ab", "ba"])
def test_a_crossing_is_found_where_the_true_curves_cross(pair):
    y = np.arange(20_000) % 2 == 0
    quantiles = stats.norm.ppf((np.arange(20_000) + 0.5) / 20_000)
    rows = pl.DataFrame({"y": y}).with_columns(
        a=np.where(y, 1.5 + 1.5 * quantiles, quantiles),
        b=np.where(y, 1 + 0.7 * quantiles, quantiles),
    )
    with small_tables(4000):
        [test] = evaluate(rows, score=list(pair), compare=True).to_dict()["comparisons"]
    threshold = optimize.brentq(lambda t: (t - 1.5) / 1.5 - (t - 1) / 0.7, -5, 5)
    assert test["curves_cross"]
    assert test["crossing_fpr"] == pytest.approx(stats.norm.sf(threshold), abs=0.002)
    assert test["leads_at_low_fpr"] == "a"


def test_each_segment_names_its_own_leader():
    rows = predictions(6000).select("y", "h", noise=np.random.default_rng(1).normal(size=6000))
    wide, narrow = (
        pl.when("y").then(shift + spread * pl.col("noise")).otherwise("noise")
        for shift, spread in ((1.5, 1.5), (1, 0.7))
    )
    in_p = pl.col("h") == "p"
    rows = rows.with_columns(
        a=pl.when(in_p).then(wide).otherwise(narrow), b=pl.when(in_p).then(narrow).otherwise(wide)
    )
    found = evaluate(rows, **PAIR, by="h").comparisons()
    assert found["leads_at_low_fpr"].to_list() == [None, "a", "b"]


def test_a_real_crossing_is_reported_and_noise_is_not():
    assert simulate(500, 0.5, 20, spreads=(0.7, 1.5))["curves_cross"].all()
    equal = simulate(100, 0.0, 400)
    assert equal["curves_cross"].mean() <= 0.02
    assert 0.02 <= (equal["p_value"] < 0.05).mean() <= 0.08


def test_ten_positives_do_not_make_equal_models_differ_in_average_precision():
    assert (simulate(10, 0.0, 2000)["average_precision_p_value"] < 0.05).mean() <= 0.06


def test_a_model_that_is_better_everywhere_does_not_cross():
    rows = predictions(20_000).with_columns(b=pl.col("a") - 0.5 * pl.col("y"))
    [test] = evaluate(rows, **PAIR).comparisons().to_dicts()
    assert test["low"] > 0
    assert not test["curves_cross"]
    assert math.isnan(test["crossing_fpr"])
    assert test["leads_at_low_fpr"] is None


def test_rows_without_any_weight_have_an_undefined_comparison():
    rows = predictions(5).with_columns(w=0.0)
    [test] = evaluate(rows, weight="w", **PAIR).to_dict()["comparisons"]
    assert test["difference"] is None


def test_one_model_cannot_be_compared():
    with pytest.raises(InputError, match="two models or more"):
        evaluate(predictions(10), score="a", compare=True)
