"""The monitor's options, which `Monitor` and the command share, and what they come to."""

from dataclasses import dataclass
from datetime import timedelta
from typing import ClassVar, Literal
from urllib.parse import urlsplit

from streampr.common.errors import InputError
from streampr.common.options import Names, flag, option
from streampr.common.units import format_span, parse_duration, parse_span
from streampr.evaluation.periods import Periods, Span
from streampr.monitor.alerting.options import AlertOptions
from streampr.sources.options import ReadingOptions

DEFAULT_ROWS = 100_000
_HOUR = timedelta(hours=1)


@dataclass(frozen=True, kw_only=True)
class WindowOptions:
    heading: ClassVar[str] = "Window and periods"

    window: Span | str | None = option(
        "1d|ROWS", "The labelled rows that the current figures cover. By default: 100000."
    )
    every: Span | str | None = option(
        "1h|ROWS", "The length of a period. Each is checked for alerts and gets a dated report."
    )


@dataclass(frozen=True, kw_only=True)
class WaitOptions:
    heading: ClassVar[str] = "Late labels"

    label_wait: timedelta | str = option(
        "1d", "How long a label or a row may be late, by --time if there is one.", "1d"
    )
    unlabelled: Literal["expire", "negative"] = option(
        "expire|negative", "What becomes of a prediction that gets no label in time.", "expire"
    )


@dataclass(frozen=True, kw_only=True)
class PublishOptions:
    heading: ClassVar[str] = "Output"

    refresh: timedelta | str = option("10s", "How often to publish and to checkpoint.", "10s")
    keep_reports: int = option("N", "How many dated reports to keep.", 100)
    title: str = option("TEXT", "The title of the page.", "Model monitor")
    serve: int | None = option("PORT", "Serve the page, /metrics and /health.")
    host: str = option("ADDRESS", "Where to serve. There is no login.", "127.0.0.1")


@dataclass(frozen=True, kw_only=True)
class MonitorOptions(AlertOptions, WaitOptions, WindowOptions, PublishOptions):
    """The keywords of `Monitor`, beside those that name its models, segments and classes."""


@dataclass(frozen=True, kw_only=True)
class JoinOptions(WaitOptions):
    labels: str | None = option("SOURCE", "A second source, with the labels.")
    id: str | None = option("COL", "The column that joins the two.")
    label_time: str | None = option("COL", "When each label came. By default: as --time, if there.")


@dataclass(frozen=True, kw_only=True)
class SourceOptions:
    heading: ClassVar[str] = "Following"

    once: bool = flag("Take what is there, publish and exit.")
    kafka: Names = option(
        "KEY=VALUE|FILE", "A setting of librdkafka, or a file of them. May be repeated.", ()
    )


@dataclass(frozen=True, kw_only=True)
class LogOptions(ReadingOptions):
    sheet: ClassVar[None] = None  # type: ignore[misc]  # no option: a workbook cannot be followed
    encoding: str = option("NAME", "The text encoding, such as gbk or cp1252.", "utf-8")
    missing: Literal["error", "drop"] = option(
        "error|drop",
        "Whether a row without a label or a score is rejected or only counted.",
        "error",
    )


@dataclass(frozen=True, kw_only=True)
class FollowOptions(JoinOptions, MonitorOptions, LogOptions, SourceOptions):
    """The options of `streampr monitor`."""


@dataclass(frozen=True)
class Settings:
    """Checked options. Unless `by_period`, the periods serve the timeline alone."""

    window: Span
    periods: Periods
    by_period: bool
    wait: timedelta
    refresh: timedelta
    silence: timedelta
    options: MonitorOptions

    @classmethod
    def of(cls, options: MonitorOptions, timezone: str, *, timed: bool) -> "Settings":
        _check(options)
        window = parse_span(
            DEFAULT_ROWS if options.window is None else options.window, name="window"
        )
        by_period = options.every is not None
        every: Span = _HOUR if timed else DEFAULT_ROWS
        if options.every is not None:
            every = parse_span(options.every, name="every")
        trailing = by_period and options.window is not None and type(window) is type(every)
        periods = Periods.of(every, window if trailing else every, timezone)
        assert periods is not None
        silence = max(_HOUR, 2 * every) if by_period and isinstance(every, timedelta) else _HOUR
        return cls(
            window,
            periods,
            by_period,
            parse_duration(options.label_wait, name="label_wait"),
            parse_duration(options.refresh, name="refresh"),
            parse_duration(options.silence or silence, name="silence"),
            options,
        )

    def identity(self) -> dict[str, object]:
        """What gives a checkpoint its meaning, and so cannot change at a restart."""
        return {
            "window": format_span(self.window),
            "every": str(self.periods).removeprefix("every "),
            "label_wait": format_span(self.wait),
            "unlabelled": self.options.unlabelled,
        }


def _check(options: MonitorOptions) -> None:
    if options.unlabelled not in ("expire", "negative"):
        raise InputError(f"unlabelled must be expire or negative, not {options.unlabelled!r}")
    if not 1e-12 <= options.false_alarms <= 0.5:
        raise InputError(f"false_alarms must be from 1e-12 to 0.5, not {options.false_alarms!r}")
    if options.keep_reports < 0:
        raise InputError(f"keep_reports must be 0 or more, not {options.keep_reports!r}")
    if options.serve is not None and not 0 <= options.serve <= 65535:
        raise InputError(f"serve must be a port from 0 to 65535, not {options.serve!r}")
    if options.webhook is not None and not _is_web_address(options.webhook):
        raise InputError("webhook must be an http:// or https:// address in ASCII, without a login")


def _is_web_address(url: str) -> bool:
    try:
        parts = urlsplit(url)
        plain = url.isascii() and url.isprintable() and " " not in url and "@" not in parts.netloc
        host = (parts.hostname or "").encode("idna")
        return bool(plain and parts.scheme in ("http", "https") and host and parts.port != 0)
    except ValueError:
        return False
