"""Rows and report contents for the tests of this folder."""

import json
import re
import subprocess
import unicodedata
from collections import Counter
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from functools import cache
from html import unescape

import numpy as np
import polars as pl

from streampr import Accumulator, evaluate
from streampr.charts.content import AlertStatus, MonitorStatus, ReportContent
from streampr.charts.page import render_html
from streampr.figures.conditions import CheckResult

HOSTILE = "</script><b>x</b>\"'&amp;{{7*7}}\\"
NOW = datetime(2026, 3, 1, 12, tzinfo=UTC)


def snapshot_of(labels, scores, weights=None, **options):
    accumulator = Accumulator(**options)
    accumulator.update_many(labels, scores, sample_weight=weights)
    return accumulator.snapshot()


def simulated(rows, rate=0.2, gap=1.5, seed=0):
    """Labels, and normal scores that are `gap` higher for positives."""
    random = np.random.default_rng(seed)
    labels = random.random(rows) < rate
    return labels, random.normal(size=rows) + gap * labels


def traffic(days=60, daily=600, countries=("US", "DE", "FR", "BR", "JP", "IN"), fall=40, seed=0):
    """Rows of two models with an ROC AUC near 0.95. From day `fall`, DE's is 0.65 for `new`."""
    random, size = np.random.default_rng(seed), days * daily
    day, country = np.arange(size) // daily, random.choice(countries, size)
    label = random.random(size) < 0.2
    gap = np.where((country == "DE") & (day >= fall), 0.55, 2.33)

    def scores(gap):
        return 1 / (1 + np.exp(2.5 - 1.5 * (random.normal(size=size) + gap * label)))

    times = pl.Series(day * 86_400_000 + 1_767_268_800_000).cast(pl.Datetime("ms", "UTC"))
    columns = {"ts": times, "country": country, "label": label}
    return pl.DataFrame(columns | {"new": scores(gap), "old": scores(2.1)})


def summary_row(model, snapshot, segment=""):
    return {"model": model, "segment": segment, "rows": len(snapshot), **snapshot.summary()}


def evaluated(rows, **options):
    return evaluate(pl.DataFrame(rows), **options).report_content()


def text_of(content):
    page = re.sub(r"(?s)<(script|style).*?</\1>|</?(wbr|bdi|a|b)\b[^>]*>", "", render_html(content))
    return " ".join(unescape(re.sub(r"<[^>]+>", " ", page)).split())


def page_data(content, name):
    return json.loads(re.search(f'id="data-{name}"[^>]*>(.*?)</script>', render_html(content))[1])


def content_of(models, segments=(), **more):
    """`segments` holds further rows of the summary."""
    rows = [summary_row(name, snapshot) for name, snapshot in models.items()]
    return ReportContent(models=models, summary=pl.DataFrame([*rows, *segments]), **more)


def made_up_figures(size, seed):
    """Summary columns with no rows behind them, for tests of size and layout."""
    random = np.random.default_rng(seed)
    rows = random.integers(50, 5000, size)
    areas = {"roc_auc": random.normal(0.85, 0.02, size)}
    areas["average_precision"] = random.normal(0.6, 0.03, size)
    ends = {
        f"{name}_{end}": values + sign / rows**0.5
        for name, values in areas.items()
        for end, sign in (("low", -0.6), ("high", 0.5))
    }
    ends["roc_auc_standard_error"] = 0.3 / rows**0.5
    sizes = {"rows": rows, "positives": rows // 5, "negatives": rows - rows // 5}
    return pl.DataFrame(sizes | areas | ends).with_columns(break_even=pl.lit(0.5))


def timeline_of(models, periods, empty=()):
    """Hourly periods, of which the last is provisional."""
    hour, place = timedelta(hours=1), pl.int_range(pl.len())
    starts = pl.datetime_range(NOW, NOW + hour * periods, hour, closed="left", eager=True)
    sizes = made_up_figures(periods, 0)["rows"]
    is_empty = place.is_in(list(empty))
    return pl.concat(
        made_up_figures(periods, seed)
        .with_columns(sizes, positive_rate=0.2 + 1 / sizes)
        .with_columns(
            pl.when(is_empty).then(np.nan).otherwise(pl.col(pl.Float64)).name.keep(),
            rows=pl.when(is_empty).then(0).otherwise("rows"),
            model=pl.lit(model),
            segment=pl.lit(""),
            start=starts,
            end=starts + hour,
            provisional=place == periods - 1,
        )
        for seed, model in enumerate(models)
    )


def full_content(names, rows=3000, periods=48, segments=4, weights=None, text="country"):
    """Every part that a page can have, with `text` wherever else a user's words can go."""
    models = {}
    for seed, name in enumerate(names):
        labels, _ = simulated(rows)
        margins = np.random.default_rng(seed + 1).normal(-1.5, 1, rows) + labels * (2 - seed / 8)
        models[name] = snapshot_of(labels, 1 / (1 + np.exp(-margins)), weights)
    parts = [
        made_up_figures(segments, seed).with_columns(
            model=pl.lit(name), segment=pl.lit(f"{text}=") + pl.int_range(segments).cast(pl.String)
        )
        for seed, name in enumerate(names)
    ]
    pairs = [
        {"model_a": a, "model_b": b, "segment": "", "curves_cross": True}
        | {"difference": 0.02, "low": 0.01, "high": 0.03, "p_value": 0.002, "holm_p_value": 0.01}
        | {"crossing_fpr": 0.02, "leads_at_low_fpr": a}
        for place, a in enumerate(names)
        for b in names[place + 1 :]
    ]
    alerts = [
        AlertStatus("roc_auc<0.8", state, names[0], f"{text}=1", f"in {text}", NOW)
        for state in ("ok", "firing", "too few positives")
    ]
    return ReportContent(
        models=models,
        summary=pl.concat([content_of(models).summary, *parts], how="diagonal_relaxed"),
        source=f"{text}.csv",
        segment_columns=[text],
        segment_snapshot=lambda model, segment: models[model],
        timeline=timeline_of(names, periods, empty=(10, 11, 13)),
        comparisons=pl.DataFrame(pairs) if pairs else None,
        checks=[CheckResult("roc_auc>=0.99", names[0], 0.9, passed=False, limit=0.99)],
        left_out={"dropped": 1234},
        notes=[f"A note on {text}."],
        monitor=MonitorStatus(
            NOW, 0.75, alerts, [("Waiting", 12345), (text, text)], [f"{text}.log was deleted."]
        ),
    )


@cache
def many_columns():
    names = {"new": "gradient_boosted_trees_march", "old": "logistic_regression_baseline"}
    rows = traffic(days=2, countries=("United Kingdom", "Liechtenstein")).rename(names)
    return evaluated(
        rows.with_columns(weight=pl.lit(123_456.0)),
        score=list(names.values()),
        weight="weight",
        by="country",
        threshold=0.5,
        min_precision=0.8,
        compare=True,
        metric=["ks", "eer", "log_loss", "brier_score", "break_even_threshold"],
    )


def live(content, age=timedelta(), **status):
    status = MonitorStatus(datetime.now(UTC) - age, 1.0, refresh_seconds=0.2, **status)
    return replace(content, monitor=status)


CELLS_AND_TITLES = """[
    [...document.querySelectorAll(".scroll:not(.paper) td:not(.axis, .words)")]
        .map(cell => cell.innerHTML),
    [...document.querySelectorAll(".role-title-text text")].map(title => title.textContent),
]"""


def assert_printed(pdftotext, pdf, cells, titles):
    """Every number of the page's tables is on the paper, whole, and every chart."""
    command = [pdftotext, "-raw", "-", "-"]
    text = subprocess.run(command, input=pdf, capture_output=True, check=True).stdout.decode()
    numbers = Counter(re.findall(r"\d[\d,.]*", " ".join(cells)))
    assert numbers.total() > 200
    missing = numbers - Counter(word.lstrip("+-") for word in text.split())
    assert not missing, missing
    assert "Detection error trade-off" in titles
    text = unicodedata.normalize("NFKC", text)  # which splits ligatures
    missing = [title for title in titles if title not in text]
    assert not missing, missing
