"""Event streams, the rules of the join as a plain loop, and ways to run the monitor."""

import json
import socket
import sys
import threading
import time
from collections import Counter
from contextlib import closing
from pathlib import Path
from statistics import NormalDist
from urllib.request import ProxyHandler, build_opener

import numpy as np
import pytest
from sklearn.metrics import average_precision_score, roc_auc_score

import streampr
from streampr.monitor.command import LogMonitor
from streampr.monitor.options import FollowOptions

COMMAND = [str(Path(sys.executable).with_name("streampr")), "monitor"]
START = 1_699_999_200  # a whole hour
JOINED = {"id": "id", "time": "time"}


def scored(count, auc=0.9, *, start=0, step=1.0, rate=0.2, seed=0):
    """Predictions with their labels, whose scores have this AUC."""
    random = np.random.default_rng([seed, start])
    labels = random.random(count) < rate
    scores = random.normal(size=count) + labels * 2**0.5 * NormalDist().inv_cdf(auc)
    return [
        {"id": f"r{start + i}", "time": START + (start + i) * step, "score": score, "label": int(y)}
        for i, (score, y) in enumerate(zip(scores.tolist(), labels, strict=True))
    ]


def only(records, *keys):
    return [{key: record[key] for key in keys} for record in records]


def untidy_streams(seed, count, wait):
    """Labels that are early, late, too late, absent, repeated or corrected; ids used again."""
    random = np.random.default_rng(seed)
    predictions, labels = [], []
    for index, row in enumerate(scored(count, seed=seed)):
        lag = int(random.choice([0, 3, 2 * wait], p=[0.8, 0.19, 0.01]))
        reused = random.random() < 0.05
        name = f"r{max(index - int(random.integers(3 * wait)), 0)}" if reused else row["id"]
        predictions.append({"id": name, "time": row["time"] - lag, "score": round(row["score"], 2)})
        predictions[-1]["group"] = "ab"[index % 2]
        for _ in range(random.choice(4, p=[0.1, 0.7, 0.15, 0.05])):
            delay = int(random.integers(-wait // 4, wait * 1.2))
            label = row["label"] ^ (random.random() < 0.05)
            labels.append({"id": name, "time": row["time"] + delay, "label": int(label)})
    # Of an id's labels with one time the last stands, so those must agree if their order is free.
    values = {(label["id"], label["time"]): label["label"] for label in labels}
    labels = [label | {"label": values[label["id"], label["time"]]} for label in labels]
    return predictions, sorted(labels, key=lambda label: label["time"])


def joined_by_hand(predictions, labels, wait):
    """The documented rules as plain loops. Returns the rows, each with its label, and counts."""
    rows, of_id, counts = [], {}, Counter()
    for event in sorted(predictions, key=lambda row: (row["time"], row["score"], row.get("group"))):
        earlier = of_id.setdefault(event["id"], [])
        if earlier and event["time"] <= earlier[-1]["time"] + wait:
            counts["duplicate_predictions"] += 1
        else:
            rows.append({**event, "label": None})
            earlier.append(rows[-1])
    for event in sorted(labels, key=lambda label: label["time"]):
        if not (candidates := of_id.get(event["id"])):
            counts["waiting_labels"] += 1
            continue
        row = [candidates[0], *(row for row in candidates if row["time"] <= event["time"])][-1]
        if row["label"] is not None:
            counts["repeated_labels" if row["label"] == event["label"] else "corrected_labels"] += 1
        row["label"] = event["label"]
    counts["predictions"] = len(rows)
    counts["labelled_predictions"] = len(with_labels(rows))
    return rows, counts


def with_labels(rows):
    return [row for row in rows if row["label"] is not None]


def assert_equals_eval(found, source, *, final_only=False, only=None, **options):
    """Compare each figure of each period and segment that has rows. Returns their number."""

    def by_place(timeline):
        return {
            (point["model"], str(point.pop("segment")), point["start"]): point
            for point in map(dict, timeline)
            if point.get("predictions", point["rows"])
        }

    ours = by_place(found["timeline"])
    theirs = by_place(streampr.evaluate(source, **options).to_dict()["timeline"])
    if final_only:
        ours = {place: point for place, point in ours.items() if not point["provisional"]}
    else:
        assert ours.keys() == theirs.keys()
    for place, point in ours.items():
        names = ["rows"] if point["withheld"] else only or theirs[place]
        expected = {name: theirs[place][name] for name in names}
        assert {name: point[name] for name in expected} == pytest.approx(expected), place
    return len(ours)


def assert_figures(result, rows):
    labels, scores = [row["label"] for row in rows], [row["score"] for row in rows]
    assert (result["rows"], result["positives"]) == (len(rows), sum(labels))
    if len(set(labels)) == 2:
        assert result["roc_auc"] == pytest.approx(roc_auc_score(labels, scores), abs=1e-12)
        expected = average_precision_score(labels, scores)
        assert result["average_precision"] == pytest.approx(expected, abs=1e-12)


def lines(records):
    return "".join(json.dumps(record) + "\n" for record in records)


def append(path, content):
    with Path(path).open("a") as file:
        file.write(content if isinstance(content, str) else lines(content))


def read_lines(path):
    return [json.loads(line) for line in Path(path).read_text().splitlines()]


def session(source, out="out", **options):
    return closing(LogMonitor(str(source), FollowOptions(out=str(out), **options)))


def once(source, out="out", **options):
    """Run as `--once` does, and return latest.json."""
    with session(source, out, once=True, **options) as running:
        running.run(threading.Event())
        running.finish()
    return latest(out)


def latest(out="out"):
    path = Path(out, "latest.json")
    return json.loads(path.read_text()) if path.exists() else None


def counts(out="out"):
    return Counter((latest(out) or {"monitor": {"counts": {}}})["monitor"]["counts"])


def outcome(out):
    """Everything that must not depend on how the input came, or on the time of day."""
    text = Path(out, "latest.json").read_text()
    published = json.loads(text, parse_float=lambda number: round(float(number), 11))
    alerts = only(read_lines(Path(out, "alerts.jsonl")), "rule", "segment", "state")
    return {
        "results": published["results"],
        "timeline": published["timeline"],
        "counts": published["monitor"]["counts"],
        "alerts": sorted(alerts, key=lambda alert: (alert["rule"], str(alert["segment"]))),
        "rejected": sorted(line["text"] for line in read_lines(Path(out, "rejected.jsonl"))),
        "reports": sorted(path.name for path in Path(out).glob("reports/*")),
    }


def until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.02)
    return result


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def get(url):
    with build_opener(ProxyHandler({})).open(url, timeout=60) as response:
        return response.read().decode()
