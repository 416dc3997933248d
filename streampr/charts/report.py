"""Write a report as a page or as a picture."""

from pathlib import Path

from streampr.charts.content import ReportContent
from streampr.charts.page import render_html
from streampr.charts.picture import render_png, render_svg
from streampr.common.atomic import StrPath, atomic_write
from streampr.common.errors import InputError

__all__ = ["render_html", "report_format", "write_report"]


def report_format(path: StrPath) -> str:
    """The format that the file's name asks for: "html", "png" or "svg"."""
    suffix = Path(path).suffix.lower()
    if suffix not in (".html", ".png", ".svg"):
        raise InputError(f"a report's name must end in .html, .png or .svg, unlike {str(path)!r}")
    return suffix[1:]


def write_report(content: ReportContent, path: StrPath) -> None:
    """Replace `path` with the whole report, or leave it as it was."""
    kind = report_format(path)
    if kind == "png":
        report = render_png(content)
    else:
        report = (render_svg if kind == "svg" else render_html)(content).encode()
    with atomic_write(path) as file:
        file.write(report)
