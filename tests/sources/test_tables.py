"""Parquet, Arrow, workbooks and frames."""

import gzip
import io
import subprocess
import sys
from datetime import UTC, datetime
from decimal import Decimal

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import xlsxwriter

from streampr.sources import Reader

TABLE = pl.DataFrame({"label": [1, 0, 0, 1, 0], "score": [0.9, 0.1, 0.4, 1 / 3, 0.2]})
WRITERS = ["write_parquet", "write_ipc", "write_ipc_stream", "write_excel", "write_ndjson"]


def written(frame, writer):
    buffer = io.BytesIO()
    getattr(frame, writer)(buffer)
    return buffer.getvalue()


def is_table(found):
    return (found.positive, found.scores) == (TABLE["label"].to_list(), TABLE["score"].to_list())


@pytest.mark.parametrize("writer", [*WRITERS, "write_csv"])
def test_each_format_is_known_by_its_content(read, file, chunks_of, monkeypatch, writer):
    content = written(TABLE, writer)
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(content)))
    with chunks_of(2):
        for source in (file(content, "r[1]"), file(gzip.compress(content)), "-"):
            assert is_table(read(source))


@pytest.mark.parametrize("writer", WRITERS[:4])
def test_a_cut_off_file_is_refused(refusal, file, writer):
    assert "damaged" in refusal(file(written(TABLE, writer)[:-30]))


@pytest.mark.parametrize("writer", WRITERS[:3])
def test_a_bad_value_is_named_by_its_row(refusal, file, chunks_of, writer):
    path = file(written(TABLE.with_columns(label=pl.Series([1, 0, 0, 2, 0])), writer))
    with chunks_of(2):
        assert refusal(path).startswith(f"{path}, row 4, column 'label'")


def test_frames_of_every_kind_are_read(read, chunks_of):
    pandas = pd.DataFrame(TABLE.to_dict(as_series=False))
    sources = [TABLE, TABLE.lazy(), pandas, pandas.set_index("label"), TABLE.iter_slices(2)]
    with chunks_of(2):
        for source in (*sources, [TABLE[:2].select("score", "label"), pandas[2:]]):
            assert is_table(read(source))


@pytest.mark.parametrize(
    "label",
    [
        pl.Series([True, False]),
        pl.Series([1, -1], dtype=pl.Int8),
        pl.Series([1.0, 0.0], dtype=pl.Float32),
        pl.Series([Decimal("1.00"), Decimal("0.00")]),
        pl.Series(["Yes", "no"], dtype=pl.Categorical),
        pl.Series(["P", "N"], dtype=pl.Enum(["unused", "N", "P"])),
        pl.Series([b"1", b"0"]),
    ],
    ids=lambda label: str(label.dtype),
)
def test_labels_of_any_type(read, file, label):
    frame = pl.DataFrame({"label": label, "score": [1, 2]})
    assert read(file(written(frame, "write_parquet"))).positive == [True, False]


@pytest.mark.parametrize(
    ("score", "expected"),
    [
        (pl.Series([0.1], dtype=pl.Float32), float(np.float32(0.1))),
        (pl.Series([Decimal("0.123456789012345678901")]), 0.123456789012345678901),
        (pl.Series([True]), 1),
        (pl.Series([2**63], dtype=pl.UInt64), 2.0**63),
        (pl.Series(["0,5"], dtype=pl.Categorical), 0.5),
    ],
)
def test_scores_of_any_type_widen_exactly(read, score, expected):
    assert read(pl.DataFrame({"label": [1], "score": score})).scores == [expected]


@pytest.mark.parametrize(
    ("score", "expected"),
    [
        ([1, 2**53 + 1], "row 2, column 'score': the integer '9007199254740993'"),
        ([0.5, float("nan")], "row 2, column 'score': the value is missing"),
        ([datetime(2024, 1, 1)] * 2, "the column's type is Datetime"),
    ],
)
def test_scores_that_floats_cannot_hold_are_refused(refusal, score, expected):
    assert expected in refusal(pl.DataFrame({"label": [1, 0], "score": score}))


def test_struct_fields_go_by_dotted_path_and_names_are_never_patterns(read):
    frame = pl.DataFrame({"^y.*$": [1], "*": [0.5], "model": [{"a": {"p": 0.25}}]})
    found = read(frame, label="^y.*$", scores=("*", "model.a.p"))
    assert found.models == {"*": [0.5], "model.a.p": [0.25]}


def test_pandas_types_are_read_with_their_gaps(read):
    frame = pd.DataFrame(
        {
            "label": pd.array([True, None, False, True], "boolean"),
            "score": pd.array([1, 2, 3, None], "Int64"),
            "kind": pd.Categorical(["NA", "b", None, "b"]),
            7: [7.0, 1.0, np.nan, 1.0],
            "time": pd.to_datetime(["2024-01-01 08:00"] * 4).tz_localize("Asia/Shanghai"),
        }
    )
    found = read(frame, by=("kind", "7"), time="time", missing="drop")
    assert (found.positive, found.scores, found.dropped) == ([True, False], [1, 3], 2)
    assert found.by == [("NA", "7"), ("", "")]
    assert found.times == [datetime(2024, 1, 1, tzinfo=UTC).timestamp() * 10**6] * 2


def test_pandas_frames_need_no_pyarrow():
    code = """if True:
        import sys; sys.modules["pyarrow"] = None
        import pandas as pd
        from streampr.sources import Columns, Reader
        frame = pd.DataFrame({"y": pd.Categorical(["P", "N"]), "score": pd.array([1, 2]), "g": "a"})
        (batch,) = Reader(frame, Columns(by=("g",)))
        print(batch.positive, batch.scores["score"], batch.by.rows())
    """
    printed = subprocess.check_output([sys.executable, "-c", code], text=True)
    assert printed == "[ True False] [1. 2.] [('a',), ('a',)]\n"


def workbook(file, **sheets):
    buffer = io.BytesIO()
    with xlsxwriter.Workbook(buffer, {"default_date_format": "yyyy-mm-dd hh:mm"}) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for number, row in enumerate(rows):
                sheet.write_row(number, 1, row)
    return file(buffer.getvalue(), "book.xlsx")


def test_a_sheet_keeps_every_digit_beside_text_cells(read, refusal, file):
    noon = datetime(2024, 1, 2, 12)
    rows = [[], ["Title"], ["id", "label", "score", "at"], ["007", True, 1 / 3, noon]]
    rows += [[8, 0, "NA", noon], [9, 0, "25%", noon]]
    path = workbook(file, notes=[["About\nthis"]], empty=[], data=rows)
    found = read(path, id="id", time="at", missing="drop")
    assert (found.ids, found.scores, found.dropped) == (["007", "9"], [1 / 3, 0.25], 1)
    assert found.times[0] == noon.replace(tzinfo=UTC).timestamp() * 10**6
    assert "sheet 'data', line 5, column 'score'" in refusal(path)


def test_several_sheets_that_fit_need_the_sheet_option(read, refusal, file):
    path = workbook(file, a=[["y", "score"], [1, 1]], b=[["y", "score"], [1, 2]])
    assert "--sheet" in refusal(path)
    assert "no sheet 'c', only 'a', 'b'" in refusal(path, sheet="c")
    assert read(path, sheet="b").scores == [2]


def test_anything_with_an_arrow_stream_is_read_in_chunks(read, chunks_of):
    table = TABLE.with_columns(m=pl.struct(p="score")).to_arrow()
    table = table.append_column("odd", pa.array([(1, 2, 3)] * 5, pa.month_day_nano_interval()))
    query = "select *, interval 1 day as wait from rows"
    rows = TABLE.to_arrow()  # noqa: F841 - DuckDB finds it by its name
    with chunks_of(2):
        for source in (table, table.to_batches()[0], table.to_reader(2), duckdb.sql(query)):
            found = read(source)
            assert is_table(found)
            assert len(found.batches) == 3
        assert is_table(read(table.to_batches(2), scores=("m.p",)))
    assert (read(table).reader.rereadable, read(table.to_reader()).reader.rereadable) == (1, 0)


def test_a_query_that_fails_midway_is_an_error(refusal):
    query = "select 1 as y, if(i = 200000, error('boom'), i) as score from range(200001) t(i)"
    assert "boom" in refusal(duckdb.connect().sql(query))


def test_an_arrow_stream_is_not_taken_whole(chunks_of):
    batches = iter(TABLE.to_arrow().to_batches() * 100)
    with chunks_of(5):
        next(iter(Reader(pa.RecordBatchReader.from_batches(TABLE.to_arrow().schema, batches))))
    assert len(list(batches)) > 90


@pytest.mark.parametrize("kind", [list, tuple, np.array, pd.Series, pl.Series, pa.array])
def test_a_dict_of_columns_is_read(read, chunks_of, kind):
    columns = {name: kind(values) for name, values in TABLE.to_dict(as_series=False).items()}
    with chunks_of(2):
        assert is_table(read({"model": "v2", "sizes": [1, 2], **columns}))


def test_a_dict_may_hold_mixed_values_but_not_unequal_columns(read, refusal):
    found = read({"y": [1, "0", True], "score": [1, 0.5, "2"], "g": [7, 7.0, None]}, by=("g",))
    assert (found.positive, found.scores) == ([1, 0, 1], [1, 0.5, 2])
    assert found.by == [("7",), ("7",), ("",)]
    assert read({"y": np.array([[1], [0]]), "score": np.ones((2, 1))}).positive == [1, 0]
    assert "is missing" in refusal({"y": [object()], "score": [1]}, pos_label="a")
    assert "'y' has 2, 'score' has 1" in refusal({"y": [1, 0], "score": [1]})
    assert "column 'score' must hold one value a row" in refusal({"y": [1], "score": 0.5})


def saved(save, *arrays, **named):
    save(buffer := io.BytesIO(), *arrays, **named)
    return buffer.getvalue()


def test_numpy_files_are_read(read, file, chunks_of):
    label, score = TABLE["label"].to_numpy(), TABLE["score"].to_numpy()
    pairs = np.stack([1 - score, score], axis=1)
    with chunks_of(2):
        for content in (
            saved(np.savez, y_true=label, y_score=score.astype(">f8"), notes=np.array([{}])),
            saved(np.savez_compressed, labels=label.astype(str), prob=pairs),
            saved(np.save, TABLE.to_numpy(structured=True)),
        ):
            assert is_table(read(file(content)))
            assert is_table(read(file(gzip.compress(content))))
        assert is_table(read(file(saved(np.save, TABLE.to_numpy())), label="1", scores=("2",)))
        assert read(file(saved(np.save, label)), scored=False).positive == list(label)
        for array in (score, pairs):
            assert read(file(saved(np.save, array)), labelled=False).scores == list(score)


def test_a_pickle_in_a_numpy_file_is_never_loaded(refusal, file, tmp_path):
    class Trap:
        def __reduce__(self):
            return (tmp_path / "ran").touch, ()

    objects = np.array([Trap()])
    for content in (saved(np.save, objects), saved(np.savez, label=objects, score=[1])):
        assert "holds Python objects" in refusal(file(content))
    assert not (tmp_path / "ran").exists()


def test_a_query_is_run_in_chunks_and_in_order(read, chunks_of):
    """Polars marks `collect_batches` as unstable."""
    query = pl.LazyFrame({"y": 1, "score": range(1000)}).filter(pl.col("score") % 2 == 0)
    with chunks_of(100):
        found = read(query)
    assert (found.scores, len(found.batches)) == (list(range(0, 1000, 2)), 5)
