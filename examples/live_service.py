"""Watch a simulated card-fraud service on a live page, while both of its models go wrong.

    python examples/live_service.py

Only frauds are ever labelled: half of the flagged ones within hours, and the others when the
cardholder complains, after a median of 12 days and at most 45. The logs start with two months in
them, and a third passes in a minute. Early in it the champion's ROC AUC falls from 0.95 to 0.88,
and near its end the challenger starts to answer 0.5 to everything. The page stays up until Ctrl-C.
"""

import argparse
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import polars as pl

import streampr

DAY, PER_DAY, FRAUD_RATE, THRESHOLD = 86_400, 5000, 0.04, 0.25
BACKLOG_DAYS, FALL_DAY, STUCK_DAY, DAYS = 60, 66, 87, 90
FOLDER = Path("out/live_service")

parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
parser.add_argument("--seconds", type=float, default=60, help="how long the last month takes")
parser.add_argument("--port", default="0", help="by default, any free one")
arguments = parser.parse_args()
random = np.random.default_rng(0)
start = (time.time() // DAY - DAYS) * DAY


def payments(day, rows=PER_DAY):
    fraud, shared = random.random(rows) < FRAUD_RATE, random.normal(size=rows)

    def model(trained_skill, skill):
        """Probabilities that are right for as long as fraud looks as it did in training."""
        evidence = skill * fraud + 0.8 * shared + 0.6 * random.normal(size=rows)
        odds = (
            FRAUD_RATE / (1 - FRAUD_RATE) * np.exp(trained_skill * (evidence - trained_skill / 2))
        )
        return odds / (1 + odds)

    return pl.DataFrame(
        {
            "id": day * rows + np.arange(rows),
            "time": start + DAY * (day + np.sort(random.random(rows))),
            "channel": random.choice(["web", "app"], rows),
            "champion": model(2.33, 2.33 if day < FALL_DAY else 1.66),
            "challenger": model(2.1, 2.1) if day < STUCK_DAY else np.full(rows, 0.5),
            "fraud": fraud,
        }
    )


def reports(rows):
    """When each fraud becomes known."""
    frauds = rows.filter("fraud")
    reviewed = (frauds["champion"].to_numpy() >= THRESHOLD) & (random.random(frauds.height) < 0.5)
    complaint = random.lognormal(np.log(12), 0.7, frauds.height).clip(max=44.9)
    days = np.where(reviewed, random.exponential(0.15, frauds.height), complaint)
    return frauds.select("id", "fraud", pl.col("time") + DAY * days)


def log(name, events):
    with (FOLDER / name).open("ab") as file:
        events.write_ndjson(file)


def live_through(day, unreported):
    """Log one day's payments and reports. Returns the reports that are still to come."""
    rows = payments(day)
    log("payments.jsonl", rows.drop("fraud"))
    unreported = pl.concat([unreported, reports(rows)])
    has_come = pl.col("time") < start + DAY * (day + 1)
    log("frauds.jsonl", unreported.filter(has_come).sort("time"))
    return unreported.filter(~has_come)


shutil.rmtree(FOLDER, ignore_errors=True)
FOLDER.mkdir(parents=True)
holdout, models = payments(0, 50_000), ["champion", "challenger"]
streampr.evaluate(holdout, label="fraud", score=models, by="channel", save=FOLDER / "holdout.state")
unreported = reports(holdout).clear()
for day in range(BACKLOG_DAYS):
    unreported = live_through(day, unreported)

command = f"""
    monitor payments.jsonl --labels frauds.jsonl --id id --time time --label fraud
    --score champion --score challenger --by channel --every 1d
    --label-wait 45d --unlabelled negative --threshold {THRESHOLD}
    --baseline holdout.state --alert recall<0.4 --alert flag_rate>0.1
    --out watch --title Fraud --keep-reports 3 --refresh 2s --serve {arguments.port}
"""
monitor = subprocess.Popen([sys.executable, "-m", "streampr", *command.split()], cwd=FOLDER)
signal.signal(signal.SIGTERM, signal.default_int_handler)
try:
    for day in range(BACKLOG_DAYS, DAYS):
        time.sleep(arguments.seconds / (DAYS - BACKLOG_DAYS))
        unreported = live_through(day, unreported)
    print("The month is over. The page stays up until Ctrl-C.", flush=True)
    monitor.wait()
except KeyboardInterrupt:
    monitor.terminate()
print(f"The last page is {FOLDER / 'watch/index.html'}")
sys.exit(monitor.wait())
