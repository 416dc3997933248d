"""The curves and histograms of a snapshot, as frames. Polars is loaded only when one is made."""

from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from streampr.common.arrays import Floats
from streampr.metrics import calibration
from streampr.metrics.confusion import Confusion, as_score, full_curve, stack
from streampr.metrics.mixture import Mixture
from streampr.metrics.sample import Sample
from streampr.metrics.thinning import range_curve, thin
from streampr.scores.ranges import Ranked
from streampr.values.checking import check_count

if TYPE_CHECKING:
    import polars as pl

_COUNTS = ("tp", "fp", "tn", "fn")
_RATES = ("precision", "recall", "fpr", "fnr", "flagged", "lift")


def curve(ranked: Ranked, max_points: int | None, prevalence: float | None) -> "pl.DataFrame":
    if max_points is not None:
        check_count(max_points, "max_points", least=2)
    parts, thinned = zip(*ranked.map(partial(range_curve, max_points=max_points)), strict=True)
    table = stack(parts)
    if max_points is not None and (any(thinned) or len(table.threshold) > max_points):
        table = thin(table, max_points)
    return _curve_frame(table, ranked, prevalence)


def curve_chunks(ranked: Ranked, prevalence: float | None) -> Iterator["pl.DataFrame"]:
    for table in ranked.map(full_curve):
        yield _curve_frame(table, ranked, prevalence)


def reliability(rows: Mixture, bins: int, score_bits: int) -> "pl.DataFrame":
    edges, inner_edges = _edges(0.0, 1.0, bins)
    positives, negatives, score_sums = calibration.binned(rows, as_score(inner_edges, score_bits))
    weight = positives + negatives
    used = weight > 0
    return _frame(
        low=edges[:-1][used],
        high=edges[1:][used],
        weight=weight[used],
        mean_score=score_sums[used] / weight[used],
        positive_rate=positives[used] / weight[used],
    )


def score_distribution(sample: Sample, bins: int) -> "pl.DataFrame":
    low, high = sample.finite_range() or (0.0, 1.0)
    if low == high:
        low, high = low - 0.5, high + 0.5
    edges, inner_edges = _edges(low, high, bins)
    positives, negatives = sample.total(calibration.bin_sums, inner_edges)
    return _frame(low=edges[:-1], high=edges[1:], positives=positives, negatives=negatives)


def _curve_frame(
    table: Confusion[Floats], ranked: Ranked, prevalence: float | None
) -> "pl.DataFrame":
    table = table.at_prevalence(prevalence)  # the rows that thinning keeps are the same at any
    weighted = prevalence is not None or ranked.positives.weighted or ranked.negatives.weighted
    kind = np.float64 if weighted else np.int64
    return _frame(
        threshold=table.threshold,
        **{name: getattr(table, name).astype(kind, copy=False) for name in _COUNTS},
        **{name: getattr(table, name) for name in _RATES},
    )


def _edges(low: float, high: float, bins: int) -> tuple[Floats, Floats]:
    check_count(bins, "bins", least=1)
    share = np.arange(bins + 1) / bins
    edges = low * (1 - share) + high * share  # high - low could overflow
    return edges, np.maximum.accumulate(edges[1:-1])


def _frame(**columns: Any) -> "pl.DataFrame":
    import polars as pl

    return pl.DataFrame(columns)
