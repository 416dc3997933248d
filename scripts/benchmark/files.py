"""The whole `streampr eval` process on files, against Polars' reader followed by each peer."""

import json
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import polars as pl

from scripts.benchmark import peers
from scripts.benchmark.data import predictions
from scripts.benchmark.timing import Process, Result, race, run_python

ROWS = 20_000_000


def table(rows: int, seed: int = 0) -> pl.DataFrame:
    labels, scores, _ = predictions(rows, seed=seed)
    return pl.DataFrame({"label": labels.astype(np.int64), "score": scores})


@contextmanager
def scratch():
    with tempfile.TemporaryDirectory() as folder:
        yield Path(folder)


def streampr_eval(*arguments: object) -> Process:
    return run_python(["-m", "streampr", "eval", *arguments])


def areas(process: Process) -> tuple[float, float]:
    first = json.loads(process.output)["results"][0]
    return first["roc_auc"], first["average_precision"]


def best_of(rounds: int, *arguments: object) -> Process:
    return min((streampr_eval(*arguments) for _ in range(rounds)), key=lambda run: run.seconds)


def _race(key: str, work: str, path: Path, target: float | None, rounds: int = 4) -> Result:
    peaks = {}

    def contender(name):
        def run():
            if name == "streampr":
                process = streampr_eval(path, "--json")
                answer = areas(process)
            else:
                process = run_python([peers.__file__, name, path])
                answer = json.loads(process.output)
            peaks[name] = max(process.peak_bytes, peaks.get(name, 0))
            return process.seconds, answer

        return run

    times = race(contender("streampr"), {name: contender(name) for name in peers.PEERS}, rounds)
    ours, theirs = peaks["streampr"], peaks[times[1]]
    note = f"{ours / 1e6:,.0f} MB against {theirs / 1e6:,.0f} MB"
    missed = ", **over a quarter**" if target and ours > theirs / 4 else ""
    return Result(key, work, *times, target=target, note=note + missed)


def parquet():
    with scratch() as folder:
        table(ROWS).write_parquet(folder / "rows.parquet")
        yield _race("C", "streampr eval, 20M-row Parquet", folder / "rows.parquet", 5)


def csv():
    with scratch() as folder:
        table(ROWS).write_csv(folder / "rows.csv")
        yield _race("D", "streampr eval, 20M-row CSV", folder / "rows.csv", 3)


def formats():
    with scratch() as folder:
        rows = table(5_000_000)
        for name, suffix in (("JSON Lines", "ndjson"), ("Arrow", "ipc"), ("CSV", "csv")):
            getattr(rows, f"write_{suffix}")(folder / f"rows.{suffix}")
            yield _race("", f"streampr eval, 5M rows of {name}", folder / f"rows.{suffix}", None, 2)
        ids = pl.format("0f8fad5b-d9cb-469f-a165-{}", pl.int_range(pl.len()))
        log = rows.with_columns(id=ids, time=pl.lit("2024-01-31T14:05:00Z"), country=pl.lit("DE"))
        log.write_ndjson(path := folder / "rows.ndjson")
        yield _race("", "streampr eval, 5M rows of JSON Lines with text fields", path, None, 2)


def small_files():
    """Reading alone, in this process, of 20,000 files of 50 rows."""
    from streampr.sources import Reader

    rows = table(20_000 * 50)
    for name, suffix in (("CSV", "csv"), ("JSON Lines", "ndjson"), ("Parquet", "parquet")):
        with scratch() as folder:
            for number, part in enumerate(rows.iter_slices(50)):
                getattr(part, f"write_{suffix}")(folder / f"part-{number}.{suffix}")

            def ours(folder=folder):
                start = time.perf_counter()
                total = sum(batch.scores["score"].sum() for batch in Reader(folder))
                return time.perf_counter() - start, total

            def scan(folder=folder, suffix=suffix):
                start = time.perf_counter()
                total = getattr(pl, f"scan_{suffix}")(folder / "*").collect()["score"].sum()
                return time.perf_counter() - start, total

            times = race(ours, {"Polars' scan": scan}, 3)
        yield Result("", f"reading 20,000 small files of {name}", *times, target=1)


def start_up():
    with scratch() as folder:
        table(500).write_csv(folder / "rows.csv")
        ours = lambda: (streampr_eval(folder / "rows.csv").seconds, 0)  # noqa: E731
        imports = lambda: (run_python(["-c", "import numpy, polars"]).seconds, 0)  # noqa: E731
        times = race(ours, {"import numpy, polars": imports}, 15)
    yield Result("K", "streampr eval, 500 rows", *times, target=1 / 1.5)


def features():
    """What each option adds to a plain run on the same 10M rows."""
    rng = np.random.default_rng(1)
    rows = table(ROWS // 2)
    rows = rows.with_columns(
        other=rows["score"] + rng.normal(0, 0.05, len(rows)),
        weight=rng.lognormal(size=len(rows)),
        shop="shop " + pl.Series(rng.integers(10_000, size=len(rows))).cast(pl.String),
        time=(rng.random(len(rows)) * 30 * 86_400e6).astype("datetime64[us]"),
    )
    with scratch() as folder:
        path = folder / "rows.parquet"
        rows.write_parquet(path)
        plain = best_of(3, path, "--score", "score", "--json")
        for options in (
            "--by shop",
            "--time time --every 1h",
            "--time time --every 1h --window 1d",
            "--weight weight",
            "--score other",
            "--score other --compare",
            "--memory 20MB",
            "--max-scores 65536",
            "--dask local",
            "--report FILE.html",
            "--curve FILE.parquet",
            "--save FILE",
        ):
            words = options.replace("FILE", str(folder / "out")).split()
            run = best_of(2, path, "--score", "score", "--json", *words)
            note = f"{run.seconds / plain.seconds:.1f}x a plain run; {run.peak_bytes / 1e6:,.0f} MB"
            yield Result("", f"10M rows, `{options}`", run.seconds, note=note)
        path = folder / "untidy.csv"
        rows.select("label", "score").write_csv(path)
        clean = best_of(3, path, "--json")
        with path.open("wb") as file:
            file.write("\ufeffPredictions\r\n\r\n".encode())
            labels = pl.when(pl.col("label") == 1).then(pl.lit(" Yes")).otherwise(pl.lit("no "))
            rows.select(Label=labels, Score="score").write_csv(
                file, separator=";", decimal_comma=True, line_terminator="\r\n"
            )
        untidy = best_of(3, path, "--json")
        assert areas(untidy) == areas(clean)
        note = f"{untidy.seconds / clean.seconds:.1f}x a clean CSV"
        yield Result("", "10M rows of untidy CSV", untidy.seconds, note=note)
