"""Whether the labels of a provisional period can be taken as they stand, and how to weight them."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from streampr.common.arrays import Bools, Floats, Ints
from streampr.monitor.estimating.delays import Delays, Shares
from streampr.monitor.estimating.weighted_figures import WeightedRows

LEAST_SHARE = 0.05

TOO_EARLY = f"under {LEAST_SHARE:.0%} of some kind of label has come"
UNLIKE = "the labelled rows are not like the others"
UNKNOWN = f"{UNLIKE}, and no correction is known yet"
POSITIVES_TO_COME = "positives may still be reported, and their delays are not known yet"
UNDATED = "the labels have no times to learn delays from: name their column with --label-time"

# The scores are compared in their top half, tenth and hundredth.
_TOPS = (0.5, 0.9, 0.99)
_CLEAR = 3.5  # standard errors
_SLIGHT = 0.05
_SAMPLED_AGES = 256


@dataclass(frozen=True)
class LabelSchedule:
    """What is known of when labels come. `delays` are by the bands of the column `score`.

    Labels are in up to the time `through`, and come in batches `spacing` apart.
    """

    delays: Delays
    score: str
    wait: int
    through: int
    spacing: int


@dataclass(frozen=True)
class Correction:
    """The shares of a period's labels that have come: of all rows, and of segments that differ.

    Too few have come in the segments `too_early`. With `rest_negative`, every row that will not be
    labelled positive is a negative.
    """

    shares: dict[str, Shares]
    too_early: frozenset[str]
    rest_negative: bool


@dataclass(frozen=True)
class LabelCheck:
    """What a period's labels are worth. `withheld` says why its measured figures would mislead."""

    imbalance: Floats
    withheld: str | None = None
    correction: Correction | None = None
    undated: bool = False


def check_labels(
    rows: pl.DataFrame, schedule: LabelSchedule | None, *, unlabelled_negative: bool
) -> LabelCheck:
    labelled = rows["label"].to_numpy() >= 0
    skew = np.hstack([_imbalance(x.to_numpy(), labelled) for x in rows.select("^score[0-9]+$")])
    if schedule and (found := _by_schedule(rows, schedule, unlabelled_negative)):
        withheld, correction = found
        return LabelCheck(skew, withheld or (UNLIKE if _is_clear(skew) else None), correction)
    undated = 2 * rows["label_time"].count() < int(labelled.sum())
    if unlabelled_negative:
        return LabelCheck(skew, POSITIVES_TO_COME, undated=undated)
    return LabelCheck(skew, UNKNOWN if _is_clear(skew) else None, undated=undated)


def fair_periods(imbalances: list[Floats]) -> int:
    """How many of some periods, oldest first, come before those whose imbalance is clear together.

    Labels fill in with age, so the cut is where the later periods show the imbalance best.
    """
    pool = np.array(imbalances)
    while len(pool) and _is_clear(pool.sum(axis=0)):
        found, expected, variance = pool[::-1].cumsum(axis=0)[::-1].swapaxes(0, 1)
        pool = pool[: ((found - expected) ** 2 / (variance + 1)).max(axis=1).argmax()]
        found, expected, _ = pool.sum(axis=0)
        if not _is_clear(pool.sum(axis=0)) and (abs(found - expected) > _SLIGHT * expected).any():
            return 0  # the rest look no better, and are only too few to prove it
    return len(pool)


def weighted_rows(
    rows: pl.DataFrame,
    schedule: LabelSchedule,
    corrections: dict[int, Correction],
    segments: list[str],
    codes: Ints,
) -> WeightedRows:
    """The rows of some periods, where those without a correction count as they stand.

    `corrections` are in order of period. `codes` has each row's place among the `segments`.
    """
    delays = schedule.delays
    whole = Shares(np.ones_like(delays.rates), np.zeros_like(delays.rates))
    periods = [*corrections.values(), Correction({"": whole}, frozenset(), rest_negative=False)]
    # The shares stand side by side: for each period, those of all rows and of each such segment.
    names = sorted({name for each in periods for name in each.shares})
    share, error = np.dstack([p.shares.get(name, p.shares[""]) for p in periods for name in names])
    usable = np.array([name not in each.too_early for each in periods for name in names])
    numbers, period = np.array(list(corrections)), rows["period"].to_numpy()
    place = numbers.searchsorted(period)
    place = np.where(numbers.take(place, mode="clip") == period, place, len(numbers)) * len(names)
    place += np.array([names.index(name) if name in names else 0 for name in segments])[codes]
    bands = delays.bands(rows[schedule.score].to_numpy())
    cells = place * len(delays.rows) + bands
    return WeightedRows(
        rows["label"].to_numpy(),
        usable[place] * (rows["weight"].to_numpy() if "weight" in rows else 1.0),
        (1 / share.clip(LEAST_SHARE, 1)).take(cells, axis=1),
        error.clip(max=1).take(cells, axis=1),
        delays.groups.take(bands, axis=1),
        delays.rates[1].take(bands),
        any(each.rest_negative for each in periods),
    )


def _is_clear(skew: Floats) -> bool:
    """Whether an imbalance is both beyond chance and large enough to matter."""
    found, expected, variance = skew
    # Small counts have long tails, which the two labels allow for.
    chance = _CLEAR * np.sqrt(variance) + 2
    return bool((np.abs(found - expected) > np.maximum(chance, _SLIGHT * expected)).any())


def _imbalance(scores: Floats, labelled: Bools) -> Floats:
    """For each top part of the scores: its labels, those that chance would give, and the variance.

    These add up over periods, as in the Mantel-Haenszel test.
    """
    cuts = np.quantile(scores[:: len(scores) // 20_000 + 1], _TOPS, method="lower")
    tops = [scores > cut for cut in cuts]
    sizes, share = np.array([np.count_nonzero(top) for top in tops]), labelled.mean()
    variance = sizes * share * (1 - share) * (len(scores) - sizes) / max(len(scores) - 1, 1)
    return np.array([[np.count_nonzero(top & labelled) for top in tops], sizes * share, variance])


def _by_schedule(
    rows: pl.DataFrame, schedule: LabelSchedule, unlabelled_negative: bool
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
    by_segment = {"": shares, **delays.segment_shares(ages, shares)}
    too_early = frozenset(
        name
        for name, each in by_segment.items()
        if min(map(_least, each.share[used], eventual[used])) < LEAST_SHARE
    )
    if "" in too_early:
        return TOO_EARLY, None
    margin = np.exp(2 * shares.error.clip(max=1))
    uneven = rest_negative or (
        (shares.share / margin).max() > (1 + _SLIGHT) * (shares.share * margin).min()
    )
    return UNLIKE if uneven else None, Correction(by_segment, too_early, rest_negative)


def _least(shares: Floats, eventual: Floats) -> float:
    """The smallest share among the bands, leaving out the slowest hundredth of the labels."""
    order = shares.argsort()
    return float(shares[order][eventual[order].cumsum().searchsorted(0.01 * eventual.sum())])
