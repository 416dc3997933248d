"""A stock Firefox, driven through its Marionette protocol: Playwright needs a patched one."""

import json
import socket
import subprocess
import time
from contextlib import contextmanager

_PREFERENCES = {
    "marionette.port": 0,
    "network.dns.disabled": True,
    "network.captive-portal-service.enabled": False,
    "network.connectivity-service.enabled": False,
}


def until(answer, seconds=60):
    deadline = time.monotonic() + seconds
    while not (value := answer()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.05)
    return value


class Firefox:
    """Each message is its length, a colon and JSON."""

    def __init__(self, stream):
        self._stream = stream
        self._receive()  # the greeting
        self.send("NewSession")
        self.send("SetWindowRect", width=1200, height=1000)

    def send(self, command, **arguments):
        message = json.dumps([0, 0, f"WebDriver:{command}", arguments])
        self._stream.write(f"{len(message)}:{message}".encode())
        self._stream.flush()
        *_, error, result = self._receive()
        assert error is None, error
        return result.get("value") if isinstance(result, dict) else result

    def open(self, url):
        self.send("Navigate", url=url)
        until(lambda: self.read("main", "e.dataset.drawn !== undefined"))

    def read(self, selector, expression="e.textContent"):
        """An expression's value for the first element `e` that matches, if any does."""
        script = f"const e = document.querySelector(arguments[0]); return e && ({expression})"
        return self.send("ExecuteScript", script=script, args=[selector])

    def click(self, selector):
        self.send("ElementClick", id=self._find(selector))

    def type(self, selector, text):
        self.read(selector, "e.focus(), e.select()")
        self.send("ElementSendKeys", id=self._find(selector), text=text)

    def _find(self, selector):
        [element] = self.send("FindElement", using="css selector", value=selector).values()
        return element

    def _receive(self):
        length = b"".join(iter(lambda: self._stream.read(1) or b":", b":"))
        return json.loads(self._stream.read(int(length)))


@contextmanager
def started(program, profile):
    lines = (f'user_pref("{name}", {json.dumps(value)});' for name, value in _PREFERENCES.items())
    (profile / "user.js").write_text("\n".join(lines))
    command = [program, "--headless", "--marionette", "--no-remote", "--profile", profile]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            file = profile / "MarionetteActivePort"
            port = int(until(lambda: file.exists() and file.read_text()))
            with socket.create_connection(("127.0.0.1", port), 120) as connection:
                yield Firefox(connection.makefile("rwb"))
        finally:
            process.terminate()
