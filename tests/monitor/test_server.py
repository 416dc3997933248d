"""What the server answers, and its metrics in a real Prometheus."""

import json
import re
import subprocess
from contextlib import closing
from pathlib import Path
from urllib.error import HTTPError, URLError

import pytest

import streampr
from streampr.monitor.publishing.server import Server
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


def test_only_the_pages_links_are_served_from_the_folder():
    with streampr.Monitor("out", serve=0, every=10) as monitor:
        for row in range(30):
            monitor.update(row % 2, row)
        monitor.refresh()
        Path("out/reports/notes.html").write_text("private")
        history, report, *_ = re.findall(r'<li><a href="([^"#]+)"', get(monitor.url))
        assert get(monitor.url + history).startswith("model,segment,")
        assert "<h1>" in get(monitor.url + report)
        others = ["checkpoint.state", "alerts.jsonl", "reports/", "reports/notes.html"]
        for path in (*others, "../out/history.csv", "reports/../history.csv"):
            with pytest.raises(HTTPError, match="404"):
                get(monitor.url + path)
        with pytest.raises(streampr.InputError, match="cannot serve"):
            streampr.Monitor("other", serve=int(monitor.url.strip("/").rpartition(":")[2]))


def test_a_pruned_or_linked_file_is_not_found_and_a_stuck_monitor_is_unhealthy():
    Path("private.txt").write_text("private")
    Path("linked.html").symlink_to("private.txt")
    with closing(Server("127.0.0.1", 0, 10)) as server:
        files = {name: Path(name).absolute() for name in ("linked.html", "pruned.html")}
        server.show("", "{}", files)
        for name in files:
            with pytest.raises(HTTPError, match="404"):
                get(server.url + name)
        assert get(server.url + "health") == "ok\n"
        server.patience = 0
        with pytest.raises(HTTPError, match="503"):
            get(server.url + "health")
