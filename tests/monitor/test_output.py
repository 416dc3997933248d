"""What the folder holds, that it stays bounded, and what a restart accepts."""

import json
from pathlib import Path

import polars as pl
import pytest

import streampr
from streampr.monitor.publishing import publisher
from streampr.monitor.publishing.output import Journal
from tests.monitor.support import (
    JOINED,
    START,
    append,
    assert_equals_eval,
    once,
    only,
    read_lines,
    scored,
    session,
)

pytestmark = pytest.mark.usefixtures("no_pages")


def test_results_and_timeline_are_those_of_eval():
    rows = [
        {**row, "w": 1 + i % 3, "g": "=ab"[i % 3]} for i, row in enumerate(scored(900, step=600))
    ]
    append("log.jsonl", rows[:300] + rows[700:])
    options = {"time": "time", "every": "1d", "weight": "w", "by": "g", "timezone": "Asia/Kolkata"}
    found, expected = (
        once("log.jsonl", **options),
        streampr.evaluate("log.jsonl", **options).to_dict(),
    )
    assert found.keys() >= expected.keys()
    for name in ("results", "timeline"):
        ours = {(str(each["segment"]), each.get("start")): each for each in found[name]}
        for theirs in (each for each in expected[name] if each["rows"] or not each["segment"]):
            mine = ours[str(theirs["segment"]), theirs.get("start")]
            theirs.pop("segment")
            assert {key: mine[key] for key in theirs} == pytest.approx(theirs)
    assert 0 in [point["rows"] for point in found["timeline"]]
    assert pl.read_csv("out/history.csv")["rows"].to_list() == [
        p["rows"] for p in found["timeline"]
    ]


def test_a_dated_report_is_provisional_until_its_labels_are_in():
    rows = scored(100, step=60)
    options = {"labels": "labels.jsonl", "every": "1h", "label_wait": "1d", **JOINED}
    append("log.jsonl", rows)
    for labels, words in ((rows[:30], "50.0% labelled, provisional"), (rows, "100.0% labelled")):
        append("labels.jsonl", labels)
        once("log.jsonl", **options)
        report = min(Path("out/reports").iterdir())
        assert report.name == "2023-11-14T220000Z.html"
        assert report.read_text().endswith(words)


def test_a_provisional_report_has_the_estimates_and_follows_them(monkeypatch):
    monkeypatch.setattr(publisher, "render_html", lambda content: content.summary.write_json())
    rows = scored(12_000, step=3.6)
    for index, row in enumerate(rows):  # negatives take up to four hours, and positives one
        row["known"] = row["time"] + (index * 7 % 100 + 1) * (36 if row["label"] else 144)
    options = {"labels": "labels.jsonl", "every": "1h", "label_wait": "5h", "keep_reports": 3}
    reported = []
    for start, stop in ((0, 11_000), (11_000, 12_000)):
        after, now = (START + 3.6 * count for count in (start, stop))
        append("log.jsonl", only(rows[start:stop], "id", "time", "score"))
        labels = [row for row in rows if after < row["known"] <= now]
        append("labels.jsonl", only(labels, "id", "known", "label"))
        point = once("log.jsonl", label_time="known", **options, **JOINED)["timeline"][9]
        [report] = json.loads(Path("out/reports/2023-11-15T070000Z.html").read_text())
        assert (report["roc_auc"], report["rows"]) == (None, point["rows"])
        assert report["estimated_roc_auc"] == point["estimated_roc_auc"] == pytest.approx(0.9, 0.05)
        reported.append(report["rows"])
    assert reported[0] < reported[1]


def test_periods_segments_reports_and_all_that_a_refresh_rewrites_stay_bounded(limit):
    limit(segments=4, history_periods=30, history_segment_rows=52)
    limit(latest_periods=12, latest_segment_rows=22)
    options = {"every": "5m", "window": 200, "by": "id", "keep_reports": 3}
    sizes = []
    for start in range(0, 27_000, 9000):
        append("log.jsonl", scored(9000, start=start))
        found = once("log.jsonl", time="time", **options)
        names = ("checkpoint.state", "latest.json", "history.csv")
        sizes.append([Path("out", name).stat().st_size for name in names])
    assert all(last < 1.3 * first for first, _, last in zip(*sizes, strict=True))
    assert len(found["results"]) == 6
    assert (found["results"][1]["segment"], found["results"][1]["rows"]) == ({"id": "(other)"}, 196)
    assert [bool(point["segment"]) for point in found["timeline"]].count(False) == 12
    assert len(found["timeline"]) == 12 + 4 * 5
    assert pl.read_csv("out/history.csv").height == 30 + 10 * 5
    assert len(list(Path("out/reports").iterdir())) == 3


def test_a_backlog_has_the_totals_of_all_periods_and_the_segments_of_those_that_fit(limit):
    limit(history_segment_rows=7, stretch_rows=130)
    append("log.jsonl", [{**row, "g": index % 2} for index, row in enumerate(scored(600))])
    found = once("log.jsonl", time="time", every="1m", by="g", keep_reports=0)
    assert assert_equals_eval(found, "log.jsonl", time="time", every="1m", by="g", final_only=True)
    assert [point["rows"] for point in found["timeline"]] == [60] * 7 + [60, 30, 30] * 3


def test_a_refresh_writes_what_came_and_not_what_is_held():
    rows = scored(20_000)
    options = {"labels": "labels.jsonl", **JOINED}
    append("log.jsonl", rows)
    append("labels.jsonl", [])
    once("log.jsonl", **options)
    held = set(Path("out/store").iterdir())
    append("labels.jsonl", rows[::200])
    once("log.jsonl", **options)
    assert sum(path.stat().st_size for path in set(Path("out/store").iterdir()) - held) < 30_000
    assert Path("out/checkpoint.state").stat().st_size < len(rows)


def test_late_labels_reach_every_period_within_a_share_of_the_time(limit):
    limit(stretch_rows=1, measuring_seconds=1e-9, measuring_share=0.5)
    rows = scored(600)
    append("log.jsonl", rows)
    append("labels.jsonl", rows[::2])
    with session(
        "log.jsonl", labels="labels.jsonl", every="1m", keep_reports=0, **JOINED
    ) as running:
        while running.step():
            pass
        running.publish(complete=True)
        limit(measuring_share=1e-9)
        append("labels.jsonl", rows[1::2])
        running.step()
        running.publish()
        timeline = running.publisher.latest["timeline"]
        assert [point["rows"] for point in timeline] == [30] * 8 + [60] * 2
        assert [point["provisional"] for point in timeline] == [True] * 8 + [False] * 2
        assert running.publisher.latest["monitor"]["stale_periods"] == 8
    found = once("log.jsonl", labels="labels.jsonl", every="1m", **JOINED)
    assert [point["rows"] for point in found["timeline"]] == [60] * 10


def test_figures_asked_for_at_a_restart_reach_the_periods_that_are_kept():
    append("log.jsonl", scored(600))
    once("log.jsonl", time="time", every="1m", threshold=0, keep_reports=0)
    options = {"time": "time", "every": "1m", "threshold": 1, "metric": "ks"}
    found = once("log.jsonl", keep_reports=0, **options)
    assert assert_equals_eval(found, "log.jsonl", **options) == 10


def test_a_journal_has_each_line_once_wherever_a_kill_falls_and_is_rotated(limit):
    limit(journal_bytes=100)
    path, saved = Path("log.jsonl"), {}
    for number in range(60):
        journal = Journal(path, **saved)
        journal.write()
        if number % 3 == 0:  # killed before the checkpoint
            journal.add({"lost": number})
            journal.prepare()
            journal = Journal(path, **saved)
            journal.write()
        journal.add({"n": number})
        saved = json.loads(json.dumps(journal.prepare()))
        if number % 2:
            journal.write()
    kept = [line["n"] for name in ("log.1.jsonl", path) for line in read_lines(name)]
    assert 10 < len(kept) < 30
    assert kept == list(range(60 - len(kept), 60))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"window": 50}, "--window was '100000' and is now '50'"),
        ({"by": "id"}, "--by was not given"),
        ({"pos_label": 0}, "--pos-label"),
        ({"every": "1d"}, "--every"),
        ({"source": "other.jsonl"}, "the source was"),
    ],
)
def test_a_restart_with_conflicting_options_is_refused(change, message):
    append("log.jsonl", scored(10))
    once("log.jsonl")
    with pytest.raises(streampr.InputError, match=message):
        once(**{"source": "log.jsonl", **change})
    assert once("./log.jsonl", refresh="1m", title="Other")["results"][0]["rows"] == 10


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"alert": "f1<0.8"}, "needs --threshold"),
        ({"labels": "labels.jsonl"}, "go together"),
        ({"unlabelled": "negative"}, "with --labels"),
        ({"webhook": "hooks/alerts"}, "http"),
        ({"pos_label": "spam"}, "--neg-label"),
        ({"baseline": "absent.state"}, "absent.state"),
        ({"source": "."}, "outside"),
        ({"source": "absent.csv", "once": True}, "no such file"),
    ],
)
def test_unusable_options_are_refused_before_anything_is_read(options, message):
    with pytest.raises(streampr.InputError, match=message):
        session(**{"source": "log.jsonl", **options})


def test_a_baseline_must_have_the_same_positive_class():
    append("log.jsonl", scored(100))
    streampr.evaluate("log.jsonl", save="usual.state")
    streampr.evaluate("log.jsonl", pos_label=0, save="zero.state")
    with pytest.raises(streampr.InputError, match="'0' is positive in the baseline"):
        once("log.jsonl", baseline="zero.state")
    with pytest.raises(streampr.InputError, match="'0' is negative in the baseline"):
        streampr.Monitor("out", baseline="usual.state", pos_label=0, neg_label=1)
    assert once("log.jsonl", baseline="usual.state")["results"][0]["roc_auc_change"] == 0
    found = once("log.jsonl", "other", baseline="zero.state", pos_label=0)
    assert found["results"][0]["roc_auc_change"] == 0
