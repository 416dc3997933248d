"""Sources that come, go and mislead, and first attempts with the wrong options."""

import os
import shutil
import subprocess
from datetime import UTC, datetime
from pathlib import Path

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
    session,
)
from tests.monitor.test_files import catch_up, compress, copy_and_truncate, rename

pytestmark = pytest.mark.usefixtures("no_pages")
ROWS = scored(400)


@pytest.mark.parametrize("rotate", [rename, copy_and_truncate, compress])
def test_rotated_logs_that_open_with_the_same_line_are_all_read(rotate):
    for start in range(0, 400, 100):
        append("log.jsonl", [{"message": "started"}, *ROWS[start : start + 100]])
        if not start:
            once("log.jsonl")
        rotate("log.jsonl")
    assert_figures(once("log.jsonl")["results"][0], ROWS)
    assert (counts()["rejected_lines"], counts()["gaps"]) == (4, 0)


def test_a_copy_that_lacks_the_last_lines_read_is_not_read_again():
    append("log.jsonl", ROWS[:100])
    with session("log.jsonl") as running:
        catch_up(running)
        shutil.copy("log.jsonl", "log.jsonl.1")
        append("log.jsonl", ROWS[100:110])
        catch_up(running)
        os.truncate("log.jsonl", 0)
        os.utime("log.jsonl.1")
        append("log.jsonl", ROWS[110:])
        catch_up(running)
    assert_figures(latest()["results"][0], ROWS)


def test_a_writer_may_add_to_the_renamed_log_when_another_has_begun_the_next():
    append("log.jsonl", ROWS[:100])
    with session("log.jsonl") as running:
        rename("log.jsonl")
        append("log.jsonl", ROWS[100:200])
        catch_up(running)
        append("log.jsonl.1", ROWS[200:300])
        catch_up(running)
    rename("log.jsonl")
    append("log.jsonl", ROWS[300:])
    assert_figures(once("log.jsonl")["results"][0], ROWS)


@pytest.mark.parametrize("rotate", [rename, compress])
def test_an_empty_log_in_a_folder_does_not_lend_its_place_to_one_already_read(rotate):
    Path("logs").mkdir()
    for rows in ([], ROWS[:100], ROWS[100:]):
        append("logs/log.jsonl", rows)
        once("logs")
        rotate("logs/log.jsonl")
    assert_figures(once("logs")["results"][0], ROWS)


def test_a_log_that_was_empty_is_not_taken_for_a_later_one_with_its_inode():
    append("log.jsonl", [])
    once("log.jsonl")
    append("log.jsonl.2", ROWS[:100])
    append("log.jsonl", ROWS[100:])
    later = Path("log.jsonl.2").stat().st_mtime + 1
    os.utime("log.jsonl", (later, later))
    rename("log.jsonl")
    assert_figures(once("log.jsonl")["results"][0], ROWS)


def test_a_folder_may_be_made_after_the_start():
    with session("logs") as running:
        catch_up(running)
        Path("logs").mkdir()
        append("logs/a.jsonl", ROWS)
        catch_up(running)
    assert_figures(latest()["results"][0], ROWS)


@pytest.mark.parametrize("leaves_mount_point", [False, True])
def test_a_folder_that_is_away_for_a_run_is_not_read_again(leaves_mount_point, caplog):
    Path("logs").mkdir()
    append("logs/a.jsonl", ROWS[:100])
    once("logs")
    Path("logs").rename("away")
    if leaves_mount_point:
        Path("logs").mkdir()
    once("logs")
    assert "no files in logs" in caplog.text
    Path("away").replace("logs")
    append("logs/b.jsonl", ROWS[100:])
    assert_figures(once("logs")["results"][0], ROWS)


def test_a_glob_does_not_catch_the_monitors_own_files():
    append("log.jsonl", [*ROWS, {"label": "bad"}])
    for _ in range(3):
        assert_figures(once("**/*")["results"][0], ROWS)
    assert counts()["rejected_lines"] == 1


def test_a_folder_of_labels_may_lie_inside_that_of_predictions():
    Path("logs/labels").mkdir(parents=True)
    append("logs/a.jsonl", only(ROWS, "id", "score"))
    append("logs/labels/a.jsonl", only(ROWS, "id", "label"))
    assert_figures(once("logs", labels="logs/labels", id="id")["results"][0], ROWS)
    assert counts()["rejected_lines"] == 0


def test_a_source_is_not_written_over():
    append("history.csv", "label,score\n1,0.5\n")
    with pytest.raises(InputError, match=r"would write over history\.csv"):
        once("history.csv", out=".")
    assert Path("history.csv").read_text() == "label,score\n1,0.5\n"


def test_lines_that_were_all_rejected_are_read_again_with_the_right_option(caplog):
    append("log.jsonl", [{**row, "time": "2026 day 032"} for row in ROWS])
    once("log.jsonl", time="time")
    [warning] = caplog.messages
    assert warning.startswith("log.jsonl, line 1: column 'time'")
    assert_figures(once("log.jsonl", time="time", time_format="%Y day %j")["results"][0], ROWS)
    assert counts()["rejected_lines"] == 0
    assert_figures(once("log.jsonl", time="time")["results"][0], ROWS)


def test_another_negative_class_is_refused_at_a_restart():
    append("log.csv", "label,score\nspam,0.9\nham,0.1\n")
    once("log.csv", pos_label="spam", neg_label="ham")
    with pytest.raises(InputError, match="--neg-label was 'ham' and is now 'eggs'"):
        once("log.csv", pos_label="spam", neg_label="eggs")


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
    assert so_far.endswith("100 waiting predictions, 1 repeated label")
    assert alert.startswith("firing: roc_auc<0.9 for score")
