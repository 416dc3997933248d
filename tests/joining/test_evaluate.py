"""`evaluate(labels=...)` against the same rows in one frame."""

import json

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from streampr import InputError, evaluate
from streampr.joining.tuning import JOIN_TUNING


@pytest.mark.parametrize(
    "options",
    [
        {"every": 70, "by": "shop"},
        {"time": "time", "every": "1d", "weight": "weight", "memory": 1},
        {"score": ["score", "other"], "compare": True, "group": "user"},
    ],
    ids=str,
)
def test_a_join_gives_what_one_source_gives(options, monkeypatch, tmp_path):
    monkeypatch.setattr(JOIN_TUNING, "chunk_rows", 90)
    rng = np.random.default_rng(0)
    rows = pl.DataFrame(
        {
            "id": np.arange(300),
            "label": rng.integers(2, size=300),
            "time": 1_700_000_000 + rng.integers(250_000, size=300),
            "shop": rng.choice(["east", "west"], 300),
            "user": rng.choice(list("abcdefghijklmnop"), 300),
            **dict(zip(("score", "other", "weight"), rng.random((3, 300)), strict=True)),
        }
    )
    rows.select("id", "label").sample(fraction=1, shuffle=True, seed=0).write_csv(tmp_path / "y")
    joined = evaluate(rows.drop("label").iter_slices(40), labels=tmp_path / "y", id="id", **options)
    whole = evaluate(rows, **options)
    assert_frame_equal(joined.summary().select(whole.summary().columns), whole.summary())
    if "every" in options:
        assert_frame_equal(joined.timeline().select(whole.timeline().columns), whole.timeline())
    else:
        assert_frame_equal(joined.paired_tests, whole.paired_tests)


def test_the_output_gives_the_labelled_share_and_the_unmatched_labels():
    predictions = pl.DataFrame({"id": range(5), "score": [0.9, 0.6, 0.4, 0.1, 0.7]})
    labels = pl.DataFrame({"id": [3, 1, 0, 2, 8, 9], "label": [0, 0, 1, 1, 1, 1]})
    text = json.dumps(evaluate(predictions, labels=labels, id="id").to_dict())
    assert '"labelled_share": 0.8' in text
    assert '"unmatched_labels": 2' in text


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"id": "id"}, "--id is for labels in a second source"),
        ({"labels": "y", "id": ["a", "b"], "label_id": "c"}, "one of each"),
        ({"labels": "y", "unlabelled": "negative"}, "needs --id"),
        ({"labels": "y", "unlabelled": "skip"}, "expire or negative"),
    ],
)
def test_options_that_make_no_join_are_refused(options, message):
    with pytest.raises(InputError, match=message):
        evaluate(pl.DataFrame({"label": [1], "score": [1]}), **options)


def test_what_is_left_out_is_counted_within_the_range_of_time():
    days = ["2024-01-01"] * 3 + ["2024-01-05"] * 3
    predictions = pl.DataFrame({"id": [1, 1, 2, 3, 3, 4], "time": days, "score": [1, 1, 2] * 2})
    labels = pl.DataFrame({"id": [1, 1, 8, 3, 3, 9], "time": days, "label": [1, 1, 0, 1, 0, 0]})
    found = evaluate(predictions, labels=labels, id="id", time="time", since="2024-01-03").left_out
    names = ("duplicate_predictions", "unmatched_labels", "repeated_labels", "corrected_labels")
    assert [found[name] for name in names] == [1, 1, 0, 1]


def test_the_labels_may_have_an_encoding_of_their_own(tmp_path):
    scores, labels = tmp_path / "scores.csv", tmp_path / "labels.csv"
    scores.write_text("id,score\nZoë,0.9\nRené,0.1\n", "utf-8")
    labels.write_text("id,label\nRené,0\nZoë,1\n", "cp1252")
    assert (
        evaluate(scores, labels=labels, id="id", label_encoding="cp1252").snapshot().roc_auc() == 1
    )
    with pytest.raises(InputError, match="--label-encoding must be"):
        evaluate(scores, labels=labels, id="id", label_encoding="west")
