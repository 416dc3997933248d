"""Labels that come late or in batches, and traffic that thins out: followed period by period."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from scripts.alert_simulation.harness import DAY, HOUR, START, Bench, separation

WAIT_DAYS, FALL_DAY, LONGEST_DELAY = 45, 60, 16
THRESHOLD = 2.05  # flags 2% of the negatives
ESTIMATED = ("roc_auc", "average_precision", "precision", "recall")


@dataclass(frozen=True)
class Fraud:
    """200 positives a day, reported after a median of 12 days, or within hours if reviewed.

    Half of the flagged rows are reviewed. Unless `only_positives`, negatives are reported too.
    """

    name: str
    only_positives: bool = True
    tell_threshold: bool = True
    per_day: int = 10_000
    later_auc: float = 0.88
    share_of_runs: float = 0.05


FRAUD = [
    Fraud("only positives are reported"),
    Fraud("the same, without `--threshold`", tell_threshold=False),
    Fraud("negatives are reported as slowly", only_positives=False),
]


def traffic(random, times, aucs, rate):
    labels = random.random(len(times)) < rate
    scores = random.normal(size=len(times)) + labels * aucs
    return pl.DataFrame({"time": times, "label": labels.astype(np.int8), "score0": scores})


def as_known(rows, now):
    """The predictions made by a time, with the labels that have come by then."""
    has_come = pl.col("label_time") <= now
    return rows.filter(pl.col("time") < now).with_columns(
        label=pl.when(has_come).then("label").otherwise(-1),
        label_time=pl.when(has_come).then("label_time"),
    )


def label_intake(rows, now):
    times = rows["label_time"].drop_nulls().to_numpy()
    times = np.unique(times - times % (HOUR // 60))
    waiting = rows.filter(pl.col("label") < 0, pl.col("time") > times.max(initial=0))["time"]
    through = int(times[-1]) if len(times) else None
    return {
        "label_times": times,
        "labels_through": through,
        "label_clock": now,
        "waiting_since": waiting.min(),
    }


def fraud_run(random, case):
    """For each day from the fall on: whether an alert fires, the history, and the final one."""
    days = FALL_DAY + LONGEST_DELAY
    times = START + np.arange(days * case.per_day) * (DAY // case.per_day)
    gaps = np.where(times < START + FALL_DAY * DAY, *separation([0.95, case.later_auc]))
    rate = 200 / case.per_day
    truth = traffic(random, times, gaps, rate)
    reviewed = (truth["score0"].to_numpy() >= THRESHOLD) & (random.random(len(times)) < 0.5)
    reported = random.lognormal(np.log(12), 0.7, len(times)).clip(max=WAIT_DAYS - 0.01)
    delays = np.where(reviewed, random.exponential(0.15, len(times)), reported)
    rows = truth.with_columns(label_time=times + (delays * DAY).astype(np.int64))
    if case.only_positives:
        rows = rows.with_columns(label_time=pl.when(pl.col("label") == 1).then("label_time"))
    holdout = traffic(random, times[: 10 * case.per_day], separation(0.95), rate)
    bench = Bench("1d", holdout, threshold=THRESHOLD if case.tell_threshold else None)
    negative = {"unlabelled": "negative"} if case.only_positives else {}
    bench.start(label_wait=f"{WAIT_DAYS}d", **negative)
    final = bench.history(truth)
    for day in range(FALL_DAY + 1, days + 1):
        now = START + day * DAY
        known, first_open = as_known(rows, now), now - WAIT_DAYS * DAY
        provisional = bench.history(known.filter(pl.col("time") >= first_open))
        finished = final.filter(pl.col("period") < bench.periods.number(first_open))
        history = pl.concat([finished, provisional.with_columns(provisional=True)])
        history, _ = bench.refresh(history, now, known, **label_intake(known, now))
        yield bench.alerter.firing, history, final


def fraud_results(case, runs, seed=0):
    """The days until an alert fires in each run, and the estimates beside the final figures.

    A run ends when it fires, and its estimates are those of that day.
    """
    random, days, estimates = np.random.default_rng(seed), np.full(runs, np.inf), []
    for run in range(runs):
        for day, (firing, history, final) in enumerate(fraud_run(random, case), 1):  # noqa: B007
            if firing:
                days[run] = day
                break
        estimated = history.select("period", "^estimated_.*$").drop_nulls()
        age = history["period"].max() + 1 - pl.col("period")
        estimates.append(estimated.join(final, "period").with_columns(age=age))
    # The true figures, before and after the fall, are those of a very large sample.
    times = START + np.arange(4_000_000) // 2_000_000 * DAY
    gaps = np.where(times == START, *separation([0.95, case.later_auc]))
    bench = Bench("1d", threshold=THRESHOLD)
    true = bench.history(traffic(random, times, gaps, 200 / case.per_day))
    before = pl.col("period") < bench.periods.number(START + FALL_DAY * DAY)
    return days, pl.concat(estimates).with_columns(
        pl.when(before).then(true[name][0]).otherwise(true[name][1]).alias(f"true_{name}")
        for name in ESTIMATED
    )


def coverage(estimates, target):
    """For each estimated figure, the share of intervals that hold the "true" or "final" one."""
    prefix = "true_" if target == "true" else ""
    return {
        name: estimates.select(
            pl.col(prefix + name)
            .is_between(f"estimated_{name}_low", f"estimated_{name}_high")
            .mean()
        ).item()
        for name in ESTIMATED
        if name in estimates
    }


def thin_nights(random, weeks):
    """300 predictions an hour by day, 2 at night and none on Sundays; labels take 20 minutes."""
    hours = np.arange(weeks * 168)
    counts = random.poisson(np.where(hours % 24 < 8, 2, 300) * (hours % 168 < 144))
    times = np.sort(
        START + ((hours.repeat(counts) + random.random(counts.sum())) * HOUR).astype(int)
    )
    rows = traffic(random, times, separation(0.9), 0.1).with_columns(pl.col("score0").round(1))
    delays = random.exponential(HOUR / 3, len(times)).astype(np.int64)
    return rows.with_columns(label_time=times + delays), "1d"


def weekly_batches(random, weeks):
    """100 predictions an hour, whose labels all come on the next Monday at about 06:00."""
    times = START + np.arange(weeks * 16_800) * (HOUR // 100)
    batches = START + np.arange(1, weeks + 1) * 7 * DAY + random.integers(4 * HOUR, 8 * HOUR, weeks)
    rows = traffic(random, times, separation(0.9), 0.1)
    return rows.with_columns(label_time=batches[(times - START) // (7 * DAY)]), "8d"


HEALTHY_PATTERNS = {"thin nights": thin_nights, "weekly label batches": weekly_batches}


def builtin_firings(pattern, seed, weeks=4):
    """In how many hours of healthy traffic a built-in rule fires, and how many there are.

    One line in 500 is rejected. Silence is left out: it is the one rule that is told its limit.
    """
    random = np.random.default_rng(seed)
    rows, wait = pattern(random, weeks)
    bench, firing, read = Bench("1h"), 0, 0
    history = bench.history(rows)
    bench.start(label_wait=wait)
    for hour in range(1, weeks * 168 + 1):
        now = START + hour * HOUR
        known = as_known(rows, now)
        lines, read = known.height - read, known.height
        intake = label_intake(known, now) | {
            "lines": [("predictions", lines, random.binomial(lines, 0.002))]
        }
        so_far = history.filter(pl.col("period") < bench.periods.number(now))
        # The built-in rules read only the counts, so the figures are not measured again.
        hours = (known.filter(pl.col("label") >= 0)["time"].to_numpy() - START) // HOUR
        labelled = np.bincount(hours, minlength=hour)
        so_far = so_far.with_columns(rows=labelled[so_far["period"] - bench.periods.number(START)])
        bench.refresh(so_far, now, known, **intake)
        firing += bench.alerter.firing
    return firing, weeks * 168


def constant_score_delays(runs, seed=0):
    """The periods until `scores` fires, without labels or a baseline, at 200 to 20,000 a period.

    The scores stick at a random moment, and the delay is counted from there to the first check.
    """
    random, found = np.random.default_rng(seed), []
    for _ in range(runs):
        size, stuck = int(200 * 100 ** random.random()), 2 + random.random()
        times = START + np.arange(5 * size) * HOUR // size
        rows = traffic(random, times, 1.0, 0.1).with_columns(
            label=pl.lit(-1, pl.Int8),
            score0=pl.when(pl.col("time") < START + stuck * HOUR).then("score0").otherwise(0.5),
        )
        bench, delay = Bench("1h"), np.inf
        bench.start()
        for minutes in range(120, 300, 10):
            now = START + minutes * HOUR // 60
            known = rows.filter(pl.col("time") < now)
            bench.refresh(bench.history(known), now, known)
            if bench.alerter.firing:
                delay = minutes / 60 - stuck
                break
        found.append(delay)
    return np.array(found)
