"""Rules on figures fire on clear evidence, once for each change, and are ok only on recent rows."""

import json
import subprocess
import time

import polars as pl
import pytest

from streampr import InputError
from streampr.figures.catalogue import FIGURES
from tests.monitor.alerting.support import (
    DAY,
    JOINED,
    MIDNIGHT,
    alerts,
    changes,
    once,
    saved_baseline,
    states,
    traffic,
    write,
    write_joined,
)
from tests.monitor.support import COMMAND, read_lines, session, until

pytestmark = pytest.mark.usefixtures("no_pages")

HOURLY = {"time": "time", "every": "1h"}
LIMIT = "roc_auc<0.8"


def in_groups(rows, names):
    return rows.with_columns(group=pl.Series(list(names))[rows["id"].to_numpy() % len(names)])


def test_a_limit_fires_and_resolves_once_and_not_on_noise():
    write(traffic(0.9, 0.795, 0.8, 0.6, 0.6, 0.9, 0.9))
    for _ in range(2):
        found = once("log.jsonl", every=1000, alert=LIMIT)
    assert changes("state", "period") == [("firing", 3000), ("resolved", 5000)]
    assert states(found) == {LIMIT: "ok"}
    [past] = found["monitor"]["past_alerts"]
    assert (past["began"], past["ended"]) == (3000, 5000)


def test_without_periods_the_window_is_checked():
    for first, auc, state in [(0, 0.6, "firing"), (1, 0.9, "ok")]:
        write(traffic(auc, first=first))
        assert states(once("log.jsonl", window=1000, alert="auc<0.8")) == {LIMIT: state}
    assert changes("state") == [("firing",), ("resolved",)]


@pytest.mark.parametrize("rate", [0.1, 0.02])
def test_thin_traffic_in_a_long_window_fires_within_a_day(rate):
    write_joined(traffic(*[0.9] * 20, 0.55, rows=2000, length=DAY, rate=rate), delay=600.0)
    alert = alerts(once("log.jsonl", alert=LIMIT, label_wait="1d", **JOINED))[LIMIT]
    assert changes("rule", "state") == [(LIMIT, "firing")]
    assert "2023-12-03T12" < alert["began"] < alert["evidence_through"] <= "2023-12-05T00:00:00Z"


def test_a_daily_job_checks_yesterday_and_exits_with_1_while_it_fires():
    command = [*COMMAND, "log.jsonl", "--time=time", "--every=1d", "--out=out", "--once"]
    write(traffic(0.9, 0.5, length=DAY))
    job = subprocess.run([*command, f"--alert={LIMIT}", "--fail-on-alert"], check=False)
    assert job.returncode == 1
    assert changes("state", "began", "evidence_through") == [
        ("firing", "2023-11-15T00:00:00Z", "2023-11-16T00:00:00Z")
    ]


def test_a_rollout_that_keeps_the_auc_and_ruins_the_threshold_fires():
    rows = traffic(0.9, 0.9, rows=5000, rate=0.02)
    write(rows.with_columns(pl.col("score") + 1.5 * (pl.col("id") >= 5000)))
    rules = ["precision<0.15", "flag_rate>0.1", "recall>baseline", LIMIT]
    baseline = saved_baseline(traffic(0.9, rows=20_000, rate=0.02, seed=1))
    found = once("log.jsonl", threshold=1.7, alert=rules, baseline=baseline, **HOURLY)
    assert {rule for rule, state in states(found).items() if state != "ok"} == set(rules[:3])
    assert set(changes("period")) == {("2023-11-14T01:00:00Z",)}


def test_every_figure_can_be_held_to_its_baseline_and_none_fires_without_cause():
    def chances(rows):
        return rows.with_columns(score=1 / (1 + (3 - 1.8 * pl.col("score")).exp()))

    names = [
        name
        for name, figure in FIGURES.items()
        if figure.needs <= {"labels", "probabilities", "threshold", "baseline"}
    ]
    rules = [f"{name}{sign}baseline" for name in names for sign in "<>"]
    write(chances(traffic(*[0.9] * 4, rows=2000)))
    baseline = saved_baseline(chances(traffic(*[0.9] * 6, rows=2000, seed=1)), **HOURLY)
    found = once("log.jsonl", threshold=0.5, alert=rules, baseline=baseline, **HOURLY)
    assert states(found) == dict.fromkeys(rules, "ok")


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        ("precision<0.2", "needs --threshold"),
        ("roc_auc<baseline", "needs --baseline"),
        ("roc_auc<80", "between 0 and 1"),
        ("roc_auc_low<0.8", "write roc_auc"),
    ],
)
def test_a_rule_that_cannot_be_checked_is_refused(rule, message):
    write(traffic(0.9, rows=10))
    with pytest.raises(InputError, match=message):
        once("log.jsonl", alert=rule)


def test_a_baseline_ignores_improvements_and_another_positive_rate():
    write(traffic(0.97, 0.99, rows=4000))
    write(traffic(0.9, 0.9, rows=4000, first=2, rate=0.03))
    found = once("log.jsonl", every=4000, baseline=saved_baseline())
    assert found["timeline"][3]["average_precision"] < 0.5  # against 0.7 in the baseline
    assert changes("state") == []
    assert 0 < alerts(found)["roc_auc<baseline"]["detectable_fall"] < 0.15


def test_a_change_is_the_baseline_with_a_margin():
    write(traffic(0.85, 0.85, 0.7, rows=4000))
    once("log.jsonl", baseline=saved_baseline(), alert="roc_auc_change<-0.1", **HOURLY)
    assert dict(changes("rule", "period"))["roc_auc_change<-0.1"] == "2023-11-14T02:00:00Z"


def test_a_bad_new_segment_fires_and_does_not_resolve_by_going_quiet():
    baseline = saved_baseline(in_groups(traffic(0.9, rows=10_000, seed=5), "ab"), by="group")
    options = {"by": "group", "baseline": baseline, **HOURLY}
    write(in_groups(traffic(0.9), "ab"))
    write(in_groups(traffic(0.51, rows=400, seed=1), "c"))
    write(in_groups(traffic(*[0.9] * 12, first=1), "a"))
    found = once("log.jsonl", **options)
    assert {segment.get("group") for [segment] in changes("segment")} - {None} == {"c"}
    alert = alerts(found, {"group": "c"})["roc_auc<baseline"]
    assert (alert["state"], alert["evidence_through"]) == ("firing", "2023-11-14T01:00:00Z")
    assert set(states(found, {"group": "b"}).values()) == {"no recent rows"}
    assert set(states(found, {"group": "a"}).values()) == {"ok"}


def test_a_firing_alert_is_not_resolved_by_losing_its_evidence():
    rows = traffic(0.9, 0.9, 0.5)
    options = {"alert": LIMIT, "every": "1h", "label_wait": "1d", **JOINED}
    write_joined(rows, until=rows["time"].max() + 60)
    once("log.jsonl", **options)
    # Unlabelled rows with high scores join the bad period, which is then withheld.
    write(rows[2000:].select("time", pl.col("id") + 5000, pl.col("score") + 5))
    found = once("log.jsonl", **options)
    assert found["timeline"][2]["withheld"]
    assert changes("state") == [("firing",)]


def test_a_value_well_past_its_limit_on_few_rows_is_not_ok():
    write(traffic(0.69, rows=300))
    assert states(once("log.jsonl", every=300, alert=LIMIT)) == {LIMIT: "not clear yet"}


def test_without_times_or_periods_a_fall_fires_long_before_it_fills_the_window():
    write(traffic(*[0.9] * 30))
    assert states(once("log.jsonl", alert=LIMIT)) == {LIMIT: "ok"}
    write(traffic(0.5, 0.5, first=30))
    alert = alerts(once("log.jsonl", alert=LIMIT))[LIMIT]
    assert (alert["state"], alert["began"], alert["evidence_through"]) == ("firing", 30_000, 32_000)
    assert len(once("log.jsonl")["timeline"]) == 32


def test_a_monitor_that_began_without_rules_checks_one_that_is_added():
    write(traffic(0.5, 0.5))
    once("log.jsonl")
    assert states(once("log.jsonl", alert=LIMIT)) == {LIMIT: "firing"}


@pytest.mark.parametrize(
    ("days", "auc", "state"), [(2, 0.9, "ok"), (30, 0.9, "old data"), (30, 0.5, "firing")]
)
def test_an_old_export_is_not_ok(days, auc, state):
    write(traffic(auc).with_columns(pl.col("time") + (time.time() - days * DAY - MIDNIGHT)))
    assert states(once("log.jsonl", alert=LIMIT, silence=None, **HOURLY)) == {LIMIT: state}


def test_a_bad_day_fires_though_its_labels_come_after_the_next_days():
    rows = traffic(0.9, 0.9, 0.5, 0.9, length=DAY)
    options = {"alert": LIMIT, "every": "1d", "label_wait": "7d", **JOINED}
    labels = rows.select("id", "label", "time")
    write(rows.drop("label"))
    for part in (pl.concat([labels[:2000], labels[3000:]]), labels[2000:3000], labels[:0]):
        write(part, "labels.jsonl")
        once("log.jsonl", **options)
    day = "2023-11-16T00:00:00Z"
    assert changes("state", "began") == [("firing", day), ("resolved", day)]


def test_too_few_positives_is_neither_good_nor_bad():
    write(traffic(0.1, 0.1, rows=100, rate=0.05))
    assert states(once("log.jsonl", every=100, alert=LIMIT)) == {LIMIT: "too few positives"}
    assert changes("state") == []


def test_a_removed_rule_resolves_and_an_added_one_ignores_what_is_over():
    write(traffic(0.5, *[0.9] * 10))
    once("log.jsonl", alert="auc<0.99", **HOURLY)
    found = once("log.jsonl", alert=LIMIT, **HOURLY)
    assert changes("rule", "state") == [("roc_auc<0.99", "firing"), ("roc_auc<0.99", "resolved")]
    assert states(found) == {LIMIT: "ok"}


def test_a_hanging_webhook_blocks_nothing_and_is_tried_again_after_a_restart(receiver, monkeypatch):
    monkeypatch.setenv("STREAMPR_WEBHOOK", receiver.url)
    receiver.answers += [None]
    write(traffic(0.5))
    with session("log.jsonl", every=1000, alert=LIMIT) as running:
        while running.step():
            pass
        running.publish(complete=True)
        until(lambda: receiver.calls)
    for _ in range(2):
        found = once("log.jsonl", every=1000, alert=LIMIT)
    assert receiver.calls == 2 * read_lines("out/alerts.jsonl")
    assert "secret" not in json.dumps(found)


def test_a_webhook_that_is_added_later_is_told_once_what_already_fires(receiver):
    write(traffic(0.5))
    for webhook in (None, receiver.url, receiver.url):
        once("log.jsonl", every=1000, alert=LIMIT, webhook=webhook)
    assert [(call["rule"], call["state"]) for call in receiver.calls] == [(LIMIT, "firing")]
    assert changes("state") == [("firing",)]


def test_a_rule_that_fires_on_a_good_figure_says_so():
    write(traffic(0.9))
    found = alerts(once("log.jsonl", every=1000, alert=["roc_auc>0.8", "roc_auc<0.99"]))
    assert "wrong way round" in found["roc_auc>0.8"]["detail"]
    assert "wrong way round" not in found["roc_auc<0.99"]["detail"]
