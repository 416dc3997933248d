"""The options of the join, which `eval` and the monitor share."""

from dataclasses import replace
from datetime import timedelta
from typing import Any, ClassVar, Literal

from streampr.common.errors import InputError
from streampr.common.options import Names, option, option_group
from streampr.common.units import MICROSECOND, parse_duration
from streampr.sources.options import Columns, ReadingOptions, column_names

DEFAULT_WAIT = timedelta(days=1)


@option_group
class WaitOptions:
    """The options for labels that come after their predictions, from wherever they come."""

    heading: ClassVar[str] = "Labels that come later"

    label_wait: timedelta | str | None = option(
        "1d", "How long labels take to come; an id repeated sooner is a duplicate. By default: 1d."
    )
    unlabelled: Literal["expire", "negative"] = option(
        "expire|negative",
        "A prediction with no label after --label-wait stays unlabelled, or counts as a negative.",
        "expire",
    )

    def wait(self) -> timedelta:
        """The checked length of the wait."""
        if self.unlabelled not in ("expire", "negative"):
            raise InputError(f"unlabelled must be expire or negative, not {self.unlabelled!r}")
        given = DEFAULT_WAIT if self.label_wait is None else self.label_wait
        return parse_duration(given, name="label_wait")

    def waited_through(self, newest: int, now: int) -> int:
        """The time of the last prediction whose wait is over. All three are in microseconds.

        An export knows of no label after its `newest` event, however long ago it was made, so a
        stated wait is counted back from there. Without one, an old export is taken as complete.
        """
        end = now if self.label_wait is None else min(newest, now)
        return end - self.wait() // MICROSECOND


@option_group
class JoinOptions(WaitOptions):
    """The options for labels that stand in a second source."""

    labels: Any = option("SOURCE", "A second source, with the labels.")
    id: Names = option("COL", "The key that joins labels to predictions; repeat for several.", ())
    label_id: Names = option("COL", "The name of --id among the labels, if it differs.", ())
    label_time: str | None = option(
        "COL", "When each label came. By default: the column of --time."
    )
    label_encoding: str | None = option("NAME", "The labels' text encoding, if not --encoding.")

    def id_columns(self) -> tuple[tuple[str, ...], tuple[str, ...]]:
        """The checked columns of the key among the predictions, and among the labels."""
        ids, label_ids = column_names("id", self.id), column_names("label_id", self.label_id)
        if self.labels is None:
            needing = {
                "--id": ids,
                "--label-id": label_ids,
                "--label-time": self.label_time,
                "--label-encoding": self.label_encoding,
                "--unlabelled negative": self.unlabelled == "negative",
            }
            for name in filter(needing.get, needing):
                raise InputError(f"{name} is for labels in a second source: name it with --labels")
        if label_ids and len(label_ids) != len(ids):
            raise InputError(
                f"--label-id names {len(label_ids)} of the labels' columns and --id {len(ids)} of "
                "the predictions': give one of each for every part of the key"
            )
        return ids, label_ids or ids

    def label_columns(self, columns: Columns) -> Columns:
        """What to read from the labels, where one source would have given these columns."""
        optional = {"time"} if self.label_time is None and columns.time is not None else set()
        optional |= {"label"} if self.unlabelled == "negative" else set()
        time = self.label_time or columns.time
        return columns.for_labels(id=self.id_columns()[1], time=time, optional=optional)

    def label_reading(self, reading: ReadingOptions) -> ReadingOptions:
        """How to read the labels, where the predictions are read in this way."""
        reading = reading.reading()
        try:
            return replace(reading, encoding=self.label_encoding or reading.encoding).reading()
        except InputError as error:
            raise InputError(str(error).replace("--encoding", "--label-encoding")) from None
