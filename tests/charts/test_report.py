"""What a report says, how large it gets, and how it is written."""

import re
import subprocess
import sys
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

import altair as alt
import numpy as np
import polars as pl
import pytest

import streampr
from streampr import InputError, StorageError
from streampr.charts.content import AlertStatus
from streampr.charts.page import render_html
from streampr.charts.report import write_report
from streampr.charts.wording.ordering import weakest_segments_first
from streampr.figures.catalogue import FIGURES
from tests.charts.contents import (
    HOSTILE,
    content_of,
    evaluated,
    full_content,
    live,
    made_up_figures,
    page_data,
    simulated,
    snapshot_of,
    summary_row,
    text_of,
    traffic,
)

LABELS, SCORES = [1, 0, 1, 0], [0.9, 0.8, 0.7, 0.1]


def test_the_page_opens_with_the_best_models_figures():
    models = {"weak": snapshot_of(LABELS, SCORES[::-1]), "strong": snapshot_of(LABELS, SCORES)}
    opening = text_of(content_of(models))[:400]
    assert "strong has the highest ROC AUC of the 2 models" in opening
    assert "ROC AUC 0.750" in opening
    assert "Average precision 0.833" in opening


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
    left_out = {"dropped": 1234, "unmatched_labels": 7}
    text = text_of(content_of(models, left_out=left_out, prevalence=0.0005))
    assert "missing value: 1,234" in text
    assert "Labels that match no prediction: 7" in text
    assert "Rows are weighted" in text
    assert "positive rate of 0.05%" in text
    assert "take the rows as independent" in text
    assert "approximate" not in text
    assert "the groups of user as independent" in text_of(content_of(models, group_column="user"))


def test_every_figure_of_the_catalogue_gets_a_column_and_a_timeline():
    named = [name for name, figure in FIGURES.items() if figure.included == "named"]
    rows = traffic(days=3, daily=100)
    content = evaluated(rows, score="new", time="ts", metric=named, threshold=0.5, max_fpr=0.01)
    text, specs = text_of(content), page_data(content, "charts")["specs"]
    assert "break_even_threshold" in named
    for name in (*named, "precision", "flag_rate", "best_threshold", "best_fpr"):
        assert FIGURES[name].cell(content.summary.row(0, named=True)) in text
        assert specs[f"timeline_{name}"]["title"]["text"] == FIGURES[name].heading
    assert re.search("Best threshold: the highest recall with FPR at most 0.01 .* FPR", text)


def test_a_report_names_its_days_and_draws_no_timeline_of_one_period():
    rows, options = traffic(days=3, daily=100), {"score": "new", "by": "country", "time": "ts"}
    assert "frame · 2026-01-01 to 2026-01-03 " in text_of(evaluated(rows, **options))
    text = text_of(evaluated(rows.head(100), **options))
    assert "frame · 2026-01-01 ROC AUC" in text
    assert "Over time" not in text
    assert not re.search("by period|a point every", text)


def test_the_threshold_starts_at_the_best_for_the_goal():
    content = evaluated({"label": LABELS, "score": SCORES}, min_precision=0.9)
    [slider] = page_data(content, "charts")["sliders"]
    assert (slider["start"], slider["why"]) == (0.9, content.goal)


def test_an_approximate_report_says_so_and_bounds_the_exact_areas():
    rows = simulated(5000)
    content = content_of({"a": snapshot_of(*rows, max_scores=256)})
    text, exact = text_of(content), snapshot_of(*rows)
    assert "Model evaluation approximate" in text
    assert "ROC AUC ≈ 0." in text
    bounds = re.search(r"a: ROC AUC (\S+) to (\S+), average precision (\S+) to (\S+)", text)
    auc_low, auc_high, ap_low, ap_high = map(float, bounds.groups())
    assert auc_low < exact.roc_auc() < auc_high
    assert ap_low < exact.average_precision() < ap_high
    specs = page_data(content, "charts")["specs"]
    assert all("(approximate)" in spec["title"]["text"] for spec in specs.values())


def test_a_real_weakness_outranks_a_few_unlucky_rows_and_an_undefined_segment():
    segments = {
        "one class": snapshot_of([0] * 500, range(500)),
        "unlucky": snapshot_of([1, 0, 0], [0.2, 0.1, 0.9]),
        "fine": snapshot_of(*simulated(2000, gap=2)),
        "weak": snapshot_of(*simulated(2000, gap=0.7)),
    }
    rows = [summary_row("a", snapshot, name) for name, snapshot in segments.items()]
    content = content_of({"a": snapshot_of(*simulated(9000))}, rows)
    chosen = weakest_segments_first(content.summary).to_dicts()
    assert [row["segment"] for row in chosen][::3] == ["weak", "one class"]
    assert {row["segment"] for row in chosen if row["uncertain"]} == {"unlucky", "one class"}
    assert re.search(r"weak lower 0\.\d+ .* unlucky uncertain 0.500", text_of(content))


def test_of_many_segments_the_fifty_weakest_are_shown():
    content = full_content(["a"], rows=200, segments=10_000)
    weakest = made_up_figures(10_000, 0)["roc_auc_high"].arg_sort()[:50]
    text = text_of(replace(content, monitor=None, timeline=None, segment_snapshot=None))
    assert re.findall(r"country=(\d+)", text) == weakest.cast(pl.String).to_list()
    assert "The 50 of 10,000 segments" in text


@pytest.mark.parametrize("letter", ["国", "&"])
def test_the_page_stays_under_one_and_a_half_megabytes(letter):
    names = [f"{n}{letter * 200}" for n in range(12)]
    weights = np.random.default_rng(0).lognormal(8, 1, 20_000)
    content = full_content(names, 20_000, 9000, segments=2000, weights=weights, text=letter * 99)
    page = render_html(content)
    assert len(page.encode()) < 1_500_000
    assert page.count('data-chart="scores') == 12


def test_hundreds_of_alerts_with_long_names_give_way_to_the_size_limit():
    long, states = '"' * 500, ("firing", "too few positives", "resolved")
    firing, undecided, past = (
        [
            AlertStatus(f"{n}{long}", state, f"{n}{state}{long}", f"{n}{state}{long}", long)
            for n in range(300)
        ]
        for state in states
    )
    echoes = [replace(firing[0], segment=f"{n}{long}") for n in range(300)]
    alerts = [*firing, replace(firing[0], segment=""), *echoes, *undecided]
    content = full_content([f"{n}{long}" for n in range(12)], 2000, 500, segments=50, text=long)
    page = render_html(live(content, alerts=alerts, past_alerts=past))
    assert len(page.encode()) < 1_500_000
    assert "Alerts: 601 firing, 300 undecided" in page


def test_the_tables_of_many_models_with_long_names_give_way_to_the_size_limit():
    labels, scores = simulated(60)
    models = {f"{number}{'模型_' * 60}": scores + number for number in range(60)}
    rows = {"label": labels, "site": ["a", "b"] * 30, **models}
    content = evaluated(rows, score=list(models), by="site", threshold=0.5, min_precision=0.8)
    page = render_html(content)
    assert len(page.encode()) < 1_500_000
    assert "more, which the JSON output holds" in page


def test_every_specification_in_the_page_is_valid_vega_lite():
    data = page_data(full_content(["a"], rows=200), "charts")
    assert {"roc_log", "segment_pr", "timeline_rows", "reliability"} <= set(data["specs"])
    for spec in data["specs"].values():
        alt.LayerChart.validate(spec | {"config": data["theme"]})


def test_pictures_hold_the_curves_the_timeline_and_names_as_text(tmp_path):
    content = full_content([HOSTILE[:15], "b\x1b"], rows=200)
    write_report(content, tmp_path / "report.svg")
    write_report(replace(content, timeline=None), tmp_path / "report.PNG")
    assert (tmp_path / "report.PNG").read_bytes().startswith(b"\x89PNG")
    svg = ElementTree.parse(tmp_path / "report.svg")
    texts = {"".join(element.itertext()) for element in svg.findall(".//{*}text")}
    area = content.models[HOSTILE[:15]].roc_auc()
    assert {"Precision-recall", "Positive rate", f"{HOSTILE[:15]}: AUC {area:.3f}"} <= texts
    assert any(text.startswith("Failed: roc_auc>=0.99") for text in texts)
    assert not svg.findall(".//{*}b")


def test_a_failed_report_leaves_the_old_one_and_nothing_else(tmp_path):
    content, path = content_of({"a": snapshot_of(LABELS, SCORES)}), tmp_path / "report.html"
    path.write_text("old")
    with pytest.raises(InputError):
        write_report(replace(content, prevalence=7), path)
    with pytest.raises(InputError, match=r"\.html, \.md, \.png or \.svg"):
        write_report(content, tmp_path / "report.pdf")
    with pytest.raises(StorageError, match="cannot write"):
        write_report(content, tmp_path / "absent/report.html")
    assert [(file, file.read_text()) for file in tmp_path.iterdir()] == [(path, "old")]


def test_a_page_is_made_without_altair():
    code = (
        "import sys; from streampr.charts.page import render_html;"
        "from tests.charts.contents import full_content;"
        "render_html(full_content(['a'], rows=99)); sys.exit('altair' in sys.modules)"
    )
    assert (
        subprocess.run([sys.executable, "-c", code], cwd=Path(__file__).parents[2]).returncode == 0
    )


@pytest.mark.parametrize("labels", [[0, 1, 1, 0], [0, 0, 0, 0], [1, 1, 1, 1]])
def test_an_evaluations_own_tables_make_a_page_and_a_timeline_chart(labels):
    rows = pl.DataFrame({"y": labels, "score": SCORES, "site": list("abab")})
    result = streampr.evaluate(rows, by="site", every=2, prevalence=0.1, threshold=0.5)
    text = text_of(result.report_content())
    assert all(part in text for part in ("Over time", "site=b", "Flagging scores ≥ 0.5"))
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
