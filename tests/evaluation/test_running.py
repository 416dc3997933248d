"""`evaluate` gives each model and segment the figures of its own rows, in any amount of memory."""

import gc
import inspect
import json
import pickle
import weakref

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from streampr import Accumulator, InputError, evaluate
from streampr.evaluation import Evaluation
from streampr.evaluation.grouped_scores import MAX_SEGMENTS
from streampr.scores.budget import Budget
from tests.evaluation.predictions import (
    MODELS,
    assert_areas,
    assert_same_tables,
    in_segment,
    predictions,
)

FRAME = predictions()
EVERYTHING = {"score": MODELS, "by": "country", "time": "time", "every": "2d", "window": "3d"}


def never_read():
    pytest.fail("the source was read")
    yield


@pytest.mark.parametrize("weight", [None, "weight"])
@pytest.mark.parametrize(("by", "segments"), [([], 0), (["country"], 3), (["country", "plan"], 6)])
def test_every_model_and_segment_agrees_with_scikit_learn(by, segments, weight):
    summary = evaluate(FRAME.iter_slices(70), score=MODELS, by=by, weight=weight).summary()
    assert summary["model"].to_list() == MODELS * (1 + segments)
    assert summary["segment"][:2].to_list() == ["", ""]
    for result in summary.iter_rows(named=True):
        assert_areas(result, in_segment(FRAME, result, by), weighted=bool(weight))
        assert result["roc_auc_low"] < result["roc_auc"] < result["roc_auc_high"]


def test_segments_are_ordered_by_number_then_text_and_never_share_a_name():
    values = ["b", "10", None, "9", "007", "(missing)", "x, y=z"]
    frame = pl.DataFrame({"y": 1, "score": 0.5, "^k.*$": values})
    result = evaluate(frame, by="^k.*$")
    names = [name.removeprefix("^k.*$=") for name in result.summary()["segment"]]
    assert names == ["", "007", "9", "10", '"(missing)"', "b", '"x, y=z"', "(missing)"]
    assert result.to_dict()["results"][1]["segment"] == {"^k.*$": "007"}


def test_a_segment_column_may_be_named_like_a_column_of_the_summary():
    summary = evaluate(FRAME.rename({"plan": "model"}), score="a", by="model").summary()
    assert summary.select("model", "by_model").rows() == [("a", None), ("a", "9"), ("a", "10")]


def test_a_snapshot_is_found_by_model_and_by_segment():
    result = evaluate(FRAME, score=MODELS, by=["country", "plan"])
    size = len(FRAME.filter(country="DE", plan="9"))
    assert len(result.snapshot("b", {"plan": 9, "country": "DE"})) == size
    assert len(result.snapshot("b", "country=DE, plan=9")) == size
    with pytest.raises(InputError, match="choose one of the models"):
        result.snapshot()
    with pytest.raises(InputError, match="no segment 'country=DE'"):
        result.snapshot("a", {"country": "DE"})


def test_an_id_column_is_refused_before_the_rest_is_read():
    def frames():
        for start in range(0, 10**9, MAX_SEGMENTS):
            assert start < 100 * MAX_SEGMENTS
            yield pl.DataFrame({"y": 1, "score": 0.5, "id": np.arange(MAX_SEGMENTS) + start})

    with pytest.raises(InputError, match="more than 50,000 segments"):
        evaluate(frames(), by="id")


def test_json_is_strict_and_has_null_for_what_is_undefined():
    frame = pl.DataFrame({"y": [1, 0, 0, 1], "score": [np.inf, 0.2, 0.3, None], "g": list("abbb")})
    result = evaluate(frame, by="g", missing="drop", maximize="f1")
    printed = json.loads(json.dumps(result.to_dict(), allow_nan=False))
    assert printed["dropped"] == 1
    assert [
        (row["segment"], row["roc_auc"], row["average_precision"], row["best_threshold"])
        for row in printed["results"]
    ] == [({}, 1, 1, "Infinity"), ({"g": "a"}, None, 1, "Infinity"), ({"g": "b"}, None, None, None)]


@pytest.mark.parametrize("weight", [None, "weight"])
def test_every_output_is_the_same_from_spilled_scores(weight, tmp_path):
    options = EVERYTHING | {"weight": weight, "threshold": 0.5, "metric": "ks"}
    whole = evaluate(FRAME, **options, curve=tmp_path / "whole.parquet")
    spilled = evaluate(
        FRAME.iter_slices(50),
        **options,
        memory=2000,
        spill_dir=tmp_path,
        curve=tmp_path / "spilled.parquet",
    )
    assert sum(store.nbytes for store in spilled.grouped.stores()) <= 2000
    assert sum(store.nbytes for store in whole.grouped.stores()) > 20_000
    assert_same_tables(spilled, whole)
    assert_frame_equal(*(pl.read_parquet(tmp_path / f"{n}.parquet") for n in ("whole", "spilled")))


def test_tallies_of_parts_survive_pickling_and_merge_into_the_whole():
    parts = [
        evaluate(part, **EVERYTHING, memory=500).grouped
        for part in FRAME.sort("country").iter_slices(250)
    ]
    first, *others = (pickle.loads(pickle.dumps(part)) for part in parts)
    for other in others:
        first.merge(other, Budget(5000))
    assert_same_tables(Evaluation(first), evaluate(FRAME, **EVERYTHING))


def test_under_max_scores_the_bounds_of_every_segment_and_period_hold_the_exact_value(tmp_path):
    exact = evaluate(FRAME, **EVERYTHING)
    rough = evaluate(FRAME.iter_slices(70), **EVERYTHING, max_scores=16, curve=tmp_path / "c.csv")
    assert rough.to_dict()["approximate"]
    assert "approximate" in repr(rough)
    assert pl.read_csv(tmp_path / "c.csv")["approximate"].all()
    for truth, table in ((exact.summary(), rough.summary()), (exact.timeline(), rough.timeline())):
        assert table["approximate"].any()
        assert table["rows"].equals(truth["rows"])
        for area in ("roc_auc", "average_precision"):
            low, high = (table[f"{area}_{side}"] for side in ("at_least", "at_most"))
            assert truth[area].is_between(low - 1e-12, high + 1e-12).all()


def test_max_scores_with_room_for_every_score_is_exact():
    result = evaluate(FRAME, score="a", max_scores=1000)
    assert not result.approximate
    assert_areas(result.summary().row(0, named=True), FRAME)


def test_prevalence_reaches_segments_periods_and_curves(tmp_path):
    result = evaluate(FRAME, score="a", by="plan", every=1000, prevalence=0.01)
    accumulator = Accumulator()
    accumulator.update_many(*FRAME.filter(plan="9").select("label", "a").get_columns())
    expected = accumulator.snapshot().average_precision(prevalence=0.01)
    for table in (result.summary(), result.timeline()):
        assert table.filter(plan="9")["average_precision"].item() == pytest.approx(expected)
    result.write_curve(tmp_path / "curve.csv")
    assert pl.read_csv(tmp_path / "curve.csv")["precision"][-1] == pytest.approx(0.01)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"check": "roc_auc=0.9"}, "not a condition"),
        ({"check": "rocauc>0.9"}, "unknown metric 'rocauc'"),
        ({"check": "precision>0.9"}, "needs --threshold"),
        ({"check": "macro_roc_auc>0.9"}, "needs --classes"),
        ({"metric": "gini"}, "choose from ks"),
        ({"maximize": "luck"}, "cannot maximize"),
        ({"threshold": float("nan")}, "threshold must be a number"),
        ({"prevalence": 1}, "between 0 and 1"),
        ({"partial_auc": 0}, "above 0"),
        ({"prevalence": 0.1, "max_scores": 10}, "no bounds"),
        ({"max_scores": 1}, "2 or more"),
        ({"memory": "lots"}, "must be a size"),
        ({"spill_dir": "nowhere"}, "no folder nowhere"),
        ({"every": "1h"}, "--time"),
        ({"every": "1h", "window": 100, "time": "t"}, "both"),
        ({"report": "report.pdf"}, r"\.html"),
        ({"curve": "curve.txt"}, r"\.parquet"),
        ({"save": "nowhere/state"}, "no folder"),
        ({"save": "."}, "not a plain file"),
        ({"save": "x.csv", "curve": "./x.csv"}, "of their own"),
    ],
)
def test_a_bad_option_is_refused_before_any_data_is_read(options, message):
    with pytest.raises(InputError, match=message):
        evaluate(never_read(), **options)


def test_without_periods_the_timeline_is_empty():
    timeline = evaluate(source=FRAME, score="a", by="plan").timeline()
    assert timeline.select("model", "plan", "start", "roc_auc").is_empty()


def test_a_source_whose_every_row_is_dropped_is_refused():
    with pytest.raises(InputError, match="no row is left"):
        evaluate(FRAME.with_columns(a=None), **EVERYTHING, missing="drop")


def test_the_keywords_are_in_the_signature_and_a_wrong_one_is_named():
    assert {"source", "label", "every", "report"} < set(inspect.signature(evaluate).parameters)
    with pytest.raises(TypeError, match=r"evaluate\(\).*'lable'"):
        evaluate(FRAME, lable="label")


@pytest.mark.parametrize("table", ["comparisons", "class_averages"])
def test_a_table_that_was_not_asked_for_names_its_option(table):
    with pytest.raises(InputError, match="ask for"):
        getattr(evaluate(FRAME, score="a"), table)()


def test_none_names_the_segment_of_missing_values():
    frame = pl.DataFrame({"y": [1, 0, 1], "score": [0.9, 0.5, 0.1], "g": [None, None, "a"]})
    assert evaluate(frame, by="g").snapshot(segment={"g": None}).roc_auc() == 1


def test_a_range_of_time_whose_rows_are_all_too_young_says_so():
    rows = pl.DataFrame({"id": [1, 2], "score": [0.2, 0.7], "at": ["2026-01-01", "2026-01-05"]})
    joining = {"labels": {"id": [1]}, "id": "id", "unlabelled": "negative", "label_wait": "2d"}
    with pytest.raises(InputError, match="younger than --label-wait"):
        evaluate(rows, time="at", since="2026-01-04", **joining)


@pytest.mark.parametrize("name", ["fp_cost", "min_precision"])
def test_a_goal_that_is_no_number_is_refused(name):
    with pytest.raises(InputError, match=name):
        evaluate(never_read(), **{name: "0.5"})


@pytest.mark.parametrize(
    "options",
    [{}, {"group": "user"}, {"score": ["score", "other"], "compare": True}, {"by": "user"}],
)
def test_rows_are_freed_with_the_result_and_wait_for_no_garbage_collection(options):
    rows = {"y": [1, 0, 1, 0], "score": [4, 3, 2, 1], "other": [1, 2, 4, 3], "user": [*"aabb"]}
    gc.disable()
    try:
        held = weakref.ref(evaluate(rows, **options).grouped)
        assert held() is None
    finally:
        gc.enable()


@pytest.mark.parametrize(
    ("keyword", "value", "wanted"),
    [
        ("report", 1, "a path"),
        ("spill_dir", ["a"], "a path"),
        ("compare", "no", "True or False"),
        ("check", 0.9, "text or a list of texts"),
        ("memory", [1], "a size"),
    ],
)
def test_a_keyword_of_the_wrong_kind_is_named(keyword, value, wanted):
    with pytest.raises(InputError, match=f"{keyword} must be {wanted}"):
        evaluate({"y": [1, 0], "score": [2, 1]}, **{keyword: value})
