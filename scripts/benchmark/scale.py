"""More rows than memory holds, in a construction whose answers are known.

The scores are the integers below N, in a scrambled order. Every tenth is positive from N / 2 up,
so the k-th positive from the top has 10 k - 9 rows at or above it. As a program: ROWS.
"""

import json
import math
import sys
from time import perf_counter

import numpy as np

from scripts.benchmark.timing import Result, run_python

BATCH = 1_000_000
_STRIDE = 2_654_435_761  # a prime, so stepping by it visits every integer below N once


def batches(rows: int):
    steps = np.arange(BATCH) * _STRIDE % rows
    for start in range(0, rows, BATCH):
        ranks = steps + start * _STRIDE % rows
        ranks -= rows * (ranks >= rows)
        yield (ranks % 10 == 9) & (ranks >= rows // 2), ranks / rows


def known_areas(rows: int) -> tuple[float, float]:
    positives = rows // 20
    auc = 1 - 9 * (positives - 1) / 2 / (rows - positives)
    chunks = (np.arange(k, min(k + BATCH, positives)) + 1 for k in range(0, positives, BATCH))
    return auc, math.fsum((k / (10 * k - 9)).sum() for k in chunks) / positives


def accumulate(rows: int) -> tuple[float, float, float]:
    """The seconds spent in streampr, and both areas."""
    import streampr

    accumulator, seconds = streampr.Accumulator(memory="512MB"), 0.0
    for labels, scores in batches(rows):
        start = perf_counter()
        accumulator.update_many(labels, scores)
        seconds += perf_counter() - start
    start = perf_counter()
    auc, ap = accumulator.roc_auc(), accumulator.average_precision()
    return seconds + perf_counter() - start, auc, ap


def _measure(rows: int, rounds: int) -> tuple[float, int]:
    runs = [run_python(["-m", __name__, rows]) for _ in range(rounds)]
    for run in runs:
        np.testing.assert_allclose(json.loads(run.output)[1:], known_areas(rows), 0, 1e-12)
    return min(json.loads(run.output)[0] for run in runs), max(run.peak_bytes for run in runs)


def billion():
    sizes = {10**6: 3, 10**7: 3, 20_000_000: 3, 10**8: 1, 10**9: 1}
    measured = {rows: _measure(rows, rounds) for rows, rounds in sizes.items()}
    usual = measured[20_000_000][0] / 20_000_000
    for rows, (seconds, peak) in measured.items():
        slowdown = seconds / rows / usual
        note = f"{seconds / rows * 1e9:.0f} ns a row, {slowdown:.2f}x that at 20M; "
        note += f"{peak / 1e6:,.0f} MB"
        missed = ", **missed**" if rows == 10**9 and (slowdown > 2 or peak >= 1e9) else ""
        yield Result("J", f"{rows:,} rows, memory 512MB", seconds, note=note + missed)


def folder():
    import polars as pl

    from scripts.benchmark.files import areas, scratch, streampr_eval

    rows = 200_000_000
    with scratch() as parts:
        for number, (labels, scores) in enumerate(batches(rows)):
            frame = pl.DataFrame({"label": labels, "score": scores})
            frame.write_parquet(parts / f"part-{number}.parquet")
        run = streampr_eval(parts, "--memory", "512MB", "--json")
    np.testing.assert_allclose(areas(run), known_areas(rows), 0, 1e-12)
    work = "streampr eval, 200M-row Parquet folder, memory 512MB"
    yield Result("J", work, run.seconds, note=f"{run.peak_bytes / 1e6:,.0f} MB")


if __name__ == "__main__":
    print(json.dumps(accumulate(int(sys.argv[1]))))
