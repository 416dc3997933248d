import tracemalloc
from datetime import timedelta
from itertools import product

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from scripts.group_coverage import Users, simulate
from streampr import InputError, evaluate, merge_states
from streampr.evaluation.saving import load_scores
from streampr.scores.budget import Budget
from tests.evaluation.rowwise import reference
from tests.evaluation.rowwise.reference import predictions, small_tables

USERS = {"label": "y", "group": "user"}
EVERYTHING = {**USERS, "score": ["a", "c"], "by": "g", "time": "t", "every": "2d", "compare": True}


def assert_as_defined(found, rows, weight=None, prevalence=None):
    model = found["model"]
    auc, placements = reference.roc_auc(rows, model, weight)
    ap, slopes = reference.average_precision(rows, model, weight, prevalence)
    aucs, weights = reference.user_aucs(rows, model, weight)
    expected = {
        "roc_auc": (auc, reference.obuchowski(rows, placements, weight)),
        "average_precision": (ap, reference.clustered(rows, slopes, weight)),
        "group_auc": reference.mean_and_variance(aucs, weights),
        "group_auc_unweighted": reference.mean_and_variance(aucs, np.ones(len(aucs))),
    }
    assert found["groups"] == len(aucs)
    for name, (value, variance) in expected.items():
        assert found[name] == pytest.approx(value, abs=1e-12), name
        assert found[f"{name}_standard_error"] ** 2 == pytest.approx(variance, abs=1e-13), name
        assert 0 <= found[f"{name}_low"] <= found[name] <= found[f"{name}_high"] <= 1


def assert_same_tables(found, expected):
    for table in ("summary", "timeline", "comparisons"):
        assert_frame_equal(
            getattr(found, table)(), getattr(expected, table)(), rel_tol=1e-8, abs_tol=1e-11
        )


@pytest.mark.parametrize(("weight", "prevalence"), [(None, None), ("w", None), ("w", 0.02)])
def test_every_figure_and_error_of_every_breakdown_is_as_defined(weight, prevalence):
    rows = predictions(300, users=12)
    options = {"score": ["a", "b"], "by_each": ["g", "h"], "prevalence": prevalence}
    summary = evaluate(rows, **USERS, **options, weight=weight).summary()
    assert len(summary) == 2 * 6
    for found in summary.to_dicts():
        own = rows.filter(True, **{name: found[name] for name in "gh" if found[name]})
        assert_as_defined(found, own, weight, prevalence)


@pytest.mark.parametrize("hours", [12, 24, 60])
def test_each_window_of_each_segment_is_as_defined(hours):
    rows = predictions(900, users=6)
    options = {"score": "a", "by": "h", "time": "t", "every": "1d", "window": f"{hours}h"}
    timeline = evaluate(rows, **USERS, **options).timeline()
    assert len(timeline) == 3 * 5
    for found in timeline.to_dicts():
        start, end = (t.timestamp() for t in (found["end"] - timedelta(hours=hours), found["end"]))
        own = rows.filter(pl.col("t").is_between(start, end, "left"))
        own = own.filter(h=found["h"]) if found["h"] else own
        assert found["groups"] > 1
        assert_as_defined(found, own)


def test_differences_have_the_errors_of_the_groups():
    rows = predictions(300)
    [test] = evaluate(rows, **USERS, score=["a", "b"], compare=True).comparisons().to_dicts()
    expected = {}
    for prefix, figure, variance in (
        ("", reference.roc_auc, reference.obuchowski),
        ("average_precision_", reference.average_precision, reference.clustered),
    ):
        (a, of_a), (b, of_b) = figure(rows, "a"), figure(rows, "b")
        expected[prefix] = a - b, variance(rows, of_a - of_b)
    (a, weights), (b, _) = (reference.user_aucs(rows, model) for model in "ab")
    expected["group_auc_"] = reference.mean_and_variance(a - b, weights)
    for prefix, (difference, variance) in expected.items():
        assert test[f"{prefix}difference"] == pytest.approx(difference, abs=1e-12)
        assert test[f"{prefix}standard_error"] ** 2 == pytest.approx(variance)
        excludes_zero = test[f"{prefix}low"] * test[f"{prefix}high"] > 0
        assert (test[f"{prefix}p_value"] < 0.05) == excludes_zero


def test_one_row_to_a_group_gives_the_standard_errors_of_independent_rows():
    rows = predictions(400).with_columns(user=np.arange(400))
    grouped, plain = (evaluate(rows, **EVERYTHING | {"group": group}) for group in ("user", None))
    errors = "roc_auc_standard_error", "average_precision_standard_error"
    for table, columns in (
        ("summary", errors),
        ("timeline", errors),
        ("comparisons", "standard_error"),
    ):
        assert_frame_equal(*(getattr(r, table)().select(columns) for r in (grouped, plain)))
    assert set(grouped.summary()["groups"]) == {0}
    assert grouped.summary()["group_auc"].is_nan().all()


def test_copies_of_a_users_rows_narrow_no_interval():
    rows = predictions(300)
    once, often = (evaluate(pl.concat([rows] * n), **EVERYTHING).summary() for n in (1, 5))
    # The low end of AP allows for one more negative row, which is a smaller part of more rows.
    intervals = pl.col("^.*_(low|high|standard_error)$").exclude("average_precision_low")
    assert_frame_equal(once.select(intervals), often.select(intervals))


@pytest.mark.parametrize("weight", [None, "w"])
def test_order_files_spilling_and_a_group_larger_than_a_table_change_nothing(weight, tmp_path):
    rows = predictions(900)
    expected = evaluate(rows, **EVERYTHING, weight=weight)
    for number, part in enumerate(rows.sample(fraction=1, shuffle=True, seed=1).iter_slices(300)):
        as_text = part.with_columns(pl.col("user").cast(pl.String))
        (as_text if number else part).write_parquet(tmp_path / f"{number}.parquet")
    with small_tables(100):
        assert_same_tables(evaluate(tmp_path, **EVERYTHING, weight=weight, memory=2000), expected)


@pytest.mark.parametrize("options", [{}, {"weight": "w"}, {"time": None, "every": 170}], ids=str)
def test_counted_rows_give_what_the_expanded_rows_do(options):
    rows = predictions(200)
    expanded = rows[np.arange(len(rows)).repeat(rows["n"])]
    options = EVERYTHING | options
    assert_same_tables(evaluate(rows, **options, count="n"), evaluate(expanded, **options))


def test_ids_that_differ_in_any_way_are_different_groups():
    ids = ["7", "007", "+7", "7.5", "seven", "0", "-0", str(2**53), str(2**53 + 1), str(2**64)]
    rows = pl.DataFrame({"user": ids * 2, "y": np.arange(20) // 10, "score": np.arange(20)})
    assert evaluate(rows, **USERS).summary()["groups"].item() == len(ids)
    numbers = rows.with_columns(user=np.tile(2**62 + np.arange(10), 2))
    assert evaluate(numbers, **USERS).summary()["groups"].item() == 10


def test_a_row_without_a_group_is_a_group_of_its_own():
    guest = pl.int_range(pl.len()) % 3 == 0
    rows = predictions(200).with_columns(pl.col("user").cast(pl.String))
    nameless = rows.with_columns(user=pl.when(~guest).then("user"))
    named = nameless.with_columns(pl.col("user").fill_null(pl.format("g{}", pl.int_range(200))))
    assert_same_tables(evaluate(nameless, **EVERYTHING), evaluate(named, **EVERYTHING))


def test_each_class_has_the_figures_of_its_own_evaluation():
    rows = predictions(200).with_columns(y=np.array(list("abc"))[np.arange(200) % 3])
    summary = evaluate(rows, **USERS, score=list("abc"), classes=True).summary()
    for found in summary.to_dicts():
        assert_as_defined(found, rows.with_columns(pl.col("y") == found["model"]))


def test_a_single_group_gives_values_and_no_certainty():
    rows = predictions(200).with_columns(user=pl.lit("only"))
    result = evaluate(rows, **USERS, score=["a", "b"], compare=True).to_dict()
    found, [test] = result["results"][0], result["comparisons"]
    assert found["group_auc"] == pytest.approx(found["roc_auc"])
    for name in ("roc_auc", "average_precision", "group_auc"):
        assert found[f"{name}_standard_error"] is None
        assert found[f"{name}_low"] < 0.03 < 0.97 < found[f"{name}_high"]
    assert [value for name, value in test.items() if name.endswith("p_value")] == [None] * 6


def test_a_snapshot_has_the_intervals_of_the_groups_or_refuses():
    result = evaluate(predictions(300), **USERS, score="a", by="h")
    found, snapshot = result.summary().row(1, named=True), result.snapshot(segment={"h": "p"})
    assert snapshot.roc_auc_interval().low == found["roc_auc_low"]
    assert snapshot.summary()["average_precision_high"] == found["average_precision_high"]
    assert snapshot.roc_auc_interval(0.99).low < found["roc_auc_low"]
    with pytest.raises(InputError, match="only at the prevalence of the evaluation"):
        snapshot.average_precision_interval(prevalence=0.01)


def test_a_state_keeps_its_errors_and_cannot_be_merged(tmp_path):
    path = tmp_path / "state"
    result = evaluate(predictions(300), **EVERYTHING, save=path)
    loaded = type(result)(load_scores(path, Budget(10**9)))
    assert_frame_equal(loaded.summary(), result.summary())
    assert_frame_equal(loaded.timeline(), result.timeline())
    with pytest.raises(InputError, match=r"cannot merge .* group \(--group\) 'user'"):
        merge_states(path)


def test_a_change_from_a_baseline_has_the_errors_of_both_sides_groups(tmp_path):
    before, rows = predictions(400, seed=1), predictions(300, users=12)
    options = {**USERS, "score": "a", "by": "h"}
    former = evaluate(before, **options, save=tmp_path / "state").summary()
    result = evaluate(rows, **options, time="t", every="3d", baseline=tmp_path / "state")
    errors = [frame["roc_auc_standard_error"] for frame in (result.summary(), former)]
    assert result.summary()["roc_auc_change_standard_error"].to_numpy() == pytest.approx(
        np.hypot(*errors)
    )
    for segment, rate in former.select("segment", "positive_rate").rows():
        at_rate = evaluate(rows, **options, time="t", every="3d", prevalence=rate)
        for table, end in product(("summary", "timeline"), ("low", "standard_error")):
            found, expected = (
                getattr(r, table)().filter(segment=segment) for r in (result, at_rate)
            )
            assert found[f"average_precision_at_baseline_rate_{end}"].to_list() == pytest.approx(
                expected[f"average_precision_{end}"].to_list()
            )


@pytest.mark.parametrize("option", [{"dask": "local"}, {"max_scores": 100}], ids=str)
def test_what_cannot_allow_for_groups_is_refused(option):
    with pytest.raises(
        InputError, match=rf"group \(--group\).* combined with {next(iter(option))}"
    ):
        evaluate(predictions(10), **USERS, score="a", **option)


@pytest.mark.parametrize("users", [1, 10**6], ids=["one group", "a group for each row"])
def test_memory_stays_bounded_for_groups_of_any_size(users):
    def frames():
        for seed in range(60):
            user = np.random.default_rng(seed).integers(users, size=10_000)
            yield rows.with_columns(user=user)

    rows = predictions(10_000).select("y", "c")
    evaluate(rows.with_columns(user=0), **USERS, score="c")  # imports are no part of the peak
    with small_tables(10_000, fence_stride=512):
        tracemalloc.start()
        evaluate(frames(), **USERS, score="c", memory="200KB")
        _, peak = tracemalloc.get_traced_memory()
        tracemalloc.stop()
    assert peak < 600_000 * 24


def test_intervals_cover_and_equal_models_seldom_differ_where_rows_alone_mislead():
    users = Users(groups=100, sizes="lognormal")
    found = simulate(users, 300)
    assert all(0.91 <= share <= 0.99 for share in found.covered.values()), found
    assert all(0.01 <= share <= 0.08 for share in found.false_differences.values()), found
    assert simulate(users, 100, group=None).covered["roc_auc"] < 0.8
