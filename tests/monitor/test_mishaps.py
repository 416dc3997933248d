"""Sources that come, go and mislead, and first attempts with the wrong options."""

import subprocess
from datetime import UTC, datetime

import numpy as np
import pytest

from streampr import InputError, Monitor
from tests.monitor.support import (
    COMMAND,
    append,
    assert_figures,
    counts,
    latest,
    once,
    only,
    scored,
)

pytestmark = pytest.mark.usefixtures("no_pages")
ROWS = scored(400)


def test_a_glob_does_not_catch_the_monitors_own_files():
    append("log.jsonl", [*ROWS, {"label": "bad"}])
    for _ in range(3):
        assert_figures(once("**/*")["results"][0], ROWS)
    assert counts()["rejected_lines"] == 1


def test_lines_that_were_all_rejected_are_read_again_with_the_right_option(caplog):
    append("log.jsonl", [{**row, "time": "2026 day 032"} for row in ROWS])
    once("log.jsonl", time="time")
    warning, alert = caplog.messages
    assert warning.startswith("log.jsonl, line 1: column 'time'")
    assert alert.startswith("firing: input")
    assert_figures(once("log.jsonl", time="time", time_format="%Y day %j")["results"][0], ROWS)
    assert counts()["rejected_lines"] == 0
    assert_figures(once("log.jsonl", time="time")["results"][0], ROWS)


def test_rejected_lines_are_counted_by_the_kind_of_their_reason():
    append("log.jsonl", [*ROWS, *({**ROWS[0], "score": f"x{n}"} for n in range(30))])
    append("log.jsonl", "bad\n")
    reasons = once("log.jsonl")["monitor"]["rejected_reasons"]
    assert sorted(reasons.values()) == [1, 30]
    assert "'score'" in max(reasons, key=reasons.get)


def test_swapped_classes_are_refused_at_a_restart():
    append("log.csv", "label,score\nspam,0.9\nham,0.1\n")
    once("log.csv", pos_label="spam", neg_label="ham")
    with pytest.raises(InputError, match="'ham' have been counted as negative"):
        once("log.csv", pos_label="ham", neg_label="spam")


def test_rows_behind_a_stray_first_label_all_count():
    append("log.jsonl", [{**ROWS[0], "label": -1}])
    once("log.jsonl")
    append("log.jsonl", ROWS)
    assert_figures(once("log.jsonl")["results"][0], ROWS)


@pytest.mark.parametrize(
    "time",
    [
        datetime(2026, 1, 1, 8),
        "2026-01-01T08:00",
        np.datetime64("2026-01-01T08:00"),
        "2026-01-01T00:00Z",
        datetime(2026, 1, 1, tzinfo=UTC),
        1_767_225_600,
    ],
    ids=repr,
)
def test_a_services_time_without_a_zone_is_in_its_timezone(time):
    with Monitor("out", timezone="Asia/Shanghai") as monitor:
        monitor.update(1, 0.5, time=time)
    assert latest()["monitor"]["event_time"] == "2026-01-01T00:00:00Z"


def test_a_service_refuses_an_unknown_timezone():
    with pytest.raises(InputError, match="Mars/Base"):
        Monitor("out", timezone="Mars/Base")


def test_a_run_from_cron_prints_the_labelled_share_and_the_alerts_still_firing():
    rows = scored(400, auc=0.6)
    append("log.jsonl", only(rows, "id", "score"))
    append("labels.jsonl", only(rows[:300] + rows[:1], "id", "label"))
    options = ["--labels", "labels.jsonl", "--id", "id", "--alert", "roc_auc<0.9"]
    once("log.jsonl", labels="labels.jsonl", id="id", alert="roc_auc<0.9")
    printed = subprocess.check_output(
        [*COMMAND, "log.jsonl", *options, "--out", "out", "--once"], text=True
    )
    figures, so_far, alert = printed.splitlines()
    assert figures.endswith("on 300 rows (75.0% of predictions)")
    assert so_far.endswith(
        "400 predictions (300 labelled, 100 waiting for a label); 1 repeated label"
    )
    assert alert.startswith("firing: roc_auc<0.9 for score")
