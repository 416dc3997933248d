"""The figures of each period, as far back as the limits allow."""

import json
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import polars as pl

from streampr.evaluation.segments import Segment
from streampr.monitor.clock import BEFORE_ALL
from streampr.monitor.storing.files import StoreFolder
from streampr.monitor.tuning import LIMITS

_MOST_FILES = 32


class History:
    """The figures of past periods. `table` has a row for each `period`, model and segment.

    On disk it is a series of files, each of which replaces the periods that it has. So a refresh
    writes only what it has changed.
    """

    def __init__(self, folder: StoreFolder, blank: pl.DataFrame, saved: Iterable[Any]) -> None:
        self._folder = folder
        self.table = blank.clear()
        #: The values behind each segment's name.
        self.segments: dict[str, Segment] = {"": {}}
        #: The size of each file, oldest first.
        self.files: dict[str, int] = dict(saved)
        #: Up to this period the table has no room for segments, as later ones have taken it.
        self.crowded_through = BEFORE_ALL
        self._unsaved: set[int] = set()
        for name, size in self.files.items():
            folder.check(name, size)
            rows = pl.read_ipc((folder.path / name).read_bytes())
            named = rows.select("segment", "values").unique().iter_rows()
            segments = {name: json.loads(values) for name, values in named}
            self.record(rows.select(name for name in rows.columns if name in blank), segments)
        self._unsaved.clear()

    def periods(self) -> pl.Series:
        return self.table["period"].unique()

    def replace(self, table: pl.DataFrame) -> None:
        self.table, self.files, self._unsaved = table, {}, set(table["period"])

    def record(self, rows: pl.DataFrame, segments: Mapping[str, Segment]) -> None:
        """Replace the periods that these rows have. A figure that they lack is undefined."""
        periods = rows["period"].unique()
        others = self.table.filter(~pl.col("period").is_in(periods.implode()))
        table = pl.concat([others, rows], how="diagonal_relaxed")
        table = table.sort("period", maintain_order=True)
        self.table = newest(table, LIMITS.history_periods, LIMITS.history_segment_rows)
        if self.table.height < table.height:
            crowded = _crowded_through(table, LIMITS.history_segment_rows)
            self.crowded_through = max(self.crowded_through, crowded)
        known = {**self.segments, **segments}
        self.segments = {name: known[name] for name in ("", *self.table["segment"].unique())}
        self._unsaved.update(periods)

    def save(self) -> list[Any]:
        """Write what has changed. Returns what the checkpoint must hold."""
        if self._unsaved:
            anew = len(self.files) >= _MOST_FILES
            rows = self.table.filter(anew | pl.col("period").is_in(list(self._unsaved)))
            values = {name: json.dumps(self.segments[name]) for name in rows["segment"].unique()}
            rows = rows.with_columns(values=pl.col("segment").replace(values))
            with self._folder.create(".history") as (name, file):
                oldest = pl.CompatLevel.oldest()
                size = file.write(
                    rows.write_ipc(None, compression="zstd", compat_level=oldest).getvalue()
                )
            self.files = ({} if anew else self.files) | {name: size}
            self._unsaved.clear()
        return list(self.files.items())


def newest(table: pl.DataFrame, periods: int, segment_rows: int) -> pl.DataFrame:
    """The last periods of a table in their order, with the segments of as many as fit whole."""
    period, distinct = pl.col("period"), np.unique(table["period"])
    fits = (pl.col("segment") == "") | (period > _crowded_through(table, segment_rows))
    return table.filter(fits, period >= distinct[-periods] if len(distinct) > periods else True)


def _crowded_through(table: pl.DataFrame, segment_rows: int) -> int:
    numbers = table["period"].filter(table["segment"] != "")
    return numbers[-segment_rows - 1] if len(numbers) > segment_rows else BEFORE_ALL
