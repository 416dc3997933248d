"""Read tables whose columns have types already: Polars, pandas, Parquet and Arrow."""

from collections.abc import Iterable, Iterator
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from streampr.sources.names import Match, Request
from streampr.sources.rows import RawRows, UnparsedChunk
from streampr.values.columns.lists import is_vector
from streampr.values.spelling import plain_text

CHUNK_ROWS = 1 << 19


def frame_pieces(frame: Any, request: Request) -> Iterator[UnparsedChunk]:
    """Slices of a Polars or pandas frame that is in memory."""
    if isinstance(frame, pl.DataFrame):
        match, fields = _selected(frame.schema, request)
        chunks: Iterable[pl.DataFrame] = frame.select(fields).iter_slices(CHUNK_ROWS)
    else:
        levels = [name for name in frame.index.names if name is not None and name not in frame]
        frame = frame.reset_index(levels) if levels else frame
        match = request.match([str(name) for name in frame.columns])
        chunks = (
            pl.DataFrame(
                {
                    name: _from_pandas(frame.iloc[start : start + CHUNK_ROWS, position])
                    for name, position in match.positions.items()
                }
            )
            for start in range(0, len(frame), CHUNK_ROWS)
        )
    return _pieces(match, chunks, len(frame))


def query_pieces(query: pl.LazyFrame, request: Request) -> Iterator[UnparsedChunk]:
    """Chunks of a query that is run once. Polars computes the next ones meanwhile."""
    match, fields = _selected(query.collect_schema(), request)

    def chunks() -> Iterator[pl.DataFrame]:
        yield from query.select(fields).collect_batches(chunk_size=CHUNK_ROWS)

    return _pieces(match, chunks())


def scan_pieces(scan: pl.LazyFrame, rows: range, request: Request) -> Iterator[UnparsedChunk]:
    """Slices of a Parquet or Arrow file, which hold far less memory than a running query."""
    match, fields = _selected(scan.collect_schema(), request)

    def load(chunk: range) -> RawRows:
        frame = scan.slice(chunk.start, len(chunk)).select(fields).collect()
        return RawRows(match, frame, chunk.start + 1, unit="row")

    yield UnparsedChunk.opening(match)
    for start in range(0, len(rows), CHUNK_ROWS):
        chunk = rows[start : start + CHUNK_ROWS]
        yield UnparsedChunk(match, partial(load, chunk), (start + len(chunk)) / len(rows))


def stream_pieces(stream: Any, request: Request) -> Iterator[UnparsedChunk]:
    """The record batches of an Arrow IPC stream, which Polars itself can only read whole."""
    from arro3.io import read_ipc_stream

    batches = read_ipc_stream(stream)
    match, fields = _selected(pl.DataFrame(batches.schema.empty_table()).schema, request)

    def chunks() -> Iterator[pl.DataFrame]:
        held: list[pl.DataFrame] = []
        size = 0
        for batch in batches:
            held.append(pl.DataFrame(batch).select(fields))
            size += batch.num_rows
            if size >= CHUNK_ROWS // 8:  # writers often make tiny batches
                yield from pl.concat(held).iter_slices(CHUNK_ROWS)
                held, size = [], 0
        if held:
            yield pl.concat(held)

    return _pieces(match, chunks())


def _pieces(
    match: Match, chunks: Iterable[pl.DataFrame], total: int = 0
) -> Iterator[UnparsedChunk]:
    yield UnparsedChunk.opening(match)
    done = 0
    for chunk in chunks:
        rows = partial(RawRows, match, chunk, done + 1, unit="row")
        done += chunk.height
        yield UnparsedChunk(match, rows, done / total if total else None)


def _selected(schema: pl.Schema, request: Request) -> tuple[Match, list[pl.Expr]]:
    leaves = [
        leaf
        for index, (name, dtype) in enumerate(schema.items())
        for leaf in _leaves(name, dtype, pl.nth(index))
    ]
    match = request.match([name for name, _ in leaves])
    return match, [leaves[index][1].alias(name) for name, index in match.positions.items()]


def _leaves(name: str, dtype: Any, column: pl.Expr) -> Iterator[tuple[str, pl.Expr]]:
    if isinstance(dtype, pl.Struct) and not is_vector([field.name for field in dtype.fields]):
        for index, field in enumerate(dtype.fields):
            yield from _leaves(f"{name}.{field.name}", field.dtype, column.struct[index])
    else:
        yield name, column


def _from_pandas(column: Any) -> pl.Series:
    """Convert through NumPy, because `pl.from_pandas` needs pyarrow for most types."""
    dtype = column.dtype
    if dtype.name == "category":
        codes = pl.Series(column.cat.codes.to_numpy(np.int64))
        return _from_pandas(dtype.categories.to_series()).gather(codes.replace(-1, None))
    if dtype.kind == "M" and not hasattr(dtype, "pyarrow_dtype"):
        times = pl.Series(column.to_numpy("datetime64[us]"))
        return times if column.dt.tz is None else times.dt.replace_time_zone("UTC")
    absent = pl.Series(column.isna().to_numpy())
    if dtype.kind in "biuf":
        values = pl.Series(column.to_numpy(getattr(dtype, "numpy_dtype", dtype.type), na_value=0))
    else:
        values = pl.Series(list(map(plain_text, column.to_numpy(object))), dtype=pl.String)
    return values.set(absent, None) if absent.any() else values
