"""Separate breakdowns, counted rows and unlabelled rows, each against the plain way."""

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from streampr import InputError, evaluate, merge_states
from tests.evaluation.predictions import MODELS, assert_same_tables, predictions

ROWS = predictions().with_row_index("id")
FIGURES = {"threshold": 0.5, "metric": ["ks", "eer", "brier_score"], "maximize": "f1"}


@pytest.mark.parametrize("more", [{}, {"memory": 2000}, {"max_scores": 32}])
def test_each_breakdown_equals_an_evaluation_of_its_own(more):
    rows = ROWS.with_columns(plan=pl.when(pl.col("id") > 50).then("plan"), odd=pl.col("id") % 2)
    options = {"score": MODELS, "time": "time", "every": "3d", **more}
    result = evaluate(rows, by=["odd", "plan"], by_each=["country", "plan"], **options)
    names = [""]
    for by in (["odd", "plan"], ["country"], ["plan"]):
        alone = evaluate(rows, by=by, **options)
        own = alone.summary()["segment"].unique(maintain_order=True).to_list()
        names += own[1:]
        for ours, theirs in (
            (result.summary(), alone.summary()),
            (result.timeline(), alone.timeline()),
        ):
            chosen = ours.filter(pl.col("segment").is_in(own)).select(theirs.columns)
            assert_frame_equal(chosen, theirs)
    assert sorted(result.summary()["segment"].unique()) == sorted(names)
    assert len(result.snapshot("a", {"plan": None})) == 51


def test_separate_breakdowns_and_unlabelled_rows_survive_saving_and_merging(tmp_path):
    options = {"score": MODELS, "time": "time", "by_each": ["country", "plan"], "id": "id"}

    def joined(rows, **more):
        labels = rows.filter(pl.col("id") % 3 > 0).select("id", "label")
        return evaluate(rows.drop("label"), labels=labels, **options, **more)

    paths = [tmp_path / name for name in "abc"]
    for path, part in zip(paths, (ROWS[:200], ROWS[200:].reverse()), strict=False):
        joined(part, save=path)
    merged = merge_states(paths[:2], threshold=0.5)
    assert_same_tables(merged, joined(ROWS, threshold=0.5))
    assert merged.summary().select("predictions", "rows").row(0) == (600, 400)
    evaluate(ROWS, score=MODELS, time="time", by=["country", "plan"], save=paths[2])
    with pytest.raises(InputError, match="segment columns differ"):
        merge_states(paths[1:])


@pytest.mark.parametrize(
    "options",
    [
        {"time": "time", "every": "2d", "window": "3d", "by": "country", "compare": True},
        {"every": 70, "window": 100, "by_each": ["country", "plan"], "weight": "weight"},
        {"group": "user", "compare": True, "memory": 3000},
        {"max_scores": 16, "by": "plan"},
    ],
)
def test_counted_rows_give_all_that_the_expanded_rows_do(options):
    counts = np.random.default_rng(0).choice(
        [0, 1, 2, 5, 150], len(ROWS), p=[0.2] * 3 + [0.39, 0.01]
    )
    rows = ROWS.with_columns(n=counts, user=pl.col("id") % 40)
    counted = evaluate(rows, score=MODELS, count="n", **FIGURES, **options)
    expanded = evaluate(
        rows[np.arange(len(rows)).repeat(counts)], score=MODELS, **FIGURES, **options
    )
    assert_same_tables(counted, expanded)
    if "compare" in options:
        assert_frame_equal(counted.comparisons(), expanded.comparisons())


def test_huge_counts_are_not_expanded_and_too_many_periods_of_them_are_refused_at_once():
    rows = pl.DataFrame({"score": [0.9, 0.1], "clicks": [9 * 10**12, 10**12], "views": 10**13})
    options = {"positives": "clicks", "count": "views"}
    [result] = evaluate(rows, **options).summary().to_dicts()
    assert (result["positives"], result["roc_auc"]) == (10**13, pytest.approx(0.9))
    with pytest.raises(InputError, match="more than 100,000 periods"):
        evaluate(rows, every=10, **options)
