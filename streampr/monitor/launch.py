"""The start of a monitor that follows files, folders, pipes or Kafka topics."""

from functools import partial
from pathlib import Path

from streampr.common.atomic import StrPath
from streampr.common.options import as_tuple
from streampr.monitor.following.sources import (
    FollowedSources,
    check_sources,
    rewound,
    source_identity,
)
from streampr.monitor.options import FollowOptions, Settings
from streampr.monitor.records import Shape
from streampr.monitor.session import Session

# The options that say what a stored row is. Those that say how a line is read may change.
_FIXED = ("label", "weight", "time", "label_time", "predicted")
_FIXED_LISTS = ("score", "by", "id", "label_id")


def follow(source: str, out: StrPath, options: FollowOptions) -> Session:
    """Open a session, which resumes from any checkpoint in `out`."""
    check_sources(source, Path(out), options)
    settings = Settings.of(options, options.reading().timezone, timed=options.time is not None)
    shape = Shape(
        as_tuple(options.score) or ("score",),
        options.breakdowns(options.by),
        weighted=options.weight is not None,
        joined=options.labels is not None,
    )
    identity = {
        "source": source_identity(source, out),
        "labels": options.labels and source_identity(options.labels, out),
        **{name: getattr(options, name) for name in _FIXED},
        **{name: list(as_tuple(getattr(options, name))) for name in _FIXED_LISTS},
    }
    inputs = partial(FollowedSources, source, Path(out), options)
    return Session(out, settings, shape, identity, inputs, rewound=rewound, once=options.once)
