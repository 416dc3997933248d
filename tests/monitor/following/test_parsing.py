"""Bad lines are set aside, and come back once their cause has gone."""

import time
from pathlib import Path

import polars as pl
import pytest

from streampr import InputError
from streampr.joining.ids import hashed
from streampr.monitor.following.rejected import KeptLines, RejectedLines
from tests.monitor.following.follower import START, Follower, by_score, lines, scored, write

ROWS = scored(200)


def test_bad_lines_are_set_aside_once_with_their_place_and_reason():
    follower = Follower("log.jsonl", weight="w")
    rows = [{**row, "w": 1} for row in ROWS]
    write("log.jsonl", "garbage\n")
    follower.once()
    bad = [{"label": 1, "w": 1}, {**rows[0], "label": "maybe"}, {**rows[0], "w": 1e308}]
    write("log.jsonl", lines(rows[:100] + bad) + "x" * 21_000_000 + "\n")
    with Path("log.jsonl").open("ab") as file:
        file.write(b'{"label": "\xff"}\n' + lines(rows[100:]).encode())
    assert follower.once() == follower.once() == ROWS
    assert [each["line"] for each in follower.rejected] == [1, 102, 103, 104, 105, 106]
    reasons = ("not a JSON object", "score", "maybe", "at most 1e+100", "16 MB", "--encoding")
    for part, each in zip(reasons, follower.rejected, strict=True):
        assert part in each["reason"]


def test_no_row_is_rejected_for_being_ahead_of_the_clock():
    write("log.jsonl", [{**row, "time": time.time() + 10**6} for row in ROWS])
    assert Follower("log.jsonl", time="time").once() == ROWS


@pytest.mark.parametrize("log", ["log.csv", "log.jsonl", "log.parquet"])
def test_a_mistyped_column_is_an_error_that_the_next_try_can_mend(log):
    pl.DataFrame(ROWS).write_parquet(log) if log.endswith("parquet") else write(log, ROWS)
    follower = Follower(log)
    with pytest.raises(InputError, match="Did you mean 'score'"):
        follower.once(score="scroe")
    assert follower.once(score="score") == ROWS


def test_a_stray_first_minus_one_is_no_class():
    write("log.csv", [{"label": -1, "score": 99}])
    follower = Follower("log.csv")
    assert follower.once() == []
    write("log.csv", ROWS)
    assert follower.once() == ROWS
    assert (len(follower.rejected), follower.gaps) == (1, [])


def test_a_log_of_minus_ones_regains_its_first_negative_from_a_file_that_is_gone():
    follower = Follower("logs")
    for start, stop in ((0, 2), (2, 200)):
        rows = [{**row, "label": row["label"] or -1} for row in ROWS[start:stop]]
        write(f"logs/{start}.csv", rows)
        follower.once()
        Path(f"logs/{start}.csv").unlink()
    assert by_score(follower.rows) == ROWS
    assert (len(follower.rejected), follower.recovered, follower.gaps) == (1, 1, [])


def test_stray_labels_are_reported_if_their_file_cannot_be_read_again():
    write("logs/a.csv", [{"label": -1, "score": 99}] * 3)
    (follower := Follower("logs")).once()
    Path("logs/a.csv").unlink()
    write("logs/b.csv", [*ROWS, *[{"label": -1, "score": 99}] * 300])
    assert follower.once()[3:] == ROWS
    [gap] = follower.gaps
    assert "'0' and '1', but up to 3 rows with the label '-1'" in gap


@pytest.mark.parametrize("kind", ["csv", "ndjson", "parquet"])
def test_rejected_rows_are_read_once_when_a_restart_mends_the_options(kind):
    table = pl.DataFrame(ROWS).with_columns(
        time=pl.Series([str(START), "2026 day 032"] * 100), note=pl.lit("two\nlines")
    )
    Path("logs/shop=east").mkdir(parents=True)
    getattr(table, f"write_{kind}")(f"logs/shop=east/a.{kind}")
    follower = Follower("logs", time="time", by="shop")
    assert follower.once() == ROWS[::2]
    Path(f"logs/shop=east/a.{kind}").unlink()
    assert follower.once(time_format="%Y") == ROWS[::2]
    killed = follower.saved, list(follower.batches)
    follower.once(time_format="%Y day %j")
    (follower.saved, follower.batches), follower.recovered = killed, 0
    for time_format in ("%Y day %j", None, "%Y day %j"):
        assert follower.once(time_format=time_format) == ROWS[::2] + ROWS[1::2]
    assert follower.batches[-1].by.row(0) == ("east",)
    assert len(follower.rejected) == follower.recovered == 100


def test_a_file_whose_header_could_not_be_read_comes_back_whole():
    write("logs/a.csv", "标签,分数\n1,0.5\n")
    Path("logs/b.csv").write_bytes("标签,分数\n0,0.25\n".encode("gbk"))
    follower = Follower("logs")
    assert len(follower.once()) == 1
    assert follower.once(encoding="gbk")[1:] == [{"label": 0, "score": 0.25}]
    assert len(follower.rejected) == follower.recovered


def test_a_label_can_be_ignored_at_a_restart_but_the_classes_cannot_be_swapped():
    write("log.csv", [*ROWS, {"label": "unknown", "score": 1}])
    (follower := Follower("log.csv")).once()
    assert follower.once(ignore_label="unknown", pos_label=1) == ROWS
    assert follower.recovered == 1
    with pytest.raises(InputError, match="'0' have been counted as negative"):
        follower.once(pos_label=0)


def test_only_the_newest_rejected_lines_are_kept():
    kept = RejectedLines(Path("kept.sqlite"), {}, most_bytes=200)
    for number in range(100):
        kept.add(KeptLines("log", number, b"", b"bad\n"))
    kept = RejectedLines(Path("kept.sqlite"), kept.saved())
    kept.retry_all()
    counts = [lines.count for lines in iter(kept.take, None)]
    assert counts == list(range(100 - len(counts), 100))
    assert 5 < len(counts) < 15


def test_a_run_fails_if_the_source_has_given_only_bad_lines_or_many_and_no_good_one():
    def fails(text):
        write("log.jsonl", text)
        with follower.running(once=True):
            follower.catch_up()
            return follower.sources.predictions.failure()

    follower = Follower("log.jsonl")
    assert "every line of log.jsonl was rejected" in fails("bad\n")
    assert "not a JSON object" in fails("")
    assert not any(map(fails, [lines(ROWS), "", "bad\n", "bad\n" * 30 + lines(ROWS)]))
    assert fails("bad\n" * 30)


def test_a_join_takes_keys_of_several_columns_ignored_labels_and_a_list_of_positives():
    write("log.jsonl", [{"user": 7, "item": "a", "p": [0.25, 0.75], "time": START}])
    write("all.csv", "u,i,label\n7,a,unknown\n7,b,0\n")
    write("positives.csv", f"u,i,time\n7,a,{START}\n")
    keys = {"id": ["user", "item"], "label_id": ["u", "i"], "score": "p[1]", "time": "time"}
    found = []
    for options in (
        {"labels": "all.csv", "ignore_label": "unknown"},
        {"labels": "positives.csv", "unlabelled": "negative"},
    ):
        with Follower("log.jsonl", **keys, **options).running(once=True) as follower:
            follower.step()
        [predictions], [labels] = follower.batches, follower.labels
        assert predictions.ids.equals(labels.ids[:1])
        assert predictions.scores["p[1]"][0] == 0.75
        found.append(labels)
    assert (found[0].labelled.tolist(), found[0].times) == ([False, True], None)
    assert (found[1].positive.tolist(), found[1].times.tolist()) == ([True], [START * 10**6])


@pytest.mark.parametrize("kind", ["csv", "ndjson", "parquet"])
def test_a_confidence_in_the_predicted_class_is_refused_until_that_class_is_named(kind):
    truth, guess = ["yes", "no", "yes", "no"], ["yes", "no", "no", "yes"]
    table = pl.DataFrame({"gold": truth, "label": guess, "score": [0.75, 0.75, 0.5, 0.5]})
    getattr(table, f"write_{kind}")("log")
    with pytest.raises(InputError, match="--label"):
        Follower("log").once()
    with pytest.raises(InputError, match="--predicted"):
        Follower("log", label="gold").once()
    rows = Follower("log", label="gold", predicted="label").once()
    assert rows[:2] == [{"label": 1, "score": 0.75}, {"label": 0, "score": 0.25}]


def test_a_tables_rejected_rows_come_back_with_the_same_scores():
    narrow = pl.Series([0.1, 0.1], dtype=pl.Float32)
    table = pl.DataFrame({"label": ["1", "ham"], "p": [[0.25, 0.75]] * 2, "q": narrow})
    table.write_parquet("log")
    follower = Follower("log", score=["p[0]", "q"])
    follower.once()
    follower.once(pos_label=1, neg_label="ham")
    first, second = ({n: s.tolist() for n, s in b.scores.items()} for b in follower.batches)
    assert first == second == {"p[0]": [0.25], "q": [narrow[0]]}


def test_a_predicted_label_that_one_line_cannot_show_is_refused_when_more_have_come():
    rows = [{"label": row % 2, "score": row % 2, "true_fraud": row % 3 % 2} for row in range(2000)]
    write("log.jsonl", rows[:1])
    (follower := Follower("log.jsonl")).once()
    write("log.jsonl", rows[1:])
    with pytest.raises(InputError, match="--label"):
        follower.once()


def test_a_source_with_labels_under_another_name_is_no_list_of_positives():
    write("log.csv", "id,score\n1,0.5\n")
    write("frauds.csv", "id,is_fraud\n1,0\n2,1\n")
    follower = Follower("log.csv", labels="frauds.csv", id="id", unlabelled="negative")
    with pytest.raises(InputError, match="is_fraud"), follower.running():
        follower.step()
    with follower.running(label="none"):
        follower.step()
    assert follower.labels[0].positive.tolist() == [True, True]


def test_labels_in_another_encoding_come_back_once_it_is_named():
    Path("log.csv").write_text("id,score\nZoë,0.5\n", "utf-8")
    Path("labels.csv").write_text("id,label\nAl,0\nZoë,1\n", "cp1252")
    follower = Follower("log.csv", labels="labels.csv", id="id")
    for encoding in (None, "cp1252"):
        with follower.running(once=True, label_encoding=encoding):
            while follower.step():
                pass
    assert hashed(follower.labels[-1].ids).equals(follower.batches[0].ids)
