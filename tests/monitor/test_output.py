"""What the folder holds, that it stays bounded, and what a restart accepts."""

import json
import shutil
from pathlib import Path

import polars as pl
import pytest

import streampr
from streampr.monitor.publishing.journal import Journal
from tests.monitor.support import (
    JOINED,
    append,
    assert_figures,
    counts,
    once,
    one_at_a_time,
    read_lines,
    scored,
    session,
)

pytestmark = pytest.mark.usefixtures("no_pages")
FIXTURES = Path(__file__).with_name("checkpoints")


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
    options = {"labels": "labels.jsonl", "every": "1h", **JOINED}
    append("log.jsonl", rows)
    for labels, words in ((rows[:30], "50.0% labelled, provisional"), (rows, "100.0% labelled")):
        append("labels.jsonl", labels)
        once("log.jsonl", **options)
        [report] = Path("out/reports").iterdir()
        assert report.name == "2023-11-14T220000Z.html"
        assert report.read_text().endswith(words)


def test_rows_periods_segments_and_reports_stay_bounded(monkeypatch):
    for name, limit in {
        "history.MOST_PERIODS": 12,
        "history.MOST_SEGMENT_ROWS": 20,
        "measuring.MOST_SEGMENTS": 4,
    }.items():
        monkeypatch.setattr(f"streampr.monitor.{name}", limit)
    options = {"every": "5m", "window": 200, "label_wait": "5m", "by": "id", "keep_reports": 3}
    sizes = []
    for start in range(0, 18_000, 6000):
        append("log.jsonl", scored(6000, start=start))
        found = once("log.jsonl", time="time", alert="auc<0.6", **options)
        sizes.append(Path("out/checkpoint.state").stat().st_size)
    assert max(sizes) < 1.05 * min(sizes)
    assert len(found["results"]) == 6
    assert (found["results"][1]["segment"], found["results"][1]["rows"]) == ({"id": "(other)"}, 196)
    assert sum(not point["segment"] for point in found["timeline"]) == 14
    assert len(list(Path("out/reports").iterdir())) == 3


def test_periods_that_await_no_labels_close_early_rather_than_hold_many_rows(monkeypatch):
    monkeypatch.setattr("streampr.monitor.timeline.STRAGGLER_ROWS", 250)
    rows = scored(1000)
    append("log.jsonl", [*rows, rows[0], rows[800]])
    found = once("log.jsonl", time="time", every="100s")
    assert [point["rows"] for point in found["timeline"]] == [100] * 8 + [101, 100]
    assert (found["results"][0]["rows"], counts()["late_predictions"]) == (1002, 1)


def test_a_journal_has_each_line_once_wherever_a_kill_falls_and_is_rotated(monkeypatch):
    monkeypatch.setattr("streampr.monitor.publishing.journal.ROTATE_BYTES", 100)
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


def test_a_damaged_checkpoint_is_refused_and_left_alone():
    append("log.jsonl", scored(10))
    once("log.jsonl")
    path = Path("out/checkpoint.state")
    path.write_bytes(damaged := path.read_bytes()[:-50])
    with pytest.raises(streampr.StateError, match="damaged"):
        once("log.jsonl")
    assert path.read_bytes() == damaged


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"alert": "roc_auc>=0.8"}, "too low"),
        ({"alert": "f1<0.8"}, "unknown metric"),
        ({"labels": "labels.jsonl"}, "go together"),
        ({"unlabelled": "negative"}, "need --labels"),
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


@pytest.mark.parametrize("fixture", sorted(FIXTURES.iterdir()), ids=lambda path: path.name)
def test_a_checkpoint_of_each_format_version_resumes(fixture):
    """Each was written with these options, part-way through the two logs beside it."""
    shutil.copytree(fixture, ".", dirs_exist_ok=True)
    options = {"every": "1m", "label_wait": "40s", "by": "group", "alert": "auc<0.99", **JOINED}
    found = once("log.jsonl", labels="labels.jsonl", **options)
    rows, expected = one_at_a_time(read_lines("log.jsonl"), read_lines("labels.jsonl"), 40)
    assert_figures(found["results"][0], [row for row in rows if row["label"] is not None])
    assert {name: counts()[name] for name in expected} == expected
    assert counts()["rejected_lines"] == counts()["gaps"] == 0
