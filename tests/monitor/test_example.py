"""The example service runs, and the monitor catches the model that decays and no other."""

import subprocess
import sys
from pathlib import Path

from tests.monitor.support import counts, read_lines

EXAMPLE = Path(__file__).parents[2] / "examples/live_service.py"


def test_only_the_decaying_model_raises_alerts():
    subprocess.run([sys.executable, EXAMPLE, "--seconds=0"], check=True, timeout=600)
    alerts = read_lines("out/live_service/watch/alerts.jsonl")
    assert {(alert["model"], alert["state"]) for alert in alerts} == {("champion", "firing")}
    assert counts("out/live_service/watch")["labelled_predictions"] > 90_000
