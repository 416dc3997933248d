"""The report as one picture: the headline, both curves and any timeline."""

import textwrap
from collections.abc import Iterable, Iterator

import polars as pl
import vl_convert

from streampr.charts.content import ReportContent
from streampr.charts.drawing import curves, timeline, vega
from streampr.charts.drawing.vega import Spec
from streampr.charts.names import shorten
from streampr.charts.wording import headline
from streampr.charts.wording.report_text import ReportText

_LINE_WIDTH = 115
_MOST_FAILURES, _MOST_LINES = 5, 20


def render_png(content: ReportContent) -> bytes:
    return vl_convert.vegalite_to_png(_picture(ReportText(content)), scale=2, allowed_base_urls=[])


def render_svg(content: ReportContent) -> str:
    return vl_convert.vegalite_to_svg(_picture(ReportText(content)), allowed_base_urls=[])


def _picture(report: ReportText) -> Spec:
    content, panels = report.content, []
    if drawn := curves.curves_of({} if report.unlabelled else report.snapshots, content.prevalence):
        roc = curves.roc_spec(drawn, log_fpr=curves.needs_log_axis(drawn))
        panels.append(_side_by_side([curves.pr_spec(drawn), roc], curves.curve_rows(drawn)))
    if line := timeline.all_rows_timeline(report.timeline, report.charted):
        specs = [
            timeline.timeline_spec(line, f, legend=not drawn)
            for f in line.figures
            if timeline.is_major(f)
        ]
        panels += [_side_by_side(specs[at : at + 2], line.rows) for at in range(0, len(specs), 2)]
    # A title has one style, so each kind of text is the title of a further frame.
    remarks = " ".join([*headline.remarks(report), headline.charts_remark(report)])
    picture: Spec = {"vconcat": panels}
    for texts, style in (
        ([remarks], {"orient": "bottom", "fontSize": 12, "color": vega.GREY}),
        (_figures(report), {"fontSize": 14}),
        (_trouble(report), {"fontSize": 14, "fontWeight": "bold", "color": vega.RED}),
    ):
        if lines := _wrapped(texts):
            title = {"text": lines, "fontWeight": "normal", "lineHeight": 19, "offset": 16}
            picture = {"title": title | style, "vconcat": [picture]}
    source = " · ".join(filter(None, (shorten(report.source), report.dates())))
    return {
        "title": {"text": report.title, "fontSize": 20, "offset": 14, "subtitle": [source]},
        "vconcat": [picture],
        "padding": 20,
        "config": vega.THEME | {"concat": {"spacing": 32}},
    }


def _side_by_side(specs: list[Spec], rows: pl.DataFrame) -> Spec:
    """A row of charts. Layers lose their names, which would have to be unique in a picture."""
    for layer in (layer for spec in specs for layer in spec["layer"]):
        layer.pop("name", None)
    return {"hconcat": specs, "data": {"values": vega.records(rows)}}


def _wrapped(texts: Iterable[str]) -> list[str]:
    return [line for text in texts for line in textwrap.wrap(text, _LINE_WIDTH)][:_MOST_LINES]


def _trouble(report: ReportText) -> Iterator[str]:
    for check, found in headline.checks(report, _MOST_FAILURES):
        if not check.passed:
            yield f"Failed: {check.condition}{''.join(map(str, found))}"
    if (failed := sum(not check.passed for check in report.content.checks)) > _MOST_FAILURES:
        yield f"Further checks that failed: {failed - _MOST_FAILURES:,}"
    yield from ("".join(map(str, warning)) for warning in headline.warnings(report))


def _figures(report: ReportText) -> Iterator[str]:
    yield "".join(map(str, headline.verdict(report)))
    for card in headline.cards(report):
        yield " · ".join([f"{card.heading} {card.value}", *card.details])
    if report.approximate:
        yield headline.APPROXIMATE
