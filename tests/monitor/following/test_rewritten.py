"""Exports that are written anew under one name."""

import gzip
import io
from pathlib import Path

import polars as pl
import pytest

from tests.monitor.following.follower import Follower, csv, lines, scored, write

ROWS = scored(900)
NAMES = ["a.csv", "a.jsonl", "a.csv.gz", "a.parquet"]


def content(name, rows):
    if name.endswith(".parquet"):
        pl.DataFrame(rows).write_parquet(file := io.BytesIO())
        return file.getvalue()
    text = (csv if ".csv" in name else lines)(rows).encode()
    return gzip.compress(text) if name.endswith(".gz") else text


def export(name, rows, *, atomically=False):
    Path("logs").mkdir(exist_ok=True)
    Path("new" if atomically else f"logs/{name}").write_bytes(content(name, rows))
    if atomically:
        Path("new").replace(f"logs/{name}")


@pytest.mark.parametrize("is_folder", [False, True])
@pytest.mark.parametrize("name", NAMES)
def test_an_export_that_overlaps_the_last_gives_each_row_once(name, is_folder):
    follower = Follower("logs" if is_folder else f"logs/{name}")
    for start, stop in ((0, 200), (0, 300), (100, 400), (150, 400), (300, 500)):
        export(name, ROWS[start:stop])
        assert follower.once() == ROWS[:stop]
    with follower.running():
        for start, stop in ((300, 500), (300, 600), (400, 700), (400, 900)):
            export(name, ROWS[start:stop], atomically=True)
            assert follower.catch_up() == ROWS[:stop]
    assert follower.once() == ROWS
    assert follower.is_clean


@pytest.mark.parametrize("is_folder", [False, True])
@pytest.mark.parametrize("name", NAMES)
def test_an_export_that_is_half_written_anew_is_waited_for(name, is_folder):
    export(name, ROWS[:600])
    with Follower("logs" if is_folder else f"logs/{name}").running() as follower:
        follower.catch_up()
        whole = content(name, ROWS)
        for size in (0, len(whole) // 2, len(whole), len(whole)):
            Path("logs", name).write_bytes(whole[:size])
            follower.catch_up()
    assert (follower.rows, follower.is_clean) == (ROWS, True)


@pytest.mark.parametrize("name", NAMES)
def test_an_export_of_new_rows_is_read_whole_even_if_they_are_all_alike(name):
    alike, follower = [{"label": 0, "score": 0.5}] * 100, Follower(f"logs/{name}")
    for rows in (alike + ROWS[:100] + alike, alike + ROWS[100:300], ROWS[300:]):
        export(name, rows)
        follower.once()
    assert follower.rows == alike + ROWS[:100] + alike * 2 + ROWS[100:]


@pytest.mark.parametrize("source", ["logs", "logs/a.jsonl"])
def test_labels_that_were_corrected_in_place_are_read_again(source):
    write("scores.jsonl", [{"id": 1, "score": 0.5}])
    labels = [{"id": number, "label": number % 2} for number in range(900)]
    follower = Follower("scores.jsonl", labels=source, id="id")
    for value in (0, 1):
        labels[450]["label"] = value
        export("a.jsonl", labels)
        for _ in range(2):
            with follower.running(once=True):
                while follower.step():
                    pass
    assert [batch.positive[450] for batch in follower.labels] == [False, True]
    assert follower.is_clean
