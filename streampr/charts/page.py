"""The report as one HTML page that needs no network."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Any

import jinja2
import polars as pl

from streampr.charts import calibration, commentary, curves, formatting, timeline, vega
from streampr.charts.bundle import vega_bundle
from streampr.charts.content import ReportContent
from streampr.charts.vega import Spec
from streampr.figures.snapshot import Snapshot

_MOST_BYTES = 1_500_000
_WEIGHT_DIGITS = 10


@dataclass
class _Drawings:
    """What the page's script is given: specifications, and the tables that they name."""

    specs: dict[str, Spec] = field(default_factory=dict)
    tables: dict[str, list[dict[str, Any]]] = field(default_factory=dict)

    def add(self, table: str, rows: pl.DataFrame, /, **specs: Spec) -> None:
        self.specs |= {name: spec | {"data": {"name": table}} for name, spec in specs.items()}
        parts = rows.partition_by("model") if "model" in rows else [rows]
        self.tables[table] = [_packed(part) for part in parts]


def render_html(content: ReportContent) -> str:
    """The whole page, in under 1.5 MB however many rows, periods or segments there are."""
    # Twelve models fit unless their curves and names are both contrived to take up room.
    for most in (len(vega.COLOURS), 6, 1):
        page = _render(content, commentary.charted_models(content, most))
        if len(page.encode()) < _MOST_BYTES:
            break
    return page


def _render(content: ReportContent, names: dict[str, str]) -> str:
    snapshots = {shown: content.models[name] for name, shown in names.items()}
    drawn = curves.curves_of(snapshots, content.prevalence)
    drawings = _Drawings()
    if drawn:
        _add_curves(drawings, drawn)
    _add_scores(drawings, snapshots)
    if line := timeline.timeline_of(content.timeline, names):
        specs = {metric: timeline.timeline_spec(line, metric) for metric in timeline.TITLES}
        drawings.add("timeline", line.rows, **specs)
    starts = [_start(curve, name, content) for curve, name in zip(drawn, names, strict=True)]
    return _template().render(
        content=content,
        approximate=commentary.is_approximate(content),
        names=names,
        timeline=line,
        bundle=vega_bundle(),
        script_data={
            "specs": drawings.specs,
            "tables": drawings.tables,
            "theme": vega.THEME,
            "starts": starts,
            "refreshSeconds": content.monitor and content.monitor.refresh_seconds,
        },
    )


def _add_curves(drawings: _Drawings, drawn: Sequence[curves.Curve]) -> None:
    """Only thresholds and two counts travel; the script works out the rest, to save room."""
    counts = pl.col("tp", "fp")
    rows = curves.curve_rows(drawn).select("model", "threshold", counts)
    if not rows["fp"].dtype.is_integer():
        is_whole = counts == counts.round()
        rounded = pl.when(is_whole).then(counts).otherwise(counts.round_sig_figs(_WEIGHT_DIGITS))
        rows = rows.with_columns(rounded)
    drawings.add(
        "curves",
        rows,
        pr=curves.with_ring(curves.pr_spec(drawn)),
        roc=curves.with_ring(curves.roc_spec(drawn)),
        gain=curves.gain_spec(drawn),
        lift=curves.lift_spec(drawn),
        det=curves.det_spec(drawn),
    )


def _add_scores(drawings: _Drawings, snapshots: dict[str, Snapshot]) -> None:
    for number, (name, snapshot) in enumerate(snapshots.items()):
        spec, key = calibration.distribution_spec(name, snapshot), f"scores{number}"
        drawings.add(key, calibration.distribution_rows(snapshot), **{key: spec})
    probabilities = {name: scores for name, scores in snapshots.items() if scores.is_probability}
    if probabilities:
        spec = calibration.reliability_spec(probabilities, list(snapshots))
        drawings.add("reliability", calibration.reliability_rows(probabilities), reliability=spec)


def _start(curve: curves.Curve, name: str, content: ReportContent) -> dict[str, Any]:
    """Where a slider starts: in production, at the best for the user's goal, or at the best F1."""
    snapshot, prevalence = curve.snapshot, curve.prevalence
    [summary] = commentary.all_rows(content.summary).filter(model=name).to_dicts()
    if content.threshold is not None:
        point, why = snapshot.at(content.threshold, prevalence=prevalence), "in production"
    elif (best := summary.get("best_threshold")) is not None:
        point, why = snapshot.at(best, prevalence=prevalence), "best for the goal"
    elif snapshot.positive_weight:
        point, why = snapshot.best_threshold(prevalence=prevalence), "best F1"
    else:
        return {"model": curve.model}
    start = {"threshold": vega.plain(point.threshold), "tp": point.tp, "fp": point.fp, "why": why}
    return {"model": curve.model, "start": start}


def _packed(rows: pl.DataFrame) -> dict[str, Any]:
    """A list for each column, or one value where all rows have the same."""
    columns = zip(rows.columns, vega.lists(rows), strict=True)
    return {
        "length": len(rows),
        "columns": {
            name: values[0] if len(set(values)) == 1 else values for name, values in columns
        },
    }


@cache
def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("streampr.charts"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    compact = {"separators": (",", ":"), "ensure_ascii": False, "allow_nan": False}
    environment.policies["json.dumps_kwargs"] = compact
    formats = (
        formatting.metric,
        formatting.percent,
        formatting.count,
        formatting.p_value,
        formatting.moment,
        formatting.shorten,
    )
    environment.filters |= {format.__name__: format for format in formats}
    environment.globals |= {
        "commentary": commentary,
        "formatting": formatting,
        "colours": vega.COLOURS,
    }
    return environment.get_template("report.html")
