"""What a report says in words, and which rows its tables have room for."""

from dataclasses import dataclass
from typing import Any

import polars as pl

from streampr.charts import formatting
from streampr.charts.content import ReportContent
from streampr.charts.vega import COLOURS

MOST_SEGMENTS = 50
FEW_ROWS = 30  # of either class, below which a segment is marked as uncertain
_SIGNIFICANT = 0.05
_MOST_SEGMENT_ROWS = 100
_MOST_COMPARISONS = 66  # every pair of twelve models

Row = dict[str, Any]

#: Columns that a summary has on request: their headings, and why one may be undefined.
ASKED_FOR = {
    "partial_auc": ("Partial AUC", ""),
    "ks": ("KS", ""),
    "brier_score": ("Brier score", "not probabilities"),
    "log_loss": ("Log loss", "not probabilities"),
    "precision": ("Precision in production", "none flagged"),
    "recall": ("Recall in production", ""),
    "best_threshold": ("Best threshold", "unreachable"),
    "best_precision": ("Its precision", "unreachable"),
    "best_recall": ("Its recall", "unreachable"),
}


@dataclass(frozen=True)
class Excerpt:
    """The rows shown, and how many things they were chosen from."""

    rows: list[Row]
    shown: int
    total: int


def all_rows(frame: pl.DataFrame) -> pl.DataFrame:
    return frame.filter(pl.col("segment") == "").fill_nan(None)


def charted_models(content: ReportContent, most: int = len(COLOURS)) -> dict[str, str]:
    """The models that get a colour and curves, with the names under which they are shown."""
    return formatting.shown_names(list(content.models)[:most])


def asked_figure(row: Row, name: str) -> str:
    value = row[name]
    if not formatting.defined(value):
        reason = ASKED_FOR[name][1] if row["rows"] else ""
        return reason or formatting.why_undefined(row["positives"], row["negatives"])
    # A rounded threshold would flag other rows.
    return repr(value) if name == "best_threshold" else formatting.metric(value)


def is_approximate(content: ReportContent) -> bool:
    return any(snapshot.approximate for snapshot in content.models.values())


def leader(content: ReportContent) -> Row | None:
    """The summary of the model with the highest ROC AUC, or of the first where none has one."""
    return next(iter(_best_two(content)), None)


def lead_in_words(content: ReportContent) -> str:
    """What is known about the best model's lead over the second."""
    first, second = _best_two(content)
    rival = formatting.shorten(second["model"], formatting.MODEL_WIDTH)
    if first["roc_auc"] == second["roc_auc"]:
        return f"It ties with {rival}."
    if content.comparisons is None:
        return ""
    pair = pl.all_horizontal(pl.col("model_a", "model_b").is_in([first["model"], second["model"]]))
    for p_value in all_rows(content.comparisons).filter(pair)["p_value"].drop_nulls():
        verdict = "is statistically clear" if p_value < _SIGNIFICANT else "could be chance"
        return f"Its lead over {rival} {verdict} (p-value {formatting.p_value(p_value)})."
    return ""


def reading(comparison: Row) -> str:
    if comparison["p_value"] is None:
        return "cannot be tested"
    if comparison["p_value"] >= _SIGNIFICANT:
        return "no clear difference"
    return "first is better" if comparison["difference"] > 0 else "second is better"


def remarks(content: ReportContent, charted: int) -> list[str]:
    """What a reader must know about the rows behind the numbers."""
    said = [formatting.shorten(note, 400) for note in content.notes]
    if content.dropped:
        said.append(f"Rows dropped for a missing label or score: {content.dropped:,}.")
    if any(snapshot.weighted for snapshot in content.models.values()):
        said.append("Rows are weighted: metrics use the weights, and confusion counts sum them.")
    if (best := leader(content)) and best["positives"] and not best["negatives"]:
        said.append("Every row is positive, so any model has a precision of 1.")
    if content.prevalence is not None:
        said.append(
            f"Precision is computed for a positive rate of "
            f"{formatting.percent(content.prevalence)}, by reweighting the negatives."
        )
    if len(content.models) > charted:
        said.append(f"Charts show the first {charted} of {len(content.models):,}.")
    return said


def segments_needing_attention(summary: pl.DataFrame) -> Excerpt:
    """Segments in order of how surely their ROC AUC is below the same model's on all rows.

    Ranking by the top of the interval keeps a handful of unlucky rows from outranking a real
    weakness. A segment ranks by its weakest model, and shows as many models as there is room for.
    """
    overall = all_rows(summary).select("model", overall="roc_auc")
    segments = (
        summary.filter(pl.col("segment") != "")
        .fill_nan(None)
        .join(overall, on="model", how="left", maintain_order="left")
        .with_columns(
            shortfall=pl.col("overall") - pl.col("roc_auc_high").fill_null(pl.col("roc_auc")),
            uncertain=pl.min_horizontal("positives", "negatives") < FEW_ROWS,
        )
        .sort("shortfall", "rows", descending=True, nulls_last=True, maintain_order=True)
    )
    names = segments["segment"].unique(maintain_order=True)
    chosen = names.head(MOST_SEGMENTS).to_frame()
    room = _MOST_SEGMENT_ROWS // max(len(chosen), 1)
    rows = chosen.join(segments, on="segment", maintain_order="left_right")
    rows = rows.filter(pl.int_range(pl.len()).over("segment") < room)
    return Excerpt(rows.to_dicts(), len(chosen), len(names))


def clearest_comparisons(comparisons: pl.DataFrame | None) -> Excerpt:
    """Pairs on all rows, then in segments, each with the smallest p-value first."""
    if comparisons is None:
        return Excerpt([], 0, 0)
    ranked = comparisons.fill_nan(None).sort(
        pl.col("segment") != "", "p_value", nulls_last=True, maintain_order=True
    )
    rows = ranked.head(_MOST_COMPARISONS).to_dicts()
    return Excerpt(rows, len(rows), len(ranked))


def interval_axis(rows: list[Row]) -> float:
    """Where the bars that picture intervals start; they end at 1."""
    values = (row[name] for row in rows for name in ("roc_auc_low", "overall"))
    lowest = min(filter(formatting.defined, values), default=0)
    return next(start for start in (0.9, 0.8, 0.5, 0) if start <= lowest)


def _best_two(content: ReportContent) -> list[Row]:
    overall = all_rows(content.summary)
    return overall.sort("roc_auc", descending=True, nulls_last=True, maintain_order=True)[
        :2
    ].to_dicts()
