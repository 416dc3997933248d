"""The monitor's web server: the page and its links, the JSON, Prometheus metrics and health."""

import gzip
import json
import threading
import time
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import parse_qs
from wsgiref.types import StartResponse, WSGIEnvironment

from prometheus_client import CollectorRegistry, Metric, make_wsgi_app
from waitress import wasyncore
from waitress.server import create_server

from streampr.charts.page import stale_after, without_parts
from streampr.common.errors import InputError
from streampr.monitor.publishing.prometheus import metric_families

_HEADERS = {
    "Cache-Control": "no-store",
    "X-Content-Type-Options": "nosniff",
    "Vary": "Accept-Encoding",
}


@dataclass(frozen=True)
class _Published:
    """One publication: the page, latest.json, the linked files, and its monotonic time."""

    page: str
    latest: str
    files: Mapping[str, Path]
    at: float


class Server:
    """A web server on a thread. It serves the files that `show` names, and no other."""

    def __init__(self, host: str, port: int, refresh_seconds: float) -> None:
        #: For how many seconds after a publication the monitor is healthy.
        self.patience = stale_after(refresh_seconds)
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
        """Replace what is served. Requests that came before the first call have been waiting.

        `files` are those that the page links to, by their addresses from it.
        """
        first = self._published is None
        self._published = _Published(page, latest, dict(files or {}), time.monotonic())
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
            status, text = "405 Method Not Allowed", "only GET\n"
        elif path == "/metrics":
            metrics: Iterable[bytes] = self._metrics(request, start)
            return metrics
        elif path in ("/", "/index.html"):
            have = parse_qs(request["QUERY_STRING"]).get("have", [""])[0].split(",")
            kind, text = "text/html", without_parts(published.page, set(have))
        elif path == "/latest.json":
            kind, text = "application/json", published.latest
        elif (file := published.files.get(path[1:])) and (text := _contents(file)):
            kind = f"text/{file.suffix[1:]}"
        elif path != "/health":
            status, text = "404 Not Found", "not found\n"
        elif time.monotonic() - published.at > self.patience:
            status, text = "503 Service Unavailable", "stuck\n"
        else:
            text = "ok\n"
        body, headers = text.encode(), _HEADERS | {"Content-Type": f"{kind}; charset=utf-8"}
        if "gzip" in request.get("HTTP_ACCEPT_ENCODING", ""):
            body, headers["Content-Encoding"] = gzip.compress(body, compresslevel=3), "gzip"
        start(status, [*headers.items(), ("Content-Length", str(len(body)))])
        return [body] if request["REQUEST_METHOD"] != "HEAD" else []


def _contents(path: Path) -> str:
    """A file's text, or none if it has been pruned, or swapped for a link to some other file."""
    try:
        return "" if path.is_symlink() else path.read_bytes().decode()
    except OSError:
        return ""
