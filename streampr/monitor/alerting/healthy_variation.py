"""Healthy variation: how much more than sampling explains a figure moves from period to period.

Two things are learned. A *cycle* is a dip that comes back at the same time of day or week.
*Noise* is what is left, as when customers repeat. Both come from differences between nearby
periods and never from their level, so a slow decay or a lasting fall is not learned, and both are
robust, so a past incident is not either.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from streampr.common.arrays import Floats

_FEWEST_DEGREES = 6
_MEDIAN_SQUARE = 0.455  # of a standard normal
# In standard deviations: what is cut down to size, and what is left out.
_OUTLIER, _INCIDENT = 3.0, 4.5

_value, _variance = pl.col("value"), pl.col("variance")


@dataclass(frozen=True)
class Variation:
    """What was learned of each subject. Arrays have a row for each span, and a column for each.

    `inflation` multiplies the sampling variance, and has `freedom` degrees of freedom. `dips` has,
    for each length of cycle, the usual `dip` of each `subject` and `phase`.
    """

    inflation: Floats
    freedom: Floats
    dips: dict[int, pl.DataFrame]

    def usual_dips(self, periods: pl.DataFrame) -> Floats:
        """How far below its better hours each `subject` usually is at each `clock`."""
        total = np.zeros(periods.height)
        for cycle, dips in self.dips.items():
            phases = periods.select("subject", phase=pl.col("clock") % cycle)
            found = phases.join(dips, ["subject", "phase"], "left", maintain_order="left")
            total += found["dip"].fill_null(0).to_numpy()
        return total


def learn(
    past: pl.DataFrame, subjects: int, cycles: Sequence[int], spans: Sequence[int]
) -> Variation:
    """Learn from periods in order of `subject` and local `clock`, where a low `value` is bad.

    Each also has its sampling `variance`, and the `weight` by which periods are pooled.
    """
    # A period's own variance rises and falls with its value, so only its size is gone by.
    typical = (_variance * pl.col("weight")).fill_nan(None).mean().over("subject")
    past = past.filter(pl.col("weight") > 0).with_columns(variance=typical / pl.col("weight"))
    past = past.filter(_variance > 0).select("subject", "clock", "value", "variance")
    # A learned dip has noise of its own, and has taken up some of the periods' noise.
    added, taken, dips = np.ones(subjects), np.ones(subjects), {}
    reach = np.ptp(past["clock"].to_numpy()) if past.height else 0
    for cycle in (cycle for cycle in cycles if cycle <= reach):
        phased = past.with_columns(phase=pl.col("clock") % cycle)
        if (profile := _profile(phased, cycle)).is_empty():
            continue
        usual = pl.col("usual")
        past = phased.join(profile, ["subject", "phase"], "left", maintain_order="left").select(
            "subject", "clock", _value - usual.fill_null(0), "variance"
        )
        better_hours = usual.quantile(0.75).over("subject")
        dips[cycle] = profile.select("subject", "phase", dip=(better_hours - usual).clip(0))
        seen = profile.group_by("subject").agg(pl.mean("seen"))
        added[seen["subject"]] += 1 / seen["seen"].to_numpy()
        taken[seen["subject"]] *= 1 - 1 / seen["seen"].to_numpy()
    inflation, freedom = np.ones((len(spans), subjects)), np.full((len(spans), subjects), np.inf)
    for index, span in enumerate(spans):
        noise, degrees = _noise(past, span, inflation[index])
        noise, degrees = noise / taken, degrees * taken
        # Independent rows keep their power: noise counts only if it is clearly more than is known.
        more = (degrees >= _FEWEST_DEGREES) & (
            noise > inflation[index] * (1 + 2.5 * np.sqrt(2 / degrees.clip(1)))
        )
        inflation[index:, more], freedom[index:, more] = noise[more], degrees[more]
    return Variation(inflation * added, freedom, dips)


def _noise(past: pl.DataFrame, span: int, known: Floats) -> tuple[Floats, Floats]:
    """The variance between neighbouring spans over that of sampling, and its degrees of freedom.

    `known` is that ratio for each subject's shorter spans.
    """
    precision = (1 / _variance).rolling_sum(span)
    mean = (_value / _variance).rolling_sum(span) / precision
    # The edges of an incident would be much of what long spans have to go by.
    distance = (mean - pl.col("usual")) ** 2 * precision
    ordinary = (distance < _INCIDENT**2 * pl.col("known")) | (span == 1)
    steps = (
        past.lazy()
        .with_columns(usual=_value.median().over("subject"), known=known[past["subject"]])
        .select(
            "subject",
            step=mean.diff(span) / (1 / precision + 1 / precision.shift(span)).sqrt(),
            within=pl.col("subject") == pl.col("subject").shift(2 * span - 1),
            ordinary=ordinary & ordinary.shift(span),
        )
        .filter("within", "ordinary")
    )
    # Taking out the typical step takes out a steady decay.
    squares = (pl.col("step") - pl.median("step")) ** 2
    found = steps.group_by("subject").agg(noise=_robust_mean(squares), steps=pl.len()).collect()
    noise, degrees = np.zeros((2, len(known)))
    noise[found["subject"]] = found["noise"]
    degrees[found["subject"]] = found["steps"] * (0.6 if span == 1 else 1 / span)
    return noise, degrees


def _profile(past: pl.DataFrame, cycle: int) -> pl.DataFrame:
    """The `usual` offset at each `phase`, and how often it was `seen`, where a cycle is clear."""
    offset, phase, turn = pl.col("offset"), ["subject", "phase"], ["subject", "turn"]
    # Of two middle values the one nearer to zero, so that what happened once in two is left out.
    middle = offset.quantile(0.5, "lower").clip(0) + offset.quantile(0.5, "higher").clip(None, 0)
    reach = _INCIDENT * (pl.col("noise") * _variance).sqrt()
    again = offset.diff() ** 2 / (_variance + _variance.shift())
    phases = (
        past.lazy()
        .with_columns(turn=(pl.max("clock") - pl.col("clock")) // cycle)
        .with_columns(length=pl.len().over(turn), offset=_value - _value.median().over(turn))
        .filter(pl.col("length") > 0.75 * pl.max("length").over("subject"))
        .with_columns(again=again.over(phase), middle=middle.over(phase))
        .with_columns(noise=_robust_mean(pl.col("again")).clip(1).over("subject"))
        .with_columns(seen=pl.col("turn").n_unique().over(phase))
        .filter((offset - pl.col("middle")).abs() < reach)
        .group_by(phase)
        .agg(
            usual=(offset / _variance).sum() / (1 / _variance).sum(),
            precision=(1 / _variance).sum() / pl.first("noise"),
            seen=pl.first("seen"),
        )
        .filter(pl.col("seen") > 1)
    )
    # An analysis of variance: between the phases, against within them.
    usual, precision = pl.col("usual"), pl.col("precision")
    centre = (usual * precision).sum() / precision.sum()
    between = ((usual - centre) ** 2 * precision).sum() / (pl.len() - 1)
    chance = (2 / (pl.len() - 1) + 2 / (0.6 * (pl.col("seen") - 1).sum())).sqrt()
    clear = (pl.len() > 1) & (between > 1 + 2.5 * chance)
    return phases.filter(clear.over("subject")).select(*phase, "usual", "seen").collect()


def _robust_mean(squares: pl.Expr) -> pl.Expr:
    """The mean of squared deviations, with outliers cut down to what their median allows."""
    unit = (squares.median() / _MEDIAN_SQUARE).clip(1)
    return squares.clip(None, _OUTLIER**2 * unit).filter(squares < _INCIDENT**2 * unit).mean()
