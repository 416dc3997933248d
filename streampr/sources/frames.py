"""Tables whose columns have types already: frames, dicts of arrays, Parquet, Arrow and NumPy."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from streampr.common.errors import InputError
from streampr.common.text import quoted
from streampr.sources.blocks import SIZES, runs_of
from streampr.sources.names import ColumnMatch, ReadRequest
from streampr.sources.options import Columns, ReadingOptions
from streampr.sources.rows import RawRows, SourcePart, UnparsedChunk
from streampr.values.checking import score_bits
from streampr.values.columns.converting import as_series, as_sliceable
from streampr.values.columns.lists import is_vector

# The position of a column, and then of a field in each struct on the way down.
FieldPath = tuple[int, ...]
# The names and types of a struct's fields, or nothing for any other type.
Children = Callable[[Any], Iterable[tuple[str, Any]]]
_PLAIN_TYPES = (
    "integer",
    "floating",
    "boolean",
    "string",
    "large_string",
    "string_view",
    "dictionary",
)


def is_table(source: object) -> bool:
    """Whether `table_chunks` reads this object."""
    if isinstance(source, np.ndarray):
        return source.dtype.names is not None
    is_stream = hasattr(type(source), "__arrow_c_stream__") and not _is_column(source)
    return isinstance(source, pl.LazyFrame | Mapping) or _is_pandas(source) or is_stream


class TablePart(SourcePart):
    """A frame, a query, a dict of columns or an Arrow stream, as a part of a source."""

    def __init__(self, name: str, table: Any) -> None:
        self._name, self._table = name, table
        if isinstance(table, pl.DataFrame | np.ndarray) or _is_pandas(table):
            self.size = len(table)
        elif isinstance(table, pl.LazyFrame | Mapping):
            self.size = 0  # only reading it would tell
        else:
            self.size = table.num_rows if hasattr(type(table), "num_rows") else None

    def chunks(self, columns: Columns, options: ReadingOptions) -> Iterator[UnparsedChunk]:
        return table_chunks(self._table, ReadRequest(self._name, columns, options))


def table_chunks(table: Any, request: ReadRequest) -> Iterator[UnparsedChunk]:
    """The chunks of a frame, a query, a dict of columns, or whatever offers an Arrow stream."""
    if isinstance(table, pl.DataFrame):
        return scan_chunks(table.lazy(), range(len(table)), request)
    if isinstance(table, pl.LazyFrame):
        match, paths = match_schema(table.collect_schema().items(), request)

        def results() -> Iterator[pl.DataFrame]:  # Polars computes the next ones meanwhile
            query = table.select(fields(match, paths))
            yield from query.collect_batches(chunk_size=SIZES.chunk_rows)

        return _chunks(match, results())
    if _is_pandas(table):
        levels = [name for name in table.index.names if name is not None and name not in table]
        frame = table.reset_index(levels) if levels else table
        return column_chunks(frame.columns, lambda position: frame.iloc[:, position], request)
    if isinstance(table, Mapping | np.ndarray):
        keys = list(table if isinstance(table, Mapping) else table.dtype.names or ())
        return column_chunks(keys, lambda position: table[keys[position]], request)
    from arro3.core import RecordBatchReader

    return _explained(stream_chunks(RecordBatchReader.from_arrow(table), request), request.where)


def _explained(chunks: Iterator[UnparsedChunk], where: str) -> Iterator[UnparsedChunk]:
    """Arrow's interface passes on a producer's error as a bare `Exception`."""
    try:
        yield from chunks
    except (InputError, MemoryError):
        raise
    except Exception as error:
        raise InputError(f"{where}: the Arrow stream failed: {error}") from error


def column_chunks(
    keys: Iterable[object], column_at: Callable[[int], Any], request: ReadRequest
) -> Iterator[UnparsedChunk]:
    """Slices of columns that are kept apart. Only the wanted ones are fetched and converted."""
    match = request.match([str(key) for key in keys])
    yield UnparsedChunk.opening(match)
    witnesses = match.columns.only_witnesses & match.positions.keys()
    given = {name: column_at(at) for name, at in match.positions.items() if name not in witnesses}
    columns = {
        name: as_sliceable(values, f"{match.where}, column {quoted(name)}")
        for name, values in given.items()
    }
    lengths = {name: len(values) for name, values in columns.items()}
    if len(set(lengths.values())) > 1:
        listed = ", ".join(f"{quoted(name)} has {size:,}" for name, size in lengths.items())
        raise InputError(f"{match.where}: the columns differ in length: {listed}")
    total = max(lengths.values(), default=0)
    for name in witnesses:  # a dict may hold more than columns
        try:
            column = as_sliceable(column_at(match.positions[name]), name)
        except ValueError:
            column = ()
        columns[name] = column if len(column) == total else pl.Series().clear(total)
    bits = {name: score_bits(given[name]) for name in match.columns.scores if name in given}

    def load(start: int) -> RawRows:
        part = slice(start, start + SIZES.chunk_rows)
        frame = pl.DataFrame({name: as_series(columns[name], part) for name in match.positions})
        return RawRows(match, frame, start + 1, unit="row", score_bits=bits)

    for start in range(0, total, SIZES.chunk_rows):
        yield UnparsedChunk(match, partial(load, start), min(1, (start + SIZES.chunk_rows) / total))


def scan_chunks(scan: pl.LazyFrame, rows: range, request: ReadRequest) -> Iterator[UnparsedChunk]:
    """Slices of a frame or a Parquet or Arrow file. A running query would hold far more memory."""
    match, paths = match_schema(scan.collect_schema().items(), request)

    def load(chunk: range) -> RawRows:
        frame = scan.slice(chunk.start, len(chunk)).select(fields(match, paths)).collect()
        return RawRows(match, frame, chunk.start + 1, unit="row")

    yield UnparsedChunk.opening(match)
    for start in range(0, len(rows), SIZES.chunk_rows):
        chunk = rows[start : start + SIZES.chunk_rows]
        yield UnparsedChunk(match, partial(load, chunk), (start + len(chunk)) / len(rows))


def stream_chunks(
    stream: Any,
    request: ReadRequest,
    select: Callable[[list[int]], Iterable[Any]] | None = None,
    total: int = 0,
) -> Iterator[UnparsedChunk]:
    """The record batches of an Arrow stream, or those that `select` gives of some of its columns.

    Polars sees only the wanted columns, since it lacks some of Arrow's types.
    """
    from arro3.core import Schema

    schema = Schema.from_arrow(stream.schema)
    match, paths = match_schema(
        zip(schema.names, schema.types, strict=True), request, _arrow_children
    )
    for name in match.columns.only_witnesses & match.positions.keys():
        if not _is_plain(schema.types[paths[match.positions[name]][0]]):
            match.leave_out([name])

    def chunks() -> Iterator[pl.DataFrame]:
        tops = sorted({paths[position][0] for position in match.positions.values()})
        inner = [(tops.index(top) if top in tops else 0, *rest) for top, *rest in paths]
        batches = select(tops) if select else (each.select(tops) for each in stream)
        # Writers often make tiny batches.
        for some in runs_of(batches, lambda batch: batch.num_rows, SIZES.chunk_rows // 8):
            frame = pl.concat(map(pl.DataFrame, some)).select(fields(match, inner))
            yield from frame.iter_slices(SIZES.chunk_rows)

    return _chunks(match, chunks(), total)


def _polars_children(dtype: Any) -> Iterable[tuple[str, Any]]:
    return dict(dtype).items() if dtype == pl.Struct else ()


def match_schema(
    columns: Iterable[tuple[str, Any]], request: ReadRequest, children: Children = _polars_children
) -> tuple[ColumnMatch, list[FieldPath]]:
    """The wanted ones among named types and their struct fields, and the path of each of those."""
    leaves = list(_leaves(columns, children))
    return request.match([name for name, _ in leaves]), [path for _, path in leaves]


def fields(match: ColumnMatch, paths: Sequence[FieldPath]) -> list[pl.Expr]:
    """The wanted columns by position, as Polars would take a name such as "*" for a pattern."""
    selected = []
    for name, position in match.positions.items():
        column = pl.nth(paths[position][0])
        for index in paths[position][1:]:
            column = column.struct[index]
        selected.append(column.alias(name))
    return selected


def _leaves(
    named: Iterable[tuple[str, Any]], children: Children
) -> Iterator[tuple[str, FieldPath]]:
    for index, (name, dtype) in enumerate(named):
        below = list(children(dtype))
        if below and not is_vector([field for field, _ in below]):
            for field, path in _leaves(below, children):
                yield f"{name}.{field}", (index, *path)
        else:
            yield name, (index,)


def _arrow_children(dtype: Any) -> list[tuple[str, Any]]:
    from arro3.core import DataType

    return [(each.name, each.type) for each in dtype.fields] if DataType.is_struct(dtype) else []


def _is_plain(dtype: Any) -> bool:
    """Whether an Arrow type holds only numbers, booleans and text."""
    from arro3.core import DataType

    if children := _arrow_children(dtype):
        return all(_is_plain(each) for _, each in children)
    return any(getattr(DataType, f"is_{kind}")(dtype) for kind in _PLAIN_TYPES)


def _chunks(
    match: ColumnMatch, chunks: Iterable[pl.DataFrame], total: int = 0
) -> Iterator[UnparsedChunk]:
    yield UnparsedChunk.opening(match)
    done = 0
    for frame in chunks:
        rows = RawRows(match, frame, done + 1, unit="row")
        done += frame.height
        yield UnparsedChunk.of(rows, done / total if total else None)


def _is_column(source: object) -> bool:
    return hasattr(type(source), "dtype") or hasattr(type(source), "num_chunks")


def _is_pandas(source: object) -> bool:
    return hasattr(type(source), "iloc") and hasattr(source, "columns")
