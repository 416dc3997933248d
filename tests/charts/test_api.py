"""The public charts are valid Vega-Lite, combine as Altair charts do, and draw what they say."""

import json
import math
import re
from datetime import datetime
from xml.etree import ElementTree

import altair as alt
import polars as pl
import pytest
import vl_convert
from sklearn import metrics

import streampr
from tests.charts.contents import HOSTILE, simulated, snapshot_of, timeline_of

CURVE_CHARTS = ["pr_chart", "roc_chart", "gain_chart", "lift_chart", "det_chart"]
LABELS, SCORES = [1, 0, 1, 1, 0, 0, 0, 0], [0.9, 0.8, 0.7, 0.4, 0.4, 0.3, 0.2, 0.1]


def svg_of(chart):
    """Altair validates the chart against the schema on the way."""
    return ElementTree.fromstring(vl_convert.vegalite_to_svg(chart.to_dict()))


def texts(svg):
    return [element.text for element in svg.findall(".//{*}text")]


def marks(svg, kind):
    return svg.findall(f".//{{*}}*[@aria-roledescription='{kind}']")


def lines(svg):
    """The corners of each solid line, as shares of a curve chart's width and height."""
    return [
        [(float(x) / 380, 1 - float(y) / 340) for x, y in re.findall(r"(-?[\d.]+),(-?[\d.]+)", d)]
        for line in marks(svg, "line mark")
        if (d := line.get("d")) and not line.get("stroke-dasharray")
    ]


def area_under(corners):
    return metrics.auc(*zip(*corners, strict=True))


def test_the_areas_under_the_drawn_lines_are_those_in_the_legends():
    models = {"tied": snapshot_of(LABELS, SCORES)}
    svg = svg_of(streampr.pr_chart(models) | streampr.roc_chart(models))
    ap, auc = metrics.average_precision_score(LABELS, SCORES), metrics.roc_auc_score(LABELS, SCORES)
    assert [area_under(line) for line in lines(svg)] == pytest.approx([ap, auc], abs=1e-4)
    assert {f"tied: AP {ap:.3f}", f"tied: AUC {auc:.3f}", "chance 0.375"} <= set(texts(svg))


def test_break_even_points_lie_on_the_diagonal():
    models = {"a": snapshot_of(LABELS, SCORES), "b": snapshot_of(LABELS, SCORES[::-1])}
    points = [
        point.get("aria-label") for point in marks(svg_of(streampr.pr_chart(models)), "point")
    ]
    assert points[0].startswith("Recall: 0.666666666667; Precision: 0.666666666667; Model: a;")
    assert points[1].startswith("Recall: 0; Precision: 0; Model: b; Break-even: 0.0000")


def test_prevalence_moves_the_curve_its_area_and_the_chance_level():
    weights = [1 if label else 99 * 3 / 5 for label in LABELS]
    ap = metrics.average_precision_score(LABELS, SCORES, sample_weight=weights)
    svg = svg_of(streampr.pr_chart(snapshot_of(LABELS, SCORES), prevalence=0.01))
    assert area_under(lines(svg)[0]) == pytest.approx(ap, abs=1e-4)
    assert {f"AP {ap:.3f}", "chance 0.010"} <= set(texts(svg))


def test_an_accumulator_draws_as_its_snapshot_does():
    accumulator = streampr.Accumulator()
    accumulator.update_many(LABELS, SCORES)
    chart = streampr.roc_chart(accumulator)
    assert isinstance(chart, alt.LayerChart)
    assert chart.to_dict() == streampr.roc_chart(accumulator.snapshot()).to_dict()


def test_an_evaluation_draws_its_models_at_its_prevalence_and_any_figure_over_time():
    rows = pl.DataFrame({"label": LABELS, "a": SCORES, "b": SCORES[::-1]})
    result = streampr.evaluate(rows, score=["a", "b"], prevalence=0.1, every=4, threshold=0.5)
    models = {name: result.snapshot(name) for name in "ab"}
    assert (
        streampr.pr_chart(result).to_dict() == streampr.pr_chart(models, prevalence=0.1).to_dict()
    )
    recalls = [row["recall"] for row in streampr.timeline_chart(result, "recall").data["values"]]
    assert recalls == [0.6667, None, 0, None]
    assert {"0%", "10%", "100%"} <= set(texts(svg_of(streampr.roc_chart(result, log_fpr=True))))


def test_many_models_pass_altairs_row_limit_with_exact_areas():
    labels, scores = simulated(20_000, rate=0.5)
    chart = streampr.roc_chart(dict.fromkeys("abcdefghijklmnop", snapshot_of(labels, scores)))
    assert len(chart.data["values"]) > 5000
    assert f"n: AUC {metrics.roc_auc_score(labels, scores):.3f}" in json.dumps(chart.to_dict())


@pytest.mark.parametrize("name", [*CURVE_CHARTS, "score_chart"])
def test_awkward_models_make_valid_charts_in_strict_json(name):
    models = {
        "infinite": snapshot_of([1, 0, 1, 0], [math.inf, -math.inf, 0.2, 0.5], [1, 2.5, 0.1, 1]),
        HOSTILE[:15]: snapshot_of([1, 1], [0.5, 0.5]),
        "constructor": snapshot_of([0, 1], [1e300, -1e300]),
        "__proto__": snapshot_of([0], [0.5]),
        "模型\x00a.b[0]": snapshot_of([], []),
    }
    chart = getattr(streampr, name)(models)
    json.dumps(chart.to_dict(validate=False), allow_nan=False)
    shown = " ".join(filter(None, texts(svg_of(chart)))).replace("\u2060", "")
    assert all(model.replace("\x00", "\ufffd") in shown for model in models)


@pytest.mark.parametrize(
    ("name", "labels", "reason"),
    [
        ("pr_chart", [0, 0], "no positives"),
        ("roc_chart", [1, 1], "no negatives"),
        ("det_chart", [], "no rows"),
    ],
)
def test_an_undefined_curve_says_why_and_draws_no_line(name, labels, reason):
    svg = svg_of(getattr(streampr, name)(snapshot_of(labels, SCORES[: len(labels)])))
    assert f"Undefined: {reason}" in texts(svg)
    assert not lines(svg)


def test_long_names_stay_apart_and_leave_room_for_the_area():
    snapshot = snapshot_of(LABELS, SCORES)
    models = {f"{'x' * 200}{middle}{'y' * 200}": snapshot for middle in "ab"}
    labels = [text for text in texts(svg_of(streampr.roc_chart(models))) if "AUC 0." in text]
    assert len(set(labels)) == 2
    assert max(map(len, labels)) < 45
    assert [re.sub("[xy…]", "", label)[0] for label in labels] == ["a", "b"]


def test_reliability_shows_the_brier_score_and_log_loss():
    brier, loss = metrics.brier_score_loss(LABELS, SCORES), metrics.log_loss(LABELS, SCORES)
    svg = svg_of(streampr.reliability_chart({"a": snapshot_of(LABELS, SCORES)}))
    assert f"a: Brier {brier:.3f}, log loss {loss:.3f}" in texts(svg)


def test_an_empty_period_is_a_gap_and_a_provisional_one_is_hollow():
    svg = svg_of(streampr.timeline_chart(timeline_of(["a"], 9, empty=[4])))
    [line] = marks(svg, "line mark")
    assert (line.get("d").count("M"), line.get("d").count("L")) == (2, 6)
    assert [point.get("fill") for point in marks(svg, "point")] == ["#ffffff"]


def test_a_timeline_keeps_the_clock_of_its_own_zone():
    zoned = pl.col("start", "end").dt.convert_time_zone("Asia/Tokyo")
    chart = streampr.timeline_chart(timeline_of(["a"], 3).with_columns(zoned), "rows")
    first = pl.from_epoch(pl.Series([chart.data["values"][0]["start"]]), "ms")[0]
    assert first == datetime(2026, 3, 1, 21)
    assert {"Start of the period (Asia/Tokyo)", "22:00"} <= set(texts(svg_of(chart)))


def test_a_timeline_by_rows_has_row_numbers_on_its_axis():
    start = pl.int_range(pl.len()) * 1000
    periods = timeline_of(["a", "b"], 3).with_columns(start.over("model").alias("start"))
    chart = streampr.timeline_chart(periods.with_columns(end=pl.col("start") + 1000))
    assert {"First row of the period", "2,000"} <= set(texts(svg_of(chart)))


@pytest.mark.parametrize(
    ("draw", "complaint"),
    [
        (lambda: streampr.pr_chart({}), "no models"),
        (lambda: streampr.roc_chart([0.1]), "not list"),
        (lambda: streampr.pr_chart(snapshot_of(LABELS, SCORES), prevalence=2), "between 0 and 1"),
        (lambda: streampr.reliability_chart(snapshot_of([1], [7.0])), "not probabilities"),
        (lambda: streampr.timeline_chart(pl.DataFrame()), "no periods"),
        (lambda: streampr.timeline_chart(timeline_of(["a"], 2), "f1"), "choose from .*roc_auc"),
        (lambda: streampr.timeline_chart(timeline_of(["a"], 2), segment="x=1"), "'x=1'"),
    ],
)
def test_what_cannot_be_drawn_is_refused_with_the_reason(draw, complaint):
    with pytest.raises(streampr.InputError, match=complaint):
        draw()


def test_charts_combine_in_every_way_that_altair_offers():
    first, second = ({name: snapshot_of(*simulated(30, seed=len(name)))} for name in ("a", "bb"))
    pr, roc = streampr.pr_chart, streampr.roc_chart
    both = (pr(first) | roc(first)) & (pr(second).properties(title="Mine") | roc(second))
    assert "Mine" in texts(svg_of(both))
    legends = [
        text.split()[:2] for text in texts(svg_of(both)) if ":" in text or text == "undefined"
    ]
    assert legends == [["a:", "AP"], ["a:", "AUC"], ["bb:", "AP"], ["bb:", "AUC"]]
    assert len(lines(svg_of(both))) == 4
    assert len(lines(svg_of(roc(first) + roc(first | second)))) > 1
    assert len(lines(svg_of(pr(first) | roc(first).interactive()))) == 2


def test_a_name_cannot_end_the_script_of_a_page_that_altair_saves(tmp_path):
    name = "</SCRIPT><!--<script>"
    models = {name: snapshot_of(LABELS, SCORES)}
    charts = streampr.roc_chart(models) | streampr.score_chart(models)
    (charts & streampr.timeline_chart(timeline_of([name], 2))).save(tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text()
    assert "SCRIPT>" in page
    assert "</SCRIPT" not in page
    assert "<!--" not in page


def test_the_reliability_of_an_evaluation_is_at_its_prevalence():
    result = streampr.evaluate({"label": LABELS, "score": SCORES}, prevalence=0.01)
    positives = sum(LABELS)
    weights = [0.01 / positives if y else 0.99 / (len(LABELS) - positives) for y in LABELS]
    chart = streampr.reliability_chart(result)
    brier = metrics.brier_score_loss(LABELS, SCORES, sample_weight=weights)
    assert any(f"Brier {brier:.3f}" in text for text in texts(svg_of(chart)))
    bins = pl.DataFrame(chart.data["values"])
    rate = (bins["weight"] * bins["positive_rate"]).sum() / bins["weight"].sum()
    assert rate == pytest.approx(0.01, rel=1e-4)
