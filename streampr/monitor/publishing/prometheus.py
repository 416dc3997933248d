"""The contents of latest.json as Prometheus metrics."""

import math
from collections.abc import Iterator
from datetime import datetime
from typing import Any

from prometheus_client import Metric
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily

from streampr.evaluation.segments import segment_name
from streampr.figures.catalogue import figures_in
from streampr.monitor.alerting.alerts import FIRING, OK, key_of

_ENDS = {"_low": "lower", "_high": "upper"}
_TIMES = {
    "updated": "The last refresh.",
    "data_through": "The time of the newest predictions.",
    "window_start": "The start of the current window.",
    "window_end": "The end of the current window.",
}
_ALERT_TIMES = {
    "evidence_through": "The time of an alert's newest evidence.",
    "began": "When the trouble behind a firing alert began.",
}


def metric_families(latest: dict[str, Any]) -> Iterator[Metric]:
    status = latest["monitor"]
    yield from _figures(latest["results"], taken=set(status["counts"]))
    yield from _intake(status)
    yield from _alerts(status["alerts"])


def _figures(results: list[dict[str, Any]], taken: set[str]) -> Iterator[Metric]:
    """A gauge for each figure of the window. One that shares a counter's name gets a prefix."""
    subjects = [[result["model"], segment_name(result["segment"])] for result in results]

    def gauge(name: str, meaning: str, values: list[Any]) -> Metric:
        family = GaugeMetricFamily(f"streampr_{name}", meaning, labels=["model", "segment"])
        for subject, value in zip(subjects, values, strict=True):
            family.add_metric(subject, math.nan if value is None else float(value))
        return family

    for figure in figures_in(results[0] if results else ()):
        for column in (column for column in figure.columns if column in results[0]):
            meaning = f"{figure.meaning}, in the current window."
            if end := _ENDS.get(column.removeprefix(figure.name)):
                meaning = f"{figure.heading}: the {end} end of the 95% interval."
            name = f"window_{column}" if column in taken else column
            yield gauge(name, meaning, [result[column] for result in results])
    yield gauge(
        "withheld",
        "1 while the window's measured figures are withheld, as labels are unevenly in.",
        [bool(result.get("withheld")) for result in results],
    )


def _intake(status: dict[str, Any]) -> Iterator[Metric]:
    for name, count in status["counts"].items():
        is_level = name.startswith(("waiting_", "unmatched_"))
        family = GaugeMetricFamily if is_level else CounterMetricFamily
        yield family(f"streampr_{name}", f"{name.replace('_', ' ').capitalize()}.", count)
    for name, meaning in _TIMES.items():
        if (seconds := _seconds(status.get(name))) is not None:
            yield GaugeMetricFamily(f"streampr_{name}_timestamp_seconds", meaning, seconds)
    yield GaugeMetricFamily("streampr_caught_up", "0 while reading a backlog.", status["caught_up"])
    lag = GaugeMetricFamily(
        "streampr_lag_messages", "The Kafka messages that are still to be read.", labels=["source"]
    )
    for source, messages in status.get("lag", {}).items():
        lag.add_metric([source], messages)
    yield lag


def _alerts(alerts: list[dict[str, Any]]) -> Iterator[Metric]:
    def family(name: str, meaning: str, *more: str) -> GaugeMetricFamily:
        labels = ["rule", "model", "segment", *more]
        return GaugeMetricFamily(f"streampr_alert_{name}", meaning, labels=labels)

    firing = family("firing", "1 while an alert fires.")
    undecided = family("undecided", "1 while an alert has too little to go by.")
    state = family("state", "1 for an alert's state: ok, firing, or why it is undecided.", "state")
    times = {name: family(f"{name}_timestamp_seconds", text) for name, text in _ALERT_TIMES.items()}
    for alert in alerts:
        key = key_of(alert)
        firing.add_metric(key, alert["state"] == FIRING)
        undecided.add_metric(key, alert["state"] not in (FIRING, OK))
        state.add_metric([*key, alert["state"]], 1)
        for name, gauge in times.items():
            if (seconds := _seconds(alert.get(name))) is not None:
                gauge.add_metric(key, seconds)
    yield from (firing, undecided, state, *times.values())


def _seconds(position: str | int | None) -> float | None:
    """Since 1970. The number of a row is no time."""
    return datetime.fromisoformat(position).timestamp() if isinstance(position, str) else None
