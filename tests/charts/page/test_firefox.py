"""The report and the live page in Firefox: one pass through what the Chromium tests cover."""

from base64 import b64decode
from datetime import timedelta

import polars as pl
import pytest

from streampr.charts.page import render_html
from tests.charts.contents import (
    CELLS_AND_TITLES,
    assert_printed,
    evaluated,
    live,
    many_columns,
    traffic,
)
from tests.charts.firefox import started, until


@pytest.fixture(scope="module")
def firefox(program, tmp_path_factory):
    with started(program("firefox-esr"), tmp_path_factory.mktemp("profile")) as browser:
        yield browser


def test_a_live_page_can_be_investigated_and_keeps_the_readers_choices(firefox, server):
    rows = traffic(days=20, fall=14, countries=("US", "DE"))
    content = evaluated(rows, score="new", by="country", time="ts")
    server.show(render_html(live(content, timedelta(hours=3))), "{}")
    firefox.open(server.url)
    until(lambda: "published 3 hours ago" in firefox.read("#stale"))

    firefox.click("[data-chart=roc]")
    assert firefox.read("#threshold", "e.value") in firefox.read("#tooltip:not([hidden])")
    firefox.type("#target", "90%")
    assert 0.9 <= float(firefox.read("[data-show=precision]")) < 0.905
    firefox.type("#threshold", "0.5")
    positives = rows.filter("label", pl.col("new") >= 0.5).height
    assert firefox.read("[data-show=tp]") == f"{positives:,}"
    firefox.click("#log")
    until(lambda: "log scale" in firefox.read("[data-chart=roc]"))
    firefox.click("[data-zoom-in=pr]")
    until(lambda: "0.0" not in firefox.read("[data-chart=pr] [aria-label^=X-axis]"))
    assert firefox.read("#segment > :not([hidden]) h3") == "country=DE"
    firefox.click("#history > [data-segment='country=US'] .strip")

    server.show(render_html(live(content, rejected={"not JSON": 12})), "{}")
    until(lambda: "Rejected: 12" in firefox.read("#intake") and firefox.read("#stale[hidden]", "1"))
    assert firefox.read("#segment > :not([hidden]) h3") == "country=US"
    assert firefox.read("#threshold", "e.value") == "0.5"


def test_every_table_column_and_chart_reaches_the_pdf(firefox, tmp_path, program):
    (tmp_path / "report.html").write_text(render_html(many_columns()))
    firefox.open((tmp_path / "report.html").as_uri())
    firefox.click("#fold-segments-best summary")
    cells, titles = firefox.read("main", CELLS_AND_TITLES)
    pdf = b64decode(firefox.send("Print", page={"width": 21, "height": 29.7}))
    (tmp_path / "report.pdf").write_bytes(pdf)
    assert_printed(program("pdftotext"), pdf, cells, titles)
