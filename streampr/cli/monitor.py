"""The command `monitor`."""

import ctypes
import gc
import logging
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import closing
from datetime import date, datetime
from typing import Annotated, Any
from zoneinfo import ZoneInfo

from cyclopts import Parameter

from streampr.cli.app import CHECK_FAILED, DONE
from streampr.cli.flags import with_flags
from streampr.cli.streams import say, warn
from streampr.common.text import terminal_text
from streampr.monitor.alerting.alerts import FIRING, OK, alert_text
from streampr.monitor.command import LogMonitor
from streampr.monitor.options import FollowOptions
from streampr.monitor.publishing.results import advice

_M_ARENA_MAX = -8  # from malloc.h
# How the predictions stand, in the line that sums up the counts.
_STANDINGS = {
    "labelled_predictions": "labelled",
    "waiting_predictions": "waiting for a label",
    "expired_predictions": "without one after the wait",
}


@with_flags(FollowOptions, "out labels id time every threshold alert baseline serve once")
def monitor(
    source: Annotated[
        str,
        Parameter(
            help="A growing file, a folder, a glob, - or kafka://HOST:PORT/TOPIC.",
            allow_leading_hyphen=True,
        ),
    ],
    /,
    *,
    options: FollowOptions,
) -> int:
    """Watch a live model, with late labels, alerts and reports.

    Follows CSV or JSON Lines as it grows, and goes on from its checkpoint after any stop.

    ```
    streampr monitor scored.csv --out watch --serve 8000 --alert 'roc_auc<0.8'
    streampr monitor log.jsonl --labels labels.csv --id id --time ts --out watch
    streampr monitor logs/ --time ts --every 1d --out watch --once
    ```
    """
    gc.set_threshold(700)  # as Python has it: this process lives too long to put off collecting
    _share_freed_memory()
    logger = logging.getLogger("streampr")
    logger.addHandler(_Messages())
    logger.setLevel(logging.INFO)
    with closing(LogMonitor(source, options)) as running:
        stop = _stop_on_signal()
        running.run(stop)
        running.finish(complete=not stop.is_set())
        say(summary(running.publisher.latest, running.settings.timezone))
        running.check_outcome()
    return CHECK_FAILED if options.fail_on_alert and running.alerter.firing else DONE


class _Messages(logging.Handler):
    """A handler that prints the monitor's log as the command's messages."""

    def emit(self, record: logging.LogRecord) -> None:
        warn(record.getMessage())


def _share_freed_memory() -> None:
    """With glibc, each thread keeps to itself what it has freed, which doubles the memory held."""
    if sys.platform == "linux" and (mallopt := getattr(ctypes.CDLL(None), "mallopt", None)):
        mallopt(_M_ARENA_MAX, 1)


def _stop_on_signal() -> threading.Event:
    """The first Ctrl-C or SIGTERM ends the run in good order, and a second one at once."""
    stop = threading.Event()
    handlers = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)}

    def handle(*_: object) -> None:
        for number, handler in handlers.items():
            signal.signal(number, handler)
        # The interrupted code may hold the event's lock.
        threading.Thread(target=stop.set).start()

    for number in handlers:
        signal.signal(number, handle)
    return stop


def summary(latest: dict[str, Any], timezone: str) -> str:
    """What the command prints at its end: the figures, the counts, and alerts that are not ok."""
    status, zone = latest["monitor"], ZoneInfo(timezone)
    counts, totals = status["counts"], [each for each in latest["results"] if not each["segment"]]
    lines = [f"{each['model']}: {text}" for each in totals for text in _figures(each, status, zone)]
    standings = [f"{counts[name]:,} {words}" for name, words in _STANDINGS.items() if counts[name]]
    others = [name for name in counts if counts[name] and name not in {"predictions", *_STANDINGS}]
    total = f"{_counted(counts['predictions'], 'predictions')} ({', '.join(standings)})"
    parts = [total if standings else "no predictions", *(_counted(counts[n], n) for n in others)]
    lines += [f"So far: {'; '.join(parts)}", *advice(counts)]
    for alert in status["alerts"]:
        if alert["state"] == FIRING:
            lines.append(alert_text(alert))
        elif alert["state"] != OK and alert["figure"] and not alert["segment"]:
            lines.append(f"undecided: {alert['rule']} for {alert['model']} ({alert['state']})")
    return "\n".join(map(terminal_text, lines))


def _figures(result: dict[str, Any], status: dict[str, Any], zone: ZoneInfo) -> Iterator[str]:
    """What was measured, with its date unless it reaches the latest day, and any estimate."""

    def day(time: str) -> date:
        return datetime.fromisoformat(time).astimezone(zone).date()

    areas, estimate = "ROC AUC {:.4f}, average precision {:.4f}", result["estimated_roc_auc"]
    if not result["rows"]:
        yield "no labelled rows yet"
    elif not result["withheld"] or estimate is None:
        if result["withheld"]:
            figures = f"withheld ({result['withheld']})"
        elif result["roc_auc"] is None:
            figures = f"no {'positives' if result['average_precision'] is None else 'negatives'}"
        else:
            figures = areas.format(result["roc_auc"], result["average_precision"])
        share, last_day = result["labelled_share"], day(status["window_end"])
        labelled = f" ({share:.1%} of predictions)" if share and share < 1 else ""
        is_old = status["data_through"] and last_day < day(status["data_through"])
        dated = f" up to {last_day}" if is_old else ""
        yield f"{figures}, on {_counted(result['rows'], 'rows')}{dated}{labelled}"
    if estimate is not None:
        figures = areas.format(estimate, result["estimated_average_precision"])
        first, last = day(result["estimates_from"]), day(result["estimates_through"])
        yield f"an estimated {figures}, on the predictions of {first} to {last}"


def _counted(count: int, plural: str) -> str:
    return f"{count:,} {plural.replace('_', ' ').removesuffix('s' * (count == 1))}"
