"""A report's headline: its cards, and its verdict on which model is best."""

from collections.abc import Iterator
from datetime import datetime
from typing import NamedTuple

import polars as pl

from streampr.charts.content import ReportContent
from streampr.charts.wording import ordering
from streampr.charts.wording.report_text import ReportText, Sentence
from streampr.figures import formats
from streampr.figures.catalogue import FIGURES
from streampr.figures.figure import Figure, Row

SIGNIFICANT = 0.05
_WITHOUT_LABELS = ("psi", "expected_roc_auc", "mean_score", "flag_rate")


class Card(NamedTuple):
    """One headline figure."""

    heading: str
    value: str
    details: list[str]
    meaning: str = ""


def cards(report: ReportText) -> Iterator[Card]:
    """The main figures of the model in focus, or the macro averages of classes."""
    if report.focus is None:
        return
    row, averages = report.overall[report.focus], report.content.class_averages
    areas = FIGURES["roc_auc"], FIGURES["average_precision"]
    if report.unlabelled:
        known = [FIGURES[name] for name in _WITHOUT_LABELS if name in row][:3]
        yield from (_card(report, figure, row) for figure in known)
        yield Card("Predictions", f"{row['predictions']:,}", ["none has a label"])
        return
    if averages is None:
        yield from (_card(report, figure, row) for figure in (*areas, FIGURES["break_even"]))
        yield Card("Rows", f"{row['rows']:,}", list(_sizes(row, report.content)))
        return
    for macro in ordering.all_rows(averages).filter(average="macro").to_dicts():
        for figure in areas:
            value, _, reason = report.average(figure, macro).partition(": ")
            meaning = "The mean over classes, each against the rest"
            yield Card(f"{figure.heading}, macro", value, [reason], meaning)
    yield Card("Rows", f"{row['rows']:,}", [f"in {len(report.overall)} classes"])


def verdict(report: ReportText) -> Sentence:
    """Which model the cards show, and for a report how sure its lead is."""
    if report.focus is None or len(report.overall) < 2 or report.noun == "Class":
        return []
    first, second, *others = ordering.by_roc_auc(report.content)
    if report.content.monitor or first["roc_auc"] is None:
        why = f", of {len(report.overall)} models."
        if report.focus in (alert.model for alert in ordering.firing(report.content)):
            why = ", which has an alert firing."
        elif not report.content.monitor and report.overall[report.focus].get("psi"):
            why = f", whose scores have moved most of the {len(report.overall)} models."
        return ["Figures for ", report.model(report.focus), why]
    said: Sentence = [report.model(first["model"])]
    said += [f" has the highest ROC AUC of the {len(report.overall)} models."]
    said += _lead(report, first, second)
    rival = max((first, second, *others), key=lambda row: row["average_precision"] or 0)
    if rival is not first:
        values = (report.value(FIGURES["average_precision"], row) for row in (rival, first))
        said += [" ", report.model(rival["model"]), " has the higher average precision: "]
        said += [" against ".join(values) + "."]
    return said


def _card(report: ReportText, figure: Figure, row: Row) -> Card:
    shown, heading, details = figure, figure.heading, []
    if formats.defined(row.get(f"estimated_{figure.name}")):
        shown, heading = FIGURES[f"estimated_{figure.name}"], f"{heading}, estimated"
    elif formats.defined(row.get("estimated_roc_auc")):  # or it would pass for as recent as that
        heading += ", measured"
    if interval := report.interval(shown, row):
        details.append(f"95%: {interval}")
    if formats.defined(change := row.get(name := f"{figure.name}_change")):
        change += row[shown.name] - row[figure.name]
        details.append(f"{FIGURES[name].text(change)} from the baseline")
    if shown is not figure and row.get("estimates_from"):
        start, end = (datetime.fromisoformat(row[f"estimates_{e}"]) for e in ("from", "through"))
        dates = (report.when(moment) for moment in (start, end))
        details.append(" to ".join(date[:10] if (end - start).days > 2 else date for date in dates))
    if shown is not figure and formats.defined(row[figure.name]):
        details.append(f"measured: {report.value(figure, row)}")
    return Card(heading, report.value(shown, row), details, figure.meaning)


def _lead(report: ReportText, first: Row, second: Row) -> Sentence:
    rival, comparisons = report.model(second["model"]), report.content.comparisons
    if first["roc_auc"] == second["roc_auc"]:
        return [" It ties with ", rival, "."]
    if comparisons is None:
        return []
    both = [first["model"], second["model"]]
    is_pair = pl.all_horizontal(pl.col("model_a", "model_b").is_in(both))
    pairs = ordering.all_rows(comparisons).filter(is_pair).drop_nulls("p_value").to_dicts()
    if not pairs:
        return []
    [pair] = pairs
    p_value = pair["holm_p_value"]
    mixed = pair["curves_cross"] or second["average_precision"] > first["average_precision"]
    evidence = f"(p-value {formats.p_value(p_value)})"
    reading = f"could be chance {evidence}"
    if p_value < SIGNIFICANT and mixed:
        reading = f"is real {evidence}, but it is not better everywhere"
    elif p_value < SIGNIFICANT:
        reading = f"is statistically clear {evidence}"
    said: Sentence = [" Its lead over ", rival, f" {reading}."]
    if pair["crossing_fpr"] is not None:
        low = pair["leads_at_low_fpr"]
        high = both[both[0] == low]
        said += [f" The ROC curves cross near a false positive rate of {crossing(pair)}: "]
        said += [report.model(low), " is better below it, and ", report.model(high), " above."]
    return said


def crossing(pair: Row) -> str:
    """Where two curves cross, which is known only roughly."""
    return f"{100 * pair['crossing_fpr']:.2g}%"


def _sizes(row: Row, content: ReportContent) -> Iterator[str]:
    if row["rows"]:
        yield f"{row['positives']:,} positive ({formats.percent(row['positives'] / row['rows'])})"
    share = content.monitor.labelled_share if content.monitor else row.get("labelled_share")
    if formats.defined(share):
        predictions = "" if content.monitor else f"{row['predictions']:,} "
        yield f"{formats.percent(share)} of {predictions}predictions are labelled"
