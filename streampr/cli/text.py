"""An evaluation as the tables that the command prints."""

import math
import textwrap
from collections.abc import Iterator
from datetime import timedelta
from typing import Any

import polars as pl

from streampr.charts.content import ReportContent
from streampr.cli.table import Column, lay_out
from streampr.evaluation import Evaluation
from streampr.evaluation.periods import Periods

Table = tuple[str, list[Column]]

_AREAS = {"roc_auc": "ROC AUC", "average_precision": "Avg precision"}
_METRICS = {"break_even": "Break-even", "partial_auc": "Partial AUC", "ks": "KS"}
_LOSSES = {"brier_score": "Brier score", "log_loss": "Log loss"}
_RATES = {"precision": "Precision", "recall": "Recall", "fpr": "FPR", "f1": "F1", "mcc": "MCC"}
# With fewer rows than this in either class, a segment's figures say little.
_FEW = 10


def as_text(result: Evaluation, width: int) -> str:
    content = result.report_content()
    parts = [
        "\n".join([*textwrap.wrap(title, width), lay_out(columns, width)])
        for title, columns in _tables(content, result.tally.plan.periods)
    ]
    notes = [textwrap.fill(note, width) for note in _notes(result, content)]
    return "\n\n".join([*parts, "\n".join(notes)])


def _tables(content: ReportContent, periods: Periods | None) -> Iterator[Table]:
    summary, averages = content.summary, content.class_averages
    model = {"model": "Model" if averages is None else "Class"}
    keys = _keys(summary, model)
    yield "", [*keys, *_sizes(summary), *_areas(summary), *_metrics(summary)]
    if averages is not None:
        areas = [_figures(averages, name, heading) for name, heading in _AREAS.items()]
        yield "Averages over classes", [*_keys(averages, {"average": "Average"}), *areas]
    if "roc_auc_at_least" in summary and summary["approximate"].any():
        bounds = [
            Column(heading, _ranges(summary, f"{name}_at_least", f"{name}_at_most", digits=6))
            for name, heading in _AREAS.items()
        ]
        yield "Approximate: the exact values are certain to lie within", [*keys, *bounds]
    if content.threshold is not None:
        yield f"Flagging score >= {content.threshold!r}", [*keys, *_confusion(summary, "")]
    if "best_threshold" in summary:
        best = _thresholds(summary, "best_threshold", "Threshold", "unreachable")
        yield "Best threshold", [*keys, best, *_confusion(summary, "best_")]
    if content.comparisons is not None:
        yield "Difference in ROC AUC, A minus B", _comparisons(content.comparisons)
    if content.timeline is not None and periods is not None:
        timeline = content.timeline
        columns = [*_keys(timeline, model), _starts(timeline, periods), *_sizes(timeline)]
        yield f"Timeline: {periods}", [*columns, *_areas(timeline)]
    if content.checks:
        yield "Checks", _checks(pl.DataFrame(content.checks), model)


def _notes(result: Evaluation, content: ReportContent) -> Iterator[str]:
    yield "In brackets: 95% confidence intervals."
    if any(_are_few(content.summary)):
        yield f"* Uncertain: fewer than {_FEW} positives or negatives."
    if content.prevalence is not None:
        yield f"Precision and what follows from it are at a positive rate of {content.prevalence!r}."
    if result.approximate:
        yield "Figures are approximate, since --max-scores has pooled neighbouring scores."
    if content.dropped:
        rows = "row" if content.dropped == 1 else "rows"
        yield f"Dropped {content.dropped:,} {rows} with a missing value."


def _keys(frame: pl.DataFrame, headings: dict[str, str]) -> list[Column]:
    columns = [Column(text, frame[name].to_list(), key=True) for name, text in headings.items()]
    segments = frame["segment"].to_list()
    if any(segments):
        columns.append(Column("Segment", [name or "all rows" for name in segments], key=True))
    return columns


def _are_few(frame: pl.DataFrame) -> list[bool]:
    rows = zip(frame["segment"], frame["positives"], frame["negatives"], strict=True)
    return [bool(segment and any(sizes)) and min(sizes) < _FEW for segment, *sizes in rows]


def _sizes(frame: pl.DataFrame) -> list[Column]:
    marks = ("* " if few else "" for few in _are_few(frame))
    rows = [f"{mark}{rows:,}" for mark, rows in zip(marks, frame["rows"], strict=True)]
    return [Column("Rows", rows), Column("Positives", list(map(_count, frame["positives"])))]


def _areas(frame: pl.DataFrame) -> Iterator[Column]:
    for name, heading in _AREAS.items():
        values, intervals = (
            _figures(frame, name, heading),
            _ranges(frame, f"{name}_low", f"{name}_high"),
        )
        cells = zip(frame[name], values.cells, intervals, strict=True)
        yield Column(
            heading, [text if math.isnan(x) else f"{text} {span}" for x, text, span in cells]
        )


def _metrics(frame: pl.DataFrame) -> Iterator[Column]:
    for name, heading in _METRICS.items():
        if name in frame:
            yield _figures(frame, name, heading)
    if "break_even_threshold" in frame:
        yield _thresholds(frame, "break_even_threshold", "Break-even threshold", "undefined")
    for name, heading in _LOSSES.items():
        if name in frame:
            yield Column(heading, [_number(x, undefined="not probabilities") for x in frame[name]])


def _confusion(frame: pl.DataFrame, prefix: str) -> Iterator[Column]:
    for name in ("tp", "fp", "fn", "tn"):
        yield Column(name.upper(), list(map(_count, frame[prefix + name])))
    for name, heading in _RATES.items():
        yield Column(heading, list(map(_number, frame[prefix + name])))


def _comparisons(frame: pl.DataFrame) -> list[Column]:
    differences = [
        "undefined" if _undefined(value) else f"{value:+.4f} {interval}"
        for value, interval in zip(frame["difference"], _ranges(frame, "low", "high"), strict=True)
    ]
    return [
        *_keys(frame, {"model_a": "A", "model_b": "B"}),
        Column("Difference", differences),
        Column("p-value", [_number(p, ".3g") for p in frame["p_value"]]),
        Column("Curves cross", ["yes" if cross else "no" for cross in frame["curves_cross"]]),
    ]


def _checks(frame: pl.DataFrame, model: dict[str, str]) -> list[Column]:
    return [
        *_keys(frame, {"condition": "Check", **model}),
        Column(
            "Value", [_number(value, ",.10g" if value > 1 else ".6g") for value in frame["value"]]
        ),
        Column("Result", ["passed" if passed else "FAILED" for passed in frame["passed"]]),
    ]


def _starts(timeline: pl.DataFrame, periods: Periods) -> Column:
    starts = timeline["start"]
    if not isinstance(periods.every, timedelta):
        return Column("From row", list(map(_count, starts)), key=True)
    clock = ""
    if periods.every % timedelta(days=1):
        clock = " %H:%M" + (":%S%.f" if periods.every % timedelta(minutes=1) else "")
        clock += "" if periods.timezone == "UTC" else "%:z"
    return Column("Start", starts.dt.to_string(f"%Y-%m-%d{clock}").to_list(), key=True)


def _figures(frame: pl.DataFrame, name: str, heading: str) -> Column:
    """Numbers, and in place of an undefined one the reason."""
    if "positive_weight" not in frame:
        return Column(heading, list(map(_number, frame[name])))
    rows = zip(frame[name], frame["rows"], frame["positive_weight"], strict=True)
    return Column(heading, [_number(x, undefined=_lack(size, weight)) for x, size, weight in rows])


def _lack(rows: int, positive_weight: float) -> str:
    return "no negatives" if positive_weight else "no positives" if rows else "no rows"


def _thresholds(frame: pl.DataFrame, name: str, heading: str, undefined: str) -> Column:
    """In full, since a rounded threshold would flag other rows."""
    return Column(heading, [_number(value, "", undefined) for value in frame[name]])


def _ranges(frame: pl.DataFrame, low: str, high: str, digits: int = 3) -> list[str]:
    """Rounded outward, so that a range never claims more than is known."""
    scale = 10**digits
    ends = zip(
        (frame[low] * scale).floor() / scale, (frame[high] * scale).ceil() / scale, strict=True
    )
    return ["" if _undefined(a) else f"[{a:.{digits}f}, {b:.{digits}f}]" for a, b in ends]


def _count(value: float | None) -> str:
    return _number(value, "," if isinstance(value, int) else ",.2f")


def _number(value: Any, spec: str = ".4f", undefined: str = "undefined") -> str:
    return undefined if _undefined(value) else format(value, spec)


def _undefined(value: float | None) -> bool:
    return value is None or math.isnan(value)
