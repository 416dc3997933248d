"""The contents of latest.json as Prometheus metrics."""

import math
from collections.abc import Iterator
from datetime import datetime
from typing import Any

from prometheus_client import Metric
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily

from streampr.evaluation.segments import segment_name
from streampr.monitor.alerting.alarm import FIRING, OK

_FIGURES = {
    "rows": "Labelled rows",
    "positives": "Positive rows",
    "labelled_share": "The share of predictions that have a label",
    "roc_auc": "ROC AUC",
    "roc_auc_low": "The lower end of the 95% interval of ROC AUC",
    "roc_auc_high": "The upper end of the 95% interval of ROC AUC",
    "average_precision": "Average precision",
    "average_precision_low": "The lower end of the 95% interval of average precision",
    "average_precision_high": "The upper end of the 95% interval of average precision",
    "break_even": "The break-even point",
}
_LEVELS = ("waiting_predictions", "waiting_labels")


def metric_families(latest: dict[str, Any]) -> Iterator[Metric]:
    for name, meaning in _FIGURES.items():
        figure = GaugeMetricFamily(
            f"streampr_{name}", f"{meaning}, in the current window.", labels=["model", "segment"]
        )
        for result in latest["results"]:
            value = math.nan if result[name] is None else result[name]
            figure.add_metric([result["model"], segment_name(result["segment"])], value)
        yield figure

    status = latest["monitor"]
    for name, count in status["counts"].items():
        family = GaugeMetricFamily if name in _LEVELS else CounterMetricFamily
        yield family(f"streampr_{name}", f"{name.replace('_', ' ').capitalize()}.", count)
    updated = datetime.fromisoformat(status["updated"]).timestamp()
    yield GaugeMetricFamily("streampr_updated_timestamp_seconds", "The last refresh.", updated)

    labels = ["rule", "model", "segment"]
    firing = GaugeMetricFamily("streampr_alert_firing", "1 while an alert fires.", labels=labels)
    undecided = GaugeMetricFamily(
        "streampr_alert_undecided", "1 while an alert has too little to go by.", labels=labels
    )
    for alert in status["alerts"]:
        values = [alert["rule"], alert["model"], segment_name(alert["segment"])]
        firing.add_metric(values, alert["state"] == FIRING)
        undecided.add_metric(values, alert["state"] not in (FIRING, OK))
    yield from (firing, undecided)
