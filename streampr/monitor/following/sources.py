"""Set up a monitor that follows files, folders, pipes or Kafka topics."""

import logging
import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from streampr.common.atomic import StrPath
from streampr.common.errors import InputError
from streampr.common.options import Names, as_tuple
from streampr.monitor.checkpoint import READING
from streampr.monitor.following.feed import Feed, Whole
from streampr.monitor.following.folder import FolderFeed, is_glob
from streampr.monitor.following.inputs import Losses, NoLabels
from streampr.monitor.following.kafka import SCHEME, KafkaFeed
from streampr.monitor.following.parsing import ParsedFeed
from streampr.monitor.following.pipe import PipeFeed
from streampr.monitor.following.rotating import RotatingFeed
from streampr.monitor.options import FollowOptions, Settings
from streampr.monitor.publishing.output import is_output
from streampr.monitor.records import Shape
from streampr.monitor.session import Session
from streampr.sources import Columns, list_files

_FIXED = ("label", "weight", "time", "id", "label_time", "pos_label", "neg_label", "timezone")

log = logging.getLogger(__name__)


def follow(source: str, out: StrPath, options: FollowOptions) -> Session:
    _check(source, Path(out), options)
    settings = Settings.of(options, options.read_options().timezone, timed=options.time is not None)
    identity = {
        "source": _source_identity(source, out),
        "labels": options.labels and _source_identity(options.labels, out),
        "score": list(as_tuple(options.score)),
        "by": list(as_tuple(options.by)),
        **{name: getattr(options, name) for name in _FIXED},
        READING: repr(options.read_options()),
    }
    inputs = partial(FollowedSources, source, Path(out), options)
    return Session(out, settings, identity, inputs, once=options.once)


class FollowedSources:
    """The predictions and, if they come apart from them, the labels."""

    def __init__(
        self, source: str, out: Path, options: FollowOptions, saved: dict[str, Any], losses: Losses
    ) -> None:
        self._out, self._options, self._feeds = out, options, dict[str, ParsedFeed]()
        self._sources = [each for each in (source, options.labels) if each is not None]
        self.by_arrival = options.time is None
        columns = options.columns()
        self.labels: ParsedFeed | NoLabels = NoLabels()
        with ExitStack() as cleanup:

            def parsed(side: str, source: str, columns: Columns, time: str | None) -> ParsedFeed:
                feed = self._feeds[side] = ParsedFeed(
                    partial(self._open, source),
                    columns,
                    options.read_options(),
                    saved.get(side, {}),
                    losses,
                    optional_time=time,
                    once=options.once,
                )
                cleanup.callback(feed.close)
                return feed

            if options.labels is not None:
                own = Columns(columns.label, time=options.label_time, id=options.id, scored=False)
                self.labels = parsed(
                    "labels", options.labels, own, None if own.time else options.time
                )
                columns = replace(columns, label=None, id=options.id, labelled=False)
            self.predictions = parsed("predictions", source, columns, None)
            self._cleanup = cleanup.pop_all()
        self.name = Path(self.predictions.feed.name).name

    @property
    def shape(self) -> Shape:
        columns = self.predictions.columns
        models = columns.scores or ("score",)
        return Shape(models, columns.by, columns.weight is not None, columns.id is not None)

    def saved(self) -> dict[str, Any]:
        return {side: feed.saved() for side, feed in self._feeds.items()}

    def close(self) -> None:
        self._cleanup.close()

    def _open(self, source: str, position: dict[str, Any], whole: Whole) -> Feed:
        once, path = self._options.once, Path(source)
        if source.startswith(SCHEME):
            return KafkaFeed(
                source, dict(_kafka_settings(self._options.kafka)), position, once=once
            )
        if _is_pipe(source):
            return PipeFeed(None if source == "-" else path, position, whole, once=once)
        if path.is_dir() or is_glob(source) or ("files" in position and not path.exists()):
            if not list_files(source):
                log.warning("there are no files in %s now", source)
            return FolderFeed(source, position, whole, self._foreign_to(source))
        if not (position or path.exists()):
            if once or not path.parent.is_dir():
                raise InputError(f"cannot read {source}: there is no such file or folder")
            log.warning("waiting for %s", source)
        return RotatingFeed(path, position, whole)

    def _foreign_to(self, source: str) -> Callable[[Path], bool]:
        """A folder or a glob may also catch the other source, and the monitor's own output."""
        own = Path(source).absolute()
        others = [
            Path(each).absolute()
            for each in self._sources
            if not own.is_relative_to(Path(each).absolute())
        ]
        return lambda path: is_output(path, self._out) or any(map(path.is_relative_to, others))


def _check(source: str, out: Path, options: FollowOptions) -> None:
    if (options.labels is None) != (options.id is None):
        raise InputError("--labels and --id go together: the id joins each label to its prediction")
    if options.labels is None and (options.label_time or options.unlabelled != "expire"):
        raise InputError("--label-time and --unlabelled need --labels and --id")
    if options.label_time and not options.time:
        raise InputError("--label-time needs --time, the time of each prediction")
    if options.labels == source:
        raise InputError("--labels must be another source than the predictions")
    for each in filter(None, (source, options.labels)):
        if Path(each).is_dir() and out.resolve().is_relative_to(Path(each).resolve()):
            raise InputError(f"--out must lie outside {each}, or the monitor would read its output")
        if is_output(Path(each), out):
            raise InputError(f"the monitor would write over {each}: name another folder with --out")
        if "://" in each and not each.startswith(SCHEME):
            raise InputError(f"a source is a file, a folder, a glob, - or {SCHEME}HOST:PORT/TOPIC")


def _is_pipe(source: str) -> bool:
    return source == "-" or Path(source).is_fifo() or Path(source).is_char_device()


def _source_identity(source: str, out: StrPath) -> object:
    """A topic's brokers may change, and so may the name that a shell gives to a pipe."""
    if source.startswith(SCHEME):
        return f"the topic {source.rpartition('/')[2]}"
    if _is_pipe(source):
        return "a pipe"
    return {"absolute": str(Path(source).absolute()), "relative": os.path.relpath(source, out)}


def _kafka_settings(given: Names) -> Iterator[tuple[str, str]]:
    """A file keeps passwords off the command line. No message here quotes a value."""
    for each in as_tuple(given):
        for line in [each] if "=" in each else Path(each).read_text().splitlines():
            if line.strip() and not line.lstrip().startswith("#"):
                key, equals, value = line.partition("=")
                if not equals:
                    raise InputError(f"{each}: each line must be a Kafka setting, as KEY=VALUE")
                yield key.strip(), value.strip()
