"""The served page in Chromium, and the metrics in a real Prometheus."""

import json
import subprocess
from pathlib import Path
from urllib.error import HTTPError, URLError

import pytest
from playwright.sync_api import expect, sync_playwright

import streampr
from tests.monitor.support import COMMAND, append, free_port, get, latest, scored, until

ODD_SEGMENT = '</script><b>"x\\\ny'


@pytest.fixture
def served(spawn):
    append("log.jsonl", [{**row, "group": ODD_SEGMENT} for row in scored(1234)])
    flags = ["--by=group", "--alert=roc_auc<0.8", "--refresh=300ms", "--serve=0"]
    process = spawn(*COMMAND, "log.jsonl", "--out=out", *flags, stderr=subprocess.PIPE, text=True)
    url = process.stderr.readline().removeprefix("streampr: serving ").strip()
    assert url.startswith("http://127.0.0.1:")
    until(lambda: json.loads(get(url + "latest.json"))["results"][0]["rows"])
    return url


def test_the_page_updates_itself_in_chromium(served, program):
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=program("chromium")).new_page()
        errors = []
        page.on("pageerror", errors.append)
        page.goto(served, timeout=120_000)
        shown = page.locator("main[data-drawn]:not(.next)")
        expect(shown).to_contain_text("1,234", timeout=120_000)
        append("log.jsonl", scored(3000, 0.5, start=1234))
        expect(shown).to_contain_text("4,234", timeout=120_000)
        expect(shown).to_contain_text("firing", ignore_case=True, timeout=120_000)
        expect(shown).to_contain_text("</script><b>", timeout=120_000)
        assert errors == []


def test_prometheus_scrapes_the_figures(served, spawn, program):
    lint = [program("promtool"), "check", "metrics"]
    subprocess.run(lint, input=get(served + "metrics"), text=True, check=True)
    target, address = served.split("/")[2], f"127.0.0.1:{free_port()}"
    job = {
        "job_name": "streampr",
        "scrape_interval": "1s",
        "static_configs": [{"targets": [target]}],
    }
    Path("prometheus.yml").write_text(json.dumps({"scrape_configs": [job]}))
    flags = ["--config.file=prometheus.yml", "--storage.tsdb.path=data", "--log.level=error"]
    spawn(program("prometheus"), *flags, f"--web.listen-address={address}")

    def query(name):
        try:
            answer = json.loads(get(f"http://{address}/api/v1/query?query={name}"))
        except URLError:
            return {}
        series = answer["data"]["result"]
        return {each["metric"].get("segment", ""): float(each["value"][1]) for each in series}

    auc = latest()["results"][0]["roc_auc"]
    scraped = until(lambda: query("streampr_roc_auc"))
    assert scraped == pytest.approx({"": auc, f"group={json.dumps(ODD_SEGMENT)}": auc}, abs=1e-12)
    assert query("streampr_predictions_total") == {"": 1234}
    assert set(query("streampr_alert_firing").values()) == {0}


def test_nothing_else_is_served_and_a_stuck_monitor_is_unhealthy(no_pages, monkeypatch):
    with streampr.Monitor("out", serve=0) as monitor:
        assert get(monitor.url + "health") == "ok\n"
        for path in ("checkpoint.state", "rejected.jsonl", "reports/", "../out/alerts.jsonl"):
            with pytest.raises(HTTPError, match="404"):
                get(monitor.url + path)
        with pytest.raises(streampr.InputError, match="cannot serve"):
            streampr.Monitor("other", serve=int(monitor.url.strip("/").rpartition(":")[2]))
    monkeypatch.setattr("streampr.monitor.publishing.server.PATIENCE_SECONDS", -60)
    with streampr.Monitor("other", serve=0) as monitor, pytest.raises(HTTPError, match="503"):
        get(monitor.url + "health")
