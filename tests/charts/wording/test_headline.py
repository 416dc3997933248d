"""A report's words: they name the right thing, with the digits needed, and keep the worst."""

import re
from dataclasses import replace
from datetime import UTC, datetime

import numpy as np
import polars as pl
import pytest

import streampr
from streampr.charts.content import AlertStatus
from streampr.charts.names import distinct_labels
from streampr.charts.page import render_html
from streampr.charts.wording.report_text import ReportText
from streampr.figures.catalogue import FIGURES
from tests.charts.contents import evaluated, live, page_data, simulated, text_of, traffic


def class_rows(classes, weak=None, absent=None, size=2000):
    random = np.random.default_rng(0)
    labels = random.choice([n for n in range(classes) if n != absent], size)
    scores = {
        f"c{n}": random.normal(size=size) + (labels == n) * (0.3 if n == weak else 3)
        for n in range(classes)
    }
    return {"label": [f"c{n}" for n in labels], **scores}, {"score": list(scores), "classes": True}


def test_a_failure_carries_the_label_of_the_model_that_failed():
    good, bad = (f"{'fraud_model_' * 3}{month}{'_all_cards' * 3}" for month in ("march", "april"))
    labels, scores = simulated(300, gap=3)
    sites = [f"{'warehouse_' * 4}{side}{'_dock' * 6}" for side in ("north", "south")] * 150
    rows = {"label": labels, good: scores, bad: -scores, "site": sites}
    content = evaluated(rows, score=[good, bad], by="site", check="auc>=0.9", check_segments=True)
    text, legend = text_of(content), str(page_data(content, "charts")["specs"]["roc"])
    failed = re.findall(r"failed roc_auc>=0.9 for ([^\s:]+)(?: in (\S+):)?", text)
    [label] = {model for model, _ in failed}
    assert "april" in label
    assert f"{label}: AUC 0.0" in legend
    assert f"{label} {bad}" in text
    assert {re.sub(".*(north|south).*", r"\1", site) for _, site in failed} == {
        "",
        "north",
        "south",
    }


def test_labels_stay_distinct_whatever_the_names():
    random = np.random.default_rng(0)
    for _ in range(200):
        pieces = random.choice(["a" * 20, "b", "国" * 9, "\x00", "\x01", "…", " #2"], (30, 5))
        labels = distinct_labels({"".join(name) for name in pieces})
        assert len(set(labels.values())) == len(labels)


def test_a_figure_never_seems_to_meet_a_check_that_it_failed():
    scores = np.append(np.arange(100_000), 99_595.5)
    text = text_of(evaluated({"label": scores % 1 > 0, "score": scores}, check="roc_auc>=0.996"))
    assert "for score: 0.99596" in text
    assert "ROC AUC 0.99596" in text


def test_the_weak_class_has_curves_and_the_worst_check_comes_first():
    rows, options = class_rows(31, weak=29)
    content = evaluated(rows, **options, check="roc_auc>=0.999999")
    text = text_of(content)
    assert re.search(r"31 failed, 0 passed failed \S+ for c29: 0\.[56]", text)
    assert "And 6 more" in text
    assert "Charts show 12 of 31: the weakest." in text
    assert "c29" in [slider["model"] for slider in page_data(content, "charts")["sliders"]]


def test_an_absent_class_is_named_as_the_reason():
    rows, options = class_rows(3, absent=1, size=60)
    text = text_of(evaluated(rows, **options, check=["macro_roc_auc>0.5", "roc_auc>0.5"]))
    assert "macro_roc_auc>0.5 for macro: undefined: no positives in c1" in text
    assert "roc_auc>0.5 for c1: no positives" in text
    assert "ROC AUC, macro undefined no positives in c1" in text


def test_a_lead_is_not_called_clear_where_curves_cross():
    random = np.random.default_rng(0)
    labels, noise = random.random(20_000) < 0.05, random.normal(size=(2, 20_000))
    spiky = noise[1] + labels * np.where(random.random(20_000) < 0.5, 6, 0)
    rows = {"label": labels, "even": noise[0] + 1.5 * labels, "spiky": spiky}
    text = text_of(evaluated(rows, score=["even", "spiky"], compare=True))
    assert "statistically clear" not in text
    assert "spiky has the higher average precision" in text
    found = re.search(r"rate of (\d+)%: spiky is better below it, and even above", text)
    assert 6 <= int(found[1]) <= 13  # the true curves cross at 8.4%


@pytest.mark.parametrize(
    ("corrected", "lead", "reading"),
    [(0.01, "is statistically clear", "second is better"), (0.3, "could be chance", "no clear")],
)
def test_verdicts_follow_the_corrected_p_value(corrected, lead, reading):
    labels, scores = simulated(200)
    rows = {"label": labels, "weak": -scores, "strong": scores}
    content = evaluated(rows, score=["weak", "strong"], compare=True)
    text = text_of(
        replace(content, comparisons=content.comparisons.with_columns(holm_p_value=corrected))
    )
    assert f"Its lead over weak {lead}" in text
    assert re.search(rf"weak vs strong -0\.\d+ -0\.\d+ to -0\.\d+ {reading}", text)


def test_a_baseline_adds_the_change_the_old_scores_and_what_the_scores_imply(tmp_path):
    rows, state = traffic(days=4, fall=2, countries=("DE",)), tmp_path / "baseline.state"
    streampr.evaluate(rows.head(1200), score="new", save=state)
    content = evaluated(rows.tail(1200), score="new", time="ts", baseline=state, threshold=0.5)
    text, specs = text_of(content), page_data(content, "charts")["specs"]
    assert re.search(r"ROC AUC 0\.6\d+ .* -0\.[23]\d+ from the baseline", text)
    assert "never a change in what a score means" in text
    assert {"scores0_baseline", "timeline_psi", "timeline_flag_rate"} <= set(specs)
    drawn = [layer["encoding"]["y"]["field"] for layer in specs["timeline_roc_auc"]["layer"]]
    assert "expected_roc_auc" in drawn
    [level] = specs["timeline_roc_auc"]["layer"][-1]["data"]["values"]
    assert level["roc_auc"] == pytest.approx(streampr.load(state).snapshot().roc_auc(), abs=1e-6)


def test_without_labels_a_report_shows_what_the_scores_tell(tmp_path):
    rows, state = traffic(days=4, daily=1500, countries=("US", "DE")), tmp_path / "baseline.state"
    streampr.evaluate(rows, score="new", by="country", save=state)
    moved = rows.select("ts", "country", new=pl.col("new") ** (1 + (pl.col("country") == "US")))
    content = evaluated(moved, score="new", by="country", time="ts", baseline=state)
    text, specs = text_of(content), page_data(content, "charts")["specs"]
    assert re.search(
        r"PSI 0\.\d+ .* Expected ROC AUC 0.9.* Predictions 6,000 none has a label", text
    )
    assert "no labels" not in text
    assert text.index("No prediction has a label, so quality was not") < text.index("PSI")
    assert text.index("country=US") < text.index("country=DE")
    assert {"timeline_psi", "segment_psi", "scores0_baseline"} <= set(specs)
    assert not {"roc", "timeline_break_even", "timeline_positives"} & set(specs)
    assert not re.search("[Ii]ntervals", text)


def test_without_labels_the_cards_show_the_model_whose_scores_moved(tmp_path):
    rows, state = traffic(days=2), tmp_path / "baseline.state"
    streampr.evaluate(rows, score=["new", "old"], save=state)
    moved = rows.select("new", pl.col("old") ** 3)
    text = text_of(evaluated(moved, score=["new", "old"], baseline=state))
    assert "Figures for old, whose scores have moved most of the 2 models." in text


def test_a_reweighted_positive_rate_is_not_drawn_beside_the_observed_one(tmp_path):
    rows, state = traffic(days=2), tmp_path / "baseline.state"
    streampr.evaluate(rows, score="new", save=state)
    for prevalence, is_drawn in ((None, True), (0.001, False)):
        content = evaluated(rows, score="new", time="ts", baseline=state, prevalence=prevalence)
        chart = page_data(content, "charts")["specs"]["timeline_positive_rate"]
        assert ("expected_positive_rate" in str(chart)) == is_drawn


def test_names_that_differ_in_a_control_character_can_be_told_apart_in_full():
    labels, scores = simulated(40)
    text = text_of(
        evaluated({"label": labels, "score": scores, "k": ["a\tb", "a\1b"] * 20}, by="k")
    )
    assert r"k=a\tb" in text
    assert r"k=a\x01b" in text


@pytest.fixture(scope="module")
def two_models():
    rows = traffic(days=3, daily=200, fall=0, countries=("DE",))
    return evaluated(rows, score=["old", "new"], time="ts", timezone="Asia/Tokyo")


def test_a_live_page_says_what_is_wrong_since_when_in_its_own_zone(two_models):
    noon = datetime(2026, 1, 2, 12, tzinfo=UTC)
    firing = AlertStatus(
        "roc_auc<0.8", "firing", "new", since=noon, began=noon, evidence_through=noon
    )
    content = live(
        two_models,
        alerts=[AlertStatus("input", "ok"), AlertStatus("labels", "too few labels"), firing],
        past_alerts=[replace(firing, state="resolved", model="old", ended=noon.replace(hour=15))],
        window_start=noon,
        window_end=noon.replace(day=3),
        caught_up=False,
        waiting={"predictions without a label": 1234},
        rejected={"no score": 2, "not JSON": 30},
        gaps=["a.log was deleted."],
        files=["history.csv", "reports/2026-01-01T150000Z.html"],
    )
    top = text_of(content).partition("Over time")[0]
    assert top.startswith("(1 firing) Model evaluation")
    assert "Catching up." in top
    assert (
        "1 firing, 1 undecided, 1 fine firing roc_auc<0.8 for new: began 2026-01-02 21:00 JST"
        in top
    )
    assert "resolved roc_auc<0.8 for old: began 2026-01-02 21:00 JST, ended 2026-01-03" in top
    assert "cover from 2026-01-02 21:00 JST to 2026-01-03 21:00 JST" in top
    assert "Waiting: 1,234 predictions without a label Rejected: 32 not JSON (30)" in top
    assert "Gap in the input. a.log was deleted." in top
    assert "UTC" not in top
    assert '<a href="reports/2026-01-01T150000Z.html">' in render_html(content)


def test_many_alerts_that_repeat_one_on_all_rows_are_folded_after_the_others(two_models):
    echoes = [AlertStatus("roc_auc<0.8", "firing", "new", f"site={n}") for n in range(30)]
    own = replace(echoes[0], rule="recall<0.5")
    text = text_of(live(two_models, alerts=[*echoes, own, replace(echoes[0], segment="")]))
    assert "for new firing recall<0.5 for new in site=0 The same rules fire in segments: 30" in text


def test_the_cards_stay_on_the_model_in_trouble(two_models):
    firing = AlertStatus("roc_auc<0.8", "firing", "new")
    assert ReportText(two_models).focus == "old"
    assert "for new, which has an alert firing. ROC AUC 0.6" in text_of(
        live(two_models, alerts=[firing])
    )
    assert (
        ReportText(live(two_models, past_alerts=[replace(firing, state="resolved")])).focus == "new"
    )


def test_an_estimate_takes_the_card_and_stands_beside_the_measured_timeline(two_models):
    estimate = {
        f"estimated_roc_auc{end}": x for end, x in {"": 0.8, "_low": 0.7, "_high": 0.9}.items()
    }
    summary = two_models.summary.with_columns(**estimate)
    timeline = two_models.timeline.with_columns(**estimate, predictions=pl.col("rows") * 2)
    content = live(replace(two_models, summary=summary, timeline=timeline))
    assert re.search(r"estimated 0.800 95%: 0.700 to 0.900 measured: 0\.9", text_of(content))
    assert "Break-even, measured" in text_of(content)
    specs = page_data(content, "charts")["specs"]
    for chart, column in {"roc_auc": "estimated_roc_auc", "rows": "predictions"}.items():
        drawn = {layer["encoding"]["y"]["field"] for layer in specs[f"timeline_{chart}"]["layer"]}
        assert {chart, column} <= drawn


def test_segments_whose_figures_are_withheld_are_shown_and_ranked_by_their_estimates():
    content = evaluated(traffic(days=2, fall=0), score="new", by="country")
    columns = [f"roc_auc{end}" for end in ("", "_low", "_high")]
    summary = content.summary.with_columns(pl.col(columns).name.prefix("estimated_")).with_columns(
        pl.col(*columns, "break_even") * np.nan, withheld=pl.lit("too few labels have come so far")
    )
    text = text_of(live(replace(content, summary=summary)))
    estimate = FIGURES["estimated_roc_auc"].cell(summary.filter(segment="country=DE").to_dicts()[0])
    assert f"Positives country=DE lower {estimate}" in text
    assert "Break-even, measured withheld too few labels have come so far" in text
    assert "these curves of the labelled rows may mislead" in text


def test_a_check_against_the_baseline_shows_both_values(tmp_path):
    rows, state = traffic(days=2, fall=1, countries=("DE",)), tmp_path / "baseline.state"
    streampr.evaluate(rows.head(600), score="new", save=state)
    text = text_of(evaluated(rows.tail(600), score="new", baseline=state, check="auc>=baseline"))
    assert re.search(r"failed roc_auc>=baseline for new: 0\.[67]\d+ against 0\.9", text)
