"""Checkpoints that earlier releases wrote, part-way through their events, resume."""

import shutil
from pathlib import Path

import polars as pl
import pytest

from streampr import Monitor
from streampr.monitor.storing.checkpoint import Checkpoint
from tests.monitor.support import (
    JOINED,
    assert_equals_eval,
    assert_figures,
    counts,
    joined_by_hand,
    once,
    read_lines,
    scored,
    with_labels,
)

pytestmark = pytest.mark.usefixtures("no_pages")


def restore(name):
    shutil.copytree(Path(__file__).parents[1] / "checkpoints" / name, ".", dirs_exist_ok=True)
    return Checkpoint.read(Path("out/checkpoint.state"))


def test_closed_periods_stay_as_they_were_and_open_ones_take_the_rest_of_the_logs():
    old = restore("version_1")
    options = {"every": "1m", "label_wait": "40s", "by": "group", "alert": "auc<0.99", **JOINED}
    for _ in range(2):
        found = once("log.jsonl", labels="labels.jsonl", **options)
    assert Checkpoint.read(Path("out/checkpoint.state")).version == 2
    closed = old.tables["history"]
    assert [point["rows"] for point in found["timeline"][:5]] == closed["rows"].to_list()
    assert found["timeline"][2]["roc_auc"] == closed["roc_auc"][2]

    rows, expected = joined_by_hand(read_lines("log.jsonl"), read_lines("labels.jsonl"), 40)
    # That release had thrown away some labels, but none of these rows'.
    last = [row for row in rows if row["time"] >= (old.state["periods"]["first_open"] + 1) * 60]
    assert_figures(found["timeline"][-3], with_labels(last))
    assert counts()["predictions"] + counts()["late_predictions"] >= expected["predictions"]
    assert counts()["rejected_lines"] == counts()["gaps"] == 0


def test_periods_by_rows_go_on_with_their_windows_early_labels_and_firing_alert():
    restore("version_1_by_rows")
    options = {"every": 40, "window": 80, "label_wait": "30s", "labels": "labels.jsonl", **JOINED}
    found = once("log.jsonl", alert="roc_auc<0.99", **options)
    assert assert_equals_eval(found, "log.jsonl", only={"rows", "roc_auc"}, **options) == 5
    assert counts()["predictions"] == counts()["labelled_predictions"] == 200
    assert found["monitor"]["alerts"][0]["state"] == "firing"
    assert [alert["state"] for alert in read_lines("out/alerts.jsonl")] == ["firing"]


def test_a_service_resumes_with_its_weights_and_with_segments_spelt_as_now():
    restore("version_1_service")
    rows = [{**row, "paid": i % 3 == 0, "w": 1 + i % 4} for i, row in enumerate(scored(170))]
    with Monitor("out", by="paid", every="1m", label_wait="30s", window=50) as monitor:
        for row in rows[160::2]:
            monitor.label(row["id"], row["label"])
        found = monitor.refresh()
    options = {"time": "time", "every": "1m", "by": "paid", "weight": "w"}
    assert assert_equals_eval(found, pl.DataFrame(rows), only={"rows", "roc_auc"}, **options) == 9
    assert counts()["labelled_predictions"] == 170


def test_version_2_resumes_with_its_store():
    restore("version_2")
    options = {
        "every": "1m",
        "label_wait": "40s",
        "by": "group",
        "labels": "labels.jsonl",
        **JOINED,
    }
    found = once("log.jsonl", alert="auc<0.99", **options)
    assert assert_equals_eval(found, "log.jsonl", **options) >= 9
    _, expected = joined_by_hand(read_lines("log.jsonl"), read_lines("labels.jsonl"), 40)
    assert {name: counts()[name] for name in expected} == expected


def test_a_restart_with_the_same_options_sees_no_reason_to_try_rejected_lines_again():
    def reading(checkpoint):
        return [checkpoint.state["inputs"][side]["reading"] for side in ("predictions", "labels")]

    before = restore("version_2")
    once("log.jsonl", every="1m", label_wait="40s", by="group", labels="labels.jsonl", **JOINED)
    assert reading(Checkpoint.read(Path("out/checkpoint.state"))) == reading(before)
