"""The live example catches both faults, and the shipped rules and dashboard fit /metrics."""

import json
import re
import subprocess
import sys
from pathlib import Path

import pytest
from prometheus_client import CollectorRegistry, generate_latest

from streampr.monitor.publishing.prometheus import metric_families
from tests.monitor.support import get, latest, read_lines, until

EXAMPLES = Path(__file__).parents[3] / "examples"
RULES = EXAMPLES / "monitoring/prometheus_rules.yml"


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    """The output folder of the live example, and what it serves once its month is over."""
    folder = tmp_path_factory.mktemp("example")
    command = [sys.executable, EXAMPLES / "live_service.py", "--seconds=0"]
    out = folder / "out/live_service/watch"
    with subprocess.Popen(command, cwd=folder, stderr=subprocess.PIPE, text=True) as process:
        try:
            url = process.stderr.readline().removeprefix("streampr: serving ").strip()
            assert url.startswith("http://127.0.0.1:")

            def is_over():
                status = json.loads(get(url + "latest.json"))["monitor"]
                done = status["caught_up"] and not status["stale_periods"]
                return done and status["counts"]["predictions"] == 450_000

            until(is_over)
            metrics = get(url + "metrics")
        finally:
            process.terminate()
            process.communicate()
    assert process.returncode == 0
    return out, metrics


def test_the_fall_and_the_stuck_scores_fire_before_their_labels_are_in(service):
    first = {}
    for alert in read_lines(service[0] / "alerts.jsonl"):
        first.setdefault((alert["model"], alert["rule"]), alert)
    days = sorted({point["start"] for point in latest(service[0])["timeline"]})
    assert first["champion", "roc_auc<baseline"]["estimated"]
    assert days[66] <= first["champion", "roc_auc<baseline"]["period"] <= days[69]
    assert first["challenger", "scores"]["began"] == days[87]
    assert min(alert["began"] for key, alert in first.items() if "challenger" in key) >= days[85]


def test_the_dashboard_and_the_rules_name_only_metrics_that_exist(service, program):
    subprocess.run(
        [program("promtool"), "check", "metrics"], input=service[1], text=True, check=True
    )
    dashboard = json.loads((EXAMPLES / "monitoring/grafana_dashboard.json").read_text())
    queries = [target["expr"] for panel in dashboard["panels"] for target in panel["targets"]]
    named = set(re.findall(r"streampr_\w+", " ".join(queries) + RULES.read_text()))
    assert named - set(re.findall(r"# TYPE (\w+)", service[1])) == set()
    as_rules = [{"record": f"panel{index}", "expr": query} for index, query in enumerate(queries)]
    Path("panels.yml").write_text(json.dumps({"groups": [{"name": "panels", "rules": as_rules}]}))
    subprocess.run([program("promtool"), "check", "rules", "panels.yml", RULES], check=True)


def test_metrics_have_the_lag_the_dates_and_the_reasons(service):
    published = latest(service[0])
    published["monitor"]["lag"] = {"predictions": 7}

    class Collector:
        def collect(self):
            return metric_families(published)

    registry = CollectorRegistry()
    registry.register(Collector())
    value, champion = registry.get_sample_value, {"model": "champion", "segment": ""}
    assert value("streampr_lag_messages", {"source": "predictions"}) == 7
    assert value("streampr_window_predictions", champion) == published["results"][0]["predictions"]
    rule = champion | {"rule": "roc_auc<baseline"}
    assert value("streampr_alert_state", rule | {"state": "firing"}) == 1
    began, through = (
        value(f"streampr_alert_{name}_timestamp_seconds", rule)
        for name in ("began", "evidence_through")
    )
    assert began < through < value("streampr_data_through_timestamp_seconds")
    assert b"streampr_predictions_total 450000" in generate_latest(registry)


def test_the_rules_page_for_a_firing_alert_and_for_a_monitor_that_is_gone(program):
    labels = {"rule": "scores", "model": "champion"}
    series = {"series": 'streampr_alert_firing{rule="scores", model="champion"}', "values": "0 1x9"}
    expected = {
        "ModelAlertFiring": (labels, "scores is firing for champion"),
        "ModelMonitorDown": ({"job": "streampr"}, "The model monitor does not answer"),
    }
    checks = [
        {
            "eval_time": "8m",
            "alertname": name,
            "exp_alerts": [
                {"exp_labels": own | {"severity": "page"}, "exp_annotations": {"summary": summary}}
            ],
        }
        for name, (own, summary) in expected.items()
    ]
    test = {"interval": "1m", "input_series": [series], "alert_rule_test": checks}
    Path("test.yml").write_text(json.dumps({"rule_files": [str(RULES)], "tests": [test]}))
    subprocess.run([program("promtool"), "test", "rules", "test.yml"], check=True)
