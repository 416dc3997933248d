"""Growing files, rotation, folders and bad lines: each row is read once."""

import gzip
import os
import shutil
import time
from itertools import pairwise
from pathlib import Path

import polars as pl
import pytest

from streampr import InputError
from tests.monitor.support import (
    append,
    assert_figures,
    counts,
    latest,
    lines,
    once,
    only,
    read_lines,
    scored,
    session,
)

pytestmark = pytest.mark.usefixtures("no_pages")
ROWS = scored(500)


def csv(rows, header=True):
    return "label,score\n" * header + "".join(f"{row['label']},{row['score']}\n" for row in rows)


def write(path, rows):
    """Append as a logger does, with a header at the start of a CSV file."""
    path = Path(path)
    is_new = not (path.exists() and path.stat().st_size)
    append(path, csv(rows, is_new) if ".csv" in path.name else rows)


def catch_up(running):
    while running.step():
        pass
    running.publish()


def make_room(log):
    for number in (3, 2, 1):
        for suffix in ("", ".gz"):
            if (older := Path(f"{log}.{number}{suffix}")).exists():
                older.rename(f"{log}.{number + 1}{suffix}")


def rename(log):
    make_room(log)
    Path(log).rename(f"{log}.1")


def copy_and_truncate(log):
    make_room(log)
    shutil.copy(log, f"{log}.1")
    os.truncate(log, 0)


def compress(log):
    make_room(log)
    Path(f"{log}.1.gz").write_bytes(gzip.compress(Path(log).read_bytes()))
    Path(log).unlink()


def rename_with_date(log):
    log = Path(log)
    log.rename(f"{log.stem}-2026-01-{len(list(Path().glob('log-*'))) + 10}{log.suffix}")


ROTATIONS = [rename, copy_and_truncate, compress, rename_with_date]


@pytest.mark.parametrize("log", ["log.csv", "log.jsonl"])
@pytest.mark.parametrize("rotate", ROTATIONS)
def test_several_rotations_while_stopped_lose_nothing(log, rotate):
    write(log, scored(50, seed=9))
    rotate(log)  # before the first start, so not to be read
    write(log, ROWS[:100])
    once(log)
    for start in (100, 200, 300):
        write(log, ROWS[start : start + 100])
        rotate(log)
    write(log, ROWS[400:])
    assert_figures(once(log)["results"][0], ROWS)
    assert counts()["gaps"] == counts()["rejected_lines"] == 0


@pytest.mark.parametrize("log", ["log.csv", "log.jsonl"])
@pytest.mark.parametrize("rotate", [rename, copy_and_truncate, rename_with_date, os.remove])
def test_rotation_while_running_loses_nothing(log, rotate):
    write(log, [])
    with session(log) as running:
        for start in range(0, 400, 100):
            catch_up(running)
            write(log, ROWS[start : start + 70])
            if start:  # the first file is rotated before any of it has been read
                catch_up(running)
            write(log, ROWS[start + 70 : start + 100])
            rotate(log)
            write(log, [])
        write(log, ROWS[400:])
        catch_up(running)
    assert_figures(latest()["results"][0], ROWS)
    assert counts()["gaps"] == counts()["rejected_lines"] == 0


@pytest.mark.parametrize("destroy", [os.remove, lambda log: os.truncate(log, 0)])
def test_a_log_that_is_gone_is_a_gap_even_if_the_next_has_grown_past_it(destroy):
    write("log.csv", ROWS[:100])
    once("log.csv")
    write("log.csv", ROWS[100:200])
    destroy("log.csv")
    write("log.csv", ROWS[200:])
    found = once("log.csv")
    assert_figures(found["results"][0], ROWS[:100] + ROWS[200:])
    [gap] = found["monitor"]["gaps"]
    assert "log.csv, read up to line 101" in gap


@pytest.mark.parametrize(
    ("log", "text"), [("log.csv", csv(ROWS)), ("log.jsonl", lines(ROWS))], ids=["csv", "json"]
)
def test_a_half_written_line_waits_for_its_end(log, text):
    cuts = [0, 3, text.index("\n") + 1, text.index("\n") + 6, len(text) - 9, len(text)]
    for start, stop in pairwise(cuts):
        append(log, text[start:stop])
        once(log)
        assert counts()["predictions"] == max(text[:stop].count("\n") - log.endswith("csv"), 0)
    assert_figures(latest()["results"][0], ROWS)
    assert counts()["rejected_lines"] == 0


def test_a_complete_json_object_needs_no_line_break():
    append("log.jsonl", lines(ROWS[:9]).rstrip())
    assert once("log.jsonl")["results"][0]["rows"] == 9
    append("log.jsonl", "\n" + lines(ROWS[9:]))
    assert_figures(once("log.jsonl")["results"][0], ROWS)


def test_a_line_torn_by_rotation_is_rejected_rather_than_misread():
    append("log.csv", csv(ROWS[:100]) + "1,0.")
    once("log.csv")
    rename("log.csv")
    write("log.csv", ROWS[100:])
    assert_figures(once("log.csv")["results"][0], ROWS)
    assert only(read_lines("out/rejected.jsonl"), "line", "text") == [{"line": 102, "text": "1,0."}]


def test_quoted_line_breaks_may_straddle_blocks(monkeypatch):
    monkeypatch.setattr("streampr.monitor.following.logs.BLOCK_BYTES", 777)
    body = "".join(f'{row["label"]},"one\ntwo\nthree",{row["score"]}\n' for row in ROWS[:200])
    append("log.csv", "label,note,score\n" + body)
    assert_figures(once("log.csv")["results"][0], ROWS[:200])


def test_bad_lines_are_set_aside_once_with_their_place_and_reason():
    future = {**ROWS[0], "time": time.time() + 7200}
    bad = ["garbage\n", '{"label": 1, "time": 1}\n', lines([{**ROWS[0], "label": "maybe"}, future])]
    append("log.jsonl", bad[0])
    once("log.jsonl", time="time", window="1h")
    append("log.jsonl", lines(ROWS[:100]) + "".join(bad[1:]) + "x" * 30_000_000 + "\n")
    with Path("log.jsonl").open("ab") as file:
        file.write(b'{"label": "\xff"}\n' + lines(ROWS[100:]).encode())
    for _ in range(2):
        assert_figures(once("log.jsonl", time="time", window="1h")["results"][0], ROWS)
    rejected = read_lines("out/rejected.jsonl")
    assert [line["line"] for line in rejected] == [1, 102, 103, 104, 105, 106]
    reasons = ("not a JSON object", "score", "maybe", "hour ahead", "16 MB", "--encoding")
    assert all(part in line["reason"] for part, line in zip(reasons, rejected, strict=True))
    assert counts()["rejected_lines"] == 6


@pytest.mark.parametrize("log", ["log.csv", "log.jsonl"])
def test_a_mistyped_column_is_an_error_that_the_next_try_can_mend(log):
    write(log, ROWS)
    with pytest.raises(InputError, match="Did you mean 'score'"):
        once(log, score="scroe")
    assert_figures(once(log, score="score")["results"][0], ROWS)


def test_a_folder_takes_each_row_once_as_files_come_grow_move_and_go():
    folder = Path("logs")
    folder.mkdir()
    once(folder)
    write(folder / "part-2.csv", ROWS[:100])
    write(folder / "part-10.jsonl", ROWS[100:150])
    write(folder / ".hidden.csv", ROWS)
    pl.DataFrame(ROWS[200:300]).write_parquet(folder / "part-11.parquet")
    archive = gzip.compress(csv(ROWS[300:400]).encode())
    (folder / "part-12.csv.gz").write_bytes(archive[:200])
    assert once(folder)["results"][0]["rows"] == 250

    (folder / "part-12.csv.gz").write_bytes(archive)
    write(folder / "part-10.jsonl", ROWS[150:200])
    (folder / "part-10.jsonl").rename(folder / "renamed.jsonl")
    write(folder / "part-10.jsonl", ROWS[400:])
    compress(folder / "part-2.csv")
    (folder / "part-11.parquet").unlink()
    append(folder / "other.csv", "a,b\n1,2\n")
    assert_figures(once(folder)["results"][0], ROWS)
    assert (counts()["gaps"], counts()["rejected_lines"]) == (0, 2)


def test_a_file_in_a_folder_that_has_long_been_still_needs_no_last_line_break():
    Path("logs").mkdir()
    append("logs/a.csv", csv(ROWS).rstrip())
    assert once("logs/*.csv")["results"][0]["rows"] == 499
    os.utime("logs/a.csv", (0, 0))
    assert_figures(once("logs/*.csv")["results"][0], ROWS)
