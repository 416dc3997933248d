"""The choice of rows worth drawing. They stay exact, and no area is computed from them."""

import numpy as np
import polars as pl

from streampr.common.arrays import Bools, Floats

# `Snapshot.curve` is within 0.0005 at this size, which with the tolerance makes under 0.002.
FINE_POINTS = 16_000
_TOLERANCE = 0.0014


def thin_curve(curve: pl.DataFrame, spread: int, tolerance: float = _TOLERANCE) -> pl.DataFrame:
    """About `spread` rows spaced along the curve, and any more that its shape needs.

    This is Douglas and Peucker's method, on all pieces and on both curves at once: while a row
    is too far from what would be drawn, each piece gains the row that is farthest.
    """
    if len(curve) <= spread:
        return curve
    recall, precision, fpr = (
        np.nan_to_num(curve[name].to_numpy()) for name in ("recall", "precision", "fpr")
    )
    # The logarithms crowd the rows where a reader zooms in: at low rates of either error.
    path = recall + fpr + (np.log10(fpr + 1e-6) - np.log10(1.001 - recall)) / 8
    kept = np.zeros(len(curve), dtype=bool)
    kept[path.searchsorted(np.linspace(path[0], path[-1], spread - 1)[:-1])] = True
    kept[-1] = True
    while (errors := _errors(recall, precision, fpr, kept)).max() > tolerance:
        [starts] = kept.nonzero()
        worst = np.maximum.reduceat(errors, starts)[kept.cumsum() - 1]
        [farthest] = ((errors == worst) & (errors > tolerance)).nonzero()
        kept[farthest[np.unique(starts.searchsorted(farthest), return_index=True)[1]]] = True
    return curve.filter(kept)


def thin_periods(periods: pl.DataFrame, metrics: list[str], limit: int) -> pl.DataFrame:
    """At most `limit` of one model's periods, keeping every metric's peaks, dips and gaps."""
    stretches = limit // 2
    kept = periods
    while len(kept) > limit and stretches:
        stretch = pl.int_range(pl.len()) * stretches // pl.len()
        place = pl.int_range(pl.len())
        extremes = [
            (place == extreme).over(stretch).fill_null(False)
            for name in metrics
            for extreme in (pl.col(name).arg_min(), pl.col(name).arg_max())
        ]
        chosen = pl.any_horizontal(place == 0, place == pl.len() - 1, *extremes)
        # One undefined period after a chosen one is enough to stop a line from bridging a gap.
        marked = periods.with_columns(chosen=chosen).with_columns(piece=pl.col("chosen").cum_sum())
        gaps = [
            pl.col(name).is_null() & pl.struct("piece", pl.col(name).is_null()).is_first_distinct()
            for name in metrics
        ]
        kept = marked.filter(pl.any_horizontal("chosen", *gaps)).drop("chosen", "piece")
        stretches = min(stretches - 1, stretches * limit // len(kept))
    return kept


def _errors(recall: Floats, precision: Floats, fpr: Floats, kept: Bools) -> Floats:
    """How far each row is, on either axis, from the curves drawn through the kept rows."""
    [places] = kept.nonzero()
    before = places[kept.cumsum() - 1]
    after = places[kept.cumsum() - kept]

    # ROC is drawn straight. This is the half-side of the least square around a row that it meets.
    rise, run = recall[after] - recall[before], fpr[after] - fpr[before]
    gained = recall - recall[before]
    from_line = abs(gained * run - (fpr - fpr[before]) * rise) / np.maximum(rise + run, 1e-300)

    # PR is drawn as a step: up or down to the next precision, then across to the next recall.
    above, below = precision - precision[before], precision - precision[after]
    overshoot = np.where(above * below > 0, np.minimum(abs(above), abs(below)), 0)
    from_step = np.minimum(np.maximum(gained, overshoot), abs(below))
    errors: Floats = np.maximum(from_line, from_step)
    return errors
