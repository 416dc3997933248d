"""Many small files give what each gives on its own, and are parsed in few calls."""

import gzip
import json
import pickle

import numpy as np
import polars as pl
import pytest

from streampr.sources import Reader
from streampr.sources.blocks import SIZES

FILES = 24
WRITERS = {
    "csv": lambda frame, path: frame.write_csv(path),
    "crlf.csv": lambda frame, path: path.write_text(
        "\ufeffExport\r\n\r\n"
        + frame.write_csv(separator=";", decimal_comma=True, line_terminator="\r\n").rstrip()
    ),
    "csv.gz": lambda frame, path: path.write_bytes(gzip.compress(frame.write_csv().encode())),
    "jsonl": lambda frame, path: frame.write_ndjson(path),
    "parquet": lambda frame, path: frame.write_parquet(path),
}


def frames(count=FILES):
    rng = np.random.default_rng(0)
    return [
        pl.DataFrame(
            {"label": rng.integers(2, size=size), "score": rng.random(size), "note": "a,\nb"}
        )
        for size in rng.integers(1, 4, size=count)
    ]


def write(folder, tables, kind):
    paths = [folder / f"day={index // 5}" / f"p{index}.{kind}" for index in range(len(tables))]
    for table, path in zip(tables, paths, strict=True):
        path.parent.mkdir(exist_ok=True)
        WRITERS[kind](table, path)
    return paths


@pytest.mark.parametrize("kind", WRITERS)
def test_small_files_are_joined_and_keep_their_folders(read, tmp_path, kind):
    tables = frames()
    write(tmp_path, tables, kind)
    found = read(tmp_path, by=("day",))
    whole = pl.concat(tables)
    assert (found.positive, found.scores) == (list(whole["label"]), list(whole["score"]))
    assert found.by == [(str(at // 5),) for at, each in enumerate(tables) for _ in range(len(each))]
    assert len(found.batches) <= 3
    assert len(found.reader.files) == FILES
    parts = pickle.loads(pickle.dumps(Reader(tmp_path).split()))
    assert sum(len(batch) for part in parts for batch in part) == len(whole)


@pytest.mark.parametrize(
    ("kind", "place"),
    [("csv", "line 4"), ("crlf.csv", "line 6"), ("jsonl", "line 2"), ("parquet", "row 2")],
)
def test_a_bad_value_is_cited_in_its_own_file(refusal, tmp_path, kind, place):
    tables = frames()
    tables[13] = pl.DataFrame({"label": [1, 2], "score": 0.5, "note": "a,\nb"})
    path = write(tmp_path, tables, kind)[13]
    assert refusal(tmp_path).startswith(f"{path}, {place}, column 'label'")


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (b"label,score,note\n1,0.5\n", "line 2: too few fields"),
        (b"label,note,score\n1,x,0.", "line 2: the last number looks cut off"),
        (b"", "the file is empty"),
        (b"label,score,note\n1,0.5,\xff\n", "line 2: the bytes are not"),
        (gzip.compress(b"label,score,note\n1,0.5,x\n")[:-6], "cut off or damaged"),
        (b"PAR1\x00\x00", "cut off or damaged"),
    ],
)
def test_a_damaged_file_among_them_is_refused_as_on_its_own(refusal, tmp_path, content, expected):
    path = write(tmp_path, frames(), "csv")[13]
    path.write_bytes(content)
    assert refusal(tmp_path) == refusal(path)
    assert expected in refusal(path)


def test_files_that_differ_give_what_each_gives_alone(read, tmp_path, monkeypatch):
    odd = [
        "score,label\n0.25,1\n",
        "label,score,note\n",
        "label,score,note\n1,0.25,a\r0,0.5,b\n",
        'label,score,note\n1,0.25,"open\n',
        'label,score,note\n0,0.5,shut"\n',
        '{"Label": 1, "SCORE": 0.125}\n',
        json.dumps({"label": 1, "score": 0.375}, indent=1),
        json.dumps([{"label": 1, "score": 0.625}]),
    ]
    texts = [text for each in odd for text in [each] * 5]
    for index, text in enumerate(["label,score,note\n1,0.5,x\n"] * 5 + texts):
        (tmp_path / f"n={index}").mkdir()
        (tmp_path / f"n={index}" / "rows.txt").write_text(text, newline="")
    for index, dtype in enumerate([pl.Float32, pl.Float64] * 4):
        table = pl.DataFrame({"label": 1, "score": pl.Series([0.1], dtype=dtype)})
        table.write_parquet(tmp_path / "n=0" / f"z{index}.parquet")
    joined = read(tmp_path, by=("n",), missing="drop")
    monkeypatch.setattr(SIZES, "many_files", 1000)
    apart = read(tmp_path, by=("n",), missing="drop")
    assert (joined.scores, joined.by, joined.dropped) == (apart.scores, apart.by, 0)
    assert len(joined.batches) < len(apart.batches)
