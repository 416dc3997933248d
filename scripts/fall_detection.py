"""How often a report names a planted fall, and how often it names one in a healthy timeline.

Run `python scripts/fall_detection.py`. It prints the table in docs/reports.md.
"""

from statistics import NormalDist
from typing import NamedTuple

import numpy as np
import polars as pl

import streampr
from streampr.charts.wording.falls import falls_over_time, weighed_periods

SEGMENTS, FALLEN_REPORTS, HEALTHY_REPORTS = 6, 10, 100


class Case(NamedTuple):
    """A segment's rows a day, and its true ROC AUC on the days before a fall and after it."""

    name: str
    daily: int
    rate: float
    levels: tuple[float, float]
    days: tuple[int, int]
    options: tuple[tuple[str, str], ...] = ()
    wander: float = 0.0  # the daily noise in the distance between the classes


CASES = (
    Case("Plain", 100, 0.2, (0.95, 0.8), (28, 12)),
    Case("Slight", 500, 0.2, (0.85, 0.81), (20, 10)),
    Case("Near 1", 150, 0.2, (0.996, 0.97), (14, 6)),
    Case("Rare positives", 300, 0.01, (0.95, 0.65), (20, 10)),
    Case("Tiny", 15, 0.2, (0.9, 0.6), (25, 15)),
    Case("Two periods", 300, 0.1, (0.92, 0.7), (1, 1)),
    Case("The last day only", 300, 0.1, (0.95, 0.65), (29, 1)),
    Case("`--window 7d`", 100, 0.2, (0.95, 0.65), (9, 5), (("window", "7d"),)),
    Case("Very uneven `--weight`", 500, 0.2, (0.95, 0.65), (7, 3), (("weight", "weight"),)),
    Case("`--group`, each row 8 times", 60, 0.2, (0.95, 0.65), (7, 3), (("group", "user"),)),
    Case("True value wanders by 0.012", 1000, 0.2, (0.9, 0.8), (14, 6), wander=0.1),
    Case("The same, few periods", 1000, 0.2, (0.9, 0.75), (4, 2), wander=0.1),
)


def named_falls(case: Case, random: np.random.Generator, *, fallen: bool) -> int:
    """In how many of one report's segments a fall is found."""
    levels = np.repeat(case.levels if fallen else case.levels[:1] * 2, case.days)
    gaps = 2**0.5 * np.array([NormalDist().inv_cdf(level) for level in levels])
    gaps = gaps + random.normal(0, case.wander, (SEGMENTS, len(levels)))
    segment, day = np.indices(gaps.shape).reshape(2, -1).repeat(case.daily, axis=1)
    label = random.random(len(day)) < case.rate
    rows = pl.DataFrame(
        {
            "day": pl.Series(day + 20_000, dtype=pl.Int32).cast(pl.Date),
            "segment": segment,
            "label": label,
            "score": random.normal(size=len(day)) + gaps[segment, day] * label,
            "weight": random.lognormal(0, 2, len(day)),
            "user": np.arange(len(day)),
        }
    )
    options = dict(case.options)
    rows = pl.concat([rows] * (8 if "group" in options else 1))
    result = streampr.evaluate(rows, by="segment", time="day", every="1d", **options)
    falls = falls_over_time(weighed_periods(result.report_content().timeline))
    return sum(bool(segment) or not fallen for _, segment in falls)


def main() -> None:
    print("| Case | Rows a day | Positive | True ROC AUC | Days | Found | Healthy, with a fall |")
    print("|---|--:|--:|---|---|--:|--:|")
    for case in CASES:
        random = np.random.default_rng(1)
        found = sum(named_falls(case, random, fallen=True) for _ in range(FALLEN_REPORTS))
        false = sum(named_falls(case, random, fallen=False) > 0 for _ in range(HEALTHY_REPORTS))
        levels, days = " to ".join(map(str, case.levels)), " + ".join(map(str, case.days))
        cells = case.name, f"{case.daily:,}", f"{case.rate:.0%}", levels, days
        shares = f"{found / (SEGMENTS * FALLEN_REPORTS):.0%}", f"{false / HEALTHY_REPORTS:.0%}"
        print(f"| {' | '.join(cells + shares)} |", flush=True)


if __name__ == "__main__":
    main()
