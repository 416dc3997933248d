"""A report's tables as text. Their columns are whichever figures of the catalogue were measured."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from streampr.charts.wording import ordering
from streampr.charts.wording.headline import SIGNIFICANT, crossing
from streampr.charts.wording.report_text import Name, ReportText, Sentence
from streampr.figures import formats
from streampr.figures.catalogue import COMPARED, FIGURES, figures_in
from streampr.figures.figure import SECTIONS, Figure, Row

_MOST_PAIRS = 66  # every pair of twelve models
_ON_CARDS = {"rows", "positives", "roc_auc", "average_precision", "break_even"}
_LETTERS_ON_PAPER = 110


@dataclass(frozen=True)
class Cell:
    """A value or a heading, with a small line under it and a tag beside it."""

    parts: Sentence
    small: str = ""
    tag: str = ""
    is_words: bool = False
    meaning: str = ""


@dataclass(frozen=True)
class Table:
    """Headings and rows of cells, out of `total` rows. `sources` has each row's figures."""

    name: str
    title: str
    headings: list[Cell]
    rows: list[list[Cell]]
    total: int
    caveat: str = ""
    sources: Sequence[Row] = ()

    @property
    def keys(self) -> int:
        """How many columns say what a row is about."""
        return next(place for place, cell in enumerate(self.headings) if not cell.is_words)

    def for_paper(self) -> list["Table"]:
        """Tables that each fit across A4, with the keys and an even share of the other columns."""
        widths = [
            max(map(_letters, cells)) for cells in zip(self.headings, *self.rows, strict=True)
        ]
        keys, others = list(range(self.keys)), np.arange(self.keys, len(widths))
        for count in range(1, len(others) + 1):
            shares = [keys + share.tolist() for share in np.array_split(others, count)]
            if all(sum(widths[at] for at in share) <= _LETTERS_ON_PAPER for share in shares):
                break
        lines = (self.headings, *self.rows)
        pieces = ([[line[at] for at in share] for line in lines] for share in shares)
        return [replace(self, headings=headings, rows=rows) for headings, *rows in pieces]


def model_tables(report: ReportText, most: int) -> Iterator[Table]:
    """The figures on all rows, unless the cards have them all: a table for each section."""
    chosen = ordering.chosen_models(report.content, most, undefined_first=True)
    if len(report.overall) <= len(report.charted):  # all are in view, so they keep their order
        chosen = list(report.overall)
    rows = [report.overall[model] for model in chosen]
    keys = {report.noun: [Cell([report.model(model)], is_words=True) for model in chosen]}
    for section, figures in _sections(report):
        if section == "main" and len({(row["rows"], row["positives"]) for row in rows}) == 1:
            figures = [figure for figure in figures if figure.section != "sizes"]
        if len(rows) > 1 or {figure.name for figure in figures} - _ON_CARDS:
            yield _table(report, "models", section, figures, keys, rows, len(report.overall))
    if report.content.class_averages is not None:
        averages = ordering.all_rows(report.content.class_averages).to_dicts()
        figures = figures_in(report.content.class_averages.columns)
        cells = [[Cell([row["average"]], is_words=True)] for row in averages]
        for line, row in zip(cells, averages, strict=True):
            line += [Cell([report.average(figure, row)]) for figure in figures]
        headings = [Cell(["Average"], is_words=True), *(Cell([f.heading]) for f in figures)]
        yield Table("averages", "Averages over classes", headings, cells, len(cells))


def segment_tables(report: ReportText, most: int) -> Iterator[Table]:
    """The `most` weakest segments, each with as many of its weakest models as there is room for."""
    segments = report.weakest_segments
    chosen = segments["segment"].unique(maintain_order=True).head(most).to_frame()
    if chosen.is_empty():
        return
    frame = chosen.join(segments, on="segment", maintain_order="left_right")
    rows = frame.filter(pl.int_range(pl.len()).over("segment") < 2 * most // len(chosen)).to_dicts()
    tags = ["uncertain" if row["uncertain"] and not report.unlabelled else "" for row in rows]
    names = (report.segment(row["segment"]) for row in rows)
    keys = {"Segment": [Cell([n], tag=t, is_words=True) for n, t in zip(names, tags, strict=True)]}
    if len(report.overall) > 1:
        keys[report.noun] = [Cell([report.model(row["model"])], is_words=True) for row in rows]
    for section, figures in _sections(report):
        yield _table(report, "segments", section, figures, keys, rows, len(segments))


def comparison_table(report: ReportText, most: int) -> Table | None:
    """The `most` clearest paired tests, those on all rows first."""
    if (comparisons := report.content.comparisons) is None or comparisons.is_empty():
        return None
    order = pl.col("segment") != "", "p_value"
    clearest = comparisons.fill_nan(None).sort(*order, nulls_last=True, maintain_order=True)
    pairs = clearest.head(min(most, _MOST_PAIRS)).to_dicts()
    compared = {name: pre for name, pre in COMPARED.items() if f"{pre}difference" in comparisons}
    in_segments = any(pair["segment"] for pair in pairs)
    headings = [Cell([text], is_words=True) for text in ("Pair", "Segment")[: 1 + in_segments]]
    for name in compared:
        headings += [
            Cell([FIGURES[name].heading], "first minus second"),
            Cell(["Reading"], is_words=True),
        ]
    rows = []
    for pair in pairs:
        models: Sentence = [report.model(pair["model_a"]), " vs ", report.model(pair["model_b"])]
        row = [Cell(models, _crossing(pair), is_words=True)]
        if in_segments:
            segment: str | Name = pair["segment"] and report.segment(pair["segment"])
            row.append(Cell([segment or "all rows"], is_words=True))
        rows.append(row + [cell for pre in compared.values() for cell in _difference(pair, pre)])
    caveat = "Paired tests on the same rows, with 95% intervals."
    if len(comparisons) > 1:
        caveat += (
            f" P-values are corrected for the {len(comparisons):,} tests of each figure (Holm)."
        )
    return Table("pairs", "Are the differences real?", headings, rows, len(comparisons), caveat)


def interval_axis(table: Table) -> float | None:
    """Where the bars that picture the segments' intervals start, if any do; they end at 1."""
    if all(row["roc_auc_low"] is None for row in table.sources):
        return None
    values = (row[name] for row in table.sources for name in ("roc_auc_low", "overall"))
    lowest = min(filter(formats.defined, values))
    return next((start for start in (0.99, 0.9, 0.8, 0.5, 0) if start <= lowest), None)


def caveats(columns: Sequence[str]) -> str:
    """What must be said wherever these figures are shown."""
    return " ".join(dict.fromkeys(SECTIONS[f.section].caveat for f in figures_in(columns)))


def _letters(cell: Cell) -> int:
    """About how wide a cell is with its words wrapped, margins included."""
    if cell.is_words:
        return 15
    return max(*map(len, " ".join(map(str, cell.parts)).split()), len(cell.small)) + 2


def _sections(report: ReportText) -> Iterator[tuple[str, list[Figure]]]:
    """The measured figures of each section. The sizes follow the main figures in one table."""
    summary = report.content.summary
    sections: dict[str, list[Figure]] = {section: [] for section in SECTIONS}
    for figure in figures_in(summary.columns):
        lacks_labels = report.unlabelled and "labels" in figure.needs
        is_repeat = figure.name == "flag_rate" and "predictions" not in summary  # of `flagged`
        if not (figure.detail or lacks_labels or is_repeat):
            sections[figure.section].append(figure)

    def has_values(name: str) -> bool:
        return summary[name].cast(float).is_not_nan().any()

    # Only figures that still wait for labels have an estimate. It replaces one that is withheld.
    sections["estimated"] = [figure for figure in sections["estimated"] if has_values(figure.name)]
    if sections["estimated"] and not has_values("roc_auc"):
        replaced = {figure.name.removeprefix("estimated_") for figure in sections["estimated"]}
        others = [figure for figure in sections["main"] if figure.name not in replaced]
        sections["main"] = sections.pop("estimated") + others
    sections["main"] += sections.pop("sizes")
    return ((section, figures) for section, figures in sections.items() if figures)


def _table(
    report: ReportText,
    name: str,
    section: str,
    figures: Sequence[Figure],
    keys: dict[str, list[Cell]],
    rows: Sequence[Row],
    total: int,
) -> Table:
    """A section's figures for each of `rows`, after the columns in `keys` that name them."""

    def cell(figure: Figure, row: Row) -> Cell:
        is_lower = figure is figures[0] and section == "main" and (row.get("shortfall") or 0) > 0
        return Cell([report.value(figure, row)], report.interval(figure, row), "lower" * is_lower)

    headings = [Cell([heading], is_words=True) for heading in keys]
    for figure in figures:
        heading = figure.short if section == "best" else figure.heading
        headings.append(Cell([heading], "95% interval" * figure.interval, meaning=figure.meaning))
    cells = [
        [*key, *(cell(figure, row) for figure in figures)]
        for row, *key in zip(rows, *keys.values(), strict=True)
    ]
    title, caveat = SECTIONS[section]
    reasons = dict.fromkeys(report.why_withheld(f, row) for row in rows for f in figures)
    withheld = [f"Withheld: {why.rstrip('.')}." for why in reasons if why][:3]
    if section == "threshold":
        title = f"Flagging scores ≥ {report.content.threshold}"
    elif section == "best" and report.content.goal:
        title = f"{title}: {report.content.goal}"
    title = "" if section == "main" else title
    caveat = " ".join([caveat, *withheld]).strip()
    return Table(f"{name}-{section}", title, headings, cells, total, caveat, rows)


def _difference(pair: Row, prefix: str) -> list[Cell]:
    difference, low, high = (pair[prefix + name] for name in ("difference", "low", "high"))
    p_value = pair[f"{prefix}holm_p_value"]
    interval = "" if low is None else f"{formats.signed(low)} to {formats.signed(high)}"
    reading = Cell(["cannot be tested"], is_words=True)
    if p_value is not None:
        better = "first is better" if difference > 0 else "second is better"
        words = better if p_value < SIGNIFICANT else "no clear difference"
        reading = Cell([words], f"p-value {formats.p_value(p_value)}", is_words=True)
    return [Cell([formats.signed(difference)], interval), reading]


def _crossing(pair: Row) -> str:
    if pair["crossing_fpr"] is None:
        return ""
    leader = "first" if pair["leads_at_low_fpr"] == pair["model_a"] else "second"
    return f"curves cross near {crossing(pair)} FPR; the {leader} leads below"
