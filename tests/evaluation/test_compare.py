import json
import math
import tracemalloc
from itertools import combinations
from statistics import NormalDist

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from polars.testing import assert_frame_equal
from sklearn.metrics import roc_curve

from scripts.paired_error_rates import simulate
from streampr import InputError, evaluate
from streampr.common.tuning import TUNING
from streampr.evaluation.comparison.sweep import Sweeper, ThisProcess
from streampr.evaluation.options import EvaluateOptions
from streampr.evaluation.running import run_evaluation
from streampr.metrics.crossing import KNOTS

MODELS = ["a", "b", "c"]
PAIR = {"score": ["a", "b"], "compare": True}
SCORES = st.sampled_from([-math.inf, -0.0, 0.0, 1.0, math.inf]) | st.floats(-3, 3)


def predictions(rows, seed=0):
    random = np.random.default_rng(seed)
    y = random.random(rows) < 0.3
    a = random.normal(size=rows) + y
    return pl.DataFrame(
        {
            "y": y,
            "a": a,
            "b": (a + random.normal(size=rows)).round(),
            "c": (a + random.normal(size=rows)).clip(0),
            "w": random.lognormal(size=rows) * (random.random(rows) < 0.9),
            "g": random.choice(["z", "10", "9"], rows),
        }
    )


def delong(rows, first, second, weight=None):
    """The difference, and its Kish and sandwich variances, from every pair of rows."""
    y = rows["y"].to_numpy()
    weights = rows[weight].to_numpy() if weight else np.ones(len(y))
    a, b = (
        (s[y, None] > s[~y]) + (s[y, None] == s[~y]) / 2 for s in rows[first, second].to_numpy().T
    )
    sides = weights[y], weights[~y]
    gaps = np.average(a - b, 1, sides[1]), np.average(a - b, 0, sides[0])
    difference = np.average(gaps[0], weights=sides[0])
    variances = [
        sum(
            np.average((gap - difference) ** 2, weights=w**power) / (w.sum() ** 2 / (w @ w) - 1)
            for gap, w in zip(gaps, sides, strict=True)
        )
        for power in (1, 2)
    ]
    return difference, *variances


def cut_finely(patch, rows):
    patch.setattr(ThisProcess, "table_rows", rows)
    patch.setattr(TUNING, "fence_stride", 1)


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


@pytest.mark.parametrize("weight", [None, "w"])
def test_each_pair_in_each_segment_is_tested_on_its_own_rows(weight):
    rows = predictions(600)
    found = evaluate(rows, score=MODELS, by="g", weight=weight, compare=True).comparisons()
    keys = [(g, *pair) for g in (None, "9", "10", "z") for pair in combinations(MODELS, 2)]
    assert found.select("g", "model_a", "model_b").rows() == keys
    for test, (g, *pair) in zip(found.to_dicts(), keys, strict=True):
        difference, kish, sandwich = delong(rows.filter(g=g) if g else rows, *pair, weight)
        error = test["standard_error"]
        assert test["difference"] == pytest.approx(difference, abs=1e-12)
        assert sandwich - 1e-15 <= error**2 <= max(kish, sandwich) + 1e-15
        assert test["p_value"] == pytest.approx(2 * NormalDist().cdf(-abs(difference) / error))


@settings(max_examples=50)
@given(st.lists(st.tuples(SCORES, SCORES), min_size=4, max_size=20), st.integers(1, 8))
def test_ties_and_infinities_get_the_same_test_in_ranges_of_any_size(scores, table_rows):
    rows = pl.DataFrame(scores, ["a", "b"], orient="row").with_columns(
        y=np.arange(len(scores)) % 3 == 0
    )
    with pytest.MonkeyPatch.context() as patch:
        cut_finely(patch, table_rows)
        [test] = evaluate(rows, **PAIR).comparisons().to_dicts()
    difference, variance, _ = delong(rows, "a", "b")
    assert test["difference"] == pytest.approx(difference, abs=1e-12)
    if variance > 1e-20:
        assert test["standard_error"] ** 2 == pytest.approx(variance)


@pytest.mark.parametrize("weight", [None, "w"])
@pytest.mark.parametrize("limit", [{"memory": 2000}, {"max_scores": 16}], ids=str)
def test_spilling_and_a_grid_change_no_comparison(limit, weight, tmp_path, monkeypatch):
    rows = predictions(3000)
    options = {"score": MODELS, "by": "g", "weight": weight, "compare": True}
    expected = evaluate(rows, **options).comparisons()
    for number, part in enumerate(rows.iter_slices(200)):
        part.write_parquet(tmp_path / f"{number}.parquet")
    cut_finely(monkeypatch, 200)
    found = evaluate(tmp_path, **options, **limit).comparisons()
    assert_frame_equal(found, expected, rel_tol=1e-9, abs_tol=1e-12)


def test_scaling_all_weights_changes_no_comparison():
    rows = predictions(300)
    plain, scaled = (
        evaluate(rows.with_columns(pl.col("w") * scale), weight="w", **PAIR).comparisons()
        for scale in (1, 1e200)
    )
    assert_frame_equal(scaled, plain, rel_tol=1e-9)


def test_spilled_rows_take_bounded_memory_even_if_most_share_one_score(monkeypatch):
    monkeypatch.setattr(ThisProcess, "table_rows", 10_000)
    rows = predictions(10_000).select("y", pl.lit(1.0), pl.col("c") * (pl.col("c") > 2), "a")
    table, copies = rows.to_numpy(order="c"), 60
    tracemalloc.start()
    sweeper = Sweeper((table.copy() for _ in range(copies)), 1, ThisProcess(0, spills=True))
    sweeper.sweep(by_group=False)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < copies * table.nbytes / 2


@pytest.mark.parametrize("weight", [None, "w"])
def test_models_that_rank_alike_do_not_differ(weight):
    rows = predictions(2000).with_columns(a=pl.col("b").exp())
    found = evaluate(rows, by="g", weight=weight, **PAIR).comparisons()
    columns = ("difference", "low", "high", "p_value", "curves_cross")
    assert set(found.select(columns).rows()) == {(0, 0, 0, 1, False)}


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


def test_curves_are_compared_at_their_exact_heights(monkeypatch):
    cut_finely(monkeypatch, 100)
    rows = predictions(997)
    table = rows.select("y", "w", *MODELS).to_numpy()
    swept = Sweeper(np.array_split(table, 9), 1, ThisProcess(0, False)).sweep(by_group=False)
    for model, [recall] in zip(MODELS, swept.recall, strict=True):
        fpr, tpr, _ = roc_curve(rows["y"], rows[model], sample_weight=rows["w"])
        assert recall == pytest.approx(np.interp(KNOTS, fpr, tpr), abs=1e-12)


def test_a_real_crossing_is_reported_and_noise_is_not():
    assert simulate(500, 0.5, 20, spreads=(0.7, 1.5))["curves_cross"].all()
    equal = simulate(100, 0.0, 400)
    assert equal["curves_cross"].mean() <= 0.02
    assert 0.02 <= (equal["p_value"] < 0.05).mean() <= 0.08


def test_a_model_that_is_better_everywhere_does_not_cross():
    rows = predictions(20_000).with_columns(b=pl.col("a") - 0.5 * pl.col("y"))
    [test] = evaluate(rows, **PAIR).comparisons().to_dicts()
    assert test["low"] > 0
    assert not test["curves_cross"]


def test_a_source_whose_rows_are_all_dropped_has_an_undefined_comparison():
    rows = predictions(5).with_columns(b=math.nan)
    [test] = evaluate(rows, missing="drop", **PAIR).to_dict()["comparisons"]
    assert test["difference"] is None


def test_a_source_that_can_be_read_once_is_refused_before_it_is_used_up():
    frames = (predictions(10, seed) for seed in range(5))
    with pytest.raises(InputError, match="reads the rows twice"):
        evaluate(frames, **PAIR)
    assert len(list(frames)) >= 4


def test_one_model_cannot_be_compared():
    with pytest.raises(InputError, match="two models or more"):
        evaluate(predictions(10), score="a", compare=True)


@pytest.mark.parametrize(
    "change",
    [
        lambda rows: pl.concat([rows, rows.head(1)]),
        lambda rows: rows.with_columns(pl.col("b").reverse()),
        lambda rows: rows.with_columns(pl.col("g").replace("z", "new")),
    ],
    ids=["a row more", "other scores", "another segment"],
)
def test_a_source_that_changes_between_the_passes_is_noticed(change, tmp_path):
    path, rows = tmp_path / "rows.csv", predictions(100)
    rows.write_csv(path)

    def after_first_pass(task, _):
        if task == "Ranking":
            change(rows).write_csv(path)

    with pytest.raises(InputError, match="changed between the two passes"):
        run_evaluation(path, EvaluateOptions(by="g", **PAIR), after_first_pass)
