"""The monitor's options, which `Monitor` and the command share, and what they come to."""

from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import timedelta
from pathlib import Path
from typing import ClassVar, Literal

from streampr.common.errors import InputError
from streampr.common.options import Names, as_tuple, flag, option, option_group
from streampr.common.units import MICROSECOND, format_span, parse_duration, parse_size
from streampr.evaluation.options import BreakdownOptions
from streampr.evaluation.periods import Periods, Span
from streampr.figures.options import FigureOptions
from streampr.joining.options import JoinOptions, WaitOptions
from streampr.monitor.alerting.options import AlertOptions
from streampr.sources.options import ReadingOptions
from streampr.values.labels import Labels

DEFAULT_ROWS = 100_000
# Periods by rows that are short enough for rules to see a fall early: without segments, and with.
_CHECKED_ROWS = 1000, 10_000
_HOUR = timedelta(hours=1)


@option_group
class WindowOptions:
    """The options that say which rows each figure covers."""

    heading: ClassVar[str] = "Window and periods"

    window: Span | str | None = option(
        "1d|ROWS", "The labelled rows that the current figures cover. By default: 100000."
    )
    every: Span | str | None = option(
        "1h|1mo|ROWS", "The length of a period. Each is checked for alerts and gets a dated report."
    )


@option_group
class PublishOptions:
    """The options for what is written and served."""

    heading: ClassVar[str] = "Output"

    refresh: timedelta | str = option("10s", "How often to publish and to checkpoint.", "10s")
    keep: timedelta | str | None = option(
        "90d|SIZE", "How long rows stay on disk. By default: 90d, or 10GB if that is less."
    )
    keep_reports: int = option("N", "How many dated reports to keep.", 100)
    title: str = option("TEXT", "The title of the page.", "Model monitor")
    serve: int | None = option("PORT", "Serve the page, /metrics and /health.")
    host: str = option("ADDRESS", "Where to serve. There is no login.", "127.0.0.1")


@option_group
class MonitorOptions(
    AlertOptions, FigureOptions, WaitOptions, WindowOptions, PublishOptions, BreakdownOptions
):
    """The keywords of `Monitor`, beside those that name its models, segments and classes."""


@option_group
class CommandOptions:
    """The options that only the command has."""

    heading: ClassVar[str] = "Following"

    out: str | None = option(
        "DIR", "The folder for the page, the JSON and the checkpoint. Required."
    )
    once: bool = flag("Take what is there, publish and exit.")
    fail_on_alert: bool = flag("With --once, exit with 1 while an alert fires.")
    kafka: Names = option(
        "KEY=VALUE|FILE", "A setting of librdkafka, or a file of them. May be repeated.", ()
    )


@option_group
class LogOptions(ReadingOptions):
    """The reading options, as they apply to a live log."""

    sheet: ClassVar[None] = None  # type: ignore[misc]  # a workbook gives its only sheet
    encoding: str = option("NAME", "The text encoding, such as gbk or cp1252.", "utf-8")
    missing: Literal["error", "drop"] = option(
        "error|drop",
        "Whether a row without a label or a score is rejected or only counted.",
        "error",
    )


@option_group
class FollowOptions(JoinOptions, MonitorOptions, LogOptions, CommandOptions):
    """The options of `streampr monitor`."""

    def segment_columns(self) -> tuple[str, ...]:
        """The columns of all breakdowns."""
        return as_tuple([name for names in self.breakdowns(self.by) for name in names])


@dataclass(frozen=True)
class Settings:
    """Checked options, with lengths of time in microseconds.

    Unless `by_period`, `every` was not given, and the periods serve the timeline alone.
    """

    window: Span
    periods: Periods
    by_period: bool
    wait: int
    refresh_seconds: float
    silence: int
    keep_time: int | None
    keep_bytes: int | None
    timezone: str
    classes: Labels
    options: MonitorOptions

    @classmethod
    def of(
        cls, options: MonitorOptions, timezone: str, *, timed: bool, classes: Labels | None = None
    ) -> "Settings":
        """`classes` are those that were named, unless the options name them."""
        _check(options)
        if isinstance(options, ReadingOptions):
            classes = options.class_labels()
        window = Periods.of(None, DEFAULT_ROWS if options.window is None else options.window)
        default = _HOUR if timed else DEFAULT_ROWS
        if not timed and (options.alert or options.baseline is not None):
            default = _CHECKED_ROWS[bool(getattr(options, "by", None) or options.by_each)]
        periods = Periods.of(default if options.every is None else options.every, None, timezone)
        assert window is not None
        assert periods is not None
        by_period = options.every is not None
        alike = (window.timed, window.monthly) == (periods.timed, periods.monthly)
        if by_period and options.window is not None and alike:
            periods = Periods(periods.every, window.window, periods.timezone, periods.monthly)
        every = periods.every
        silence = max(_HOUR, 2 * every) if by_period and isinstance(every, timedelta) else _HOUR
        return cls(
            window.window,
            periods,
            by_period,
            options.wait() // MICROSECOND,
            parse_duration(options.refresh, name="refresh").total_seconds(),
            parse_duration(options.silence or silence, name="silence") // MICROSECOND,
            *_kept(options.keep),
            timezone,
            classes or Labels(),
            options,
        )

    @property
    def unlabelled_negative(self) -> bool:
        return self.options.unlabelled == "negative"

    @property
    def timelines(self) -> list[Periods]:
        """The periods on their own and, if `window` differs from `every`, with their windows."""
        return list(dict.fromkeys([replace(self.periods, window=self.periods.every), self.periods]))

    def with_default_rows(self, every: object) -> "Settings":
        """With a checkpoint's length of periods, if both it and these took a default by rows."""
        defaults = {f"{rows} rows": rows for rows in (DEFAULT_ROWS, *_CHECKED_ROWS)}
        if self.by_period or self.periods.timed or str(every) not in defaults:
            return self
        rows = defaults[str(every)]
        return replace(self, periods=Periods(rows, rows))

    def meanings(self) -> list[object]:
        """What the figures' values depend on, beside the rows."""
        options = self.options
        baseline = options.baseline and Path(options.baseline).stat()
        stamp = baseline and [baseline.st_size, baseline.st_mtime_ns]
        return [repr(options.threshold), repr(options.partial_auc), repr(options.prevalence), stamp]

    def identity(self) -> dict[str, object]:
        """What gives a checkpoint its meaning, and so cannot change at a restart."""
        return {
            "window": format_span(self.window),
            "every": str(self.periods).removeprefix("every ").partition(" (")[0],
            "label_wait": format_span(self.wait * MICROSECOND),
            "unlabelled": self.options.unlabelled,
            "by_each": list(as_tuple(self.options.by_each)),
            "timezone": self.timezone,
        }


def _kept(keep: timedelta | str | None) -> tuple[int | None, int | None]:
    """The most time and the most bytes."""
    if keep is None:
        return timedelta(days=90) // MICROSECOND, 10_000_000_000
    with suppress(InputError):
        if isinstance(keep, str) and keep.strip().lower().endswith("b"):
            return None, parse_size(keep, name="keep")
        return parse_duration(keep, name="keep") // MICROSECOND, None
    raise InputError(f"keep must be a duration such as 90d, or a size such as 10GB, not {keep!r}")


def _check(options: MonitorOptions) -> None:
    options.check_alerts()
    if options.keep_reports < 0:
        raise InputError(f"keep_reports must be 0 or more, not {options.keep_reports!r}")
    if options.serve is not None and not 0 <= options.serve <= 65535:
        raise InputError(f"serve must be a port from 0 to 65535, not {options.serve!r}")
