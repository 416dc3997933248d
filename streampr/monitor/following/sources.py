"""The sources of `streampr monitor`: files, folders, pipes or Kafka topics."""

import logging
import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

from streampr.common.atomic import StrPath
from streampr.common.errors import InputError
from streampr.common.options import Names, as_tuple
from streampr.monitor.bad_input import BadInput
from streampr.monitor.following.decoding import Decoder
from streampr.monitor.following.feed import Feed, MiscountedError
from streampr.monitor.following.folder import FolderFeed, is_glob
from streampr.monitor.following.kafka import SCHEME, KafkaFeed
from streampr.monitor.following.parsing import ParsedFeed
from streampr.monitor.following.pipe import PipeFeed
from streampr.monitor.following.rotating import RotatingFeed
from streampr.monitor.options import FollowOptions
from streampr.monitor.publishing.output import is_output
from streampr.sources.parts import shown_name
from streampr.sources.paths import list_files

log = logging.getLogger(__name__)


class FollowedSources:
    """The predictions and, if they come apart from them, the labels."""

    def __init__(
        self,
        source: str,
        out: Path,
        options: FollowOptions,
        saved: dict[str, Any],
        bad_input: BadInput,
    ) -> None:
        self._out, self._options, self._bad_input = out, options, bad_input
        self._sources = [each for each in (source, options.labels) if each is not None]
        columns = options.columns(by=options.segment_columns())
        wanted = {"predictions": columns}
        if options.labels is not None:
            predictions = columns.for_predictions(id=options.id_columns()[0])
            wanted = {"predictions": predictions, "labels": options.label_columns(columns)}
        self._sides: dict[str, ParsedFeed] = {}
        with ExitStack() as cleanup:
            for name, side in zip(self._sources, wanted, strict=True):
                self._sides[side] = ParsedFeed(
                    partial(self._open, name),
                    wanted[side],
                    options.label_reading(options) if side == "labels" else options.reading(),
                    saved.get(side, {}),
                    bad_input,
                    self,
                    out=out,
                    side=side,
                    once=options.once,
                )
                cleanup.callback(self._sides[side].close)
            self._cleanup = cleanup.pop_all()
        self.predictions, self.labels = self._sides["predictions"], self._sides.get("labels")
        self.name = Path(self.predictions.feed.name).name

    def saved(self) -> dict[str, Any]:
        """JSON from which new sources go on after the last read."""
        return {name: side.saved() for name, side in self._sides.items()}

    def review(self) -> None:
        """Once every source is at rest, see what became of the rows of files that have gone."""
        if any(side.is_waiting for side in self._sides.values()):
            return
        for side in self._sides.values():
            side.replacements.judge()
        for side in self._sides.values():
            while side.replacements.miscounts:
                self.start_over_if_intact(sentence := side.replacements.miscounts.pop(0))
                self._bad_input.gap(f"{sentence}: they stay counted")

    def start_over_if_intact(self, sentence: str) -> None:
        """Have the monitor read its sources again, if they still have all that should count."""
        if all(s.feed.is_intact and s.replacements.is_intact for s in self._sides.values()):
            raise MiscountedError(sentence)

    def refuse_if_failed(self) -> None:
        """After a run with `once`: raise if a source gave only bad lines, or not all it has."""
        if failures := [failure for side in self._sides.values() if (failure := side.failure())]:
            raise InputError("; ".join(failures))

    def close(self) -> None:
        self._cleanup.close()

    def _open(self, source: str, position: dict[str, Any], decoder: Decoder) -> Feed:
        once, path = self._options.once, Path(source)
        if source.startswith(SCHEME):
            return KafkaFeed(
                source, dict(_kafka_settings(self._options.kafka)), position, once=once
            )
        if _is_pipe(source):
            return PipeFeed(None if source == "-" else path, position, decoder, once=once)
        if path.is_dir() or is_glob(source) or ("files" in position and not path.exists()):
            if not list_files(source):
                log.warning("there are no files in %s now", source)
            return FolderFeed(source, position, decoder, self._foreign_to(source), once=once)
        if not (position or path.exists()):
            if once or not path.parent.is_dir():
                raise InputError(f"cannot read {source}: there is no such file or folder")
            log.warning("waiting for %s", source)
        return RotatingFeed(path, position, decoder, once=once)

    def _foreign_to(self, source: str) -> Callable[[Path], bool]:
        """A folder or a glob may also catch the other source, and the monitor's own output."""
        own = Path(source).absolute()
        others = [
            Path(each).absolute()
            for each in self._sources
            if not own.is_relative_to(Path(each).absolute())
        ]
        inside = tuple(f"{each}{os.sep}" for each in others)
        return lambda path: f"{path}{os.sep}".startswith(inside) or is_output(path, self._out)


def rewound(saved: dict[str, Any]) -> dict[str, Any]:
    """A saved state from which all that can be had again is read again, rotated files included."""
    sides = {}
    for name, side in saved.items():
        position, sides[name] = side.get("position", {}), {"votes": side.get("votes", {})}
        if "cursor" in position:
            # A log that is intact has seen only the files from before the first start.
            starts = position["starts"] if position.get("intact") else []
            position = position | {"cursor": None, "starts": starts}
            position.pop("modified", None)
            sides[name] |= {"position": position}
        elif "ended" in position:  # of a pipe, only the rejected lines are left
            sides[name] |= {"position": position | {"rewound": True}, "kept": side.get("kept", {})}
    return sides


def check_sources(source: str, out: Path, options: FollowOptions) -> None:
    """Refuse sources and options that cannot be followed together."""
    if not options.id_columns()[0] and options.labels is not None:
        raise InputError("--labels and --id go together: the id joins each label to its prediction")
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
            raise InputError(
                f"only eval can read {shown_name(each)}: the monitor follows a file, a folder, "
                f"a glob, - or {SCHEME}HOST:PORT/TOPIC"
            )


def _is_pipe(source: str) -> bool:
    return source == "-" or Path(source).is_fifo() or Path(source).is_char_device()


def source_identity(source: str, out: StrPath) -> object:
    """What stays the same at a restart: a topic's brokers may change, and so may a pipe's name."""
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
