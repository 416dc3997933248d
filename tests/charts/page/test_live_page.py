"""A monitor's page in Chromium, from the monitor's server and from its file."""

import re
from datetime import UTC, datetime, timedelta

import pytest
from playwright.sync_api import expect

import streampr
from streampr.charts.content import AlertStatus
from streampr.charts.page import render_html
from tests.charts.contents import evaluated, live, simulated, traffic

BEGAN = datetime(2026, 1, 15, tzinfo=UTC)
FIRING = AlertStatus("roc_auc<0.9", "firing", "new", "country=DE", began=BEGAN, figure="roc_auc")


@pytest.fixture(scope="module")
def contents():
    """The same monitor on two days."""
    rows = traffic(days=20, fall=14, countries=("US", "DE"))
    options = {"score": ["old", "new"], "by": "country", "time": "ts"}
    return [evaluated(part, **options) for part in (rows.head(11_400), rows)]


def test_a_refresh_sends_what_changed_and_leaves_the_reader_alone(page, server, contents):
    server.show(render_html(live(contents[0])), "{}")
    page.goto(server.url)
    page.wait_for_selector("main[data-drawn]")
    page.select_option("#model", "old")
    page.fill("#target", "90%")
    page.click("#history > [data-segment='country=US']")
    page.locator("[data-chart=roc] svg").hover()
    chart = page.locator("[data-chart=roc]")
    place, words = chart.bounding_box()["y"], page.inner_text("#tooltip")

    with page.expect_response(lambda response: "have=" in response.url) as unchanged:
        pass
    assert int(unchanged.value.headers["content-length"]) < 1500
    sizes = []
    page.on("response", note := lambda r: sizes.append(int(r.headers["content-length"])))
    server.show(render_html(live(contents[1], alerts=[FIRING])), "{}")
    expect(page).to_have_title("(1 firing) Model evaluation")
    expect(page.locator("[data-chart=timeline_roc_auc] .alerts_marks line")).to_have_count(1)
    expect(page.locator(".cards")).to_contain_text("12,000")
    page.remove_listener("response", note)
    assert max(sizes) < 80_000
    assert chart.bounding_box()["y"] == pytest.approx(place, abs=1)  # though a banner came above
    assert page.is_visible("#tooltip")
    assert page.inner_text("#tooltip") == words
    assert (page.input_value("#model"), page.input_value("#target")) == ("old", "90%")
    assert page.inner_text("#segment h3:visible") == "country=US"
    assert "began 2026-01-15" in page.inner_text(".alerts")


def test_a_page_says_when_it_is_old_whether_or_not_the_server_answers(page, server, tmp_path):
    labels, scores = simulated(50)
    content, stale = evaluated({"label": labels, "score": scores}), page.locator("#stale")
    old = render_html(live(content, timedelta(hours=3)))
    (tmp_path / "index.html").write_text(old)
    page.goto((tmp_path / "index.html").as_uri())
    expect(stale).to_contain_text("published 3 hours ago. Reload")

    server.show(old, "{}")
    page.goto(server.url)
    expect(stale).to_contain_text("published 3 hours ago. The monitor is stuck")
    assert page.title() == "(stale) Model evaluation"
    server.show(render_html(live(content, alerts=[FIRING])), "{}")
    expect(stale).to_be_hidden()
    expect(page.locator(".alerts")).to_contain_text("1 firing")
    server.close()
    expect(stale).to_have_text("The monitor is not answering.")


def test_a_real_monitors_page_follows_it_and_links_to_its_reports(page, tmp_path):
    labels, scores = simulated(3000)
    options = {"serve": 0, "every": 1000, "refresh": "300ms", "alert": "roc_auc<0.7"}
    with streampr.Monitor(tmp_path / "out", **options) as monitor:
        page.goto(monitor.url)
        page.wait_for_selector("main[data-drawn]")
        for label, score in zip(labels, scores, strict=True):
            monitor.update(label, -score)
        expect(page).to_have_title(re.compile(r"^\(1 firing\) "))
        expect(page.locator("[data-chart=timeline_roc_auc] svg")).to_be_visible()
        page.locator(".files a[href^=reports]").last.click()
        expect(page.locator("header")).to_contain_text("predictions 1 to 1,000")
