"""Folders of logs and tables: each row is read once, as `eval` would read it."""

import gzip
import json
import os
import random
import zlib
from pathlib import Path

import polars as pl
import pyarrow as pa
import pytest

from streampr.monitor.following import folder as folder_module
from tests.monitor.following.follower import (
    Follower,
    append_date,
    by_score,
    compress,
    copy_and_truncate,
    csv,
    lines,
    rename,
    scored,
    write,
)

ROWS = scored(500)
ROTATIONS = [rename, copy_and_truncate, compress, append_date]


def test_a_folder_takes_each_row_once_as_files_come_grow_move_and_go():
    (folder := Path("logs")).mkdir()
    (follower := Follower(folder)).once()
    write(folder / "part-2.csv", ROWS[:100])
    write(folder / "part-10.jsonl", ROWS[100:150])
    write(folder / ".hidden.csv", ROWS)
    pl.DataFrame(ROWS[200:300]).write_parquet(folder / "part-11.parquet")
    archive = gzip.compress(csv(ROWS[300:400]).encode())
    (folder / "part-12.csv.gz").write_bytes(archive[:200])
    assert follower.once() == ROWS[:150] + ROWS[200:300]

    (folder / "part-12.csv.gz").write_bytes(archive)
    write(folder / "part-10.jsonl", ROWS[150:200])
    (folder / "part-10.jsonl").rename(folder / "renamed.jsonl")
    write(folder / "part-10.jsonl", ROWS[400:])
    compress(folder / "part-2.csv")
    (folder / "part-11.parquet").unlink()
    write(folder / "other.csv", "a,b\n1,2\n")
    assert by_score(follower.once()) == ROWS
    assert (follower.gaps, len(follower.rejected)) == ([], 2)


@pytest.mark.parametrize("rotate", ROTATIONS)
def test_rotated_logs_are_read_oldest_first(rotate):
    for start in range(0, 480, 40):
        write("logs/x.jsonl", ROWS[start : start + 40])
        rotate("logs/x.jsonl")
    write("logs/x.jsonl", ROWS[480:])
    assert Follower("logs").once() == ROWS


@pytest.mark.parametrize("seed", range(8))
def test_any_mix_of_writing_rotating_and_restarting_gives_each_row_once(seed):
    rng, written = random.Random(seed), 0
    logs = {f"logs/{host}{rng.choice(['.csv', '.jsonl'])}": rng.choice(ROTATIONS) for host in "ab"}
    Path("logs").mkdir()
    follower = Follower("logs")
    for _ in range(4):
        with follower.running():
            for _ in range(7):
                log = rng.choice(list(logs))
                write(log, scored(count := rng.choice([0, 1, 30]), written))
                written += count
                for _ in range(rng.randrange(3)):
                    follower.step()
                if rng.random() < 0.3:
                    logs[log](log)
    assert by_score(follower.once()) == scored(written)
    assert follower.is_clean


def test_a_log_that_is_compressed_while_it_waits_for_its_turn_is_no_gap():
    write("logs/a.csv", ROWS[:100])
    write("logs/b.csv", ROWS[100:])
    with Follower("logs").running() as follower:
        follower.step()
        compress("logs/b.csv")
        assert (follower.catch_up(), follower.gaps) == (ROWS, [])


def test_replacing_many_files_opens_each_only_a_few_times(monkeypatch):
    def fill(start):
        for number in range(start, start + 40):
            write(f"logs/events.{number}.csv", scored(2, 2 * number))

    fill(0)
    (follower := Follower("logs")).once()
    size = len(json.dumps(follower.saved))
    fill(40)
    for number in range(40):
        Path(f"logs/events.{number}.csv").unlink()
    opened, resumed = [], folder_module.resumed
    monkeypatch.setattr(folder_module, "resumed", lambda *each: opened.append(1) or resumed(*each))
    assert follower.once() == scored(160)
    assert len(opened) <= 2 * 40
    assert len(json.dumps(follower.saved["predictions"]["position"])) < size


@pytest.mark.parametrize("rotate", [rename, compress])
def test_an_empty_log_does_not_lend_its_place_to_one_already_read(rotate):
    follower = Follower("logs")
    for rows in ([], ROWS[:100], ROWS[100:]):
        write("logs/log.jsonl", rows)
        follower.once()
        rotate("logs/log.jsonl")
    assert follower.once() == ROWS


def test_a_file_that_has_long_been_still_needs_no_last_line_break():
    write("logs/a.csv", csv(ROWS).rstrip())
    with Follower("logs/*.csv").running() as follower:
        assert follower.catch_up() == ROWS[:-1]
        os.utime("logs/a.csv", (0, 0))
        assert follower.catch_up() == ROWS


def test_a_rejected_line_is_placed_by_its_path_under_the_folder():
    write("logs/web1/a.jsonl", lines(ROWS) + "bad\n")
    (follower := Follower("logs")).once()
    assert [(each["source"], each["line"]) for each in follower.rejected] == [("web1/a.jsonl", 501)]


@pytest.mark.parametrize(("name", "size"), [("a.csv", 4096), ("a.jsonl", 1000)])
def test_the_half_line_of_a_slow_buffered_writer_waits_however_long(name, size):
    text = (csv if name == "a.csv" else lines)(rows := scored(600, 1))
    assert "\n" not in text[size - 1 : size + 1]
    write(f"logs/{name}", text[:size])
    os.utime(f"logs/{name}", (0, 0))
    (follower := Follower("logs")).once()
    write(f"logs/{name}", text[size:])
    assert (follower.once(), follower.is_clean) == (rows, True)


@pytest.mark.parametrize("text", [csv, lines])
def test_a_file_whose_lines_end_in_a_lone_cr_is_not_passed_over_in_silence(text):
    write("logs/a.csv", ROWS)
    write("logs/b", text(ROWS).replace("\n", "\r"))
    os.utime("logs/b", (0, 0))
    assert (follower := Follower("logs")).once() == ROWS
    assert "lone CR" in follower.rejected[0]["reason"]


def test_a_folder_may_be_made_after_the_start():
    with Follower("logs").running() as follower:
        follower.catch_up()
        write("logs/a.jsonl", ROWS)
        assert follower.catch_up() == ROWS


@pytest.mark.parametrize("leaves_mount_point", [False, True])
def test_a_folder_that_is_away_for_a_run_is_not_read_again(leaves_mount_point, caplog):
    write("logs/a.jsonl", ROWS[:100])
    (follower := Follower("logs")).once()
    Path("logs").rename("away")
    if leaves_mount_point:
        Path("logs").mkdir()
    follower.once()
    assert "no files in logs" in caplog.text
    Path("away").replace("logs")
    write("logs/b.jsonl", ROWS[100:])
    assert follower.once() == ROWS


def test_a_folder_of_labels_may_lie_inside_that_of_predictions():
    write("logs/a.jsonl", [{"id": 1, "score": 0.5}])
    write("logs/labels/a.jsonl", [{"id": 1, "label": 1}])
    with Follower("logs", labels="logs/labels", id="id").running(once=True) as follower:
        while follower.step():
            pass
    assert (len(follower.batches), len(follower.labels), follower.is_clean) == (1, 1, True)


def test_hive_folders_binary_strings_and_narrow_scores_are_read_as_eval_reads_them():
    rows = pl.DataFrame(ROWS[:4]).with_columns(pl.col("score").cast(pl.Float32), shop=b"east")
    for country in ("NO", "S%C3%98"):
        Path(f"logs/country={country}").mkdir(parents=True)
    rows.with_columns(image=b"\xff" * 99).write_parquet("logs/country=NO/no-suffix")
    write("logs/country=S%C3%98/a.jsonl", [{**row, "shop": "west"} for row in ROWS[4:8]])
    follower = Follower("logs", by=["country", "shop"])
    assert follower.once() == ROWS[:8]
    assert [set(batch.by.rows()) for batch in follower.batches] == [
        {("NO", "east")},
        {("SØ", "west")},
    ]
    assert follower.batches[0].score_bits == {"score": 32}


def test_a_table_that_is_half_written_waits_and_one_without_the_columns_is_a_gap():
    write("logs/a.csv", ROWS[:100])
    pl.DataFrame(ROWS[100:]).write_parquet("whole")
    Path("logs/b.parquet").write_bytes(Path("whole").read_bytes()[:300])
    pl.DataFrame({"other": [1]}).write_parquet("logs/c.parquet")
    follower = Follower("logs")
    assert follower.once() == ROWS[:100]
    Path("logs/b.parquet").write_bytes(Path("whole").read_bytes())
    assert follower.once() == ROWS
    [gap] = follower.gaps
    assert gap.startswith("none of c.parquet could be used")


def test_a_table_that_ends_like_the_one_it_replaces_is_read():
    follower = Follower("table.parquet")
    for rows in (ROWS[:3], ROWS[3:6]):
        pl.DataFrame(rows).write_parquet("table.parquet", metadata={"z": "z" * 2000})
        follower.once()
    assert (follower.once(), follower.gaps) == (ROWS[:6], [])


def test_an_arrow_stream_may_grow():
    table, follower = pa.Table.from_pylist(ROWS), Follower("logs")
    Path("logs").mkdir()
    with Path("logs/a").open("wb", 0) as file, pa.ipc.new_stream(file, table.schema) as stream:
        for start in (0, 250):
            stream.write_table(table.slice(start, 250))
            assert follower.once() == ROWS[: start + 250]
    assert follower.once() == ROWS


def test_a_position_of_version_1_resumes_within_a_table_and_in_a_compressed_log():
    write("logs/a.jsonl", ROWS[:100])
    text, inode = Path("logs/a.jsonl").read_bytes(), Path("logs/a.jsonl").stat().st_ino
    write("logs/a.jsonl", ROWS[100:200])
    compress("logs/a.jsonl")
    pl.DataFrame(ROWS[200:]).write_parquet(table := Path("logs/b.parquet"))
    cursors = [
        ("a.jsonl", inode, len(text), 100, zlib.crc32(text[:1024] + text[-1024:])),
        ("b.parquet", table.stat().st_ino, 50, 0, zlib.crc32(table.read_bytes()[-1024:])),
    ]
    names = ("name", "inode", "offset", "lines", "mark", "skipping", "stamp")
    files = {each[0]: dict(zip(names, (*each, False, None), strict=True)) for each in cursors}
    settled = {"label": "label", "scores": ["score"], "time": None, "pos_label": None}
    follower = Follower("logs")
    follower.saved["predictions"] = {
        "position": {"files": files},
        "settled": settled | {"classes": ["0", "1"]},
    }
    assert follower.once() == ROWS[100:200] + ROWS[250:]
    assert follower.is_clean


def test_a_file_that_may_not_be_read_is_reported_and_taken_once_it_may(monkeypatch):
    write("logs/a.csv", ROWS[:100])
    write("logs/b.csv", ROWS[100:])
    with Follower("logs").running() as follower:
        with monkeypatch.context() as locked:  # root may read any file, whatever its mode
            locked.setattr(os, "access", lambda path, mode: path.name != "a.csv")
            assert follower.catch_up() == ROWS[100:]
            assert "a.csv in logs: permission denied" in follower.sources.predictions.trouble
        assert by_score(follower.catch_up()) == ROWS
        assert follower.sources.predictions.trouble is None
