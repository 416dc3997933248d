"""The records of strict JSON, made from tidy frames."""

import math
from collections.abc import Mapping
from typing import Any

import polars as pl
import polars.selectors as cs

from streampr.evaluation.segments import Segment


def records(frame: pl.DataFrame, segments: Mapping[str, Segment]) -> list[dict[str, Any]]:
    """A record for each row, with its segment as an object and its times in ISO 8601."""
    times = cs.datetime().dt.to_string("%Y-%m-%dT%H:%M:%S%.f%:z").str.replace(r"\+00:00$", "Z")
    rows = frame.with_columns(times, cs.float().fill_nan(None)).to_dicts()
    unbounded = [column.name for column in frame.select(cs.float()) if column.is_infinite().any()]
    for row in rows:
        row["segment"] = dict(segments[row["segment"]])
        for name in unbounded:
            row[name] = _strict_number(row[name])
    return rows


def _strict_number(value: float | None) -> float | str | None:
    """JSON has no NaN and no infinities. Only the first means undefined, so the others are text."""
    if value is None or math.isnan(value):
        return None
    return {math.inf: "Infinity", -math.inf: "-Infinity"}.get(value, value)
