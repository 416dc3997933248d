"""The thresholds that a page's slider can take, with their exact counts.

A page holds only some of a long curve's rows. Round thresholds and the best for round targets are
among them, so that "0.5" and "80% precision" give what the command would.
"""

import math
from functools import partial
from itertools import accumulate

import numpy as np
import polars as pl

from streampr.charts.drawing.curves import Curve
from streampr.common.arrays import Floats, Ints
from streampr.figures.snapshot import Snapshot
from streampr.metrics.confusion import (
    ROUNDING,
    Confusion,
    as_score,
    confusion_at,
    curve_through,
    select,
    stack,
)
from streampr.metrics.sample import Sample
from streampr.scores.ranges import ScoreRange

_SHARES = np.concatenate((np.arange(1, 100) / 100, [0.995, 0.999, 1.0]))
_RATES = np.append(np.arange(10) / 10.0 ** np.arange(3, 8)[:, None], _SHARES[:50])
_MOST_THRESHOLDS = 100


def holds_every_threshold(curve: Curve) -> bool:
    """Whether the drawn rows tell the counts at any threshold that a reader might type."""
    # Heavy ties can make a thinned curve short, so the scores themselves are counted.
    seen = accumulate(map(len, curve.snapshot.curve_chunks()))
    return curve.snapshot.score_bits == 64 and all(n < max(len(curve.rows), 1) for n in seen)


def slider_rows(curve: Curve, start: float | None, *, with_round: bool) -> pl.DataFrame:
    """The threshold, tp and fp of the drawn rows, of the slider's start and of the round points."""
    snapshot, points = curve.snapshot, [curve.rows.select("threshold", "tp", "fp")]
    if start is not None:
        point = snapshot.at(start, prevalence=curve.prevalence)
        points.append(pl.DataFrame({"threshold": start, "tp": point.tp, "fp": point.fp}))
    if with_round and snapshot.positive_weight and snapshot.negative_weight:
        points.append(round_points(snapshot, curve.prevalence))
    rows = pl.concat(points, how="vertical_relaxed").unique("threshold", keep="last")
    return rows.sort("threshold", descending=True)


def round_points(snapshot: Snapshot, prevalence: float | None) -> pl.DataFrame:
    """The threshold, tp and fp of each round point, for rows of both classes. One pass."""
    cuts = _round_thresholds(snapshot)
    in_range = partial(
        _points_in_range, cuts=as_score(cuts, snapshot.score_bits), prevalence=prevalence
    )
    bests, at_cuts, places = zip(*snapshot.ranked.map(in_range), strict=True)
    best, typed = _best_for_targets(stack(bests)), stack(at_cuts)
    thresholds = np.concatenate((best.threshold, cuts[np.concatenate(places)]))
    both = stack([best, typed])
    return pl.DataFrame({"threshold": thresholds, "tp": both.tp, "fp": both.fp})


def _round_thresholds(snapshot: Snapshot) -> Floats:
    """Multiples of a power of ten: hundredths for probabilities, and thousandths at their ends."""
    low, high = Sample(snapshot.ranked).finite_range() or (0.0, 0.0)
    if not 1e-100 < high - low < 1e100:
        return np.empty(0)
    power = math.ceil(math.log10((high - low) / _MOST_THRESHOLDS))
    first = math.floor(low / 10.0**power)
    cuts = [float(f"{first + step}e{power}") for step in range(_MOST_THRESHOLDS + 2)]
    ends = np.concatenate((np.arange(1, 10), np.arange(991, 1000))) / 1000
    return np.unique(np.concatenate((cuts, ends)))


def _points_in_range(
    scores: ScoreRange, cuts: Floats, prevalence: float | None
) -> tuple[Confusion[Floats], Confusion[Floats], Ints]:
    runs = scores.positives.run, scores.negatives.run
    ends = [run.scores[end] for run in runs if len(run) for end in (0, -1)]
    [inside] = ((cuts >= min(ends, default=1)) & (cuts <= max(ends, default=0))).nonzero()
    # The best threshold for any target is a positive's score.
    turns, typed = (
        curve_through(scores, scores.positives.run.scores),
        confusion_at(scores, cuts[inside]),
    )
    return (
        _best_for_targets(turns.at_prevalence(prevalence)),
        typed.at_prevalence(prevalence),
        inside,
    )


def _best_for_targets(curve: Confusion[Floats]) -> Confusion[Floats]:
    """Of rows in order of falling threshold, the best for each round precision, recall and FPR."""
    size, shares = len(curve.threshold), _SHARES * (1 - ROUNDING)
    # The best precision at each row or after it. Rows that reach it are the only ones worth having.
    precision = curve.precision
    best_onward = np.maximum.accumulate(precision[::-1])[::-1]
    [peaks] = (precision == best_onward).nonzero()
    rows = np.concatenate(
        (
            (-best_onward).searchsorted(-shares, "right") - 1,
            np.append(peaks, -1)[curve.recall[peaks].searchsorted(shares)],
            curve.fpr.searchsorted(_RATES * (1 + ROUNDING), "right") - 1,
        )
    )
    return select(curve, np.unique(rows[(rows >= 0) & (rows < size)]))
