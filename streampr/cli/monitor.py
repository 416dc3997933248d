"""The command `monitor`."""

import gc
import logging
import signal
import threading
from contextlib import closing
from dataclasses import dataclass
from typing import Annotated, Any

from cyclopts import Parameter

from streampr.cli.app import DONE
from streampr.cli.flags import with_flags
from streampr.cli.streams import say, warn
from streampr.common.errors import InputError
from streampr.common.text import terminal_text
from streampr.evaluation.options import option
from streampr.monitor.following import follow
from streampr.monitor.options import FollowOptions, PublishOptions


@dataclass(frozen=True, kw_only=True)
class FolderFlag(PublishOptions):
    out: str | None = option("DIR", "The folder for the page, the JSON and the checkpoint.")


@dataclass(frozen=True, kw_only=True)
class MonitorFlags(FollowOptions, FolderFlag):
    pass


@with_flags(MonitorFlags)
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
    options: MonitorFlags,
) -> int:
    """Watch a live model, with late labels, alerts and reports.

    Follows CSV or JSON Lines as it grows, and goes on from its checkpoint after any stop.

    ```
    streampr monitor scored.csv --out watch --serve 8000 --alert 'roc_auc<0.8'
    streampr monitor predictions.jsonl --labels labels.jsonl --id id --time ts --out watch
    streampr monitor logs/ --time ts --every 1d --baseline holdout.state --out watch --once
    ```
    """
    if not options.out:
        raise InputError("name a folder for the output with --out")
    gc.set_threshold(700)  # as Python has it: this process lives too long to put off collecting
    logger = logging.getLogger("streampr")
    logger.addHandler(_Messages())
    logger.setLevel(logging.INFO)
    with closing(follow(source, options.out, options)) as session:
        session.run(_stop_on_signal())
        session.finish()
    say(_summary(session.latest))
    return DONE


class _Messages(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        warn(record.getMessage())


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


def _summary(latest: dict[str, Any]) -> str:
    def figure(value: float | None) -> str:
        return "undefined" if value is None else f"{value:.4f}"

    lines = [
        f"{terminal_text(result['model'])}: ROC AUC {figure(result['roc_auc'])}, "
        f"average precision {figure(result['average_precision'])}, on {result['rows']:,} rows"
        for result in latest["results"]
        if not result["segment"]
    ]
    counts = latest["monitor"]["counts"].items()
    so_far = ", ".join(f"{count:,} {name.replace('_', ' ')}" for name, count in counts if count)
    return "\n".join([*lines, f"So far: {so_far or 'no predictions'}"])
