"""The report as one picture: the headline, both curves and any timeline."""

import textwrap
from collections.abc import Iterator

import polars as pl
import vl_convert

from streampr.charts.content import ReportContent
from streampr.charts.drawing import curves, timeline, vega
from streampr.charts.drawing.vega import Spec
from streampr.charts.names import shorten
from streampr.charts.wording import headline
from streampr.charts.wording.report_text import ReportText

_LINE_WIDTH = 130
_MOST_LINES = 20


def render_png(content: ReportContent) -> bytes:
    return vl_convert.vegalite_to_png(_picture(ReportText(content)), scale=2, allowed_base_urls=[])


def render_svg(content: ReportContent) -> str:
    return vl_convert.vegalite_to_svg(_picture(ReportText(content)), allowed_base_urls=[])


def _picture(report: ReportText) -> Spec:
    content, panels = report.content, []
    snapshots = {label: content.models[model] for model, label in report.charted.items()}
    if drawn := curves.curves_of({} if report.unlabelled else snapshots, content.prevalence):
        roc = curves.roc_spec(drawn, log_fpr=curves.needs_log_axis(drawn))
        panels.append(_side_by_side([curves.pr_spec(drawn), roc], curves.curve_rows(drawn)))
    if line := timeline.all_rows_timeline(report.timeline, report.charted):
        specs = [
            timeline.timeline_spec(line, f, legend=not drawn)
            for f in line.figures
            if timeline.is_major(f)
        ]
        panels += [_side_by_side(specs[at : at + 2], line.rows) for at in range(0, len(specs), 2)]
    lines = [line for text in _subtitle(report) for line in textwrap.wrap(text, _LINE_WIDTH)]
    subtitle = {"subtitle": lines[:_MOST_LINES], "subtitleFontSize": 12, "subtitleLineHeight": 17}
    return {
        "title": {"text": report.title, "fontSize": 20, "offset": 20} | subtitle,
        "vconcat": panels,
        "padding": 20,
        "config": vega.THEME | {"concat": {"spacing": 32}},
    }


def _side_by_side(specs: list[Spec], rows: pl.DataFrame) -> Spec:
    """A row of charts. Layers lose their names, which would have to be unique in a picture."""
    for layer in (layer for spec in specs for layer in spec["layer"]):
        layer.pop("name", None)
    return vega.with_rows({"hconcat": specs}, rows)


def _subtitle(report: ReportText) -> Iterator[str]:
    yield " · ".join(filter(None, (shorten(report.source), report.dates())))
    yield from ("".join(map(str, said)) for said in (*report.falls(), headline.verdict(report)))
    facts = []
    for card in headline.cards(report):
        facts.append(f"{card.heading} {card.value}")
        facts += card.details if card.heading == "Rows" else []
    yield " · ".join(filter(None, facts))
    if report.approximate:
        yield "Approximate: close scores were grouped to fit a fixed memory."
    yield " ".join([*report.remarks(), report.charts_remark()])
    if failed := sum(not check.passed for check in report.content.checks):
        yield f"Checks that failed, the worst first: {failed:,}"
    for check, found in report.checks():
        if not check.passed:
            yield f"{check.condition}{''.join(map(str, found))}"
