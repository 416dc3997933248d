"""Folders, pipes, classes, and reading twice or in parts."""

import gzip
import os
import pickle
import subprocess
import sys
import threading

import polars as pl
import pytest

from streampr.common.errors import InputError
from streampr.sources import Columns, Reader, ReadingOptions
from streampr.sources.blocks import SIZES


def put(folder, contents):
    for name, text in contents.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def test_parts_are_read_in_natural_order_whatever_their_layout(read, tmp_path):
    parts = {
        "part-10.csv": "label,score\n1,3\n",
        "part-2.csv": " Score ;x;LABEL\n2;9;0\n",
        "part-1.jsonl": '{"score": 1, "label": true}\n',
    }
    put(tmp_path, parts | {"_SUCCESS": "", ".part-2.csv.crc": "x", "README.md": "x"})
    for source in (tmp_path, f"{tmp_path}/*", [tmp_path / name for name in parts]):
        found = read(source)
        assert (found.positive, found.scores) == ([1, 0, 1], [1, 2, 3])


def test_the_files_of_an_iterator_are_listed_as_they_are_opened(read, file):
    paths = [file("label,score\n1,1\n") for _ in range(2)]
    assert read(iter(paths), by=("label",)).reader.files == list(map(str, paths))


def test_spark_partitions_are_columns(read, tmp_path):
    put(
        tmp_path,
        {
            "_temporary/0/part-0.csv": "score\n9\n",
            "label=1/country=NA/part-0.csv": "score\n1\n",
            "label=1/country=NA/part-1.csv": "",
            "label=1/country=a%2Fb/part-0.csv": "score\n2\n",
            "label=0/country=__HIVE_DEFAULT_PARTITION__/part-0.csv": "score\n3\n",
        },
    )
    for source in (tmp_path, f"{tmp_path}/**/*.csv", f"{tmp_path}/**"):
        found = read(source, by=("country",))
        assert (found.positive, found.scores) == ([0, 1, 1], [3, 1, 2])
        assert found.by == [("",), ("NA",), ("a/b",)]


def test_a_log_without_lines_is_passed_over_but_an_empty_export_is_not(read, refusal, tmp_path):
    put(tmp_path, {"app.jsonl": "", "app.jsonl.1": '{"label": 1, "score": 0.5}\n'})
    (tmp_path / "app.jsonl.2.gz").write_bytes(gzip.compress(b""))
    assert read(tmp_path).scores == read(list(tmp_path.iterdir())).scores == [0.5]
    assert "the file is empty" in refusal(tmp_path / "app.jsonl")
    put(tmp_path, {"export.csv": ""})
    assert "export.csv: the file is empty" in refusal(tmp_path)


def test_a_part_that_differs_is_named(refusal, tmp_path):
    put(tmp_path, {"a.csv": "label,score\n1,1\n0,1\n", "b.csv": "label,prob\n1,1\n"})
    assert "b.csv: there is no column 'score'" in refusal(tmp_path)
    put(tmp_path, {"b.csv": "label,score\n-1,1\n"})
    assert "b.csv, line 2, column 'label'" in refusal(tmp_path)


def test_copies_of_a_file_are_not_counted_twice(read, refusal, tmp_path):
    put(tmp_path, dict.fromkeys(["a.csv", "a.csv~", "a.csv.bak"], "label,score\n1,1\n"))
    (tmp_path / "latest.csv").symlink_to("a.csv")
    assert read(tmp_path).scores == read(f"{tmp_path}/l*.csv").scores == [1]
    assert "a.csv is named twice" in refusal([tmp_path, tmp_path / "a.csv"])
    pl.read_csv(tmp_path / "a.csv").write_parquet(tmp_path / "a.parquet")
    assert "a.parquet look like the same rows in two formats" in refusal(tmp_path)
    assert read(f"{tmp_path}/*.csv").scores == [1]
    assert read([tmp_path / "a.csv", tmp_path / "a.parquet"]).scores == [1, 1]


def test_a_source_with_nothing_to_read_is_refused(refusal, tmp_path):
    assert "holds no data files" in refusal(tmp_path)
    assert "matches no file" in refusal(tmp_path / "absent.csv")
    assert "nothing to read" in refusal([])
    assert "cannot read a float" in refusal([0.5])


@pytest.mark.parametrize(
    "setting",
    [
        {"encoding": "klingon"},
        {"encoding": "hex"},
        {"separator": "::"},
        {"decimal": ";"},
        {"missing": "ignore"},
        {"timezone": "Mars/Olympus"},
        {"time_format": "dd/mm/yyyy"},
        {"time_format": "%Y-%m-%d %H"},
    ],
    ids=str,
)
def test_a_bad_option_is_named(refusal, setting):
    frame = pl.DataFrame({"y": [1], "score": [1], "t": ["2024-01-01"]})
    assert "--" + next(iter(setting)).replace("_", "-") in refusal(frame, time="t", **setting)


def test_a_file_can_be_read_twice_and_shows_progress(file, chunks_of):
    reader = Reader(file("label,score\n" + "1,0.5\n" * 50_000))
    with chunks_of(50_000):
        progress = [reader.progress for _ in reader]
    assert progress == sorted(progress)
    assert progress[0] < 0.5 < progress[-1] == 1
    assert reader.rereadable
    assert sum(map(len, reader)) == 50_000


def test_a_pipe_is_read_once(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    threading.Thread(target=pipe.write_text, args=["label,score\n1,0.5\n"], daemon=True).start()
    reader = Reader(pipe)
    assert [len(batch) for batch in reader] == [1]
    assert (reader.rereadable, reader.progress) == (False, None)
    for again in (lambda: list(reader), reader.split):
        with pytest.raises(InputError, match="only once"):
            again()


def test_only_a_few_frames_are_taken_ahead_of_the_consumer():
    frames = iter([pl.DataFrame({"label": [1], "score": [1]})] * 100)
    next(iter(Reader(frames)))
    assert len(list(frames)) > 90


def test_parts_can_be_pickled_and_read_alone(tmp_path, monkeypatch):
    frame = pl.DataFrame({"y": 1, "score": range(10), "t": "03/04/2024"})
    frame.write_parquet(tmp_path / "a.parquet", row_group_size=2)
    put(tmp_path, {"b.csv": "y,score,t\n0,10,13/04/2024\n", "c.csv": "y,score,t\n"})
    monkeypatch.setattr(SIZES, "part_rows", 4)
    monkeypatch.chdir(tmp_path)
    parts = pickle.loads(pickle.dumps(Reader(".", Columns(time="t")).split()))
    monkeypatch.chdir("/")
    batches = [list(part) for part in parts]
    scores = [[score for batch in part for score in batch.scores["score"]] for part in batches]
    assert scores == [[0, 1, 2, 3], [4, 5, 6, 7], [8, 9], [10], []]
    assert batches[3][0].times[0] - batches[0][0].times[0] == 10 * 86_400 * 10**6
    assert [part.labels.seen for part in parts[2:4]] == [{"1"}, {"0"}]


def test_segment_codes_hold_from_batch_to_batch():
    frames = (
        pl.DataFrame({"y": 1, "score": 1, "g": values}) for values in (["a", "b"], ["b", "a "])
    )
    codes = [batch.by["g"].to_physical().to_list() for batch in Reader(frames, Columns(by=("g",)))]
    assert codes[0] == codes[1][::-1]
    assert len(set(codes[0])) == 2


@pytest.mark.parametrize("dtype", [pl.Int8, pl.UInt64])
@pytest.mark.parametrize(("last", "text"), [(5, "5"), (None, "")])
def test_integer_segments_read_as_their_text(read, dtype, last, text):
    frame = pl.DataFrame({"y": 1, "score": 1, "g": pl.Series([3, 0] * 2000 + [last], dtype=dtype)})
    assert read(frame, by=("g",)).by == [("3",), ("0",)] * 2000 + [(text,)]


@pytest.mark.parametrize("prefix", ["", "prob_", ".pred_"])
def test_class_columns_are_found_even_for_a_class_that_comes_last(read, file, chunks_of, prefix):
    names = [prefix + name for name in "abcdef"]
    labels = "B" * 50 + "abcdef"
    rows = "".join(f"7,{label},0,1,2,3,4,5,x\n" for label in labels)
    path = file(f"id,truth,{','.join(names)},note\n{rows}")
    with chunks_of(200):
        for source in (path, pl.read_csv(path).iter_slices(20)):
            found = read(source, classes=True)
            assert found.models == {name: [i] * 56 for i, name in enumerate(names)}
            assert found.classes == [1] * 50 + [0, 1, 2, 3, 4, 5]


def test_a_class_needs_a_score_column_but_not_rows(read, refusal, file):
    path = file("label,0,1,2\n0,1,1,1\n1.0,1,1,1\n")
    assert read(path, classes=True, scores=("2", "1", "0")).classes == [2, 1]
    assert "line 3, column 'label': no score column" in refusal(
        path, classes=True, scores=("0", "2")
    )
    assert "the class 'c'" in refusal(file("label,a,b\na,1,1\nc,1,1\n"), classes=True)
    with pytest.raises(InputError, match="--pos-label"):
        Reader("-", Columns(classes=True), ReadingOptions(pos_label="a"))


def test_reading_a_plain_file_loads_no_optional_library(file):
    code = "import sys, streampr.sources as s; list(s.Reader(sys.argv[1])); print(*sys.modules)"
    path = file("label,score\n1,0.5\n")
    loaded = subprocess.check_output([sys.executable, "-c", code, path], text=True).split()
    assert not {"pandas", "pyarrow", "xopen", "arro3", "python_calamine"} & set(loaded)
