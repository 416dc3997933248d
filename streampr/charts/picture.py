"""The report as one picture: the headline, both curves and any timeline."""

import vl_convert

from streampr.charts import commentary, curves, formatting, timeline, vega
from streampr.charts.content import ReportContent
from streampr.charts.vega import Spec

_LINE_WIDTH = 130
_MOST_LINES = 12


def render_png(content: ReportContent) -> bytes:
    return vl_convert.vegalite_to_png(_picture(content), scale=2, allowed_base_urls=[])


def render_svg(content: ReportContent) -> str:
    return vl_convert.vegalite_to_svg(_picture(content), allowed_base_urls=[])


def _picture(content: ReportContent) -> Spec:
    names, panels = commentary.charted_models(content), []
    snapshots = {shown: content.models[name] for name, shown in names.items()}
    if drawn := curves.curves_of(snapshots, content.prevalence):
        both = [_still(curves.pr_spec(drawn)), _still(curves.roc_spec(drawn))]
        panels.append(vega.with_rows({"hconcat": both}, curves.curve_rows(drawn)))
    if line := timeline.timeline_of(content.timeline, names):
        specs = [_still(timeline.timeline_spec(line, metric)) for metric in timeline.TITLES]
        panels += [vega.with_rows({"hconcat": pair}, line.rows) for pair in (specs[:2], specs[2:])]
    title = {"text": formatting.shorten(content.title), "fontSize": 20, "offset": 20}
    subtitle = {
        "subtitle": _headline(content, len(names)),
        "subtitleFontSize": 12,
        "subtitleLineHeight": 17,
    }
    return {
        "title": title | subtitle,
        "vconcat": panels,
        "padding": 20,
        "config": vega.THEME | {"concat": {"spacing": 32}},
    }


def _still(spec: Spec) -> Spec:
    """Leave out the invisible points that only a pointer would reveal."""
    return spec | {"layer": [layer for layer in spec["layer"] if "params" not in layer]}


def _headline(content: ReportContent, charted: int) -> list[str]:
    facts = [formatting.source(content.source)]
    if best := commentary.leader(content):
        facts.append(f"{best['rows']:,} rows")
        if content.class_averages is None:
            facts.append(f"{best['positives']:,} positive")
    lines = [" · ".join(formatting.shorten(fact) for fact in facts if fact)]
    if commentary.is_approximate(content):
        lines.append("Approximate: close scores were grouped to fit a fixed memory.")
    lines += commentary.remarks(content, charted)
    lines += [
        f"Check failed: {check.condition} for {check.model} {check.segment}"
        for check in content.checks
        if not check.passed
    ]
    return [formatting.shorten(line, _LINE_WIDTH) for line in lines[:_MOST_LINES]]
