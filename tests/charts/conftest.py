"""One Chromium and one page for a whole file of tests. It can look up no host."""

import pytest

from streampr.charts.report import write_report
from streampr.monitor.publishing.server import Server

DESKTOP = {"width": 1200, "height": 900}


@pytest.fixture(scope="module")
def chromium(program):
    from playwright.sync_api import expect, sync_playwright

    expect.set_options(timeout=60_000)
    offline = ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program("chromium"), args=offline)
        yield browser.new_page(viewport=DESKTOP, timezone_id="Asia/Tokyo", has_touch=True)
        browser.close()


@pytest.fixture
def page(chromium):
    """The page, on which no script may fail."""
    page, errors = chromium, []

    def note(error):
        errors.append(error)

    page.on("pageerror", note)
    yield page
    page.goto("about:blank")
    page.remove_listener("pageerror", note)
    page.set_viewport_size(DESKTOP)
    assert not errors


@pytest.fixture
def show(page, tmp_path):
    """Open a report from its file, and see that it asks for nothing else."""
    requests, path = set(), tmp_path / "report.html"

    def note(request):
        requests.add(request.url)

    def show(content):
        write_report(content, path)
        page.goto(path.as_uri())
        page.wait_for_selector("main[data-drawn]", timeout=60_000)

    page.on("request", note)
    yield show
    page.remove_listener("request", note)
    assert requests <= {path.as_uri(), "data:,"}


@pytest.fixture
def server():
    server = Server("127.0.0.1", 0, 0.2)
    yield server
    server.close()
