"""An evaluation as the tables that the command prints."""

import textwrap
from collections.abc import Iterator
from datetime import timedelta

import polars as pl

from streampr.charts import formatting
from streampr.charts.commentary import FEW_ROWS, is_approximate
from streampr.charts.content import ReportContent
from streampr.cli.table import Column, lay_out
from streampr.evaluation import Evaluation
from streampr.evaluation.periods import Periods

# A title, and the columns under it.
Table = tuple[str, list[Column]]

_AREAS = {"roc_auc": "ROC AUC", "average_precision": "Avg precision"}
_METRICS = {"break_even": "Break-even", "partial_auc": "Partial AUC", "ks": "KS"}
_LOSSES = {"brier_score": "Brier score", "log_loss": "Log loss"}
_RATES = {"precision": "Precision", "recall": "Recall", "fpr": "FPR", "f1": "F1", "mcc": "MCC"}
_MOST_SEGMENTED_PERIODS = 1000


def as_text(result: Evaluation, width: int) -> str:
    content = result.report_content()
    parts = [
        "\n".join([*textwrap.wrap(title, width), lay_out(columns, width)])
        for title, columns in _tables(content, result.grouped.plan.periods)
    ]
    return "\n\n".join([*parts, "\n".join(textwrap.fill(note, width) for note in _notes(content))])


def _tables(content: ReportContent, periods: Periods | None) -> Iterator[Table]:
    summary, averages = content.summary, content.class_averages
    model = {"model": "Model" if averages is None else "Class"}
    keys = _keys(summary, model)
    yield "", [*keys, *_sizes(summary), *_areas(summary), *_metrics(summary)]
    if averages is not None:
        areas = [Column(text, list(map(_number, averages[name]))) for name, text in _AREAS.items()]
        yield "Averages over classes", [*_keys(averages, {"average": "Average"}), *areas]
    if is_approximate(content):
        yield "The exact values are certain to lie within", [*keys, *_bounds(summary)]
    if content.threshold is not None:
        yield f"Flagging score >= {content.threshold}", [*keys, *_confusion(summary, "")]
    if "best_threshold" in summary:
        best = Column("Threshold", _thresholds(summary["best_threshold"], "unreachable"))
        yield "Best threshold", [*keys, best, *_confusion(summary, "best_")]
    if content.comparisons is not None:
        yield "Difference in ROC AUC, A minus B", _comparisons(content.comparisons)
    if content.timeline is not None and periods is not None:
        yield _timeline(content.timeline, periods, model)
    if content.checks:
        yield "Checks", _checks(pl.DataFrame(content.checks), model)


def _notes(content: ReportContent) -> Iterator[str]:
    yield "In brackets: 95% confidence intervals."
    if any(
        any(_are_few(frame)) for frame in (content.summary, content.timeline) if frame is not None
    ):
        yield f"* Uncertain: fewer than {FEW_ROWS} positives or negatives."
    if content.prevalence is not None:
        rate = formatting.percent(content.prevalence)
        yield f"Negatives are reweighted to a positive rate of {rate}."
    if is_approximate(content):
        yield "Figures are approximate: --max-scores has pooled neighbouring scores."
    if content.dropped:
        yield f"Rows dropped for a missing value: {content.dropped:,}."


def _keys(frame: pl.DataFrame, headings: dict[str, str]) -> list[Column]:
    columns = [Column(text, frame[name].to_list(), key=True) for name, text in headings.items()]
    segments = frame["segment"].to_list()
    if any(segments):
        columns.append(Column("Segment", [name or "all rows" for name in segments], key=True))
    return columns


def _are_few(frame: pl.DataFrame) -> list[bool]:
    few = pl.min_horizontal("positives", "negatives") < FEW_ROWS
    return frame.select(few & (pl.col("rows") > 0)).to_series().to_list()


def _sizes(frame: pl.DataFrame) -> list[Column]:
    marks = ("* " if few else "" for few in _are_few(frame))
    rows = [f"{mark}{rows:,}" for mark, rows in zip(marks, frame["rows"], strict=True)]
    return [Column("Rows", rows), Column("Positives", list(map(_count, frame["positives"])))]


def _areas(frame: pl.DataFrame) -> Iterator[Column]:
    for name, heading in _AREAS.items():
        intervals = _intervals(frame[f"{name}_low"], frame[f"{name}_high"])
        yield Column(heading, list(map(str.__add__, _figures(frame, name), intervals)))


def _metrics(frame: pl.DataFrame) -> Iterator[Column]:
    for name, heading in _METRICS.items():
        if name in frame:
            yield Column(heading, _figures(frame, name))
    if "break_even_threshold" in frame:
        yield Column("Break-even at", _thresholds(frame["break_even_threshold"], "undefined"))
    for name, heading in _LOSSES.items():
        if name in frame:
            yield Column(heading, [_number(x, undefined="not probabilities") for x in frame[name]])


def _bounds(frame: pl.DataFrame) -> Iterator[Column]:
    for name, heading in _AREAS.items():
        ends = frame[f"{name}_at_least"], frame[f"{name}_at_most"]
        yield Column(heading, list(map(formatting.bounds, *ends)))


def _confusion(frame: pl.DataFrame, prefix: str) -> Iterator[Column]:
    for name in ("tp", "fp", "fn", "tn"):
        yield Column(name.upper(), list(map(_count, frame[prefix + name])))
    for name, heading in _RATES.items():
        yield Column(heading, list(map(_number, frame[prefix + name])))


def _comparisons(frame: pl.DataFrame) -> list[Column]:
    differences = map(formatting.signed, frame["difference"])
    intervals = _intervals(frame["low"], frame["high"])
    return [
        *_keys(frame, {"model_a": "A", "model_b": "B"}),
        Column("Difference", list(map(str.__add__, differences, intervals))),
        Column("p-value", list(map(formatting.p_value, frame["p_value"]))),
        Column("Curves cross", ["yes" if cross else "no" for cross in frame["curves_cross"]]),
    ]


def _timeline(frame: pl.DataFrame, periods: Periods, model: dict[str, str]) -> Table:
    title = f"Timeline: {periods}"
    if frame.height > _MOST_SEGMENTED_PERIODS and (frame["segment"] != "").any():
        frame, title = frame.filter(segment=""), f"{title}, of all rows (--json has each segment)"
    return title, [*_keys(frame, model), _starts(frame, periods), *_sizes(frame), *_areas(frame)]


def _starts(frame: pl.DataFrame, periods: Periods) -> Column:
    if not isinstance(periods.every, timedelta):
        rows = zip(frame["start"], frame["end"], strict=True)
        return Column("Period", [f"{start + 1:,}-{end:,}" for start, end in rows], key=True)
    clock = ""
    if periods.every % timedelta(days=1):
        clock = " %H:%M" + (":%S%.f" if periods.every % timedelta(minutes=1) else "")
        clock += "" if periods.timezone == "UTC" else "%:z"
    return Column("Start", frame["start"].dt.to_string(f"%Y-%m-%d{clock}").to_list(), key=True)


def _checks(frame: pl.DataFrame, model: dict[str, str]) -> list[Column]:
    values = [_number(value, ",.10g" if value > 1 else ".6g") for value in frame["value"]]
    return [
        *_keys(frame, {"condition": "Check", **model}),
        Column("Value", values),
        Column("Result", ["passed" if passed else "FAILED" for passed in frame["passed"]]),
    ]


def _figures(frame: pl.DataFrame, name: str) -> list[str]:
    """Numbers, and in place of an undefined one the reason."""
    rows = frame.select(name, "positive_weight", "negative_weight").iter_rows()
    return [
        f"{x:.4f}" if formatting.defined(x) else formatting.why_undefined(*sizes)
        for x, *sizes in rows
    ]


def _thresholds(values: pl.Series, undefined: str) -> list[str]:
    """In full, since a rounded threshold would flag other rows."""
    return [_number(value, "", undefined) for value in values]


def _intervals(low: pl.Series, high: pl.Series) -> list[str]:
    ends = zip(low, high, strict=True)
    return [f" [{a:.3f}, {b:.3f}]" if formatting.defined(a) else "" for a, b in ends]


def _count(value: float | None) -> str:
    return _number(
        value, "," if isinstance(value, int) else ",.6g" if (value or 0) < 1e3 else ",.0f"
    )


def _number(value: float | None, spec: str = ".4f", undefined: str = "undefined") -> str:
    return format(value, spec) if formatting.defined(value) else undefined
