"""`streampr monitor` catching up on two logs, and holding many predictions that await labels.

As a program: PREDICTIONS LABELS, which runs the peer, a loop of json.loads, a dict and river.
"""

import json
import sys
import time

WINDOW = 100_000
PAIRS = 5_000_000
LABEL_DELAY = 600
HELD, HELD_DAYS, EVENTS_PER_SECOND = 45_000_000, 45, 50
HOLDING = ("--every=1h", "--label-wait=60d", "--by=group", "--alert=roc_auc<0.8")


def by_hand(predictions_path, labels_path):
    """Reads the logs side by side in time, as it must if the dict is to stay small."""
    from river import metrics, utils

    metric, waiting, latest = utils.Rolling(metrics.ROCAUC, window_size=WINDOW), {}, 0
    with open(predictions_path) as predictions, open(labels_path) as labels:  # noqa: PTH123
        for line in labels:
            label = json.loads(line)
            while latest <= label["time"] and (line := predictions.readline()):
                prediction = json.loads(line)
                waiting[prediction["id"]], latest = prediction["score"], prediction["time"]
            metric.update(label["label"], waiting.pop(label["id"]))
    return metric.get()


def catching_up():
    import tempfile

    import polars as pl

    from scripts.benchmark.files import scratch, table
    from scripts.benchmark.timing import Result, race, run_python

    number = pl.int_range(PAIRS)
    rows = table(PAIRS).with_columns(id="r" + number.cast(pl.String), time=1.7e9 + number / 100)
    with scratch() as folder:
        logs = (folder / "predictions.jsonl", folder / "labels.jsonl")
        rows.select("id", "time", "score").write_ndjson(logs[0])
        rows.select("id", pl.col("time") + LABEL_DELAY, "label").write_ndjson(logs[1])

        def ours():
            out = folder / tempfile.mkdtemp(dir=folder)
            options = ("--id", "id", "--time", "time", "--out", out, "--once")
            run = run_python(["-m", "streampr", "monitor", logs[0], "--labels", logs[1], *options])
            [result] = json.loads((out / "latest.json").read_text())["results"]
            return run.seconds, result["roc_auc"]

        def theirs():
            run = run_python([__file__, *logs])
            return run.seconds, float(run.output)

        times = race(ours, {"json.loads, a dict and river": theirs}, 2)
    yield Result("L", "streampr monitor, 5M predictions and their labels", *times, target=7)


def holding():
    from scripts.benchmark.files import scratch
    from scripts.benchmark.timing import Result

    with scratch() as folder:
        loading_peak = load(folder, HELD)
        peak, written, cpu, restart = trickle(folder, HELD, seconds=300)
    figures = (max(peak, loading_peak), written * 3600 / 1e9, 100 * cpu, restart)
    note = "peak {:.0f} MB, {:.2f} GB written an hour, {:.0f}% of a core".format(*figures)
    if any(figure >= limit for figure, limit in zip(figures, (1000, 1, 15, 3), strict=True)):
        note += ", **missed**"
    work = "restart of a monitor that holds 45M predictions, at 50 events a second"
    yield Result("M", work, restart, note=note)


def load(folder, held):
    """Give a monitor the predictions of the last weeks. Returns its peak in MB."""
    import numpy as np

    from scripts.benchmark.watched import Watched, events

    step = HELD_DAYS * 86_400 / held
    start = time.time() - held * step
    with Watched(folder, *HOLDING, "--refresh=2s") as monitor:
        for first in range(0, held, 1_500_000):
            numbers = np.arange(first, min(first + 1_500_000, held))
            rows = events(numbers, start + numbers * step).drop("label")
            monitor.deliver("predictions", rows, "predictions", numbers[-1] + 1)
        monitor.wait_until(lambda status: status["caught_up"])
        return monitor.megabytes("VmHWM")


def trickle(folder, held, seconds):
    """Restart it, and send new predictions and as many labels for any of those that it holds.

    Returns its peak in MB, the bytes written and the CPU time for each second, and the seconds
    from its start to its first page.
    """
    import numpy as np

    from scripts.benchmark.watched import Watched, events

    half, random = EVENTS_PER_SECOND // 2, np.random.default_rng(0)
    with Watched(folder, *HOLDING) as monitor:
        before, began = monitor.usage(), time.monotonic()
        for second in range(seconds):
            new = events(held + second * half + np.arange(half), time.time())
            monitor.append("predictions", new.drop("label"))
            old = events(random.integers(held, size=half), time.time())
            monitor.append("labels", old.select("id", "time", "label"))
            time.sleep(max(began + second + 1 - time.monotonic(), 0))
        cpu, written = (monitor.usage() - before) / (time.monotonic() - began)
        monitor.wait_until(lambda status: status["counts"]["predictions"] == held + seconds * half)
        return monitor.megabytes("VmHWM"), written, cpu, monitor.seconds_to_start


if __name__ == "__main__":
    print(by_hand(*sys.argv[1:]))
