"""A receiver of webhooks on loopback."""

import json
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest


@pytest.fixture(autouse=True)
def _only_loopback(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.delenv("STREAMPR_WEBHOOK", raising=False)
    monkeypatch.delenv("STREAMPR_WEBHOOK_KEY", raising=False)


@pytest.fixture
def receiver():
    """Gives each of `answers`, a status or one with headers, and then 200. None is no answer."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            server.times.append(time.monotonic())
            server.headers.append(self.headers)
            server.calls.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            if (answer := server.answers.pop(0) if server.answers else 200) is None:
                done.wait()
                return
            status, headers = answer if isinstance(answer, tuple) else (answer, {})
            self.send_response(status)
            for header in headers.items():
                self.send_header(*header)
            self.end_headers()

    done, server = threading.Event(), ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    server.calls, server.headers, server.times, server.answers = [], [], [], []
    server.url = f"http://127.0.0.1:{server.server_port}/secret"
    threading.Thread(target=server.serve_forever, args=(0.02,)).start()
    yield server
    done.set()
    server.shutdown()
    server.server_close()
