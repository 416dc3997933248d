"""Put predictions and labels into one order, which does not depend on how they were read.

Each source has a clock: the latest time that it has shown. Events go in the order of those
clocks, predictions first on a tie, and wait for as long as the other source is behind.
"""

from dataclasses import dataclass

import polars as pl

from streampr.monitor.checkpoint import Checkpoint
from streampr.monitor.lane import Lane
from streampr.monitor.records import BEFORE_ALL

# Labels without times are read this far past the last one that found its prediction.
LABEL_LEAD = 1_000_000
# That limit moves only after so many predictions, and not at the whim of a block's end.
STRIDE = 100_000
# A step passes over all held ids. Steps grow with them, so that a backlog takes linear time.
_HELD_PER_BLOCK = 600_000


@dataclass(frozen=True)
class Step:
    """The next events. Column `after` counts the predictions here that come before a label."""

    predictions: pl.DataFrame
    labels: pl.DataFrame

    def __bool__(self) -> bool:
        return bool(self.predictions.height or self.labels.height)

    def split_at_clock(self, clock: int) -> tuple["Step", "Step"]:
        """The events before a time, and the others."""
        return self._split(_before(self.predictions, clock), _before(self.labels, clock))

    def split_at_row(self, rows: int) -> tuple["Step", "Step"]:
        """The events up to and including so many predictions, and the others."""
        return self._split(
            min(rows, self.predictions.height), int((self.labels["after"] < rows).sum())
        )

    def first_clock(self) -> int:
        return int(min(side["clock"][0] for side in (self.predictions, self.labels) if side.height))

    def _split(self, predictions: int, labels: int) -> tuple["Step", "Step"]:
        later = self.labels[labels:].with_columns(pl.col("after") - predictions)
        return (
            Step(self.predictions[:predictions], self.labels[:labels]),
            Step(self.predictions[predictions:], later),
        )


@dataclass
class Merger:
    """`allowance` is the number of the first label without a time that may not be taken yet."""

    predictions: Lane
    labels: Lane
    wait: int
    allowance: int = 0

    @property
    def caught_up(self) -> bool:
        return self.predictions.caught_up and self.labels.caught_up

    @property
    def is_reading(self) -> bool:
        """Whether a source has more to give, although it gave no event just now."""
        return any(lane.behind and not lane.pending.height for lane in self._lanes().values())

    @property
    def finished(self) -> bool:
        """Whether no more can be applied, given that the last step was empty."""
        labels = self.labels
        return self.predictions.finished and (labels.finished or bool(labels.pending.height))

    def save(self, checkpoint: Checkpoint) -> None:
        lanes = {name: lane.saved() for name, lane in self._lanes().items()}
        checkpoint.state["merge"] = {"allowance": self.allowance, **lanes}
        checkpoint.tables.update(
            {f"read_{name}": lane.pending for name, lane in self._lanes().items()}
        )

    def restore(self, checkpoint: Checkpoint) -> None:
        self.allowance = checkpoint.state["merge"]["allowance"]
        for name, lane in self._lanes().items():
            lane.restore(checkpoint.state["merge"][name], checkpoint.tables[f"read_{name}"])

    def next_step(self, labels_matched_up_to: int, labels_waiting: int) -> Step:
        """Too many `labels_waiting` make the others stay in their source, or make time go on."""
        if self.predictions.caught_up and labels_waiting < LABEL_LEAD:
            self.allowance = self.labels.taken + LABEL_LEAD
        elif not self.predictions.taken % STRIDE:
            self.allowance = max(self.allowance, labels_matched_up_to + LABEL_LEAD)
        self.predictions.fill()
        self.labels.fill()
        if self.labels.intake.timed:
            predictions, labels = self._by_clock()
            after = predictions["clock"].search_sorted(labels["clock"], "right").cast(pl.Int64)
            if labels_waiting < LABEL_LEAD:
                labels = labels.with_columns(pl.col("clock").clip(upper_bound=self._furthest()))
            return Step(predictions, labels.with_columns(after=after))
        predictions, labels = self._labels_ahead()
        return Step(predictions, labels.with_columns(after=pl.lit(0, pl.Int64)))

    def read_ahead(self, ids_held: int) -> None:
        """Parse the next part of a backlog. It touches nothing that applying a step does."""
        for lane in self._lanes().values():
            if lane.behind:
                lane.fill(1 + ids_held // _HELD_PER_BLOCK)

    def _lanes(self) -> dict[str, Lane]:
        return {"predictions": self.predictions, "labels": self.labels}

    def _furthest(self) -> int:
        """Labels move time on only until every id has expired: predictions may be on their way."""
        clock = self.predictions.clock
        return clock if clock == BEFORE_ALL else clock + self.wait + 1

    def _by_clock(self) -> tuple[pl.DataFrame, pl.DataFrame]:
        predictions, labels = self.predictions, self.labels
        rows, label_rows = predictions.pending.height, labels.pending.height
        if labels.behind:
            rows = _before(predictions.pending, labels.clock + 1)
        if predictions.behind:
            label_rows = _before(labels.pending, predictions.clock)
        return predictions.take(rows), labels.take(label_rows)

    def _labels_ahead(self) -> tuple[pl.DataFrame, pl.DataFrame]:
        """With no times to go by, a label must be there before its prediction can expire."""
        room = max(self.allowance - self.labels.taken, 0)
        labels = self.labels.take(room)
        labels_go_on = room and not self.labels.caught_up
        rows = 0 if labels_go_on else STRIDE - self.predictions.taken % STRIDE
        return self.predictions.take(rows), labels


def _before(events: pl.DataFrame, clock: int) -> int:
    return int(events["clock"].search_sorted(clock, "left"))
