"""Deliver alerts from a thread of their own, so that a slow receiver never holds up intake."""

import json
import logging
import threading
from collections.abc import Iterable
from http.client import HTTPException
from typing import Any
from urllib.error import HTTPError
from urllib.request import HTTPRedirectHandler, Request, build_opener

TIMEOUT_SECONDS = 5.0
FIRST_PAUSE_SECONDS = 0.5
LONGEST_PAUSE_SECONDS = 60.0
OUTBOX_LIMIT = 1000
_WORTH_RETRYING = (408, 425, 429)

log = logging.getLogger(__name__)


class _NoRedirects(HTTPRedirectHandler):
    """urllib would follow one with an empty GET, and report the alert as delivered."""

    def redirect_request(self, *_: object, **__: object) -> None:
        return None


class Webhook:
    """Posts each alert in order, again and again until the receiver takes or refuses it."""

    def __init__(self, url: str) -> None:
        self._url = url
        self._outbox: list[dict[str, Any]] = []
        self._changed = threading.Condition()
        self._closed = threading.Event()
        threading.Thread(target=self._deliver, name="streampr-webhook", daemon=True).start()

    def send(self, alerts: Iterable[dict[str, Any]]) -> None:
        with self._changed:
            self._outbox.extend(alerts)
            if len(self._outbox) > OUTBOX_LIMIT:
                log.warning("the webhook is %d alerts behind: the oldest are dropped", OUTBOX_LIMIT)
                del self._outbox[:-OUTBOX_LIMIT]
            self._changed.notify_all()

    def undelivered(self) -> list[dict[str, Any]]:
        with self._changed:
            return list(self._outbox)

    def drain(self) -> None:
        """Give what is in the outbox a last few seconds."""
        with self._changed:
            self._changed.wait_for(lambda: not self._outbox, TIMEOUT_SECONDS)

    def close(self) -> None:
        with self._changed:
            self._closed.set()
            self._changed.notify_all()

    def _deliver(self) -> None:
        pause = FIRST_PAUSE_SECONDS
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._outbox or self._closed.is_set())
                if self._closed.is_set():
                    return
                alert = self._outbox[0]
            if self._post(alert):
                pause = FIRST_PAUSE_SECONDS
                with self._changed:
                    self._outbox = [other for other in self._outbox if other is not alert]
                    self._changed.notify_all()
            else:
                self._closed.wait(pause)
                pause = min(2 * pause, LONGEST_PAUSE_SECONDS)

    def _post(self, alert: dict[str, Any]) -> bool:
        """Whether the alert is done with. The address is never logged: it often holds a secret."""
        request = Request(
            self._url, json.dumps(alert).encode(), {"Content-Type": "application/json"}
        )
        try:
            build_opener(_NoRedirects).open(request, timeout=TIMEOUT_SECONDS).close()
        except HTTPError as error:
            refused = error.code < 500 and error.code not in _WORTH_RETRYING
            outcome = "the alert is dropped" if refused else "trying again"
            log.warning("the webhook answered %d: %s", error.code, outcome)
            return refused
        except (OSError, HTTPException) as error:
            cause = getattr(error, "reason", error)
            log.warning("the webhook failed (%s): trying again", type(cause).__name__)
            return False
        return True
