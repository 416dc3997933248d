"""The whole `streampr eval --labels` process, against a Polars join followed by each peer.

As a program: PEER PREDICTIONS LABELS, which runs that join.
"""

import json
import sys

ROWS = 20_000_000
MOST_BYTES = 1e9


def by_polars(peer, predictions, labels):
    import polars as pl

    from scripts.benchmark.peers import PEERS

    scan = getattr(pl, f"scan_{predictions.rsplit('.', 1)[1]}")
    joined = scan(predictions).join(scan(labels), on="id")
    frame = joined.select(pl.col("label").cast(pl.Boolean), "score").collect()
    return PEERS[peer](frame["label"].to_numpy(), frame["score"].to_numpy(), None)


def uuids(rows):
    import numpy as np
    import polars as pl

    digits = np.frombuffer(b"0123456789abcdef", np.uint8)
    text = digits[np.random.default_rng(2).integers(16, size=(rows, 36), dtype=np.uint8)]
    text[:, [8, 13, 18, 23]] = ord("-")
    return pl.Series(text.view("S36").ravel()).cast(pl.String)


def _write(paths, rows, suffix):
    """The labels come in another order than the predictions."""
    from scripts.benchmark.files import table

    frame = table(rows).with_columns(id=uuids(rows))
    shuffled = frame.select("id", "label").sample(fraction=1, shuffle=True, seed=3)
    for side, path in zip((frame.select("id", "score"), shuffled), paths, strict=True):
        getattr(side, f"write_{suffix}")(path)


def two_files(rows=ROWS, suffixes=("parquet", "csv")):
    from scripts.benchmark.files import scratch

    for suffix in suffixes:
        with scratch() as folder:
            paths = folder / f"predictions.{suffix}", folder / f"labels.{suffix}"
            _write(paths, rows, suffix)
            yield _race(f"streampr eval --labels, {rows / 1e6:g}M rows a side, {suffix}", *paths)


def _race(work, predictions, labels):
    from scripts.benchmark.files import areas, streampr_eval
    from scripts.benchmark.peers import PEERS
    from scripts.benchmark.timing import Result, race, run_python

    peaks = {}

    def contender(name):
        def run():
            if name == "streampr":
                process = streampr_eval(predictions, "--labels", labels, "--id", "id", "--json")
                answer = areas(process)
            else:
                process = run_python(["-m", __name__, name, predictions, labels])
                answer = json.loads(process.output)
            peaks[name] = max(process.peak_bytes, peaks.get(name, 0))
            return process.seconds, answer

        return run

    times = race(contender("streampr"), {name: contender(name) for name in PEERS}, 2)
    note = f"{peaks['streampr'] / 1e6:,.0f} MB against {peaks[times[1]] / 1e6:,.0f} MB"
    missed = ", **over 1 GB**" if peaks["streampr"] > MOST_BYTES else ""
    return Result("O", work, *times, target=2, note=note + missed)


if __name__ == "__main__":
    print(json.dumps(by_polars(*sys.argv[1:])))
