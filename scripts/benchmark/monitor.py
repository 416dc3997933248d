"""`streampr monitor` catching up on two logs, against a loop of json.loads, a dict and river.

As a program: PREDICTIONS LABELS, which runs that loop.
"""

import json
import sys

WINDOW = 100_000
PAIRS = 5_000_000
LABEL_DELAY = 600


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
    yield Result("L", "streampr monitor, 5M predictions and their labels", *times, target=5)


if __name__ == "__main__":
    print(by_hand(*sys.argv[1:]))
