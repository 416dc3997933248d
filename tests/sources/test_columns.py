"""Which column is what: misleading names, numbers for names, lists of scores, and counts."""

import io
import json
import sys

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.metrics import roc_auc_score

from streampr import evaluate
from streampr.common.errors import InputError

TRUTH = [1, 0, 1, 0, 1, 0]
SCORES = [0.9, 0.6, 0.4, 0.1, 0.7, 0.3]


@pytest.fixture(scope="module")
def model():
    """The truth, a fair model's probability, its predicted class, and its confidence in that."""
    rng = np.random.default_rng(0)
    probability = rng.random(400)
    predicted = (probability >= 0.5).astype(int)
    return {
        "truth": (rng.random(400) < probability).astype(int),
        "probability": probability,
        "predicted": predicted,
        "confidence": np.where(predicted, probability, 1 - probability),
        "feature": rng.integers(2, size=400),
    }


def table(model, **names):
    return pl.DataFrame({name: model[role] for name, role in names.items()})


@pytest.mark.parametrize("name", ["groundtruth", "gold", "TrueClass", "y_test", "human_label"])
def test_the_label_is_not_guessed_beside_a_name_that_says_truth(read, refusal, name):
    frame = pl.DataFrame({"label": [1, 1, 0, 0, 1, 0], "probability": SCORES, name: TRUTH})
    assert f"could be the label ('label', '{name}'): choose with --label" in refusal(frame)
    assert read(frame, label=name).positive == TRUTH


@pytest.mark.parametrize("score", ["probability", "confidence"])
@pytest.mark.parametrize("name", ["churned", "class", "is_fraud_actual"])
def test_a_label_that_the_score_implies_is_refused_beside_a_likely_truth(
    refusal, file, chunks_of, monkeypatch, model, name, score
):
    frame = table(model, x="feature", **{name: "truth"}, Label="predicted", Score=score)
    text = frame.sort("Label", "Score").write_csv()
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(text.encode())))
    with chunks_of(1000):
        for source in (frame, file(text), file(frame.write_ndjson()), "-"):
            assert f"and '{name}' the truth: name the column of true" in refusal(source)


def test_classes_in_words_show_the_truth_in_few_rows(refusal):
    columns = {
        "Purchase": ["CH", "MM", "MM"],
        "Label": ["CH", "CH", "MM"],
        "Score": [0.9, 0.6, 0.1],
    }
    assert "'Purchase' the truth" in refusal(pl.DataFrame(columns), pos_label="CH")


def test_a_few_rows_cannot_clear_a_column_that_goes_with_a_predicted_label(refusal):
    frame = pl.DataFrame({"label": [1, 1, 0, 0, 1, 0], "probability": SCORES, "churned": TRUTH})
    assert "'churned' the truth" in refusal(frame)


def test_a_perfect_model_is_accepted(read, model):
    names = {"label": "predicted", "score": "probability", "is_mobile": "feature"}
    frame = table(model, **names, predicted="predicted", outcome="predicted")
    assert read(frame).positive == list(model["predicted"])


def test_a_fair_model_is_accepted_beside_columns_that_go_with_its_label(read, model):
    frame = table(model, label="truth", score="probability", prediction="predicted", x="predicted")
    frame = frame.with_columns(correct=pl.col("label") == pl.col("x"), target_id=pl.int_range(400))
    assert read(frame).positive == list(model["truth"])


@pytest.mark.parametrize("threshold", [0.5, 0.8])
def test_a_log_of_flagged_rows_is_accepted(read, model, threshold):
    frame = table(model, label="truth", score="probability", is_mobile="feature")
    frame = frame.filter(pl.col("score") >= 0.5).with_columns(pred=pl.col("score") >= threshold)
    assert read(frame).scores == frame["score"].to_list()


def test_a_late_low_score_shows_that_scores_are_no_confidences(read, chunks_of, model):
    frame = table(model, label="truth", score="probability", predicted="feature")
    with chunks_of(50):
        assert len(read(frame.sort("score", descending=True)).scores) == 400


@pytest.mark.parametrize(
    ("column", "classes"),
    [
        ("label", ["NEGATIVE", "POSITIVE"]),
        ("label", ["LABEL_0", "LABEL_1"]),
        ("prediction_label", [0, 1]),
        ("PredictedLabel", [False, True]),
    ],
)
def test_a_confidence_is_refused_until_its_class_is_named(refusal, file, model, column, classes):
    frame = table(model, gold="truth", score="confidence")
    frame = frame.with_columns(pl.Series(column, [classes[each] for each in model["predicted"]]))
    path = file(frame.write_ndjson())
    assert f"pass --predicted '{column}'" in refusal(path, label="gold")
    assert "--predicted" in refusal(path, label="gold", by=(column,))
    assert "--predicted" in refusal(path, labelled=False)
    for predicted, scores in ((column, "probability"), ("none", "confidence")):
        auc = evaluate(path, label="gold", predicted=predicted).snapshot().roc_auc()
        assert auc == pytest.approx(roc_auc_score(model["truth"], model[scores]))


def test_wekas_predictions_are_read_with_their_predicted_column(read, refusal, file):
    rows = "1,1:yes,1:yes,,0.75\n2,2:no,1:yes,+,0.625\n3,2:no,2:no,,0.875\n4,1:yes,2:no,+,0.5\n"
    path = file("inst#,actual,predicted,error,prediction\n" + rows)
    assert "--predicted 'predicted'" in refusal(path, pos_label="1:yes")
    assert read(path, pos_label="1:yes", predicted="predicted").scores == [0.75, 0.625, 0.125, 0.5]


@pytest.mark.parametrize(
    ("row", "expected"),
    [
        ("1,1,1.5", "column 'score': with --predicted, a score must be from 0 to 1"),
        ("1,maybe,0.5", "column 'p': as a prediction, "),
        ("1,,0.5", "column 'p': the value is missing"),
    ],
)
def test_a_bad_prediction_or_confidence_is_named(refusal, file, row, expected):
    assert f"line 3, {expected}" in refusal(file(f"y,p,score\n1,1,1\n{row}\n"), predicted="p")


def test_a_column_may_go_by_its_number(read, refusal, file):
    path = file('"","pred",""\n"1",0.9,1\n"2",0.6,0\n')
    assert read(path, label="3").positive == [1, 0]
    assert "'pred' is both the label and a score" in refusal(path, label="2", scores=("pred",))
    assert read(file("3,y,1\n0.5,1,0.25\n"), scores=("1",)).scores == [0.25]


def test_a_first_row_is_not_taken_for_a_header_when_columns_go_by_number(refusal, file):
    assert "--no-header" in refusal(file("9,1,7\n2,0,7\n"), scores=("3",), label="2")


def test_the_hint_names_a_column_that_sounds_like_a_score(refusal, file):
    message = refusal(file("true_label,pred_score_a,correct\n1,0.9,True\n"))
    assert "Did you mean 'pred_score_a'?" in message
    assert "Did you mean" not in refusal(file("label,x,correct\n1,0.9,True\n"))


@pytest.mark.parametrize(
    "options", [{"score": 1}, {"label": ["a", "b"]}, {"by": [1]}, {"weight": 0.5}, {"time": b"t"}]
)
def test_a_column_option_of_the_wrong_type_is_named(options):
    with pytest.raises(InputError, match=f"^{next(iter(options))} must be "):
        evaluate(pl.DataFrame({"y": [1], "score": [1]}), **options)


PAIRS = [[round(1 - score, 1), score] for score in SCORES]
DENSE = [{"type": 1, "size": None, "indices": None, "values": pair} for pair in PAIRS]


@pytest.mark.parametrize(
    "column",
    [
        PAIRS,
        [[score] for score in SCORES],
        np.array(PAIRS),
        DENSE,
        [{"type": 1, "values": pair} for pair in PAIRS],
        [json.dumps(pair) for pair in PAIRS],
        [str(np.array(pair)) for pair in PAIRS],
        [f"tensor([{pair}])" for pair in PAIRS],
    ],
    ids=["pairs", "ones", "array", "vector", "short vector", "text", "numpy", "torch"],
)
def test_a_list_gives_its_one_value_or_the_positive_class_of_a_pair(read, file, column):
    frame = pl.DataFrame({"label": TRUTH, "probability": column})
    for source in (frame, file(frame.write_ndjson())):
        assert read(source).scores == SCORES


def test_pandas_columns_may_hold_lists_or_arrays(read):
    for column in (PAIRS, list(np.array(PAIRS))):
        assert read(pd.DataFrame({"label": TRUTH, "score": column})).scores == SCORES


def test_pandas_lists_and_vectors_keep_every_digit(read):
    third = np.array([2 / 3, 1 / 3])
    sparse = {"type": 0, "size": 2.0, "indices": np.array([0]), "values": np.array([1.0])}
    for column in ([[1, 0], list(third)], [sparse, {"type": 1, "values": third}]):
        assert read(pd.DataFrame({"label": [0, 1], "score": column})).scores == [0, 1 / 3]


def test_a_sparse_vector_has_its_zeros(read, file):
    sparse = [{"type": 0, "size": 2, "indices": [at], "values": [1.0]} for at in (0, 1)]
    frame = pl.DataFrame({"label": [0, 1, 1], "score": [*sparse, DENSE[0]]})
    text = 'label,score\n0,"(2,[0],[1.0])"\n1,"(2,[1],[1.0])"\n1,"[0.1,0.9]"\n'
    for source in (frame, file(frame.write_ndjson()), file(text)):
        assert read(source).scores == read(source, scores=("score.values[1]",)).scores
        assert read(source).scores == [0, 1, 0.9]


def test_an_index_picks_an_element_unless_a_column_has_that_name(read, refusal, file):
    frame = pl.DataFrame({"y": [0, 2], "p": [[3.0, 4, 5], [6.0, 7, 8]], "p[2]": [0.5, 0.25]})
    for source in (frame, file(frame.write_ndjson())):
        found = read(source, scores=("p[0]", "p[1]", "p[2]"), classes=True)
        assert found.models == {"p[0]": [3, 6], "p[1]": [4, 7], "p[2]": [0.5, 0.25]}
        assert found.classes == [0, 2]
        assert "has no element [3]" in refusal(source, scores=("p[3]",), pos_label=2)
        assert "counted from 0" in refusal(source, scores=("p",), pos_label=2)


def test_a_pair_needs_an_index_unless_it_sums_to_one_and_labels_are_0_and_1(read, refusal):
    assert read(pl.DataFrame({"y": TRUTH, "score": PAIRS}), pos_label=0).scores[:2] == [0.1, 0.4]
    assert "only the labels 0 and 1" in refusal(pl.DataFrame({"y": ["P"], "score": PAIRS[:1]}))
    assert "sums to 1" in refusal(pl.DataFrame({"y": [1], "score": [[-2.0, 3.0]]}))


def test_a_missing_list_is_a_missing_score(read):
    for column in ([None, [], [None], [0.5]], ["NA", "[]", "[nan, nan]", "[0.5]"]):
        found = read(pl.DataFrame({"y": 1, "score": column}), missing="drop")
        assert (found.scores, found.dropped) == ([0.5], 3)


def test_positives_turn_a_row_into_two_counted_rows(read, file):
    path = file("score,clicks,views,g\n0.9,3,5,a\n0.5,0,2,b\n0.4,0,0,c\n0.1,4,4,d\n,1,7,e\n")
    found = read(path, count="views", positives="clicks", by=("g",), missing="drop")
    assert (found.scores, found.positive) == ([0.9, 0.9, 0.5, 0.1], [1, 0, 0, 1])
    assert (found.counts, found.by) == ([3, 2, 2, 4], [("a",), ("a",), ("b",), ("d",)])
    assert found.dropped == 7


@pytest.mark.parametrize(
    ("row", "expected"),
    [("1,1.5", "'n': a count must be"), ("1,-1", "'n': a count"), ("3,2", "'k': '3' positives")],
)
def test_a_count_that_cannot_be_is_named(refusal, file, row, expected):
    path = file(f"score,k,n\n1,1,1\n1,{row}\n")
    assert f"line 3, column {expected}" in refusal(path, count="n", positives="k")


def test_rows_with_an_ignored_label_are_counted_and_not_checked(read, file):
    path = file("class,score\nunknown,?!\nhit,0.9\n,0.5\nmiss,0.6\n")
    found = read(path, pos_label="hit", ignore_label=["Unknown", ""])
    assert (found.positive, found.ignored, found.dropped) == ([1, 0], 2, 0)
    assert found.batches[0].kept.tolist() == [False, True, False, True]


def test_a_source_of_labels_keeps_its_ignored_rows(read, file):
    found = read(file("id,y\na,-100\nb,1\n"), id="id", scored=False, ignore_label=-100)
    assert (found.ids, found.batches[0].labelled.tolist()) == (["a", "b"], [False, True])


def test_a_source_whose_every_row_is_skipped_is_refused(refusal, file):
    message = refusal(file("label,score\n1,\n2,1\n"), missing="drop", ignore_label=2)
    assert "--missing drop skipped 1 with a missing value and --ignore-label skipped 1" in message


def test_an_optional_label_or_time_is_taken_where_there_is_one(read, file):
    optional = {"time": "t", "optional": {"label", "time"}}
    for text in ("score\n0.5\n", '{"score": 0.5}\n'):
        found = read(file(text), **optional)
        assert (found.positive, found.times, found.batches[0].labelled.tolist()) == ([], [], [0])
    found = read(file("t,y,score\n1,1,0.5\n"), **optional)
    assert (found.positive, found.times) == ([1], [10**6])


def test_a_list_of_positives_is_refused_if_a_column_holds_both_classes(read, refusal, file):
    listing = {"id": "id", "scored": False, "optional": {"label"}}
    path = file("id,amount,is_fraud\na,0,1\nb,1,0\nc,2,1\nd,3,1\n")
    assert "'is_fraud' holds '0' and '1': name it with --label" in refusal(path, **listing)
    assert read(path, **listing, label="none").ids == list("abcd")
    path = file("id,kind\na,fraud\nb,fine\n")
    assert read(path, **listing).ids == ["a", "b"]
    assert "'kind' holds" in refusal(path, **listing, pos_label="fraud")
    for text in ("id,status\na,fraud\nb,fine\nc,pending\n", "id,kind\na,fraud\nb,Legit\n"):
        assert "name it with --label" in refusal(file(text), **listing)
    assert "--unlabelled negative" in refusal(path, id="id", scored=False)


@pytest.mark.parametrize("missing", ["error", "drop"])
def test_among_labels_with_ids_a_blank_one_is_not_decided_yet(read, file, missing):
    path = file("id,day,label\na,2024-01-31,1\nb,,\nc,2024-01-31,0\n")
    found = read(path, id="id", time="day", scored=False, missing=missing)
    assert (found.ids, found.positive, found.dropped) == (["a", "c"], [1, 0], 0)


def test_a_row_with_a_count_of_0_is_not_checked(read, refusal):
    frame = pl.DataFrame({"y": [2, 1, 0], "score": [None, 0.5, 0.25], "n": [0, 2, 1]})
    found = read(frame, count="n")
    assert (found.positive, found.counts, found.dropped) == ([1, 0], [2, 1], 0)
    totals = frame.with_columns(y=pl.Series([None, 2, 0]))
    assert read(totals, count="n", positives="y").scores == [0.5, 0.25]
    assert "row 1" in refusal(frame.fill_null(0.1), count="n", positives="y")


def test_a_batch_tells_the_ids_of_the_rows_that_it_leaves_out(read):
    frame = pl.DataFrame({"id": ["a", "b", None], "y": 1, "score": [1, None, 1]})
    [batch] = read(frame, id="id", missing="drop").batches
    assert (list(batch.ids), list(batch.left_out_ids)) == (["a"], ["b"])


def test_groups_are_integers_or_text_and_a_row_may_have_none(read):
    frame = pl.DataFrame({"y": 1, "score": 1, "a": [7, 8, None], "b": [" x", "7.0", " "]})
    assert read(frame, group="a").groups == [7, 8, None]
    assert read(frame, group="b").groups == ["x", "7", None]


def test_with_classes_a_list_holds_the_score_of_each_class(read, refusal, file):
    lists = [[0.5, 0.25, 0.25], [0.125, 0.125, 0.75]]
    frame = pl.DataFrame({"y": [0, 2], "p": lists})
    text = pd.DataFrame({"y": [0, 2], "p": lists}).to_csv()
    for source in (frame, iter([frame[:1], frame[1:]]), file(frame.write_ndjson()), file(text)):
        found = read(source, scores=("p",), classes=True)
        assert found.models == {"p[0]": [0.5, 0.125], "p[1]": [0.25, 0.125], "p[2]": [0.25, 0.75]}
        assert found.classes == [0, 2]
    assert "the class '3'" in refusal(frame.with_columns(y=3), scores=("p",), classes=True)
    short = frame.with_columns(p=pl.Series([lists[0], [0.5, 0.5]]))
    assert "row 2, column 'p[2]'" in refusal(short, scores=("p",), classes=True)


@pytest.mark.parametrize(("dtype", "bits"), [(pl.Float32, 32), (pl.Float16, 16)])
def test_a_batch_tells_of_narrow_floats(read, dtype, bits):
    frame = pl.DataFrame({"y": 1, "a": pl.Series([0.7], dtype=dtype), "b": 0.7})
    frame = frame.with_columns(c=pl.concat_list("a"))
    assert read(frame, scores=("a", "b", "c")).batches[0].score_bits == {"a": bits, "c": bits}


@pytest.mark.parametrize(
    "text",
    [
        " label  score\n     1    0.9\n     0   0.25  \n",
        "   label  score\r\n0      1    0.9\r\n1      0   0.25\r\n\r\n",
        'label score note\n1     0.9   "a  b"\n0     0.25  c',
        "label note score\n1  0.9\n0 x 0.25\n",
    ],
    ids=["right", "with an index", "left", "an empty field"],
)
def test_columns_may_be_aligned_with_spaces(read, file, chunks_of, text):
    with chunks_of(9):
        found = read(file(text))
    assert (found.positive, found.scores) == ([1, 0], [0.9, 0.25])
