"""Alerts fire on clear evidence only, once for each change, and reach the webhook."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import polars as pl
import pytest

import streampr
from tests.monitor.support import (
    JOINED,
    append,
    counts,
    once,
    only,
    read_lines,
    scored,
    session,
    until,
)

pytestmark = pytest.mark.usefixtures("no_pages")


def periods(*aucs, rows=1000, **options):
    return [
        row for i, auc in enumerate(aucs) for row in scored(rows, auc, start=i * rows, **options)
    ]


def changes(*keys):
    return [tuple(line[key] for key in keys) for line in read_lines("out/alerts.jsonl")]


def states(found):
    return {alert["rule"]: alert["state"] for alert in found["monitor"]["alerts"]}


@pytest.fixture
def baseline():
    streampr.evaluate(pl.DataFrame(scored(10_000, seed=5)), save="baseline.state")
    return "baseline.state"


def test_a_limit_fires_and_resolves_once_and_not_on_noise():
    append("log.jsonl", periods(0.9, 0.795, 0.8, 0.6, 0.6, 0.9, 0.9))
    for _ in range(2):
        found = once("log.jsonl", every=1000, alert="roc_auc<0.8")
    assert changes("state", "period") == [("firing", 3000), ("resolved", 5000)]
    assert states(found) == {"roc_auc<0.8": "ok"}


def test_without_periods_the_window_is_checked():
    for start, auc, state in [(0, 0.6, "firing"), (1000, 0.9, "ok")]:
        append("log.jsonl", scored(1000, auc, start=start))
        assert states(once("log.jsonl", window=1000, alert="auc<0.8")) == {"roc_auc<0.8": state}
    assert changes("state") == [("firing",), ("resolved",)]


def test_a_baseline_ignores_improvements_and_another_positive_rate(baseline):
    append("log.jsonl", periods(0.97, 0.99, rows=4000) + scored(8000, start=8000, rate=0.03))
    found = once("log.jsonl", every=4000, baseline=baseline)
    assert found["timeline"][-1]["average_precision"] < 0.5  # against 0.7 in the baseline
    assert changes("state") == []
    assert all(0 < alert["detectable_fall"] < 0.15 for alert in found["monitor"]["alerts"])


def test_a_fall_in_one_segment_names_that_segment():
    def grouped(rows):
        return [{**row, "group": "abcd"[index % 4]} for index, row in enumerate(rows)]

    streampr.evaluate(pl.DataFrame(grouped(scored(10_000))), by="group", save="baseline.state")
    rows = grouped(scored(2000, seed=1))
    for row in rows[::4]:
        row["score"] -= 1.2 * row["label"]
    append("log.jsonl", rows)
    once("log.jsonl", every=2000, by="group", baseline="baseline.state")
    assert {segment["group"] for [segment] in changes("segment") if segment} == {"a"}


def test_a_limit_on_ap_waits_for_the_labels_of_the_other_class(baseline):
    rows = scored(5001, step=0.72)
    first = [row for index, row in enumerate(rows) if not row["label"] or index % 10 == 0]
    options = {"labels": "labels.jsonl", "every": "1h", "baseline": baseline, **JOINED}
    append("log.jsonl", only(rows, "id", "time", "score"))
    append("labels.jsonl", only(first, "id", "label"))
    found = once("log.jsonl", alert="ap<0.6", **options)
    assert found["timeline"][0]["average_precision"] < 0.45
    assert states(found)["average_precision<0.6"] == "too few labels"
    assert states(found)["average_precision<baseline"] == "ok"
    append("labels.jsonl", only(rows, "id", "label"))
    assert set(states(once("log.jsonl", alert="ap<0.6", **options)).values()) == {"ok"}
    assert changes("state") == []


def test_too_few_positives_is_neither_good_nor_bad():
    append("log.jsonl", periods(0.1, 0.1, rows=100, rate=0.05))
    assert states(once("log.jsonl", every=100, alert="auc<0.8")) == {
        "roc_auc<0.8": "too few positives"
    }
    assert changes("state") == []


def test_a_silent_source_fires_across_runs_and_resolves_when_it_speaks():
    append("log.jsonl", scored(10))
    once("log.jsonl")
    assert states(once("log.jsonl", silence="1ms")) == {"silence of predictions": "firing"}
    append("log.jsonl", scored(10))
    once("log.jsonl")
    assert changes("state") == [("firing",), ("resolved",)]


def test_removing_a_rule_resolves_its_alert():
    append("log.jsonl", scored(1000, 0.5))
    once("log.jsonl", alert="auc<0.8")
    once("log.jsonl")
    assert changes("state") == [("firing",), ("resolved",)]


@pytest.fixture
def receiver(monkeypatch):
    """Answers with each of `answers` and then with 200. None keeps the caller waiting."""
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr("streampr.monitor.alerting.webhook.FIRST_PAUSE_SECONDS", 0.01)

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            server.calls.append(body)
            if (answer := server.answers.pop(0) if server.answers else 200) is None:
                done.wait()
            else:
                self.send_response(answer)
                self.end_headers()

    done, server = threading.Event(), ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    server.calls, server.answers = [], []
    server.url = f"http://127.0.0.1:{server.server_port}/secret"
    threading.Thread(target=server.serve_forever, args=(0.02,)).start()
    yield server
    done.set()
    server.shutdown()
    server.server_close()


def test_the_webhook_gets_each_line_in_order_despite_errors(receiver, caplog):
    receiver.answers += [500, 429, 200, 400]
    append("log.jsonl", periods(0.5, 0.9, 0.5))
    with session("log.jsonl", every=1000, alert="auc<0.8", webhook=receiver.url) as running:
        running.step()
        running.publish()
        until(lambda: len(receiver.calls) == 5)
    first, second, third = read_lines("out/alerts.jsonl")
    assert receiver.calls == [first, first, first, second, third]
    assert "answered 400" in caplog.text
    assert "secret" not in caplog.text


def test_a_hanging_webhook_blocks_nothing_and_is_tried_again_after_a_restart(receiver, monkeypatch):
    monkeypatch.setattr("streampr.monitor.alerting.webhook.TIMEOUT_SECONDS", 600)
    receiver.answers += [None]
    options = {"every": 1000, "alert": "auc<0.8", "webhook": receiver.url}
    with session("log.jsonl", **options) as running:
        for _ in range(2):
            append("log.jsonl", periods(0.5))
            while running.step():
                pass
            running.publish()
            until(lambda: receiver.calls)
    assert counts()["predictions"] == 2000
    once("log.jsonl", **options)
    once("log.jsonl", **options)
    assert receiver.calls == 2 * read_lines("out/alerts.jsonl")
