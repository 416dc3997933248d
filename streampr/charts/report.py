"""The report as a file: a page, Markdown or a picture."""

from collections.abc import Callable
from pathlib import Path

from streampr.charts.content import ReportContent
from streampr.charts.markdown import render_markdown
from streampr.charts.page import render_html
from streampr.charts.picture import render_png, render_svg
from streampr.common.atomic import StrPath, atomic_write
from streampr.common.errors import InputError

_RENDERERS: dict[str, Callable[[ReportContent], str | bytes]] = {
    "html": render_html,
    "md": render_markdown,
    "png": render_png,
    "svg": render_svg,
}


def report_format(path: StrPath) -> str:
    """The format that the file's name asks for: "html", "md", "png" or "svg"."""
    ending = Path(path).suffix.lower().removeprefix(".")
    if ending not in _RENDERERS:
        endings = ".html, .md, .png or .svg"
        raise InputError(f"a report's name must end in {endings}, unlike {str(path)!r}")
    return ending


def write_report(content: ReportContent, path: StrPath) -> None:
    """Replace `path` with the whole report, or leave it as it was."""
    report = _RENDERERS[report_format(path)](content)
    with atomic_write(path) as file:
        file.write(report if isinstance(report, bytes) else report.encode())
