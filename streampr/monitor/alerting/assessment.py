"""The assessment of one provisional period: can its labels be taken as they stand, or corrected?"""

from dataclasses import dataclass

import numpy as np
import polars as pl

from streampr.common.arrays import Floats, Ints
from streampr.monitor.alerting.delays import Delays, Shares
from streampr.monitor.alerting.estimation import WeightedRows

LEAST_SHARE = 0.05

TOO_EARLY = f"under {LEAST_SHARE:.0%} of some kind of label has come"
UNLIKE = "the labelled rows are not like the others"
UNKNOWN = f"{UNLIKE}, and no correction is known yet"
POSITIVES_TO_COME = "positives may still be reported, and their delays are not known yet"

# The scores are compared in their top half, tenth and hundredth.
_TOPS = (0.5, 0.9, 0.99)
_CLEAR = 3.5  # standard errors
_SLIGHT = 0.05
_SAMPLED_AGES = 256


@dataclass(frozen=True)
class Correction:
    """The shares of a period's labels that have come, by the bands of `delays`."""

    shares: Shares
    rest_negative: bool


@dataclass(frozen=True)
class Assessment:
    """`withheld` says why the measured figures would mislead, and `imbalance` is as below."""

    imbalance: Floats
    withheld: str | None = None
    correction: Correction | None = None


@dataclass(frozen=True)
class Schedule:
    """What is known of when labels come. `delays` are by the bands of the column `score`.

    Labels are in up to the time `through`, and come in batches `spacing` apart.
    """

    delays: Delays
    score: str
    wait: int
    through: int
    spacing: int


def assess(
    rows: pl.DataFrame, schedule: Schedule | None, *, unlabelled_negative: bool
) -> Assessment:
    labels = rows["label"].to_numpy()
    scores = [column.to_numpy() for column in rows.select("^score[0-9]+$")]
    skew = np.hstack([imbalance(each, labels >= 0) for each in scores])
    if schedule and not rows["time"].has_nulls():
        found = _by_schedule(rows, schedule, unlabelled_negative)
        if found is not None:
            withheld, correction = found
            return Assessment(skew, withheld or (UNLIKE if is_clear(skew) else None), correction)
    if unlabelled_negative:
        return Assessment(skew, POSITIVES_TO_COME)
    return Assessment(skew, UNKNOWN if is_clear(skew) else None)


def imbalance(scores: Floats, labelled: np.ndarray) -> Floats:
    """For each top part of the scores: its labels, those that chance would give, and the variance.

    These add up over periods, as in the Mantel-Haenszel test.
    """
    cuts = np.quantile(scores[:: len(scores) // 20_000 + 1], _TOPS, method="lower")
    tops = [scores > cut for cut in cuts]
    sizes, share = np.array([np.count_nonzero(top) for top in tops]), labelled.mean()
    variance = sizes * share * (1 - share) * (len(scores) - sizes) / max(len(scores) - 1, 1)
    return np.array([[np.count_nonzero(top & labelled) for top in tops], sizes * share, variance])


def is_clear(skew: Floats) -> bool:
    """Whether an imbalance is both beyond chance and large enough to matter."""
    found, expected, variance = skew
    # Small counts have long tails, which the two labels allow for.
    chance = _CLEAR * np.sqrt(variance) + 2
    return bool((np.abs(found - expected) > np.maximum(chance, _SLIGHT * expected)).any())


def weighted_rows(
    rows: pl.DataFrame, schedule: Schedule | None, corrections: dict[int, Correction]
) -> WeightedRows:
    """The rows of some periods, where those without a correction count as they stand."""
    labels = rows["label"].to_numpy()
    weights = rows["weight"].to_numpy() if "weight" in rows else np.ones(rows.height)
    if schedule is None or not corrections:
        ones, none = np.ones((2, rows.height)), np.zeros((2, rows.height), np.int64)
        return WeightedRows(labels, weights, ones, 0 * ones, none, 0 * weights, False)
    delays = schedule.delays
    bands = delays.bands(rows[schedule.score].to_numpy())
    complete = Shares(np.ones_like(delays.rates), np.zeros_like(delays.rates))
    shares = [*(each.shares for each in corrections.values()), complete]
    places = {period: index for index, period in enumerate(corrections)}
    place = rows["period"].replace_strict(places, default=len(places)).to_numpy()
    cells: Ints = place * len(delays.rows) + bands
    return WeightedRows(
        labels,
        weights,
        (1 / np.hstack([each.share for each in shares]).clip(LEAST_SHARE, 1)).take(cells, axis=1),
        np.hstack([each.error for each in shares]).clip(max=1).take(cells, axis=1),
        delays.groups.take(bands, axis=1),
        delays.rates[1].take(bands),
        any(each.rest_negative for each in corrections.values()),
    )


def _by_schedule(
    rows: pl.DataFrame, schedule: Schedule, unlabelled_negative: bool
) -> tuple[str | None, Correction | None] | None:
    """Why to withhold and how to correct, or None if the learned delays do not fit these rows."""
    delays = schedule.delays
    times = rows["time"].gather_every(rows.height // _SAMPLED_AGES + 1).to_numpy()
    ages = (schedule.through - times) / schedule.wait
    shares = delays.shares(ages)
    sizes = np.bincount(delays.bands(rows[schedule.score].to_numpy()), minlength=len(delays.rows))
    eventual = sizes * delays.rates
    come, expected = int((rows["label"] == 0).sum()), float(eventual[0] @ shares.share[0])
    # Where every row gets a label in the end, the positives alone tell who the negatives are.
    rest_negative = unlabelled_negative or bool(
        eventual.sum() > 0.99 * rows.height
        and _least(shares.share[0], eventual[0]) < LEAST_SHARE
        and come < 2 * expected + LEAST_SHARE * rows.height
    )
    if rest_negative:
        # Nothing checks the shares here, so they must not hang on the day of the next batch.
        latest = delays.shares(ages + schedule.spacing / schedule.wait).share[1]
        if eventual[1] @ latest > 1.25 * (eventual[1] @ shares.share[1]):
            return TOO_EARLY, None
        if delays.shares(np.array([1e-3])).share[1].min() > 0.99:  # labels bear their row's time
            return None
    else:
        surprise = abs(np.log((come + 10) / (expected + 10)))
        if surprise > np.log(2) or not delays.is_known(0):
            return None
        shares.error[0] = np.hypot(shares.error[0], surprise)
    used = slice(int(rest_negative), None)
    if min(map(_least, shares.share[used], eventual[used])) < LEAST_SHARE:
        return TOO_EARLY, None
    margin = np.exp(2 * shares.error.clip(max=1))
    uneven = rest_negative or (
        (shares.share / margin).max() > (1 + _SLIGHT) * (shares.share * margin).min()
    )
    return UNLIKE if uneven else None, Correction(shares, rest_negative)


def _least(shares: Floats, eventual: Floats) -> float:
    """The smallest share among the bands, leaving out the slowest hundredth of the labels."""
    order = shares.argsort()
    return float(shares[order][eventual[order].cumsum().searchsorted(0.01 * eventual.sum())])
