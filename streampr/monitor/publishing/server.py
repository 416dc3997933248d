"""Serve the page, the JSON, Prometheus metrics and a health check, from memory and nothing else."""

import json
import threading
import time
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from wsgiref.types import StartResponse, WSGIEnvironment

from prometheus_client import CollectorRegistry, Metric, make_wsgi_app
from waitress import wasyncore
from waitress.server import create_server

from streampr.common.errors import InputError
from streampr.monitor.publishing.exposition import metric_families

# The monitor counts as stuck when it has published nothing for three refreshes and this long.
PATIENCE_SECONDS = 120


@dataclass(frozen=True)
class _Published:
    page: bytes
    latest: bytes
    files: Mapping[str, Path]
    at: float


class Server:
    """A web server on a thread. It serves the files that `show` names, and no other."""

    def __init__(self, host: str, port: int, refresh_seconds: float) -> None:
        self._patience = 3 * refresh_seconds + PATIENCE_SECONDS
        self._published: _Published | None = None
        registry = CollectorRegistry()
        registry.register(self)
        self._metrics = make_wsgi_app(registry)
        self._sockets: dict[int, Any] = {}
        try:
            self._server = create_server(
                self._answer, self._sockets, host=host, port=port, max_request_body_size=1024
            )
        except (OSError, ValueError) as error:
            raise InputError(f"cannot serve on {host}, port {port}: {error}") from error
        bound = next(each for each in self._sockets.values() if each.accepting)
        address, self.port = bound.socket.getsockname()[:2]
        self.url = f"http://{f'[{address}]' if ':' in address else address}:{self.port}/"
        self._closed = False
        self._thread = threading.Thread(target=self._serve, name="streampr-server", daemon=True)

    def show(self, page: str, latest: str, files: Mapping[str, Path] | None = None) -> None:
        """Replace what is served. Requests that came before the first call have been waiting."""
        first = self._published is None
        self._published = _Published(page.encode(), latest.encode(), files or {}, time.monotonic())
        if first:
            self._thread.start()

    def collect(self) -> Iterable[Metric]:
        return metric_families(json.loads(self._published.latest)) if self._published else ()

    def close(self) -> None:
        self._closed = True
        if self._thread.is_alive():
            self._thread.join()
        self._server.task_dispatcher.shutdown()
        wasyncore.close_all(self._sockets)

    def _serve(self) -> None:
        while not self._closed:
            wasyncore.loop(timeout=0.1, use_poll=True, map=self._sockets, count=1)

    def _answer(self, request: WSGIEnvironment, start: StartResponse) -> Iterable[bytes]:
        path, published = request["PATH_INFO"], self._published
        assert published is not None
        status, kind = "200 OK", "text/plain"
        if request["REQUEST_METHOD"] not in ("GET", "HEAD"):
            status, body = "405 Method Not Allowed", b"only GET\n"
        elif path == "/metrics":
            metrics: Iterable[bytes] = self._metrics(request, start)
            return metrics
        elif path in ("/", "/index.html"):
            kind, body = "text/html", published.page
        elif path == "/latest.json":
            kind, body = "application/json", published.latest
        elif (file := published.files.get(path[1:])) and file.is_file() and not file.is_symlink():
            kind, body = "text/html" if file.suffix == ".html" else "text/csv", file.read_bytes()
        elif path not in ("/health", "/healthz"):
            status, body = "404 Not Found", b"not found\n"
        elif time.monotonic() - published.at > self._patience:
            status, body = "503 Service Unavailable", b"stuck\n"
        else:
            body = b"ok\n"
        headers = {
            "Content-Type": f"{kind}; charset=utf-8",
            "Content-Length": str(len(body)),
            "Cache-Control": "no-store",
            "X-Content-Type-Options": "nosniff",
        }
        start(status, list(headers.items()))
        return [body] if request["REQUEST_METHOD"] != "HEAD" else []
