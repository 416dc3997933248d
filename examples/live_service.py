"""Watch a simulated fraud service on a live page, while one of its two models decays.

    python examples/live_service.py

The service logs each prediction, and the truth about half an hour later. Two days of it pass in
a minute, and `streampr monitor` follows both logs.
"""

import argparse
import shutil
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import polars as pl

import streampr

HOURS, PER_HOUR, DECAY_STARTS = 48, 2000, 28
FOLDER = Path("out/live_service")

parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
parser.add_argument("--seconds", type=float, default=60, help="how long the two days take")
parser.add_argument("--port", default="0", help="by default, any free one")
arguments = parser.parse_args()
random = np.random.default_rng(0)


def traffic(hour, rows):
    """From some hour on, fraud takes a form that the champion has not seen."""
    fraud = random.random(rows) < 0.1
    decay = np.clip((hour - DECAY_STARTS) / 12, 0, 1)
    shared = random.normal(size=rows)

    def model(skill):
        noise = 0.8 * shared + 0.6 * random.normal(size=rows)
        return 1 / (1 + np.exp(2.2 + skill**2 / 2 - skill * (skill * fraud + noise)))

    return pl.DataFrame(
        {
            "id": [f"{hour}-{index}" for index in range(rows)],
            "time": start + 3600 * (hour + np.sort(random.random(rows))),
            "channel": random.choice(["web", "app"], rows),
            "champion": model(1.9 - 0.7 * decay),
            "challenger": model(1.7),
            "fraud": fraud,
        }
    )


def log(name, events):
    with (FOLDER / name).open("ab") as file:
        events.write_ndjson(file)


shutil.rmtree(FOLDER, ignore_errors=True)
FOLDER.mkdir(parents=True)
start = (time.time() // 3600 - HOURS) * 3600
models = ["champion", "challenger"]
streampr.evaluate(traffic(0, 20_000), label="fraud", score=models, save=FOLDER / "holdout.state")

command = f"""
    monitor predictions.jsonl --labels labels.jsonl --id id --time time --label fraud
    --score champion --score challenger --by channel --label-wait 6h --every 1h --window 10000
    --baseline holdout.state --alert roc_auc<0.8 --keep-reports 5
    --out watch --refresh 2s --serve {arguments.port}
"""
(FOLDER / "predictions.jsonl").touch()
(FOLDER / "labels.jsonl").touch()
monitor = subprocess.Popen([sys.executable, "-m", "streampr", *command.split()], cwd=FOLDER)
try:
    unknown = []
    for hour in range(HOURS):
        rows = traffic(hour, PER_HOUR)
        log("predictions.jsonl", rows.drop("fraud"))
        delay = random.exponential(1800, PER_HOUR)
        labels = pl.concat([*unknown, rows.select("id", "fraud", pl.col("time") + delay)])
        has_come = pl.col("time") < start + 3600 * (hour + 1)
        log("labels.jsonl", labels.filter(has_come).sort("time"))
        unknown = [labels.filter(~has_come)]
        time.sleep(arguments.seconds / HOURS)
    # Let the monitor take in the last hour.
    latest = FOLDER / "watch/latest.json"
    while monitor.poll() is None and not (
        latest.exists() and f'"predictions": {HOURS * PER_HOUR},' in latest.read_text()
    ):
        time.sleep(0.1)
finally:
    monitor.terminate()
    status = monitor.wait()
print(f"The last page is {FOLDER / 'watch/index.html'}")
sys.exit(status)
