"""The report as one HTML page that needs no network.

A page is made of parts, each marked with a digest of its text. A live page tells the server which
it has, and is sent the others.
"""

import re
from collections.abc import Collection
from functools import cache
from hashlib import blake2b
from pathlib import PurePosixPath

import jinja2
from markupsafe import Markup

from streampr.charts import names
from streampr.charts.content import ReportContent
from streampr.charts.drawing import timeline, vega
from streampr.charts.page.bundle import vega_bundle
from streampr.charts.page.chart_data import PageCharts, PageLimits
from streampr.charts.page.strips import SHADES
from streampr.charts.wording import headline, ordering, tables
from streampr.charts.wording.report_text import ReportText
from streampr.figures import formats

_MOST_BYTES = 1_500_000
# From the most detail to the least. The first is too much only with many models or figures.
_LIMITS = (
    PageLimits(models=12, segments=20, values=24_000, table_rows=100),
    PageLimits(models=12, segments=10, values=9000, table_rows=50),
    PageLimits(models=12, segments=5, values=4000, table_rows=24),
    PageLimits(models=6, segments=3, values=2000, table_rows=12),
    PageLimits(models=1, segments=2, values=1000, table_rows=6),
)
# Users' text cannot imitate this, as its "<" is escaped.
_PART = re.compile(r'(<(\w+) id="[\w-]+" data-digest="(\w+)"[^>]*>).*?</\2><!--part-->', re.DOTALL)


def render_html(content: ReportContent) -> str:
    """The whole page, in under 1.5 MB however many rows, periods or segments there are."""
    report = ReportText(content)
    for limits in _LIMITS:
        report.limit_charts(limits.models)
        page = _template().render(
            content=content,
            report=report,
            charts=PageCharts(report, limits),
            table_rows=limits.table_rows,
            most_listed=min(limits.table_rows // 2, headline.MOST_LISTED),
        )
        if len(page.encode()) < _MOST_BYTES:
            break
    return page


def without_parts(page: str, digests: Collection[str]) -> str:
    """The page with the parts that a reader already has left empty."""
    return _PART.sub(lambda part: f"{part[1]}</{part[2]}>" if part[3] in digests else part[0], page)


def stale_after(refresh_seconds: float) -> float:
    """The seconds without a publication after which a monitor counts as stuck."""
    return 3 * refresh_seconds + 120


def _digest(text: str) -> str:
    return blake2b(text.encode(), digest_size=6).hexdigest()


def _breakable(label: str) -> Markup:
    """A label that may wrap between the words of a name, and nowhere else."""
    return Markup("<wbr>").join(re.split(r"(?<=[_=/…])(?=\w)", label))


@cache
def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("streampr.charts.page"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    compact = {"separators": (",", ":"), "ensure_ascii": False, "allow_nan": False}
    environment.policies["json.dumps_kwargs"] = compact
    environment.filters |= {
        "shorten": names.shorten,
        "in_full": names.in_full,
        "count": "{:,}".format,
        "digest": _digest,
        "breakable": _breakable,
        "stem": lambda path: PurePosixPath(path).stem,
    }
    environment.globals |= {
        "formats": formats,
        "headline": headline,
        "ordering": ordering,
        "tables": tables,
        "vega": vega,
        "vega_bundle": vega_bundle,
        "is_major": timeline.is_major,
        "stale_after": stale_after,
        "shades": SHADES,
    }
    return environment.get_template("report.html")
