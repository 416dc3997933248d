"""The file of whole curves, which is written a range of scores at a time."""

from collections.abc import Iterator
from itertools import takewhile
from pathlib import Path
from threading import Event
from typing import BinaryIO

import numpy as np
import polars as pl
import polars.selectors as cs
from polars.io.plugins import register_io_source

from streampr.common.atomic import StrPath, atomic_write
from streampr.common.errors import InputError
from streampr.common.text import csv_text
from streampr.common.threads import Workers
from streampr.common.tuning import TUNING

# The values that all rows of a piece of a curve share, and those rows.
CurveChunk = tuple[dict[str, str | bool], pl.DataFrame]


def curve_format(path: StrPath) -> str:
    suffix = Path(path).suffix.lower()
    if suffix not in (".csv", ".parquet"):
        raise InputError(f"cannot write curves to {path}: the name must end in .csv or .parquet")
    return suffix


def write_curves(path: StrPath, curves: Iterator[CurveChunk]) -> None:
    """Write pieces of curves, each with the values that all its rows share. There must be one."""
    as_csv = curve_format(path) == ".csv"

    def inert(value: str | bool) -> str | bool:
        return csv_text(value) if as_csv and isinstance(value, str) else value

    def labelled(batch: list[CurveChunk]) -> pl.DataFrame:
        keys, frames = zip(*batch, strict=True)
        shared = pl.DataFrame({name: [inert(key[name]) for key in keys] for name in keys[0]})
        rows = np.arange(len(frames)).repeat([frame.height for frame in frames])
        curve = pl.concat(frames, how="vertical_relaxed").with_columns(cs.float().fill_nan(None))
        return shared[rows].hstack(curve)

    pieces = map(labelled, _batches(curves))
    with atomic_write(path) as file:
        (_write_csv if as_csv else _write_parquet)(file, next(pieces), pieces)


def _batches(pieces: Iterator[CurveChunk]) -> Iterator[list[CurveChunk]]:
    batch, rows = [], 0
    for piece in pieces:
        batch.append(piece)
        rows += piece[1].height
        if rows >= TUNING.curve_rows or len(batch) >= TUNING.curve_pieces:
            yield batch
            batch, rows = [], 0
    if batch:
        yield batch


def _write_csv(file: BinaryIO, first: pl.DataFrame, rest: Iterator[pl.DataFrame]) -> None:
    first.write_csv(file)
    for piece in rest:
        piece.write_csv(file, include_header=False)


def _write_parquet(file: BinaryIO, first: pl.DataFrame, rest: Iterator[pl.DataFrame]) -> None:
    """Polars writes on another thread, because Python sees no signal while it waits for Polars."""
    abandoned = Event()

    def pieces(*_: object) -> Iterator[pl.DataFrame]:
        yield first
        for piece in takewhile(lambda _: not abandoned.is_set(), rest):
            # A segment whose weights are all 1 has whole counts, even if the total has not.
            yield piece.cast(first.schema)

    query = register_io_source(pieces, schema=first.schema)
    with Workers(1) as writer:
        try:
            writer.submit(lambda: query.sink_parquet(file, compression="lz4")).result()
        except pl.exceptions.ComputeError as error:
            raise OSError(str(error).rpartition("IO error: ")[2]) from error
        finally:
            abandoned.set()
