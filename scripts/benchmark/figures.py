"""Many results from one read: sliding timelines, and thousands of segments."""

import numpy as np
import polars as pl

from scripts.benchmark.data import predictions
from scripts.benchmark.timing import Result, race, timed
from streampr import Snapshot, evaluate

DAY = 86_400
FURTHER = {"threshold": 0.5, "maximize": "f1", "metric": ["ks", "eer", "brier_score", "log_loss"]}


def _frame(rows: int, **columns: int) -> pl.DataFrame:
    """Each further column has random integers below a limit."""
    labels, scores, _ = predictions(rows)
    random = np.random.default_rng(1)
    more = {name: random.integers(limit, size=rows) for name, limit in columns.items()}
    return pl.DataFrame({"label": labels, "score": scores, **more})


def _against_summaries(frame: pl.DataFrame, every: str, window: str) -> Result:
    """The peer is given each window sorted, and only sums it up. One in fifty is timed."""

    def timeline() -> pl.DataFrame:
        return evaluate(frame, time="time", every=every, window=window).timeline()

    points = timeline()
    sampled = points.gather_every(50, 25)

    def summaries():
        seconds, answers = 0.0, []
        for start, end in sampled.select("window_start", "end").iter_rows():
            rows = frame.filter(pl.col("time").is_between(start, end, closed="left"))
            took, summary = timed(Snapshot.of(rows["label"], rows["score"]).summary)()
            seconds += took
            answers.append(summary["roc_auc"])
        return seconds / len(sampled), answers

    ours = timed(lambda: timeline()["roc_auc"].gather_every(50, 25), len(points))
    work = f"{len(frame) / 1e6:g}M rows, `--every {every} --window {window}`"
    peers = {"a sorted window's summary": summaries}
    return Result("", work, *race(ours, peers, 1), unit="point", note=f"{len(points):,} points")


def sliding(rows: int = 1_000_000, days: int = 90):
    frame = _frame(rows, time=days * DAY).with_columns(
        time=pl.from_epoch(pl.col("time") + 20_000 * DAY).dt.replace_time_zone("UTC")
    )
    yield _against_summaries(frame, "1h", "30d")
    yield _against_summaries(frame, "5m", "7d")


def segments(rows: int = 4_000_000):
    def against_plain(count: int, work: str, plain: str, **options) -> Result:
        frame = _frame(rows, segment=count)
        ours, peer = (
            timed(lambda more=more: evaluate(frame, by="segment", **more).summary()["positives"])
            for more in (options, {})
        )
        work = f"{rows / 1e6:g}M rows in {count:,} segments, {work}"
        return Result("", work, *race(ours, {plain: peer}, 4))

    yield against_plain(5000, "a threshold, the best one and four more figures", "none", **FURTHER)
    for max_scores in (64, 4096):
        yield against_plain(20_000, f"`--max-scores {max_scores}`", "exact", max_scores=max_scores)
