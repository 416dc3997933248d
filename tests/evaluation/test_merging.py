"""Saved evaluations load, and merge into exactly the evaluation of all their rows."""

import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import streampr
from streampr import Accumulator, InputError, StateError, evaluate
from streampr.evaluation.merging import merge_states
from tests.evaluation.predictions import MODELS, assert_areas, assert_same_tables, predictions

FRAME = predictions().with_columns(a=pl.when(pl.int_range(600) % 97 > 0).then("a"))
OPTIONS = {
    "score": MODELS,
    "missing": "drop",
    "by": ["country", "plan"],
    "time": "time",
    "every": "2d",
    "window": "3d",
    "timezone": "Europe/Berlin",
}
STATES = Path(__file__).parent / "states"


def saved(folder, name, frame=FRAME, **changes):
    evaluate(frame, **(OPTIONS | changes), save=folder / name)
    return folder / name


def accumulated(path, frame, **settings):
    accumulator = Accumulator(**settings)
    accumulator.update_many(frame["label"], frame["b"], time=frame["time"])
    accumulator.save(path)
    return path


@pytest.mark.parametrize("changes", [{}, {"weight": "weight"}, {"max_scores": 16}, {"memory": 900}])
def test_parts_merge_into_the_whole_and_so_does_a_merge_of_merges(changes, tmp_path):
    parts = FRAME.sort("country").iter_slices(220)
    first, *others = (saved(tmp_path, f"{i}", part, **changes) for i, part in enumerate(parts))
    memory = changes.get("memory", "1GB")
    merge_states(others[::-1], save=tmp_path / "rest", memory=memory)
    merged = merge_states([tmp_path / "rest", first], memory=memory)
    assert_same_tables(merged, evaluate(FRAME, **OPTIONS, **changes))
    assert merged.dropped == 7


def test_load_takes_one_model_of_an_evaluation(tmp_path):
    accumulator = streampr.load(saved(tmp_path, "state"), model="b")
    assert accumulator.roc_auc() == evaluate(FRAME, **OPTIONS).snapshot("b").roc_auc()


def test_an_accumulator_merges_with_an_evaluation_of_one_model(tmp_path):
    evaluate(FRAME[:200], score="b", save=tmp_path / "eval")
    merged = merge_states([accumulated(tmp_path / "live", FRAME[200:]), tmp_path / "eval"])
    assert_areas(merged.summary().row(0, named=True), FRAME)


def test_time_windows_merge_and_stay_windows(tmp_path):
    parts = [accumulated(tmp_path / f"{i}", FRAME[i::2], window="2d") for i in range(2)]
    merge_states(parts, save=tmp_path / "both")
    whole = streampr.load(accumulated(tmp_path / "whole", FRAME, window="2d"))
    both = streampr.load(tmp_path / "both")
    assert (len(both), both.roc_auc(), both.window) == (len(whole), whole.roc_auc(), whole.window)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"score": "a"}, "models differ"),
        ({"by": "country"}, "segment columns differ"),
        ({"window": "4d"}, "periods differ"),
        ({"timezone": "UTC"}, r"periods differ.*Berlin.*UTC"),
        ({"max_scores": 10}, "max_scores differ"),
        ({"pos_label": 0}, "positive labels differ"),
    ],
)
def test_states_of_different_evaluations_are_refused(changes, message, tmp_path):
    with pytest.raises(InputError, match=message):
        merge_states([saved(tmp_path, "one"), saved(tmp_path, "other", **changes)])


def test_rows_in_order_can_be_read_back_but_not_merged(tmp_path):
    by_rows = [saved(tmp_path, name, every=100, window=None) for name in "ab"]
    windows = [accumulated(tmp_path / name, FRAME, window=50) for name in "cd"]
    for states, rows in ((by_rows, 593), (windows, 50)):
        assert merge_states(states[0]).summary()["rows"][0] == rows
        with pytest.raises(InputError, match="no common order"):
            merge_states(states)


def test_a_state_is_not_counted_twice_nor_overwritten(tmp_path):
    state = saved(tmp_path, "state")
    with pytest.raises(InputError, match="twice"):
        merge_states([state, state])
    with pytest.raises(InputError, match="also an input"):
        merge_states(state, save=state)


def test_a_grid_state_has_each_groups_first_rows_exactly_and_the_rest_in_cells(tmp_path):
    frame = pl.DataFrame({"y": [0, 1] * 6, "score": range(12), "g": list("aaaabbbbbbbb")})
    evaluate(frame.iter_slices(4), by="g", max_scores=4, save=tmp_path / "state")
    with np.load(tmp_path / "state") as members:
        table = json.loads(members["header.json"])["evaluation"]["segments"]
        exact = [members[f"segments/0/{name}/0/scores"] for name in ("positives", "negatives")]
    [[(group, description)]] = table["grids"]
    assert table["keys"][group] == ["b"]
    assert (np.concatenate(exact).tolist(), description["rows"]) == ([1, 3, 5, 7, 0, 2, 4, 6], 4)


def test_a_state_that_was_cut_short_is_refused(tmp_path):
    state = saved(tmp_path, "state")
    state.write_bytes(state.read_bytes()[:-100])
    with pytest.raises(StateError, match="damaged"):
        merge_states(state)


@pytest.mark.parametrize(("name", "changes"), [("exact", {}), ("grid", {"max_scores": 2})])
@pytest.mark.parametrize("version", [1, 2])
def test_a_file_of_each_released_version_still_loads(version, name, changes):
    rows = pl.DataFrame(
        {
            "y": [1, 0, 1, 0, 0, 1],
            "score": [0.9, 0.8, 0.4, 0.1, 0.4, None],
            "w": [1.0, 2, 1, 1, 0.5, 1],
            "g": list("aabbba"),
            "t": [f"2026-01-0{day}T18:00" for day in (1, 1, 1, 3, 3, 3)],
        }
    )
    options = {"by": "g", "weight": "w", "time": "t", "every": "1d", "window": "36h"}
    expected = evaluate(rows, **options, **changes, timezone="Asia/Tokyo", missing="drop")
    assert_same_tables(merge_states(STATES / f"v{version}-{name}.state"), expected)


def test_a_version_2_file_with_groups_and_unlabelled_rows_serves_as_a_baseline(tmp_path):
    rows = {"id": [*range(9)], "score": [9, 8, 7, 6, 5, 4, 3, 2, 1], "user": [*"abcabcabc"]}
    labels = {"id": [*range(8)], "y": [1, 1, 0, 0, 0, 1, 1, 0]}
    options = {"labels": labels, "id": "id", "group": "user", "prevalence": 0.1}
    evaluate(rows, **options, save=tmp_path / "now")
    found, expected = (
        evaluate(rows, **options, baseline=path)
        for path in (STATES / "v2-groups.state", tmp_path / "now")
    )
    assert_same_tables(found, expected)
    assert found.summary()["roc_auc_change_high"].item() > 0


def test_states_sampled_at_different_rates_are_saved_at_the_rate_of_all_their_rows(tmp_path):
    rows = {"y": [1, 1, 0, 0], "score": [0.9, 0.4, 0.6, 0.1]}
    paths = [tmp_path / name for name in "abc"]
    for path, rate in zip(paths, (0.01, 0.1, None), strict=True):
        evaluate(rows, prevalence=rate, save=path)
    merge_states(paths, save=tmp_path / "all")
    assert merge_states(tmp_path / "all").grouped.prevalence == pytest.approx(6 / (200 + 20 + 4))
