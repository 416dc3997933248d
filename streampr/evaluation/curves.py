"""Write whole curves to a file, a range of scores at a time."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import takewhile
from pathlib import Path
from threading import Event
from typing import BinaryIO

import polars as pl
import polars.selectors as cs
from polars.io.plugins import register_io_source

from streampr.common.atomic import StrPath, atomic_write
from streampr.common.errors import InputError
from streampr.common.text import csv_text


def curve_format(path: StrPath) -> str:
    suffix = Path(path).suffix.lower()
    if suffix not in (".csv", ".parquet"):
        raise InputError(f"cannot write curves to {path}: the name must end in .csv or .parquet")
    return suffix


def write_curves(
    path: StrPath, curves: Iterator[tuple[dict[str, str | bool], pl.DataFrame]]
) -> None:
    """Write pieces of curves, each with the values that all its rows share. There must be one."""
    as_csv = curve_format(path) == ".csv"

    def labelled(keys: dict[str, str | bool], piece: pl.DataFrame) -> pl.DataFrame:
        shared = {
            name: pl.lit(csv_text(value) if as_csv and isinstance(value, str) else value)
            for name, value in keys.items()
        }
        return piece.with_columns(cs.float().fill_nan(None), **shared).select(*keys, *piece.columns)

    pieces = (labelled(*curve) for curve in curves)
    with atomic_write(path) as file:
        (_write_csv if as_csv else _write_parquet)(file, next(pieces), pieces)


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
    with ThreadPoolExecutor(1) as writer:
        try:
            writer.submit(query.sink_parquet, file, compression="lz4").result()
        except pl.exceptions.ComputeError as error:
            raise OSError(str(error).rpartition("IO error: ")[2]) from error
        finally:
            abandoned.set()
