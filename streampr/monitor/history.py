"""The figures of each period, as far back as the limits allow."""

from collections.abc import Mapping

import numpy as np
import polars as pl

from streampr.evaluation.periods import Periods
from streampr.evaluation.segments import Segment
from streampr.monitor.measuring import Measurement

MOST_PERIODS = 10_000
MOST_SEGMENT_ROWS = 20_000
# A longer run of empty periods is shown by its first so many.
LONGEST_GAP = 100
_UNSORTED_PERIODS = 200
_ALL_ROWS = pl.col("segment") == ""


class History:
    """`closed` has the summary of each closed period, by `period` number."""

    def __init__(self, periods: Periods, nothing: Measurement) -> None:
        self._periods = periods
        self.segments: dict[str, Segment] = {"": {}}
        self.open: dict[int, pl.DataFrame] = {}
        self._empty_period = _numbered(nothing, 0)
        self.closed = self._empty_period.clear()

    def restore(self, closed: pl.DataFrame, segments: dict[str, Segment]) -> None:
        """A figure that an earlier release did not have is undefined in its periods."""
        self.closed = pl.concat([self.closed, closed], how="diagonal").select(self.closed.columns)
        self.segments = segments

    def record(self, number: int, measurement: Measurement) -> None:
        self.open[number] = _numbered(measurement, number)
        self.segments.update(measurement.evaluation.segments)

    def close(self, number: int) -> None:
        self.closed = self.closed.vstack(self.open.pop(number))
        if self.closed.n_chunks() > _UNSORTED_PERIODS:
            self.trim()

    def trim(self) -> None:
        """Forget the oldest periods, and sooner their segments, always whole periods at a time."""
        period = pl.col("period")
        newer_segment_rows = (~_ALL_ROWS).cum_sum(reverse=True).max().over(period)
        self.closed = self.closed.filter(
            period.rank("dense", descending=True) <= MOST_PERIODS,
            _ALL_ROWS | (newer_segment_rows <= MOST_SEGMENT_ROWS),
        ).rechunk()
        names = self._all()["segment"].unique()
        self.segments = {name: self.segments[name] for name in sorted({"", *names})}

    def counts(self, first_period: int) -> Mapping[str, tuple[int, int]]:
        """By segment's name, the labelled rows and the predictions from a period on."""
        later = self._all().filter(pl.col("period") >= first_period).unique(["period", "segment"])
        sums = later.group_by("segment").agg(pl.sum("rows", "predictions"))
        return {name: (rows, predictions) for name, rows, predictions in sums.iter_rows()}

    def table(self, models: tuple[str, ...], provisional: list[int]) -> pl.DataFrame:
        """A tidy timeline, by period. One in which nothing happened has no rows."""
        known = self._all()
        numbers = np.unique(known["period"])
        lengths = (np.diff(numbers) - 1).clip(max=LONGEST_GAP)
        gaps = pl.int_ranges(
            pl.Series(numbers[:-1] + 1), pl.Series(numbers[:-1] + 1 + lengths), eager=True
        )
        empty = gaps.explode().drop_nulls().tail(MOST_PERIODS).to_frame("period")
        blank = self._empty_period.drop("period").with_columns(model=pl.Series(models))
        table = pl.concat(
            [
                known,
                empty.join(blank, how="cross", maintain_order="left_right").select(known.columns),
            ]
        )
        table = table.sort("period", maintain_order=True)
        periods = table["period"].to_numpy()
        return table.select(
            "model",
            "segment",
            self._periods.edges(periods).alias("start"),
            self._periods.edges(periods + 1).alias("end"),
            pl.exclude("model", "segment", "period"),
            provisional=pl.col("period").is_in(provisional),
        )

    def _all(self) -> pl.DataFrame:
        return pl.concat([self.closed, *self.open.values()])


def _numbered(measurement: Measurement, number: int) -> pl.DataFrame:
    table = measurement.table()
    predictions = pl.Series([measurement.counts[name][1] for name in table["segment"]])
    return table.with_columns(predictions=predictions, period=pl.lit(number, pl.Int64))
