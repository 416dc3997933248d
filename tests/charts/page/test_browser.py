"""The report in Chromium: what a reader can do with it, on a screen, a phone and paper."""

import math
import re

import numpy as np
import pytest
from playwright.sync_api import expect
from sklearn.metrics import roc_curve

from tests.charts.contents import (
    CELLS_AND_TITLES,
    HOSTILE,
    assert_printed,
    content_of,
    evaluated,
    full_content,
    many_columns,
    simulated,
    snapshot_of,
    traffic,
)

PHONE = {"width": 390, "height": 800}


def shown(page, *names):
    return [page.text_content(f"[data-show={name}]") for name in names]


def ticks(page, chart, axis):
    """The value of each of an axis's labels, and where it is on the screen."""
    labels = page.locator(f"[data-chart={chart}] [aria-label^={axis}-axis]")
    found = labels.evaluate("""axis => {
        const lines = axis.querySelectorAll(".role-axis-tick line");
        return [...axis.querySelectorAll(".role-axis-label text")].map(
            (text, n) => [text.textContent, lines[n].getScreenCTM()]
        ).map(([text, {e, f}]) => [text, e, f]);
    }""")
    return {text: across if axis == "X" else down for text, across, down in found}


def on_screen(page, chart, x, y):
    """Where a point of a chart with linear axes is."""
    page.locator(f"[data-chart={chart}]").scroll_into_view_if_needed()
    places = []
    for axis, value in (("X", x), ("Y", y)):
        known = ticks(page, chart, axis)
        places.append(np.polyval(np.polyfit([*map(float, known)], [*known.values()], 1), value))
    return tuple(map(float, places))


def centre(page, selector):
    box = page.locator(selector).first.evaluate("shape => shape.getBoundingClientRect().toJSON()")
    return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2


def tooltip(page):
    cells = page.locator("#tooltip:not([hidden]) > *").all_text_contents()
    return dict(zip(cells[::2], cells[1::2], strict=True))


def test_every_chart_draws_offline_and_names_stay_text(page, show):
    name = HOSTILE[:30]
    show(full_content([name, "模型"], rows=300, periods=3, text=HOSTILE))
    assert page.evaluate("""[...document.querySelectorAll("[data-chart]")].every(
        chart => chart.querySelector(".pointed_marks path[d]"))""")
    assert name in page.inner_text(".verdict")
    assert HOSTILE in page.inner_text("#history")
    page.mouse.move(*on_screen(page, "roc", 0, 0))
    assert tooltip(page)["Model"] == name
    page.locator("[data-chart=timeline_roc_auc] svg").hover(position={"x": 48, "y": 100})
    assert tooltip(page)["From"] == "2026-03-01 12:00:00"  # the report's zone, not the reader's
    assert page.locator("b", has_text=re.compile("^x$")).count() == 0
    assert page.locator("script:not([data-digest])").count() == 0


def test_a_threshold_can_be_slid_clicked_typed_or_aimed_for(page, show):
    labels, scores = simulated(50_000)
    models = {"a": snapshot_of(labels, scores), "b": snapshot_of(labels, -scores)}
    show(content_of(models, threshold=0.25))

    def check(scores=scores):
        """The counts, rates and rings are those of the threshold in the field."""
        threshold = float(page.input_value("#threshold"))
        tn, fp, fn, tp = np.bincount(2 * labels + (scores >= threshold), minlength=4)
        assert shown(page, "tp", "fp", "fn", "tn") == [f"{count:,}" for count in (tp, fp, fn, tn)]
        precision, recall, fpr = tp / (tp + fp), tp / (tp + fn), fp / (fp + tn)
        rates = [*map(float, shown(page, "precision", "recall", "fpr"))]
        assert rates == pytest.approx([precision, recall, fpr], rel=5e-3)
        for chart, point in {"pr": (recall, precision), "roc": (fpr, recall)}.items():
            place = on_screen(page, chart, *point)
            assert centre(page, f"[data-chart={chart}] .ring") == pytest.approx(place, abs=2)
        return {"threshold": threshold, "precision": precision, "recall": recall, "fpr": fpr}

    assert (check()["threshold"], *shown(page, "why")) == (0.25, "in production")
    page.fill("#slider", "0")
    assert check()["threshold"] == scores.min()
    page.fill("#threshold", "1.3")
    assert check()["threshold"] == 1.3
    page.fill("#threshold", "1.23456")
    page.press("#threshold", "Enter")
    assert 1.23456 < check()["threshold"] < 1.25
    assert "nearest to 1.23456" in shown(page, "why")[0]

    fpr, recall, _ = roc_curve(labels, scores, drop_intermediate=False)
    tp, fp = recall[1:] * labels.sum(), fpr[1:] * (~labels).sum()
    page.fill("#target", "80%")
    assert check()["recall"] == pytest.approx(recall[1:][tp / (tp + fp) >= 0.8 - 1e-12].max())
    page.select_option("#goal", "fpr")
    page.fill("#target", "0.1%")
    assert check()["recall"] == pytest.approx(recall[fpr <= 0.001].max())
    page.fill("#target", "lots")
    assert shown(page, "why", "tp") == ["type a share such as 80% or 0.8", "–"]  # noqa: RUF001

    page.mouse.click(*on_screen(page, "roc", 0.77, 0.23))  # on the curve of the reversed scores
    assert page.input_value("#model") == "b"
    assert check(-scores)["fpr"] == pytest.approx(0.77, abs=0.02)


def test_two_good_models_come_apart_on_the_log_axis_and_by_zooming(page, show):
    gaps = {"good": 3.5, "better": 4.2}
    show(content_of({name: snapshot_of(*simulated(20_000, gap=gap)) for name, gap in gaps.items()}))
    expect(page.locator("#log")).to_be_checked()
    places = ticks(page, "roc", "X")
    assert places["1%"] - places["0.1%"] == pytest.approx(places["100%"] - places["10%"], abs=2)
    page.uncheck("#log")
    expect(page.locator("[data-chart=roc]")).not_to_contain_text("log scale")

    page.mouse.move(*on_screen(page, "roc", 0.1, 0.9))
    page.mouse.down()
    page.mouse.move(*on_screen(page, "roc", -0.01, 1.01), steps=2)
    page.mouse.up()
    expect(page.locator("[data-chart=roc]")).to_contain_text("0.02")
    assert min(map(float, ticks(page, "roc", "Y"))) >= 0.9
    assert shown(page, "why") == ["best F1"]  # a drag is no click
    fpr, recall = map(float, shown(page, "fpr", "recall"))
    place = on_screen(page, "roc", fpr, recall)
    assert centre(page, "[data-chart=roc] .ring") == pytest.approx(place, abs=3)

    page.click("[data-zoom-in=pr]")
    expect(page.locator("[data-chart=pr]")).to_contain_text("0.9")
    assert min(map(float, ticks(page, "pr", "X"))) >= 0.5
    page.click("[data-zoom-out=pr]")
    expect(page.locator("[data-zoom-out=pr]")).to_be_disabled()


def test_the_threshold_copes_with_infinities_weights_one_class_and_no_rows(page, show):
    models = {
        "infinite": snapshot_of([1, 0, 1, 0], [math.inf, -math.inf, 0.2, 0.5], [1, 2.5, 0.1, 1]),
        "negatives": snapshot_of([0] * 10**6, [0.1] * (10**6 - 9) + [0.2] * 9),
        "empty": snapshot_of([], []),
    }
    show(content_of(models))
    assert [page.input_value("#threshold"), *shown(page, "tp", "fn")] == ["∞", "1", "0.1"]
    page.fill("#slider", "0")
    assert [page.input_value("#threshold"), *shown(page, "tp", "fp")] == ["-∞", "1.1", "3.5"]
    page.select_option("#model", "negatives")
    assert shown(page, "fp", "fpr", "recall") == ["9", "0.000009", "no positives"]
    page.fill("#threshold", "7")
    assert shown(page, "fp", "precision") == ["0", "none flagged"]
    page.select_option("#model", "empty")
    assert shown(page, "why") == ["no rows"]
    assert page.is_disabled("#slider")


def test_a_click_on_a_segments_history_shows_its_timeline_and_curves(page, show):
    rows = traffic()
    show(evaluated(rows, score="new", by="country", time="ts", every="1d", window="7d"))
    assert page.locator("#history > [data-segment]").first.get_attribute("class") == "chosen"

    def last_period():
        page.locator("[data-chart=segment_roc_auc] .pointed_marks path").last.hover(force=True)
        return tooltip(page)

    assert page.inner_text("#segment h3:visible") == "country=DE"
    seen = last_period()
    assert (seen["From"], seen["Until"]) == ("2026-02-23 00:00:00", "2026-03-02 00:00:00")
    assert float(seen["ROC AUC"]) == pytest.approx(0.65, abs=0.06)

    line = page.locator("[data-chart=segment_roc] .pointed_marks path")
    before = line.get_attribute("d")
    page.click("#history > [data-segment='country=JP'] .strip")
    expect(line).not_to_have_attribute("d", before)
    assert page.inner_text("#segment h3:visible") == "country=JP"
    assert float(last_period()["ROC AUC"]) == pytest.approx(0.95, abs=0.03)
    page.locator("[data-chart=segment_roc]").scroll_into_view_if_needed()
    page.mouse.move(*on_screen(page, "segment_roc", 1, 1))
    positives = rows.filter(country="JP")["label"].sum()
    assert tooltip(page)["TP"] == f"{positives:,}"


def test_a_phone_fits_the_page_hints_at_wide_tables_and_answers_a_tap(page, show):
    page.set_viewport_size(PHONE)
    show(many_columns())
    assert page.evaluate("document.documentElement.scrollWidth") == PHONE["width"]
    clipped = page.eval_on_selector_all(
        ".scroll", "boxes => boxes.filter(box => box.scrollWidth > box.clientWidth + 1).length"
    )
    assert page.get_by_text("Scroll sideways").filter(visible=True).count() == clipped > 0
    broken_words = page.eval_on_selector_all(
        "main bdi",
        r"""names => names.flatMap(name => [...name.childNodes]).flatMap(node =>
            [...(node.data ?? "").matchAll(/\p{L}+/gu)].filter(word => {
                const range = new Range();
                range.setStart(node, word.index);
                range.setEnd(node, word.index + word[0].length);
                return range.getClientRects().length > 1;
            }).map(String))""",
    )
    assert broken_words == []
    page.touchscreen.tap(*on_screen(page, "roc", 0.5, 1))
    assert tooltip(page)["Threshold"] == page.input_value("#threshold")
    assert float(shown(page, "fpr")[0]) == pytest.approx(0.5, abs=0.02)
    page.touchscreen.tap(5, 5)
    assert not tooltip(page)


def test_every_table_column_and_chart_reaches_a_light_pdf(page, show, program):
    page.emulate_media(color_scheme="dark")
    show(many_columns())
    colours = """() => [
        getComputedStyle(document.body).backgroundColor,
        getComputedStyle(document.querySelector(".role-title-text text")).fill,
    ]"""
    assert page.evaluate(colours) == ["rgb(16, 20, 27)", "rgb(230, 233, 239)"]
    page.click("#fold-segments-best summary")
    cells, titles = page.evaluate(CELLS_AND_TITLES)
    pdf = page.pdf(format="A4")
    page.emulate_media(media="print")
    assert page.evaluate(colours) == ["rgb(255, 255, 255)", "rgb(27, 35, 51)"]
    page.emulate_media(media="null", color_scheme="light")

    assert_printed(program("pdftotext"), pdf, cells, titles)
