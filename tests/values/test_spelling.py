"""A value is spelt alike on its own, in a Polars column and in a pandas column."""

from datetime import UTC, date, datetime, time, timedelta, timezone
from decimal import Decimal
from uuid import UUID

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from streampr.common.errors import InputError
from streampr.sources import Columns, Reader
from streampr.values.spelling import spell_id, spell_segment

ONE = UUID("0f8fad5b-d9cb-469f-a165-70867728950e")
KINDS = [
    st.text(" \t\x1c\x1e\x1f\xa0\u3000e\u0301é7.") | st.sampled_from(["True", "FALSE ", "NA"]),
    st.integers(-(2**63), 2**63 - 1),
    st.floats(),
    st.booleans(),
    st.binary(max_size=17) | st.uuids().map(lambda each: each.bytes),
    st.uuids(),
    st.dates(date(1700, 1, 1), date(2200, 1, 1)),
    st.datetimes(datetime(1700, 1, 1), datetime(2200, 1, 1)),
    st.times(),
    st.timedeltas(timedelta(0), timedelta(99)),
    st.decimals(-1000, 1000, places=2).map(lambda each: each + 0),
]


def batch_of(frame, **columns):
    [batch] = Reader(frame, Columns(labelled=False, **columns))
    return batch


@settings(max_examples=150)
@given(st.one_of([st.lists(kind | st.none(), min_size=1, max_size=4) for kind in KINDS]))
def test_a_column_is_spelt_as_each_of_its_values(values):
    is_uuid = any(isinstance(each, UUID) for each in values)
    column = pl.Series(values, dtype=pl.Object if is_uuid else None)
    for frame in (
        pl.DataFrame({"x": column, "score": 0.0}),
        pd.DataFrame({"x": pd.Series(values, dtype=object), "score": 0.0}),
    ):
        assert batch_of(frame, by=("x",)).by["x"].to_list() == list(map(spell_segment, values))


@settings(max_examples=30)
@given(st.lists(st.tuples(KINDS[0].map("a{}".format), st.integers(0, 9)), min_size=1, max_size=4))
def test_an_id_of_several_columns_is_one_key(keys):
    frame = pl.DataFrame(keys, ["a", "b"], orient="row").with_columns(score=0)
    assert batch_of(frame, id=("a", "b")).ids.to_list() == list(map(spell_id, keys))


@pytest.mark.parametrize("other", ["1", " 1\u3000"])
def test_an_id_that_pandas_wrote_as_a_float_is_the_whole_number(other):
    written = ["1500.0", "-3.0", "0.0", "007.0", "1.10", "v1.0", other]
    expected = ["1500", "-3", "0", "007.0", "1.10", "v1.0", "1"]
    assert batch_of(pl.DataFrame({"id": written, "score": 0}), id="id").ids.to_list() == expected
    assert list(map(spell_id, written)) == expected


def test_the_parts_of_an_id_stay_apart():
    keys = [("a\x1fb", "c"), ("a", "b\x1fc"), ("a\x1e", "b", "c"), ("ab", "c"), ("a", "bc")]
    assert len(set(map(spell_id, keys))) == len(keys)
    with pytest.raises(InputError, match="the id is missing"):
        spell_id(("a", None))


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        (np.True_, "true"),
        (np.float32(0.1), "0.1"),
        (np.array(7), "7"),
        (1e16, "10000000000000000"),
        (Decimal("1.50"), "1.50"),
        (pd.NA, ""),
        (pd.NaT, ""),
        (b"caf\xc3\xa9", "café"),
        (b"\xff", "0xff"),
        (np.datetime64("2024-01-02"), "2024-01-02"),
        (
            datetime(2024, 1, 2, 8, tzinfo=timezone(timedelta(hours=8))),
            "2024-01-02 00:00:00.000000+00:00",
        ),
        (time(3, 4), "03:04:00"),
    ],
)
def test_known_spellings(value, expected):
    assert spell_segment(value) == expected


def test_typed_columns_are_spelt_as_their_scalars():
    noon = datetime(2024, 1, 2, 12, tzinfo=UTC)
    for column, value in (
        (pl.Series([0.1], dtype=pl.Float32), np.float32(0.1)),
        (pl.Series([0.1], dtype=pl.Float16), np.float16(0.1)),
        (pl.Series([noon]).dt.convert_time_zone("Asia/Tokyo").dt.cast_time_unit("ns"), noon),
    ):
        frame = pl.DataFrame({"x": column, "score": 0})
        assert batch_of(frame, by=("x",)).by.item() == spell_segment(value)


def test_a_uuid_column_reads_as_its_usual_text(tmp_path):
    table = pa.table({"x": pa.array([ONE.bytes], pa.uuid()), "score": [0.5]})
    pq.write_table(table, tmp_path / "a.parquet")
    for source in (tmp_path / "a.parquet", pl.DataFrame(table)):
        batch = batch_of(source, by=("x",), id="x", group="x")
        assert batch.by.item() == batch.ids.item() == batch.groups.item() == str(ONE)


@pytest.mark.parametrize("dtype", [pl.Int128, pl.UInt128])
def test_integers_of_128_bits_serve_in_every_role(dtype):
    frame = pl.DataFrame({"y": [1, 0], "score": [3, 2], "t": [60, 0], "x": [2**100, 7]}).cast(dtype)
    columns = Columns(
        "y", ("score",), weight="score", count="score", time="t", by=("x",), id="x", group="x"
    )
    [batch] = Reader(frame, columns)
    assert (batch.positive.tolist(), batch.times.tolist()) == ([1, 0], [60 * 10**6, 0])
    assert (
        batch.scores["score"].tolist() == batch.weights.tolist() == batch.counts.tolist() == [3, 2]
    )
    assert batch.by["x"].to_list() == list(batch.ids) == list(batch.groups) == [str(2**100), "7"]
    with pytest.raises(InputError, match="row 1, column 'x': the integer"):
        list(Reader(frame.with_columns(pl.col("x") + 1), Columns(scores=("x",))))
