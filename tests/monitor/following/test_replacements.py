"""Exports that are written anew under one name."""

import gzip
import io
import random
import shutil
import time
from pathlib import Path

import polars as pl
import pytest

from streampr.monitor.following import replacements
from streampr.monitor.following.tuning import FOLLOWING
from streampr.sources.blocks import SIZES
from tests.monitor import support
from tests.monitor.following.follower import START, Follower, by_score, lines, scored, write

ROWS = scored(900)
NAMES = ["a.csv", "a.jsonl", "a.csv.gz", "a.parquet"]


def content(name, rows):
    if name.endswith(".parquet"):
        pl.DataFrame(rows).write_parquet(file := io.BytesIO())
        return file.getvalue()
    text = (pl.DataFrame(rows).write_csv() if ".csv" in name else lines(rows)).encode()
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


def made_up(count, *, digits=15, timed=False, seed=0):
    """Rows with scores of so many digits. With few, many rows are alike."""
    rng = random.Random(seed)
    return [
        {"label": int(rng.random() < 0.3), "score": round(rng.random(), digits)}
        | ({"time": START + row // 100 * 86_400} if timed else {})
        for row in range(count)
    ]


def shuffled(rows):
    return random.Random(len(rows)).sample(rows, len(rows))


def tally(rows):
    return sorted((row["score"], row["label"]) for row in rows)


@pytest.mark.parametrize("source", ["logs", "logs/{}"])
@pytest.mark.parametrize("name", NAMES)
def test_an_export_of_everything_in_another_order_gives_each_row_once(name, source):
    follower = Follower(source.format(name))
    for stop in (300, 300, 500, 900):
        export(name, shuffled(ROWS[:stop])[:: 1 if follower.rows else -1])
        assert by_score(follower.once()) == ROWS[:stop]
    assert follower.is_clean


@pytest.mark.parametrize("digits", [1, 3, 15])
@pytest.mark.parametrize(("timed", "order"), [(False, list), (True, list), (True, shuffled)])
def test_a_rolling_export_is_exact_if_it_has_times_or_keeps_its_order(digits, timed, order):
    rows = made_up(2100, digits=digits, timed=timed)
    follower = Follower("logs/a.csv", time="time" if timed else None)
    for start in (0, 100, 300, 300, 700, 800, 1400):
        export("a.csv", order(rows[start : start + 700]))
        assert tally(follower.once()) == tally(rows[: start + 700])
    assert follower.is_clean


@pytest.mark.parametrize("digits", [1, 3, 15])
@pytest.mark.parametrize(("start", "stop"), [(0, 1000), (200, 1000), (700, 1400)])
def test_without_times_or_order_the_rows_are_right_or_the_doubt_is_told(digits, start, stop):
    rows, follower = made_up(1400, digits=digits), Follower("logs")
    for part in (rows[:700], rows[start:stop]):
        export("a.parquet", shuffled(part))
        follower.once()
    if start == 0 or digits == 15 or (start == 700 and digits == 1):
        assert tally(follower.rows) == tally(rows[:stop])
    assert follower.gaps or tally(follower.rows) == tally(rows[:stop])
    assert all("--time" in gap for gap in follower.gaps)


@pytest.mark.parametrize("seed", range(3))
def test_restarts_in_the_middle_of_a_replacement_change_nothing(seed, monkeypatch):
    monkeypatch.setattr(SIZES, "block_bytes", 3000)
    rng, rows = random.Random(seed), made_up(900, digits=2, timed=True, seed=seed)
    follower = Follower(rng.choice(["logs", "logs/a.csv"]), time="time")
    for start in (0, 100, 300):
        export("a.csv", shuffled(rows[start : start + 600]))
        for is_killed in (False, True, False):
            before = follower.saved, list(follower.batches)
            with follower.running():
                for _ in range(rng.randrange(1, 3)):
                    follower.step()
            if is_killed:
                follower.saved, follower.batches = before
        assert tally(follower.once()) == tally(rows[: start + 600])
    assert follower.is_clean


def test_deleted_logs_are_never_held_in_memory_however_many_new_ones_come(monkeypatch):
    monkeypatch.setattr(FOLLOWING, "sampled_rows", 100)
    monkeypatch.setattr(replacements, "OldRows", None)
    follower = Follower("logs")
    for day in range(3):
        shutil.rmtree("logs", ignore_errors=True)
        for host in range(10):
            export(f"{day}-{host}.parquet", ROWS[300 * day : 300 * day + 300][host::10])
        assert by_score(follower.once()) == ROWS[: 300 * day + 300]


@pytest.mark.parametrize("sampled_rows", [200, 10_000])
def test_an_export_whose_parts_get_new_names_gives_each_row_once(sampled_rows, monkeypatch):
    monkeypatch.setattr(FOLLOWING, "sampled_rows", sampled_rows)
    follower = Follower("logs")
    for run, stop in enumerate((400, 600, 900)):
        shutil.rmtree("logs", ignore_errors=True)
        for part in range(6):
            export(f"part-{part}-{run}.parquet", shuffled(ROWS[:stop])[part::6])
        assert by_score(follower.once()) == ROWS[:stop]
    assert follower.is_clean


def test_an_export_that_is_kept_as_a_backup_or_linked_anew_gives_each_row_once():
    named, linked = Follower("logs/a.csv"), Follower("latest", out="other")
    for day, stop in enumerate((300, 600, 900)):
        if day:
            Path("logs/a.csv").rename("logs/a.csv.bak")
            Path("latest").unlink()
        export("a.csv", shuffled(ROWS[:stop]))
        export(f"day-{day}.csv", ROWS[:stop])
        Path("latest").symlink_to(f"logs/day-{day}.csv")
        assert by_score(named.once()) == linked.once() == ROWS[:stop]


def test_a_rolling_export_in_the_order_of_another_column_loses_no_row_that_ages_out():
    follower = Follower("logs")
    for start in (0, 50):
        export("a.csv", sorted(ROWS[start : start + 850], key=lambda row: abs(row["score"] - 30)))
        follower.once()
    assert by_score(follower.rows) == ROWS
    assert "name their time with --time" in follower.gaps[0]


def test_logs_of_rows_that_are_all_alike_lose_none_when_old_ones_are_deleted():
    rows, follower = made_up(900, digits=1), Follower("logs")
    for start in (0, 300, 600):
        shutil.rmtree("logs", ignore_errors=True)
        export(f"{start}.csv", rows[start : start + 300])
        follower.once()
    assert (follower.rows, follower.is_clean) == (rows, True)


def test_bad_lines_of_an_export_count_once_and_are_recovered_once():
    rows = [{**row, "time": "2026 day 032" if row["label"] else START} for row in ROWS]
    rows[5]["score"] = None
    follower = Follower("logs", time="time", missing="drop")
    for stop in (300, 600):
        export("a.jsonl", shuffled(rows[:stop]))
        follower.once()
    assert len(follower.rejected) == 200
    follower.once(time_format="%Y day %j")
    export("a.jsonl", rows[:600])
    assert by_score(follower.once(time_format="%Y day %j")) == ROWS[:5] + ROWS[6:600]
    assert sum(batch.dropped for batch in follower.batches) == 1


def test_the_hashes_of_files_that_are_gone_do_not_pile_up():
    follower, sizes = Follower("logs"), []
    for day in range(12):
        export("a.parquet", scored(3000, 1000 * day))
        follower.once()
        follower.once()
        sizes.append(Path("out/row-hashes/predictions.sqlite").stat().st_size)
    assert sizes[-1] <= 1.2 * sizes[5]


@pytest.mark.usefixtures("no_pages")
class TestFigures:
    """What a whole monitor makes of exports that have been edited."""

    ROWS = support.only(support.scored(900), "time", "score", "label")

    @pytest.mark.parametrize("time", [None, "time"])
    @pytest.mark.parametrize("name", ["a.csv", "a.parquet"])
    def test_labels_that_are_corrected_in_a_rolling_export_are_exact(self, name, time):
        rows = [dict(row) for row in self.ROWS]
        for start in (0, 100, 200, 400):
            for row in rows[start + 7 : start + 500 : 50]:
                row["label"] ^= 1
            export(name, rows[start : start + 500])
            found = support.once(f"logs/{name}", time=time)
            support.assert_figures(found["results"][0], rows[: start + 500])
        assert support.counts()["gaps"] == 0

    @pytest.mark.parametrize("source", ["logs", "logs/a.csv"])
    def test_an_edit_that_leaves_both_ends_of_a_long_file_alone_is_seen(self, source):
        rows = [{**row, "note": "x" * 20_000} for row in self.ROWS]
        export("a.csv", rows)
        support.once(source)
        rows[450]["label"] ^= 1
        export("a.csv", rows)
        support.assert_figures(support.once(source)["results"][0], rows)

    @pytest.mark.parametrize("change", ["one score", "all scores", "deletion"])
    def test_other_edits_of_a_whole_export_make_the_monitor_start_over(self, change):
        export("a.csv", self.ROWS[:800])
        support.once("logs", time="time")
        rows = {
            "one score": shuffled([*self.ROWS[1:], {**self.ROWS[0], "score": 9}]),
            "all scores": [{**row, "score": -row["score"]} for row in self.ROWS],
            "deletion": self.ROWS[:300] + self.ROWS[310:],
        }[change]
        export("a.csv", rows)
        support.assert_figures(support.once("logs", time="time")["results"][0], rows)
        assert support.counts()["gaps"] == 0

    @pytest.mark.parametrize("new_names", ["ab", "cd"])
    def test_rows_that_move_to_a_new_file_before_the_old_one_goes_count_once(
        self, new_names, monkeypatch
    ):
        export("a.csv", self.ROWS[:400])
        export("b.csv", self.ROWS[400:800])
        support.once("logs", time="time")
        with support.session("logs", time="time") as running:

            def catch_up():
                while running.step():
                    pass

            for name, rows in zip(new_names, (self.ROWS[::2], self.ROWS[1::2]), strict=True):
                export(f"{name}.csv", rows)
                catch_up()
            for name in {"a", "b"} - set(new_names):
                Path(f"logs/{name}.csv").unlink()
            catch_up()
            now = time.time
            monkeypatch.setattr(time, "time", lambda: now() + 61)
            catch_up()
            running.finish()
        assert (support.counts()["predictions"], support.counts()["gaps"]) == (900, 0)

    def test_an_edited_score_in_a_rolling_export_is_told_and_loses_no_older_row(self):
        export("a.csv", self.ROWS[:500])
        support.once("logs", time="time")
        export("a.csv", [*self.ROWS[100:300], {**self.ROWS[300], "score": 9}, *self.ROWS[301:]])
        [gap] = support.once("logs", time="time")["monitor"]["gaps"]
        assert "1 of the 500 rows that were counted from a.csv are different" in gap
        assert support.counts()["predictions"] == 901

    def test_a_positive_that_is_struck_off_the_list_becomes_a_negative(self):
        rows = support.scored(300)
        support.append("scores.jsonl", support.only(rows, "id", "time", "score"))
        options = {"labels": "logs/a.csv", "unlabelled": "negative", **support.JOINED}
        for _ in range(2):
            export("a.csv", [{"id": row["id"]} for row in rows if row["label"]])
            support.assert_figures(support.once("scores.jsonl", **options)["results"][0], rows)
            [row for row in rows if row["label"]][30]["label"] = 0
            rows.append(support.scored(1, start=len(rows))[0] | {"label": 1})
            support.append("scores.jsonl", support.only(rows[-1:], "id", "time", "score"))

    def test_a_label_that_is_exported_again_with_its_old_time_stands(self):
        rows = support.scored(300)
        support.append("scores.jsonl", support.only(rows, "id", "time", "score"))
        for _ in range(3):
            export("a.csv", shuffled(support.only(rows, "id", "time", "label")))
            found = support.once("scores.jsonl", labels="logs/a.csv", **support.JOINED)
            support.assert_figures(found["results"][0], rows)
            for row in rows[::7]:
                row["label"] ^= 1
        assert support.counts()["gaps"] == 0

    def test_a_last_line_that_was_taken_and_then_goes_on_is_put_right(self, monkeypatch):
        monkeypatch.setattr(FOLLOWING, "once_settled_seconds", 0)
        text = pl.DataFrame(self.ROWS).select("label", "score").write_csv()
        cut = text.index("\n", len(text) // 2) - 9
        for part in (text[:cut], text[cut:]):
            write("log.csv", part)
            found = support.once("log.csv")
        support.assert_figures(found["results"][0], self.ROWS)
