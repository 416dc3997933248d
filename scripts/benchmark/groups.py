"""AUC by group against Polars and DuckDB, which give no intervals, and the cost of `--compare`."""

import duckdb
import numpy as np
import polars as pl

from scripts.benchmark.files import best_of, scratch, streampr_eval, table
from scripts.benchmark.timing import Result, race, timed
from streampr import evaluate

# Mann and Whitney's U, from each row's mean rank in its group.
_SQL = """
    select sum(rows * (ranks - hits * (hits + 1) / 2) / (hits * (rows - hits))) / sum(rows)
    from (
        select count(*) as rows, sum(label) as hits, sum(label * rank) as ranks
        from (
            select "user", label, (rank() over up_to + count(*) over up_to) / 2 as rank
            from frame window up_to as (partition by "user" order by score)
        )
        group by "user"
    )
    where hits > 0 and hits < rows
"""


def with_users(rows: int, users: int, seed: int = 0) -> pl.DataFrame:
    user = np.random.default_rng(seed + 1).integers(users, size=rows)
    return table(rows, seed).with_columns(user=user)


def _polars(frame: pl.DataFrame) -> float:
    rows, hits = pl.col("rows"), pl.col("hits")
    auc = (pl.col("ranks") - hits * (hits + 1) / 2) / (hits * (rows - hits))
    ranks = (pl.col("score").rank() * pl.col("label")).sum()
    users = frame.lazy().group_by("user").agg(rows=pl.len(), hits=pl.sum("label"), ranks=ranks)
    mixed = users.filter(hits > 0, hits < rows)
    return mixed.select((rows * auc).sum() / rows.sum()).collect().item()


def _duckdb(frame: pl.DataFrame) -> float:
    return duckdb.sql(_SQL).fetchall()[0][0]


def group_auc(rows: int = 10_000_000):
    duckdb.execute("set enable_progress_bar = false")
    frame = with_users(rows, rows // 10)
    ours = timed(lambda: evaluate(frame, group="user").summary()["group_auc"].item())
    peers = {"Polars": timed(lambda: _polars(frame)), "DuckDB": timed(lambda: _duckdb(frame))}
    work = f"`group_auc` of {rows / 1e6:g}M rows in {rows / 1e7:g}M groups, with all intervals"
    yield Result("N", work, *race(ours, peers, 4), target=1)


def compare(rows: int = 10_000_000):
    frame = table(rows)
    noise = np.random.default_rng(1).normal(0, 0.05, rows)
    with scratch() as folder:
        path = folder / "rows.parquet"
        frame.with_columns(other=frame["score"] + noise).write_parquet(path)
        plain = best_of(4, path, "--score", "score", "--json")
        run = best_of(4, path, "--score", "score", "--score", "other", "--compare", "--json")
    times = run.seconds / plain.seconds
    note = f"{times:.1f}x a plain run of one model" + (", **over 4x**" if times > 4 else "")
    work = f"{rows / 1e6:g}M rows, `--compare` of two models"
    yield Result("", work, run.seconds, note=f"{note}; {run.peak_bytes / 1e6:,.0f} MB")


def many_groups(files: int = 20, rows: int = 5_000_000):
    users = files * rows // 3
    with scratch() as folder:
        for seed in range(files):
            with_users(rows, users, seed).write_parquet(folder / f"{seed}.parquet")
        run = streampr_eval(folder, "--group", "user", "--memory", "256MB", "--json")
    work = f"{files * rows / 1e6:g}M rows of {users / 1e6:.0f}M users, `--group --memory 256MB`"
    yield Result("", work, run.seconds, note=f"{run.peak_bytes / 1e6:,.0f} MB")
