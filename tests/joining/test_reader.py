import random
import time
from collections import Counter
from dataclasses import dataclass

import numpy as np
import polars as pl
import pytest

from streampr import InputError
from streampr.joining.options import JoinOptions
from streampr.joining.reader import JoinedReader
from streampr.joining.tuning import JOIN_TUNING
from streampr.scores.budget import Budget
from streampr.sources.options import CountOptions
from tests.joining.loop import join_by_loop

START = 1_700_000_000


@dataclass(frozen=True, kw_only=True)
class Options(JoinOptions, CountOptions):
    classes: bool = False


@pytest.fixture(autouse=True)
def _small_pieces(monkeypatch):
    monkeypatch.setattr(JOIN_TUNING, "chunk_rows", 70)
    monkeypatch.setattr(JOIN_TUNING, "matched_rows", 150)


def reader_of(predictions, labels, memory=10**9, **keywords):
    predictions, labels = (
        pl.DataFrame(each) if isinstance(each, dict) else each for each in (predictions, labels)
    )
    options = Options(labels=labels, **keywords)
    columns = options.columns(classes=options.classes)
    return JoinedReader(predictions, columns, options, options, Budget(memory))


def table(reader):
    """The batches as one frame, with a null label where there is none."""
    frames = []
    for batch in reader:
        label = batch.positive if batch.class_codes is None else batch.class_codes
        label = pl.Series(label.astype(int))
        if batch.labelled is not None:
            label = label.set(pl.Series(~batch.labelled), None)
        columns = {**batch.scores, "label": label, "weight": batch.weights, "count": batch.counts}
        columns |= {} if batch.by is None else batch.by.cast(pl.String).to_dict()
        columns["user"] = None if batch.groups is None else batch.groups.cast(pl.String)
        frames.append(pl.DataFrame({k: v for k, v in columns.items() if v is not None}))
    return pl.concat(frames)


def labels_of(*sources, **keywords):
    return table(reader_of(*sources, **keywords))["label"].to_list()


@pytest.mark.parametrize("memory", [1, 20_000, 10**9])
def test_untidy_sources_give_the_rows_of_a_plain_loop_in_their_order_twice(memory):
    rng = random.Random(memory)
    predictions = pl.DataFrame(
        {
            "id": rng.randrange(250),
            "time": START + rng.randrange(12),
            "score": rng.choice([0.2, 0.7]),
            "weight": rng.choice([1.0, 2.5]),
            "shop": rng.choice(["north", "east", "south"]),
        }
        for _ in range(600)
    ).with_columns(user=pl.col("id") % 9)
    labels = pl.DataFrame(
        {"ref": str(rng.randrange(300)), "time": START + rng.randrange(14), "y": rng.randrange(3)}
        for _ in range(500)
    )
    pieces = list(predictions.iter_slices(45))
    pieces[3] = pieces[3].cast({"user": pl.String})
    reader = reader_of(
        iter(pieces),
        labels.iter_slices(200),
        memory,
        id="id",
        label_id="ref",
        label_wait="3s",
        ignore_label=2,
        time="time",
        weight="weight",
        by="shop",
        group="user",
    )
    standing, counts = join_by_loop(
        [(str(key), at, rest) for key, at, *rest in predictions.rows()], labels.rows(), 3
    )
    values = {index: label and label[0] for index, label in sorted(standing.items())}
    kept = {index: value for index, value in values.items() if value != 2}
    expected = predictions[list(kept)].with_columns(
        pl.col("user").cast(pl.String), label=pl.Series(list(kept.values()))
    )
    for _ in range(2):
        found = table(reader)
        assert found.rows() == expected.select(found.columns).rows()
        assert reader.left_out == counts + Counter(ignored=len(values) - len(kept))


def test_rows_pair_by_position_also_past_rows_that_are_dropped():
    scores = {"score": [None if row % 7 == 0 else row for row in range(200)]}
    labels = [None if row % 11 == 0 else row % 2 for row in range(200)]
    reader = reader_of(scores, pl.DataFrame({"label": labels}).iter_slices(33), missing="drop")
    assert table(reader).rows() == [(row, labels[row]) for row in range(200) if row % 7]


def test_unequal_lengths_cannot_pair_by_position():
    with pytest.raises(InputError, match=r"has 3 rows and frame has 2.*--id"):
        labels_of({"score": [1, 2, 3]}, {"label": [0, 1]})


def test_a_key_of_several_columns_keeps_its_parts_apart():
    predictions = {"user": ["a", "ab", "a"], "item": ["bc", "c", "d"], "score": [1, 2, 3]}
    labels = {"u": ["ab", "a"], "i": ["c", "bc"], "label": [1, 0]}
    assert labels_of(predictions, labels, id=["user", "item"], label_id=["u", "i"]) == [0, 1, None]


def test_by_default_no_label_is_too_late_or_too_early():
    predictions = {"id": [1, 2], "time": [START, START], "score": [1, 2]}
    labels = {"id": [1, 2], "time": [START + 10**8, START - 10**8], "label": [1, 0]}
    assert labels_of(predictions, labels, id="id", time="time") == [1, 0]


def test_without_times_the_last_label_in_the_source_stands():
    labels = {"id": [1] * 199 + [2, 1], "label": [1] * 200 + [0], "at": [9] * 200 + [5]}
    assert labels_of({"id": [1, 2], "score": [1, 2]}, labels, id="id") == [0, 1]
    assert labels_of({"id": [1, 2], "score": [1, 2]}, labels, id="id", label_time="at") == [1, 1]


def test_without_times_an_id_may_repeat_only_with_the_same_score():
    labels = {"id": ["a"], "label": [1]}
    assert labels_of({"id": list("aba"), "score": [1, 2, 1]}, labels, id="id") == [1, None]
    with pytest.raises(InputError, match=r"the id 'b' has several predictions.*--time"):
        labels_of({"id": list("abab"), "score": [1, 2, 1, 3]}, labels, id="id")


def test_a_list_of_positives_leaves_out_rows_whose_wait_is_not_over():
    days = [START + day * 86_400 for day in range(6)]
    sources = {"id": range(6), "time": days, "score": range(6)}, {"id": [1, 5]}
    options = {"id": "id", "time": "time", "unlabelled": "negative"}
    assert labels_of(*sources, **options) == [0, 1, 0, 0, 0, 1]
    reader = reader_of(*sources, label_wait="2d", **options)
    assert table(reader)["label"].to_list() == [0, 1, 0, 0]
    assert reader.left_out["too_young_predictions"] == 2
    with pytest.raises(InputError, match="all 6 predictions are younger than --label-wait 7d"):
        labels_of(*sources, label_wait="7d", **options)


def test_the_last_day_by_the_clock_is_too_young_for_silence_to_mean_negative():
    predictions = {
        "id": [1, 2, 3],
        "time": time.time() - np.array([9e4, 9e4, 60]),
        "score": [1] * 3,
    }
    assert labels_of(predictions, {"id": [2]}, id="id", time="time", unlabelled="negative") == [
        0,
        1,
    ]


def test_classes_counts_and_narrow_scores_pass_through():
    predictions = pl.DataFrame(
        {"id": [1, 2, 3, 3], "cat": [0.1] * 4, "dog": [0.9] * 4, "n": [2, 3, 4, 4]}
    ).cast({"cat": pl.Float32})
    labels = {"id": [3, 1], "label": ["cat", "dog"]}
    reader = reader_of(predictions, labels, id="id", score=["cat", "dog"], classes=True, count="n")
    assert table(reader).select("label", "count").rows() == [(1, 2), (None, 3), (0, 4)]
    assert reader.left_out["duplicate_predictions"] == 4
    assert next(iter(reader)).score_bits == {"cat": 32}


@pytest.mark.parametrize("unlabelled", ["expire", "negative"])
def test_it_fails_and_shows_both_ids_if_nothing_joins(unlabelled):
    sources = {"id": ["007"], "score": [1]}, {"id": [7], "label": [1]}
    with pytest.raises(InputError, match="first ids are '7' and '007'"):
        labels_of(*sources, id="id", unlabelled=unlabelled)


def test_a_column_that_is_no_id_is_refused_before_it_fills_the_memory(monkeypatch):
    monkeypatch.setattr(JOIN_TUNING, "most_rows_of_one_id", 100)
    with pytest.raises(InputError, match="does --id name the right column"):
        labels_of({"id": [1] * 300, "score": [1] * 300}, {"id": [1], "label": [1]}, id="id")


def test_labels_among_the_predictions_files_are_refused(tmp_path):
    (tmp_path / "a.csv").write_text("id,score\n1,0.5\n")
    (tmp_path / "b.csv").write_text("id,label\n1,1\n")
    with pytest.raises(InputError, match=r"b\.csv is among both"):
        reader_of(tmp_path, tmp_path / "b.csv", id="id")


def test_a_key_that_the_labels_lack_points_to_label_id():
    with pytest.raises(InputError, match=r"no column 'id'.*'order'.*--label-id"):
        reader_of({"id": [1], "score": [1]}, {"order": [1], "label": [1]}, id="id")


@pytest.mark.parametrize("key", ["id", ()])
def test_the_label_of_a_prediction_that_is_left_out_is_not_unmatched(key):
    scores = [None if row % 2 else row for row in range(400)]
    predictions = pl.DataFrame({"id": range(400), "score": scores, "n": [0, 1, 1, 1] * 100})
    labels = {"id": range(400 + bool(key)), "label": [1] * (400 + bool(key))}
    reader = reader_of(predictions.iter_slices(50), labels, 1, id=key, missing="drop", count="n")
    assert table(reader)["score"].to_list() == list(range(2, 400, 4))
    assert (reader.left_out["dropped"], reader.left_out["unmatched_labels"]) == (200, bool(key))


def test_pairing_by_position_is_refused_if_the_ids_of_both_sources_differ():
    predictions = {"orderId": [1, 2, 3], "paid": [1, 2, 3], "score": [1, 2, 3]}
    labels = {"orderId": ["1", "2", "3"], "paid": [3, 2, 1], "label": [0, 1, 1]}
    assert labels_of(predictions, labels) == [0, 1, 1]
    with pytest.raises(InputError, match=r"row 2 the column 'orderId' is '2'.*'3'.*--id orderId"):
        labels_of(predictions, labels | {"orderId": [1, 3, 2]})


def test_the_default_wait_is_refused_if_it_would_take_coming_positives_for_negatives():
    times = START + np.arange(600) * 3600
    predictions = {"id": range(600), "time": times, "score": range(600)}
    labels = pl.DataFrame({"id": range(600), "time": times + 130 * 3600})[::5]
    options = {"id": "id", "time": "time", "unlabelled": "negative"}
    assert sum(labels_of(predictions, labels, **options)) == 120
    so_far = labels.filter(pl.col("time") <= times[-1])
    with pytest.raises(InputError, match=r"about 22% of the positives.*--label-wait 6d"):
        labels_of(predictions, so_far, **options)
    assert (
        labels_of(predictions, so_far, label_wait="6d", **options) == ([1, 0, 0, 0, 0] * 92)[:456]
    )
