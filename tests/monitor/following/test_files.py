"""One growing file and its rotations: each row is read once."""

import os
import shutil
import threading
import time
from itertools import pairwise
from pathlib import Path

import pytest

from streampr import InputError
from streampr.monitor.following.sources import rewound
from streampr.monitor.following.tuning import FOLLOWING
from streampr.sources.blocks import SIZES
from tests.monitor.following.follower import (
    Follower,
    by_score,
    compress,
    copy_and_truncate,
    csv,
    lines,
    rename,
    rename_with_date,
    scored,
    write,
)

ROWS = scored(500)
ROTATIONS = [rename, copy_and_truncate, compress, rename_with_date]


@pytest.mark.parametrize("log", ["log.csv", "log.jsonl"])
@pytest.mark.parametrize("rotate", ROTATIONS)
@pytest.mark.parametrize("linked", [False, True])
def test_several_rotations_while_stopped_lose_nothing(log, rotate, linked):
    follower = Follower(log)
    if linked:
        Path(log).symlink_to(log := f"pods/0{Path(log).suffix}")
    write(log, scored(50, start=900))
    rotate(log)  # before the first start, so not to be read
    write(log, ROWS[:100])
    follower.once()
    for start in (100, 200, 300):
        write(log, ROWS[start : start + 100])
        rotate(log)
    write(log, ROWS[400:])
    assert follower.once() == ROWS
    assert follower.is_clean


@pytest.mark.parametrize("is_running", [False, True])
def test_a_link_that_moves_on_from_file_to_file_loses_none(is_running):
    def begin(day):
        write(f"days/app-{day}.jsonl", ROWS[day * 100 - 800 :][:50])
        Path("current").unlink(missing_ok=True)
        Path("current").symlink_to(f"days/app-{day}.jsonl")

    def go_on():
        for day in range(8, 13):
            write(f"days/app-{day}.jsonl", ROWS[day * 100 - 750 :][:50])
            if day < 12:
                begin(day + 1)

    for other in ("app-7", "web-10"):
        write(f"days/{other}.jsonl", scored(5, start=900))
    begin(8)
    follower = Follower("current")
    with follower.running():
        follower.catch_up()
        if is_running:
            go_on()
            assert follower.catch_up() == ROWS
    if not is_running:
        go_on()
    assert follower.once() == ROWS
    assert follower.is_clean


@pytest.mark.parametrize("log", ["log.csv", "log.jsonl"])
@pytest.mark.parametrize("rotate", [rename, copy_and_truncate, rename_with_date, os.remove])
def test_rotation_while_running_loses_nothing(log, rotate):
    write(log, [])
    with Follower(log).running() as follower:
        for start in range(0, 400, 100):
            follower.catch_up()
            write(log, ROWS[start : start + 70])
            if start:  # the first file is rotated before any of it has been read
                follower.catch_up()
            write(log, ROWS[start + 70 : start + 100])
            rotate(log)
            write(log, [])
        write(log, ROWS[400:])
        assert follower.catch_up() == ROWS
    assert follower.is_clean


@pytest.mark.parametrize("destroy", [os.remove, lambda log: os.truncate(log, 0)])
def test_a_log_that_is_gone_is_a_gap_even_if_the_next_has_grown_past_it(destroy):
    write("log.csv", ROWS[:100])
    (follower := Follower("log.csv")).once()
    write("log.csv", ROWS[100:200])
    destroy("log.csv")
    write("log.csv", ROWS[200:])
    assert follower.once() == ROWS[:100] + ROWS[200:]
    [gap] = follower.gaps
    assert "log.csv, read up to line 101" in gap


@pytest.mark.parametrize(
    ("log", "text"), [("log.csv", csv(ROWS)), ("log.jsonl", lines(ROWS))], ids=["csv", "json"]
)
def test_a_half_written_line_waits_for_its_end(log, text):
    follower = Follower(log)
    cuts = [0, 3, text.index("\n") + 1, text.index("\n") + 6, len(text) - 4, len(text)]
    for start, stop in pairwise(cuts):
        write(log, text[start:stop])
        with follower.running():
            whole = max(text[:stop].count("\n") - log.endswith("csv"), 0)
            assert follower.catch_up() == ROWS[:whole]
    assert follower.is_clean


@pytest.mark.parametrize("source", ["logs/log.csv", "logs"])
def test_a_single_run_takes_a_last_line_without_a_line_break_once_it_is_still(source, monkeypatch):
    monkeypatch.setattr(FOLLOWING, "once_settled_seconds", 0.05)
    write("logs/log.csv", csv(ROWS[:100]).rstrip())
    assert (follower := Follower(source)).once() == ROWS[:100]
    write("logs/log.csv", "\n" + csv(ROWS[100:], header=False))
    assert (follower.once(), follower.is_clean) == (ROWS, True)


def test_a_running_monitor_takes_a_last_line_without_a_line_break_after_ten_minutes():
    write("log.csv", csv(ROWS).rstrip())
    with Follower("log.csv").running() as follower:
        assert follower.catch_up() == ROWS[:-1]
        os.utime("log.csv", (time.time() - 601,) * 2)
        assert follower.catch_up() == ROWS


def test_a_complete_json_object_needs_no_line_break():
    write("log.jsonl", lines(ROWS[:9]).rstrip())
    assert (follower := Follower("log.jsonl")).once() == ROWS[:9]
    write("log.jsonl", "\n" + lines(ROWS[9:]))
    assert follower.once() == ROWS


def test_a_line_torn_by_rotation_is_rejected_rather_than_misread_even_later():
    write("log.csv", csv(ROWS[:100]) + "1,0.")
    with Follower("log.csv").running() as follower:
        follower.catch_up()
    rename("log.csv")
    write("log.csv", ROWS[100:])
    assert follower.once() == follower.once(decimal=".") == ROWS
    assert [(each["line"], each["text"]) for each in follower.rejected] == [(102, "1,0.")]


def test_quoted_line_breaks_may_straddle_blocks(monkeypatch):
    monkeypatch.setattr(SIZES, "block_bytes", 777)
    body = "".join(f'{row["label"]},"one\ntwo\nthree",{row["score"]}\n' for row in ROWS[:200])
    write("log.csv", "label,note,score\n" + body)
    assert Follower("log.csv").once() == ROWS[:200]


@pytest.mark.parametrize("rotate", [rename, copy_and_truncate, compress])
def test_rotated_logs_that_open_with_the_same_line_are_all_read(rotate):
    follower = Follower("log.jsonl")
    for start in range(0, 500, 100):
        write("log.jsonl", [{"message": "started"}, *ROWS[start : start + 100]])
        if not start:
            follower.once()
        rotate("log.jsonl")
    assert follower.once() == ROWS
    assert (len(follower.rejected), follower.gaps) == (5, [])


@pytest.mark.parametrize("source", ["logs/log.jsonl", "logs"])
@pytest.mark.parametrize("more", [0, 10])
def test_a_copy_that_waits_for_the_truncation_or_lacks_the_last_lines_is_not_read(source, more):
    write("logs/log.jsonl", ROWS[:100])
    with Follower(source).running() as follower:
        follower.catch_up()
        shutil.copy("logs/log.jsonl", "logs/log.jsonl.1")
        write("logs/log.jsonl", ROWS[100 : 100 + more])
        follower.catch_up()
        os.truncate("logs/log.jsonl", 0)
        os.utime("logs/log.jsonl.1")
        write("logs/log.jsonl", ROWS[100 + more :])
        assert follower.catch_up() == ROWS
    assert follower.once() == ROWS


def test_a_writer_may_add_to_the_renamed_log_when_another_has_begun_the_next():
    write("log.jsonl", ROWS[:100])
    with Follower("log.jsonl").running() as follower:
        rename("log.jsonl")
        write("log.jsonl", ROWS[100:200])
        follower.catch_up()
        write("log.jsonl.1", ROWS[200:300])
        follower.catch_up()
    rename("log.jsonl")
    write("log.jsonl", ROWS[300:])
    assert follower.once() == ROWS


def test_a_log_that_was_empty_is_not_taken_for_a_later_one_with_its_inode():
    write("log.jsonl", [])
    (follower := Follower("log.jsonl")).once()
    write("log.jsonl.2", ROWS[:100])
    write("log.jsonl", ROWS[100:])
    later = Path("log.jsonl.2").stat().st_mtime + 1
    os.utime("log.jsonl", (later, later))
    rename("log.jsonl")
    assert follower.once() == ROWS


def test_a_source_is_not_written_over():
    write("history.csv", ROWS)
    with pytest.raises(InputError, match=r"would write over history\.csv"):
        Follower("history.csv", out=".").once()


@pytest.mark.parametrize("source", ["logs/log.csv", "logs"])
def test_a_rewound_source_gives_its_rotated_files_again(source):
    follower = Follower(source)
    for start in range(0, 500, 100):
        if start:
            compress("logs/log.csv")
        write("logs/log.csv", ROWS[start : start + 100])
        follower.once()
    follower.saved = rewound(follower.saved)
    assert follower.once() == ROWS * 2


def test_a_rewound_log_that_was_rotated_meanwhile_gives_just_what_it_gave_and_the_rest():
    follower = Follower("log.csv")
    for start in (0, 100):
        write("log.csv", ROWS[start : start + 100])
        assert not start or follower.once() == ROWS[100:200]
        rename("log.csv")
    write("log.csv", ROWS[200:])
    follower.saved, follower.batches = rewound(follower.saved), []
    assert follower.once() == ROWS[100:]


def test_a_rewound_pipe_gives_its_rejected_lines_again_and_says_what_is_lost():
    def piped(rows, **options):
        writer = threading.Thread(target=write, args=("pipe", lines(rows)))
        writer.start()
        follower.once(**options)
        writer.join()

    os.mkfifo("pipe")
    follower = Follower("pipe")
    piped([{**row, "at": "day 9"} for row in ROWS[:9]] + [{**ROWS[9], "at": 9}], time="at")
    follower.saved, follower.batches = rewound(follower.saved), []
    piped(ROWS[10:])
    assert follower.rows == ROWS[:9] + ROWS[10:]
    assert follower.gaps == ["pipe cannot be read again: the rows that it gave are lost"]


def test_files_that_were_written_after_the_clock_was_set_back_are_read():
    write("log.jsonl", ROWS[:100])
    (follower := Follower("log.jsonl")).once()
    for start in (100, 200, 300):
        write("log.jsonl", ROWS[start : start + 100])
        os.utime("log.jsonl", (start, start))
        rename("log.jsonl")
    write("log.jsonl", ROWS[400:])
    assert follower.once() == ROWS


def test_a_clock_that_is_set_back_between_two_logs_loses_neither():
    write("log.jsonl", ROWS[:100])
    os.utime("log.jsonl", (time.time() + 3600,) * 2)
    (follower := Follower("log.jsonl")).once()
    for rows in (ROWS[100:200], ROWS[200:]):
        rename("log.jsonl")
        write("log.jsonl", rows)
    assert follower.once() == ROWS


def test_a_log_from_before_the_clock_was_set_back_hides_no_later_one():
    write("log.jsonl", ROWS[:100])
    (follower := Follower("log.jsonl")).once()
    rename("log.jsonl")
    write("log.jsonl", ROWS[100:200])
    os.utime("log.jsonl", (time.time() - 3600,) * 2)
    rename("log.jsonl")
    write("log.jsonl", ROWS[200:])
    assert by_score(follower.once()) == ROWS


def test_a_file_from_before_the_first_start_is_named_and_never_read(caplog, monkeypatch):
    monkeypatch.setattr(FOLLOWING, "files_remembered", 2)
    write("log.jsonl.9999", scored(9, start=900))
    write("log.jsonl", ROWS[:1])
    with Follower("log.jsonl").running() as follower:
        for row in ROWS[1:20]:
            follower.catch_up()
            Path("log.jsonl").rename("log.jsonl.1")
            write("log.jsonl", [row])
    assert follower.once() == ROWS[:20]
    assert "a rotated file beside log.jsonl is not read" in caplog.text
