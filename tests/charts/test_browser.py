"""The page in a real Chromium."""

import math
import threading
from dataclasses import replace
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest
from playwright.sync_api import expect, sync_playwright

from streampr.charts.report import write_report
from tests.charts.contents import HOSTILE, content_of, full_content, simulated, snapshot_of

expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser(program):
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program("chromium"))


@pytest.fixture
def page(browser):
    page = browser.new_page(viewport={"width": 1200, "height": 900}, timezone_id="Asia/Tokyo")
    errors = []
    page.on("pageerror", lambda error: errors.append(error))
    yield page
    page.close()
    assert not errors


@pytest.fixture
def show(page, tmp_path):
    """Open a report from its file with the network off, and see that it asks for nothing."""
    requests = []
    page.context.set_offline(True)
    page.on("request", lambda request: requests.append(request.url))

    def show(content):
        write_report(content, tmp_path / "report.html")
        page.goto((tmp_path / "report.html").as_uri())
        page.wait_for_selector("main[data-drawn]")

    yield show
    assert requests == [(tmp_path / "report.html").as_uri()]


def shown(page, *names):
    return [page.inner_text(f"[data-show={name}]") for name in names]


def ring(page, chart):
    """The ring's place, as shares of the chart's axes, which its diagonal spans."""
    box = "element => element.getBoundingClientRect().toJSON()"
    axes = page.eval_on_selector(f"[data-chart={chart}] .mark-line path[stroke-dasharray]", box)
    mark = page.eval_on_selector(f"[data-chart={chart}] .ring_marks path", box)
    across = (mark["x"] + mark["width"] / 2 - axes["left"]) / axes["width"]
    return across, (axes["bottom"] - mark["y"] - mark["height"] / 2) / axes["height"]


def test_every_chart_draws_offline_and_names_stay_text(page, show):
    show(full_content([HOSTILE, "模型"], rows=300, periods=3, text=HOSTILE))
    page.click("#more-curves summary")
    expect(page.locator("[data-chart] svg")).to_have_count(12)
    for chart in page.locator("[data-chart]").all():
        assert chart.locator(".role-mark path[d]").count() > 0
    assert HOSTILE in page.inner_text(".verdict")
    assert HOSTILE in page.inner_text("#segments")

    page.locator("[data-chart=roc] svg").hover(position={"x": 60, "y": 35})
    tooltip = page.locator("#vg-tooltip-element")
    expect(tooltip).to_contain_text(HOSTILE)
    expect(tooltip).to_contain_text("False negatives")
    assert "undefined" not in tooltip.inner_text()
    page.locator("[data-chart=roc_auc] svg").hover(position={"x": 48, "y": 100})
    expect(tooltip).to_contain_text("2026-03-01 12:00:00")  # the report's zone, not the reader's
    assert page.locator("b", has_text="x").count() == 0
    assert page.locator("script").count() == 3


def test_the_slider_shows_exact_counts_and_moves_both_rings(page, show):
    labels, scores = simulated(50_000)
    models = {"a": snapshot_of(labels, scores), "b": snapshot_of(labels, -scores)}
    show(content_of(models, threshold=0.25))
    assert shown(page, "threshold", "why") == ["0.25", "in production"]
    assert page.get_attribute("#slider", "max") == "999"

    def check(scores):
        threshold = float(shown(page, "threshold")[0])
        assert threshold == 0.25 or threshold in scores
        tn, fp, fn, tp = np.bincount(2 * labels + (scores >= threshold), minlength=4)
        assert shown(page, "tp", "fp", "fn", "tn") == [f"{count:,}" for count in (tp, fp, fn, tn)]
        precision, recall, fpr = tp / (tp + fp), tp / (tp + fn), fp / (fp + tn)
        rates = [*map(float, shown(page, "precision", "recall", "fpr", "f1"))]
        assert rates == pytest.approx(
            [precision, recall, fpr, 2 * tp / (2 * tp + fp + fn)], abs=5e-4
        )
        assert ring(page, "pr") == pytest.approx((recall, precision), abs=0.005)
        assert ring(page, "roc") == pytest.approx((fpr, recall), abs=0.005)
        return threshold

    check(scores)
    visited = []
    for stop in ("0", "333", "800", "999"):
        page.fill("#slider", stop)
        visited.append(check(scores))
    assert visited == sorted(set(visited))
    assert (visited[0], visited[-1]) == (scores.min(), scores.max())
    page.select_option("#model", "b")
    assert check(-scores) == 0.25


def test_the_slider_copes_with_infinities_weights_one_class_and_no_rows(page, show):
    models = {
        "infinite": snapshot_of([1, 0, 1, 0], [math.inf, -math.inf, 0.2, 0.5], [1, 2.5, 0.1, 1]),
        "negatives": snapshot_of([0, 0], [0.1, 0.2]),
        "empty": snapshot_of([], []),
    }
    show(content_of(models))
    assert shown(page, "threshold", "why", "tp", "fn") == ["∞", "best F1", "1", "0.1"]
    page.fill("#slider", "0")
    assert shown(page, "threshold", "tp", "fp") == ["-∞", "1.1", "3.5"]
    page.select_option("#model", "negatives")
    assert shown(page, "fp", "recall") == ["1", "no positives"]
    page.select_option("#model", "empty")
    assert shown(page, "why") == ["no rows"]
    assert page.is_disabled("#slider")


def test_twelve_long_names_fit_a_phone(page, show):
    page.set_viewport_size({"width": 360, "height": 700})
    show(full_content([f"{'long_name' * 20}{n}" for n in range(12)], rows=500, text="x" * 200))
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    widths = [chart.bounding_box()["width"] for chart in page.locator(".marks").all()]
    assert len(widths) == 19
    assert all(250 < width < 360 for width in widths)


def test_a_served_page_updates_in_place_and_says_when_it_cannot(page, tmp_path):
    def publish(rows):
        content = full_content(["a", "b"], rows=rows, segments=40)
        monitor = replace(content.monitor, refresh_seconds=0.2)
        write_report(replace(content, monitor=monitor), tmp_path / "index.html")

    publish(300)
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        page.goto(f"http://127.0.0.1:{server.server_port}/")
        page.wait_for_selector("main[data-drawn]")
        page.select_option("#model", "b")
        page.fill("#slider", "0")
        page.evaluate("""() => {
            document.querySelector("#segments").scrollTop = 200;
            scrollTo(0, 1500);
            window.fewestCharts = Infinity;
            new MutationObserver(() => {
                const charts = document.querySelectorAll("main:not(.next) [data-chart] svg");
                fewestCharts = Math.min(fewestCharts, charts.length);
            }).observe(document.body, {childList: true, subtree: true});
        }""")
        publish(456)
        expect(page.locator("main:not(.next) .cards")).to_contain_text("456")
        assert page.evaluate("[scrollY, segments.scrollTop, fewestCharts]") == [1500, 200, 9]
        assert page.input_value("#model") == "b"
        assert int(page.input_value("#slider")) < 10
        expect(page.locator("#stale")).to_be_hidden()
        server.shutdown()
    expect(page.locator("#stale")).to_be_visible()
