"""What a report says, how large it gets, and how it is written."""

import json
import math
import re
import subprocess
import sys
from dataclasses import replace
from html import unescape
from pathlib import Path
from xml.etree import ElementTree

import altair as alt
import numpy as np
import polars as pl
import pytest

import streampr
from streampr import InputError, StorageError
from streampr.charts import commentary, formatting
from streampr.charts.content import CheckResult
from streampr.charts.report import render_html, write_report
from tests.charts.contents import (
    HOSTILE,
    content_of,
    full_content,
    made_up_figures,
    simulated,
    snapshot_of,
    summary_row,
)

LABELS, SCORES = [1, 0, 1, 0], [0.9, 0.8, 0.7, 0.1]


def text_of(content):
    page = re.sub(r"(?s)<(script|style).*?</\1>", "", render_html(content))
    return " ".join(unescape(re.sub(r"<[^>]+>", " ", page)).split())


def script_data(content):
    return json.loads(re.search(r'id="data">(.*?)</script>', render_html(content))[1])


def test_the_page_opens_with_the_best_models_figures():
    models = {"weak": snapshot_of(LABELS, SCORES[::-1]), "strong": snapshot_of(LABELS, SCORES)}
    opening = text_of(content_of(models))[:400]
    assert "strong has the highest ROC AUC of the 2 models" in opening
    assert "ROC AUC 0.750" in opening
    assert "Average precision 0.833" in opening


@pytest.mark.parametrize(
    ("p_value", "lead", "reading"),
    [(0.0001, "is statistically clear", "second is better"), (0.3, "could be chance", "no clear")],
)
def test_a_comparison_is_read_out_in_words(p_value, lead, reading):
    models = {"weak": snapshot_of(LABELS, SCORES[::-1]), "strong": snapshot_of(LABELS, SCORES)}
    pair = {"model_a": "weak", "model_b": "strong", "segment": "", "curves_cross": True}
    figures = {"difference": -0.5, "low": -0.9, "high": -0.1, "p_value": p_value}
    text = text_of(content_of(models, comparisons=pl.DataFrame([pair | figures])))
    assert f"Its lead over weak {lead}" in text
    assert re.search(f"weak vs strong {reading}.* curves cross -0.5000 -0.9000 to -0.1000", text)


@pytest.mark.parametrize(
    ("labels", "weights", "reason"),
    [
        ([], None, "no rows"),
        ([0, 0], None, "no positives"),
        ([1, 1], None, "no negatives"),
        ([1, 0], [0, 1], "no positives"),
    ],
)
def test_an_undefined_figure_gives_its_reason(labels, weights, reason):
    text = text_of(content_of({"a": snapshot_of(labels, SCORES[: len(labels)], weights)}))
    assert f"ROC AUC {reason}" in text
    assert not re.search(r"\b(nan|None|null)\b", text)


def test_the_rows_behind_the_numbers_are_accounted_for():
    models = {"a": snapshot_of(LABELS, SCORES, [1, 2, 3, 4])}
    checks = [CheckResult("roc_auc>=0.5", "a", 0.75, True), CheckResult("x", "a", math.nan, False)]
    text = text_of(content_of(models, dropped=1234, prevalence=0.01, checks=checks))
    assert (
        "Checks: 1 failed, 1 passed failed x for a (undefined) passed roc_auc>=0.5 for a (0.75)"
        in text
    )
    assert "missing label or score: 1,234" in text
    assert "Rows are weighted" in text
    assert "positive rate of 1.0%" in text
    assert "approximate" not in text


def test_figures_that_were_asked_for_are_shown_and_the_slider_starts_at_the_best():
    content = content_of({"a": snapshot_of(LABELS, SCORES)})
    summary = content.summary.with_columns(ks=0.5, log_loss=math.nan, best_threshold=0.9)
    content = replace(content, summary=summary)
    assert re.search("KS Log loss Best threshold .* 0.500 not probabilities 0.9 ", text_of(content))
    start = {"threshold": 0.9, "tp": 1, "fp": 0, "why": "best for the goal"}
    assert script_data(content)["starts"] == [{"model": "a", "start": start}]


def test_an_approximate_report_says_so_and_bounds_the_exact_areas():
    rows = simulated(5000)
    content = content_of({"a": snapshot_of(*rows, max_scores=256)})
    text, exact = text_of(content), snapshot_of(*rows)
    assert "Model evaluation approximate" in text
    assert "ROC AUC ≈ 0." in text
    bounds = re.search(r"a : ROC AUC (\S+) to (\S+), average precision (\S+) to (\S+)", text)
    auc_low, auc_high, ap_low, ap_high = map(float, bounds.groups())
    assert auc_low < exact.roc_auc() < auc_high
    assert ap_low < exact.average_precision() < ap_high
    assert all("(approximate)" in spec["title"] for spec in script_data(content)["specs"].values())


def test_classes_open_with_their_macro_average():
    averages = {"average": ["macro", "micro"], "segment": "", "roc_auc": [0.81, 0.82]}
    frame = pl.DataFrame(averages | {"average_precision": [0.71, math.nan]})
    classes = dict.fromkeys((f"class{n}" for n in range(14)), snapshot_of(LABELS, SCORES))
    text = text_of(content_of(classes, class_averages=frame))
    assert "Macro ROC AUC 0.810" in text
    assert "micro average 0.820 undefined" in text
    assert "first 12 of 14" in text
    assert "class13 0.750" in text


def test_a_monitors_page_puts_firing_alerts_first():
    text = text_of(full_content(["a"], rows=200))
    assert "Alerts: 1 firing, 1 undecided, 1 fine firing roc_auc<0.8" in text
    assert "Gap in the input. country.log was deleted." in text
    assert "75.0% of predictions are labelled" in text
    assert "Waiting 12,345" in text


def test_a_real_weakness_outranks_a_few_unlucky_rows_and_an_undefined_segment():
    segments = {
        "one class": snapshot_of([0] * 500, range(500)),
        "unlucky": snapshot_of([1, 0, 0], [0.2, 0.1, 0.9]),
        "fine": snapshot_of(*simulated(2000, gap=2)),
        "weak": snapshot_of(*simulated(2000, gap=0.7)),
    }
    rows = [summary_row("a", snapshot, name) for name, snapshot in segments.items()]
    content = content_of({"a": snapshot_of(*simulated(9000))}, rows)
    chosen = commentary.segments_needing_attention(content.summary).rows
    assert [row["segment"] for row in chosen][::3] == ["weak", "one class"]
    assert {row["segment"] for row in chosen if row["uncertain"]} == {"unlucky", "one class"}
    assert re.search(r"weak lower 0\.\d+ .* unlucky uncertain 0.500", text_of(content))


def test_of_many_segments_the_fifty_weakest_are_shown():
    content = full_content(["a"], rows=200, segments=10_000)
    weakest = made_up_figures(10_000, 0)["roc_auc_high"].arg_sort()[:50]
    text = text_of(replace(content, monitor=None))
    assert re.findall(r"country=(\d+)", text) == weakest.cast(pl.String).to_list()
    assert "The 50 of 10,000 segments" in text


@pytest.mark.parametrize(("letter", "charted"), [("国", 12), ("&", 6)])
def test_the_page_stays_under_one_and_a_half_megabytes(letter, charted):
    names = [f"{n}{letter * 200}" for n in range(12)]
    weights = np.random.default_rng(0).lognormal(8, 1, 20_000)
    content = full_content(names, 20_000, 9000, segments=2000, weights=weights, text=letter * 99)
    page = render_html(content)
    assert len(page.encode()) < 1_500_000
    assert page.count("<option") == charted
    assert ("Charts show the first 6 of 12" in page) == (charted == 6)


def test_every_specification_in_the_page_is_valid_vega_lite():
    data = script_data(full_content(["a"], rows=200))
    assert len(data["specs"]) == 11
    alt.VConcatChart.validate({"vconcat": list(data["specs"].values()), "config": data["theme"]})


def test_pictures_hold_the_curves_the_timeline_and_names_as_text(tmp_path):
    content = full_content([HOSTILE[:15], "b\x1b"], rows=200)
    write_report(content, tmp_path / "report.svg")
    write_report(replace(content, timeline=None), tmp_path / "report.PNG")
    assert (tmp_path / "report.PNG").read_bytes().startswith(b"\x89PNG")
    svg = ElementTree.parse(tmp_path / "report.svg")
    texts = {"".join(element.itertext()) for element in svg.findall(".//{*}text")}
    area = content.models[HOSTILE[:15]].roc_auc()
    assert {"Precision-recall", "Positive rate", f"{HOSTILE[:15]}: AUC {area:.3f}"} <= texts
    assert not svg.findall(".//{*}b")


def test_a_failed_report_leaves_the_old_one_and_nothing_else(tmp_path):
    content, path = content_of({"a": snapshot_of(LABELS, SCORES)}), tmp_path / "report.html"
    path.write_text("old")
    with pytest.raises(InputError):
        write_report(replace(content, prevalence=7), path)
    with pytest.raises(InputError, match=r"\.html, \.png or \.svg"):
        write_report(content, tmp_path / "report.pdf")
    with pytest.raises(StorageError, match="cannot write"):
        write_report(content, tmp_path / "absent/report.html")
    assert [(file, file.read_text()) for file in tmp_path.iterdir()] == [(path, "old")]


def test_a_page_is_made_without_altair():
    code = (
        "import sys; from streampr.charts.report import render_html;"
        "from tests.charts.contents import full_content;"
        "render_html(full_content(['a'], rows=99)); sys.exit('altair' in sys.modules)"
    )
    assert (
        subprocess.run([sys.executable, "-c", code], cwd=Path(__file__).parents[2]).returncode == 0
    )


def test_rounding_never_makes_a_figure_look_perfect_or_nil():
    values = (1, 0.99996, 0.5, 0.0002, 0)
    assert [*map(formatting.metric, values)] == ["1.000", "0.99996", "0.500", "0.0002", "0.000"]
    assert [*map(formatting.percent, values)] == ["100%", "99.996%", "50.0%", "0.02%", "0%"]
    assert formatting.bounds(0.1234569, 0.1234571) == "0.123456 to 0.123458"


@pytest.mark.parametrize("labels", [[0, 1, 1, 0], [0, 0, 0, 0], [1, 1, 1, 1]])
def test_an_evaluations_own_tables_make_a_page_and_a_timeline_chart(labels):
    rows = pl.DataFrame({"y": labels, "score": SCORES, "site": list("abab")})
    result = streampr.evaluate(rows, by="site", every=2, prevalence=0.1, threshold=0.5)
    text = text_of(result.report_content())
    assert all(part in text for part in ("Over time", "site=b", "Recall in production"))
    chart = streampr.timeline_chart(result.timeline(), "rows", segment="site=a")
    assert [period["rows"] for period in chart.data["values"]] == [1, 1]


@pytest.mark.parametrize(
    ("source", "shown"),
    [
        ("/home/me/p.csv, ~/q.csv and 2 more", "p.csv, q.csv and 2 more"),
        ("/home/me/runs/", "runs/"),
        ("/home/me/runs/*/part.csv", "runs/*/part.csv"),
        (r"C:\Users\me\p.csv", "p.csv"),
        ("data/p.csv", "data/p.csv"),
    ],
)
def test_the_folders_of_an_absolute_path_do_not_travel_with_the_page(source, shown):
    content = replace(content_of({"a": snapshot_of(LABELS, SCORES)}), source=source)
    assert f"<bdi>{shown}</bdi>" in render_html(content)


def test_perfect_precision_on_positives_alone_is_explained():
    assert "Every row is positive" in text_of(content_of({"a": snapshot_of([1, 1], [0.1, 0.2])}))
