"""Alerts reach each kind of receiver, in order and in its own format."""

import json
import time
from contextlib import closing
from email.utils import formatdate
from pathlib import Path
from urllib.error import URLError

import jsonschema
import pytest

from streampr import InputError
from streampr.monitor.alerting.alerts import FIRING, OK, Alert, AlertLog
from streampr.monitor.alerting.options import AlertOptions
from streampr.monitor.alerting.webhook import Pacing, Receiver, Webhook
from streampr.monitor.clock import wall_clock
from tests.monitor.support import free_port, get, until

QUICK = Pacing(first_pause=0.01, reminder=0.0)
ODD = {"shop": '<!channel> "x"\n' + "é" * 2000}
TEXT = {"type": "string", "minLength": 1}
# The fields of POST /enqueue in PagerDuty's OpenAPI description of its Events API, version 2.
PAGERDUTY_EVENT = {
    "type": "object",
    "required": ["routing_key", "event_action", "dedup_key", "payload"],
    "additionalProperties": False,
    "properties": {
        "routing_key": TEXT,
        "event_action": {"enum": ["trigger", "acknowledge", "resolve"]},
        "dedup_key": TEXT,
        "payload": {
            "type": "object",
            "required": ["summary", "severity", "source"],
            "additionalProperties": False,
            "properties": {
                **dict.fromkeys(("summary", "source", "component", "group", "class"), TEXT),
                "timestamp": {"type": "string", "pattern": r"^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ$"},
                "severity": {"enum": ["critical", "warning", "error", "info"]},
                "custom_details": {"type": "object"},
            },
        },
    },
}


def announced(*states, log=None, segment=ODD):
    log = log or AlertLog()
    for state in states:
        log.post(Alert("roc_auc<0.8", state, "0.5", "model", segment), wall_clock())
    return log.take_announcements()


def deliver(receiver, records, pacing=QUICK):
    with closing(Webhook(receiver, pacing)) as webhook:
        webhook.send(records)
        webhook.drain()
        return webhook.undelivered()


def test_each_alert_is_posted_in_order_until_it_is_taken_or_refused(receiver, caplog):
    receiver.answers += [500, 429, 200, 400, (302, {"Location": receiver.url})]
    first, second, third = records = announced(FIRING, OK, FIRING)
    assert deliver(Receiver(receiver.url), records) == []
    assert receiver.calls == [first, first, first, second, third]
    assert "answered 400" in caplog.text
    assert "answered 302" in caplog.text
    assert "secret" not in caplog.text


@pytest.mark.parametrize("as_date", [False, True])
def test_a_receiver_gets_the_pause_that_it_asks_for_even_at_exit(receiver, as_date):
    wait = formatdate(time.time() + 2, usegmt=True) if as_date else "1"
    receiver.answers += [(429, {"Retry-After": wait})]
    assert deliver(Receiver(receiver.url), announced(FIRING)) == []
    assert receiver.times[1] - receiver.times[0] > 0.5


def test_a_long_or_senseless_pause_loses_no_alert(receiver):
    receiver.answers += [(503, {"Retry-After": "soon"}), (503, {"Retry-After": "9" * 400})]
    records = announced(FIRING)
    assert deliver(Receiver(receiver.url), records) == records
    assert len(receiver.calls) == 2


def test_a_key_is_a_bearer_token_and_a_segment_stays_text(receiver):
    deliver(Receiver(receiver.url, key="token"), announced(FIRING))
    assert receiver.headers[0]["Authorization"] == "Bearer token"
    assert receiver.calls[0]["segment"] == ODD
    assert "<!" not in receiver.calls[0]["text"]


def test_pagerduty_events_fit_its_schema_and_resolve_only_what_they_triggered(receiver):
    records = announced(FIRING, OK) + announced(FIRING, segment={})
    for monitor in ("one", "another"):
        deliver(Receiver(receiver.url, "pagerduty", "routing", monitor), records)
    for event in receiver.calls:
        jsonschema.validate(event, PAGERDUTY_EVENT)
    assert [event["event_action"] for event in receiver.calls[:2]] == ["trigger", "resolve"]
    keys = [event["dedup_key"] for event in receiver.calls]
    assert keys[0] == keys[1]
    assert len(set(keys)) == 4
    assert "Authorization" not in receiver.headers[0]


def test_alertmanager_fires_is_reminded_after_its_restart_and_resolves(receiver, spawn, program):
    route = {"receiver": "on-call", "group_wait": "0s", "group_interval": "1s"}
    on_call = {"name": "on-call", "webhook_configs": [{"url": receiver.url}]}
    Path("config.yml").write_text(json.dumps({"route": route, "receivers": [on_call]}))
    address = f"127.0.0.1:{free_port()}"
    url = f"http://{address}/api/v2/alerts"
    command = [program("prometheus-alertmanager"), "--config.file=config.yml", "--log.level=error"]
    command += [f"--web.listen-address={address}", "--cluster.listen-address="]

    def active():
        try:
            return json.loads(get(url))
        except (URLError, ConnectionError):
            return None

    log, pacing = AlertLog(), Pacing(first_pause=0.05, longest_pause=0.1, reminder=0.0)
    first = spawn(*command, "--storage.path=first")
    with closing(Webhook(Receiver(url, "alertmanager", monitor="m"), pacing)) as webhook:
        webhook.send(announced(FIRING, log=log, segment={"shop": 'é "x"'}))
        [alert] = until(active)
        names = {"rule": "roc_auc<0.8", "model": "model", "segment": 'shop="é \\"x\\""'}
        assert alert["labels"] == {"alertname": "streampr", "monitor": "m", **names}
        first.kill()
        first.wait()
        spawn(*command, "--storage.path=second")
        until(lambda: active() == [])
        receiver.calls.clear()
        webhook.keep_firing(log.current.values())
        until(lambda: active() and receiver.calls)
        webhook.send(announced(OK, log=log, segment={"shop": 'é "x"'}))
        until(lambda: receiver.calls[-1]["status"] == "resolved")
    assert active() == []


@pytest.mark.parametrize(
    ("options", "environment", "message"),
    [
        ({"webhook_format": "teams"}, {}, "must be json, pagerduty or alertmanager"),
        ({"webhook_format": "alertmanager"}, {}, "needs --webhook"),
        ({}, {"": "ftp://127.0.0.1/secret"}, "STREAMPR_WEBHOOK must be an http"),
        ({"webhook_format": "pagerduty"}, {"": "http://127.0.0.1/secret"}, "STREAMPR_WEBHOOK_KEY"),
        ({"webhook": "http://127.0.0.1/"}, {"_KEY": "secret\nHost: x"}, "one line of ASCII"),
    ],
)
def test_a_webhook_that_cannot_work_is_refused(options, environment, message, monkeypatch):
    for name, value in environment.items():
        monkeypatch.setenv(f"STREAMPR_WEBHOOK{name}", value)
    with pytest.raises(InputError, match=message) as error:
        AlertOptions(**options).check_alerts()
    assert "secret" not in str(error.value)
