"""The figures that every result shows, from one pass over the corners."""

from typing import NamedTuple

from streampr.metrics import areas, influence, intervals
from streampr.metrics.corners import Values, corners_of, ratio
from streampr.metrics.influence import ClassMoments, Shares
from streampr.metrics.intervals import EffectiveSizes, Interval
from streampr.metrics.sample import Sample, SortedScores
from streampr.scores.ranges import ScoreRange


class Sums(NamedTuple):
    """One range's part of each figure."""

    roc_auc: Values
    average_precision: Values
    break_even: Values
    cautious_precision: Values
    roc_auc_moments: list[ClassMoments]
    average_precision_moments: list[ClassMoments]


def area_sums(scores: ScoreRange) -> tuple[float, float]:
    """One range's part of both areas, at a third of the cost of the whole summary."""
    corners = corners_of(scores)
    return areas.roc_auc_sum(corners), areas.average_precision_sum(corners)


def summarise(sample: Sample, level: float, prevalence: Values = None) -> dict[str, Values]:
    """Both areas with their intervals, and the break-even point."""
    *parts, auc_moments, ap_moments = zip(*sample.fold(_sums, prevalence), strict=True)
    auc, ap, break_even, cautious_ap = (
        areas.mean_over_positives(sum(part), sample.positives.weight) for part in parts
    )
    sizes = EffectiveSizes(sample.positives.effective_rows, sample.negatives.effective_rows)
    auc_interval = intervals.roc_auc_interval(auc, auc_moments, sizes, level)
    ap_interval = intervals.average_precision_interval(
        ap, cautious_ap, ap_moments, sizes, level, fixed_rate=prevalence is not None
    )
    return {
        "roc_auc": auc,
        **interval_columns("roc_auc", auc_interval),
        "average_precision": ap,
        **interval_columns("average_precision", ap_interval),
        "break_even": break_even,
    }


def kept_area_sums(sample: Sample) -> list[tuple[float, float]]:
    """Those of each range, if a summary has found them already."""
    return [(part.roc_auc, part.average_precision) for part in sample.kept(_sums) or ()]


def interval_columns(name: str, interval: Interval) -> dict[str, Values]:
    return {
        f"{name}_low": interval.low,
        f"{name}_high": interval.high,
        f"{name}_standard_error": interval.standard_error,
    }


def interval_in(columns: dict[str, Values], name: str) -> Interval:
    return Interval(*(columns[f"{name}_{part}"] for part in ("low", "high", "standard_error")))


def _sums(scores: SortedScores, prevalence: Values) -> Sums:
    shares = [_shares(scores), *([_shares(scores.squared())] if scores.weighted else [])]
    corners = scores.corners.at_prevalence(prevalence)
    negative_rows = corners.each(scores.negatives.size.effective_rows)
    return Sums(
        areas.roc_auc_sum(corners),
        areas.average_precision_sum(corners),
        areas.break_even_sum(corners),
        intervals.cautious_precision_sum(corners, negative_rows),
        [influence.roc_auc_moments(corners, kind) for kind in shares],
        [influence.average_precision_moments(corners, kind) for kind in shares],
    )


def _shares(scores: SortedScores) -> Shares:
    negatives = scores.negatives
    share = ratio(negatives.weight(), negatives.size.weight)
    return Shares.of(scores.corners, negatives.above, share)
