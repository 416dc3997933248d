"""The top of a report: its checks, warnings, verdict, cards and remarks."""

import math
from collections.abc import Iterator
from datetime import datetime
from typing import NamedTuple

import polars as pl

from streampr.charts.names import shorten
from streampr.charts.wording import ordering
from streampr.charts.wording.falls import Fall, falls_from_baseline, is_echo
from streampr.charts.wording.report_text import ReportText, Sentence
from streampr.figures import formats
from streampr.figures.catalogue import FIGURES
from streampr.figures.conditions import CheckResult, Condition
from streampr.figures.figure import SECTIONS, Figure, Row

SIGNIFICANT = 0.05
MOST_LISTED = 25  # checks, notes or alerts
APPROXIMATE = "These figures are approximate: close scores were grouped to fit a fixed memory."
_MOST_FALLS = 3
_WITHOUT_LABELS = ("psi", "expected_roc_auc", "mean_score", "flag_rate")


class Card(NamedTuple):
    """One headline figure."""

    heading: str
    value: str
    details: list[str]
    meaning: str = ""


def checks(report: ReportText, most: int = MOST_LISTED) -> list[tuple[CheckResult, Sentence]]:
    """The worst checks, each with what it was held to and what it found."""
    worst = ordering.worst_checks_first(report.content.checks)[:most]
    return [(c, [*report.subject(c.model, c.segment), f": {_found(report, c)}"]) for c in worst]


def warnings(report: ReportText) -> Iterator[Sentence]:
    """That nothing is labelled, or the worst falls that no alert tells of.

    A segment is named for one model, and not if it only fell along with all rows: it would look
    like the cause.
    """
    content = report.content
    if report.unlabelled:
        caveat = SECTIONS["expected"].caveat if "expected_roc_auc" in content.summary else ""
        yield [f"No prediction has a label, so quality was not measured. {caveat}".strip()]
    # A live page's window may be weeks old, and its rules say what to hold against the baseline.
    kinds = [report.falls, {} if content.monitor else falls_from_baseline(content.summary)]
    told = {(alert.model, alert.segment) for alert in ordering.firing(content)}
    worst: dict[str, Fall] = {}
    for falls in kinds:
        for line, fall in falls.items():
            if line not in told and not is_echo(fall, falls):
                worst.setdefault(fall.segment, fall)
    for fall in sorted(worst.values(), key=lambda fall: -fall.size)[:_MOST_FALLS]:
        subject = report.subject(fall.model if len(report.overall) > 1 else "", fall.segment)
        yield ["ROC AUC", *subject, f" {report.fall(fall)}."]
    if len(worst) > _MOST_FALLS:
        yield [f"Smaller falls: {len(worst) - _MOST_FALLS:,} more."]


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
    elif averages is None:
        yield from (_card(report, figure, row) for figure in (*areas, FIGURES["break_even"]))
        yield Card("Rows", f"{row['rows']:,}", list(_sizes(report, row)))
    else:
        macro = averages.filter(average="macro", segment="").row(0, named=True)
        for figure in areas:
            value, *reason = report.average(figure, macro).split(": ", 1)
            meaning = "The mean over classes, each against the rest"
            yield Card(f"{figure.heading}, macro", value, reason, meaning)
        yield Card("Rows", f"{row['rows']:,}", [f"in {len(report.overall)} classes"])


def remarks(report: ReportText) -> Iterator[str]:
    """What a reader must know about the rows behind the numbers."""
    content, totals = report.content, report.overall.values()
    yield from (shorten(note, 400) for note in content.notes[:MOST_LISTED])
    if content.group_column is not None:
        groups = f"the groups of {shorten(content.group_column)}"
        yield f"Intervals and tests take {groups} as independent, and not the rows."
    elif not report.unlabelled:
        yield "Intervals and tests take the rows as independent."
    yield from content.left_out_in_words()
    if any(snapshot.weighted for snapshot in content.models.values()):
        yield "Rows are weighted: metrics use the weights, and confusion counts sum them."
    if totals and all(row["positives"] and not row["negatives"] for row in totals):
        yield "Every row is positive, so any model has a precision of 1."
    if content.prevalence is not None:
        rate = f"{100 * content.prevalence:.10g}%"
        yield f"Negatives are reweighted to a positive rate of {rate}."


def charts_remark(report: ReportText) -> str:
    """Which models have charts, unless all do."""
    shown, total = len(report.charted), len(report.content.models)
    which = "the weakest"
    if report.noun == "Model":
        which = "the one above" + " and the weakest" * (shown > 1)
    return f"Charts show {shown} of {total:,}: {which}." if shown < total else ""


def crossing(pair: Row) -> str:
    """Where two curves cross, which is known only roughly."""
    return f"{100 * pair['crossing_fpr']:.2g}%"


def _found(report: ReportText, check: CheckResult) -> str:
    condition, averages = Condition.parse(check.condition), report.content.class_averages
    if formats.defined(check.value) and formats.defined(check.limit):
        value = condition.figure.text(check.value, limit=check.limit)
        if condition.limit is None:
            value += f" against {condition.figure.text(check.limit, limit=check.value)}"
        return value + (check.reason and f", {check.reason}")
    is_average = condition.figure.section == "classes" and math.isnan(check.value)
    if is_average and averages is not None:
        [row] = averages.filter(average=check.model, segment=check.segment).to_dicts()
        return report.average(FIGURES[condition.column.partition("_")[2]], row)
    return check.reason or formats.UNDEFINED


def _card(report: ReportText, figure: Figure, row: Row) -> Card:
    shown, heading, details = figure, figure.heading, []
    if formats.defined(row.get(f"estimated_{figure.name}")):
        shown, heading = FIGURES[f"estimated_{figure.name}"], f"{heading}, estimated"
    elif formats.defined(row.get("estimated_roc_auc")):  # or it would pass for as recent as that
        heading += ", measured"
    if reason := report.why_withheld(shown, row):
        details.append(reason)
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
    fall = report.falls.get((row["model"], "")) if figure.name == "roc_auc" else None
    if fall and (row[shown.name] or 0) > fall.after + fall.size / 4:  # the card hides the fall
        details.append(f"{formats.metric(fall.after)} {report.since(fall)}")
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


def _sizes(report: ReportText, row: Row) -> Iterator[str]:
    monitor = report.content.monitor
    if row["rows"]:
        yield f"{row['positives']:,} positive ({formats.percent(row['positives'] / row['rows'])})"
    share = monitor.labelled_share if monitor else row.get("labelled_share")
    if formats.defined(share):
        predictions = "" if monitor else f"{row['predictions']:,} "
        yield f"{formats.percent(share)} of {predictions}predictions are labelled"
