"""The report as Markdown, for a pull request or a chat: its words and tables, without charts."""

import re
from collections.abc import Iterator
from dataclasses import replace

from streampr.charts.content import ReportContent
from streampr.charts.names import in_full, shorten
from streampr.charts.wording import headline, tables
from streampr.charts.wording.report_text import Name, ReportText, Sentence
from streampr.charts.wording.tables import Cell, Table

_MOST_MODELS = 100
_MOST_SEGMENTS = 15
_MOST_PAIRS = 15
# What Markdown, or a site that shows it, would turn into markup, a link or a mention.
_MARKUP = re.compile(r"[\\`*_\[\]<>|&~#$]")
_LINK = re.compile(r"(@|://|www\.)")


def render_markdown(content: ReportContent) -> str:
    return "\n\n".join(filter(None, _blocks(ReportText(content)))) + "\n"


def _blocks(report: ReportText) -> Iterator[str]:
    yield f"## {_text(report.title)}"
    source = report.source and _code(shorten(report.source, 160))
    yield " · ".join(filter(None, (source, report.dates())))
    if checks := report.content.checks:
        failed = sum(not check.passed for check in checks)
        yield f"**Checks: {failed:,} failed, {len(checks) - failed:,} passed**"
        listed = headline.checks(report)
        yield "\n".join(
            f"- {'passed' if check.passed else '**FAILED**'} {_code(check.condition)}{_said(found)}"
            for check, found in listed
        )
        yield _more(len(listed), len(checks))
    yield from (f"> {_said(warning)}" for warning in headline.warnings(report))
    yield _said(headline.verdict(report))
    yield "\n".join(
        f"- {card.heading}: **{_text(card.value)}**"
        + "".join(f"; {_text(detail)}" for detail in card.details)
        + (f". {_text(card.meaning)}" if report.unlabelled and card.meaning else "")
        for card in headline.cards(report)
    )
    if report.approximate:
        yield f"**{headline.APPROXIMATE}**"
    of_models = list(tables.model_tables(report, _MOST_MODELS))
    for table in of_models:
        yield from _table(table, "###")
    if pairs := tables.comparison_table(report, _MOST_PAIRS):
        yield from _table(pairs, "###")
    for place, table in enumerate(tables.segment_tables(report, _MOST_SEGMENTS)):
        yield "" if place else "### Segments, the weakest first"
        is_said = any(table.caveat == other.caveat for other in of_models)
        yield from _table(replace(table, caveat="") if is_said else table, "####")
    yield " ".join(map(_text, headline.remarks(report)))
    if report.shortened:
        yield "### Names in full"
        names = ((name.label, in_full(name.full)) for name in report.shortened)
        yield "\n".join(f"- {_code(label)}: {_code(full)}" for label, full in names)


def _table(table: Table, level: str) -> Iterator[str]:
    yield table.title and f"{level} {_text(table.title)}"
    yield _text(table.caveat)
    rule = [":--" if heading.is_words else "--:" for heading in table.headings]
    lines = [list(map(_cell, table.headings)), rule, *(list(map(_cell, r)) for r in table.rows)]
    yield "\n".join(f"| {' | '.join(line)} |" for line in lines)
    yield _more(len(table.rows), table.total)


def _cell(cell: Cell) -> str:
    # In a table, even code must have its bars escaped.
    parts = (
        _code(p.label).replace("|", r"\|") if isinstance(p, Name) else _text(p) for p in cell.parts
    )
    small, tag = cell.small and f" ({_text(cell.small)})", cell.tag and f" **{cell.tag}**"
    return "".join([*parts, small, tag])


def _more(shown: int, total: int) -> str:
    return f"And {total - shown:,} more, which the JSON output holds." if total > shown else ""


def _said(sentence: Sentence) -> str:
    return "".join(
        _code(part.label) if isinstance(part, Name) else _text(part) for part in sentence
    )


def _text(text: str) -> str:
    """Escaped text. An invisible word joiner stops a link or a mention, as a backslash cannot."""
    return _LINK.sub(lambda link: "\u2060".join([*link[0], ""]), _MARKUP.sub(r"\\\g<0>", text))


def _code(text: str) -> str:
    fence = "`" * (max(map(len, re.findall("`+", text)), default=0) + 1)
    return f"{fence} {text} {fence}" if "`" in text or not text else f"`{text}`"
