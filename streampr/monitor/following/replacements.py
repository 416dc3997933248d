"""Files that take the place of others, and repeat rows that have been counted.

The rows of every file are hashed as they are read. When a file is overwritten, deleted or rotated,
the first rows of each file that comes next show whether it is an *heir*, which repeats old rows.
An heir's rows count only if they are new. Once the heirs have been read, the old rows that did not
come again have either aged out of a rolling export, or show that the export has been edited.
"""

import time
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from streampr.monitor.bad_input import BadInput
from streampr.monitor.following.decoding import Decoder, Rejected
from streampr.monitor.following.feed import Feed, FileVersion, GoneFile
from streampr.monitor.following.old_rows import (
    OldRows,
    OldSample,
    Outcome,
    Relation,
    is_usable,
)
from streampr.monitor.following.row_hashes import (
    HASHED_ROW,
    HashedRows,
    HashStore,
    hash_rejected,
    hash_rows,
    hash_skipped,
)
from streampr.monitor.following.tuning import FOLLOWING
from streampr.values.batch import Batch

_FIRST_ROWS = 100_000


class NewRows(NamedTuple):
    """What is new in a block. `corrections` are rows that were counted with the other label."""

    batch: Batch
    rejected: list[Rejected]
    corrections: Batch | None = None


@dataclass
class _Succession:
    """Some files that have gone, and what is known so far of those that came after them."""

    gone: list[GoneFile] = field(default_factory=list)
    #: By its key, each heir's start: the key of an old file and an index in it, or nothing.
    heirs: dict[int, list[int]] = field(default_factory=dict)
    #: When the first file went, or one of the old rows last came again.
    changed_at: float = 0
    #: How many rows of the heirs were known for repeats when they were read.
    repeated: int = 0
    has_next_file: bool = False
    has_new_rows: bool = False
    is_judged: bool = False


class Replacements:
    """The hashed rows of one source's files, and the succession of files that is under way."""

    def __init__(
        self, path: Path, saved: Mapping[str, Any], decoder: Decoder, bad_input: BadInput
    ) -> None:
        self._store = HashStore(path, saved.get("hashes", {}))
        self._decoder, self._bad_input = decoder, bad_input
        self._has_lost_rows: bool = saved.get("has_lost_rows", False)
        #: A sentence for each miscount that reading the source again would mend, until it is taken.
        self.miscounts: list[str] = saved.get("miscounts", [])
        # When each of the latest files was begun. It may have come before the old one went.
        self._begun: dict[FileVersion, float] = {}
        self._sample = OldSample()
        state = _Succession(**saved.get("succession", {}))
        state.gone = [GoneFile(*each) for each in state.gone]
        state.heirs = {int(key): start for key, start in state.heirs.items()}
        self._begin(state)

    @property
    def is_intact(self) -> bool:
        """Whether no row that was counted, and should stay so, has left the source."""
        return not self._has_lost_rows and (self._succession.is_judged or not self._succession.gone)

    def saved(self, feed: Feed) -> dict[str, Any]:
        """JSON for the checkpoint. The rows of files that play no part any more are let go."""
        state, present = self._succession, {file.key for file in feed.files.values()}
        needed = present | {each.key for each in state.gone} | state.heirs.keys()
        return {
            "hashes": self._store.save(needed),
            "has_lost_rows": self._has_lost_rows,
            "miscounts": self.miscounts,
            "succession": asdict(state),
        }

    def note_gone(self, file: GoneFile) -> None:
        state = self._succession
        if file.key in state.heirs and not state.has_new_rows:  # it was never written to its end
            del state.heirs[file.key]
            self._begin(replace(state, changed_at=time.time(), is_judged=False))
            return
        if file.key in state.heirs:
            self.judge()
        if not state.gone or (state.is_judged and state.has_next_file):
            state = _Succession()
        if not state.gone or state.is_judged:
            state.changed_at, state.is_judged = time.time(), False
        state.gone.append(file)
        self._begin(state)

    def note_recovered(self, key: int, batch: Batch) -> None:
        """These rows of a file were rejected when it was read, and have been counted now."""
        self._store.add(key, hash_rows(batch))

    def new_rows(self, file: FileVersion, batch: Batch, rejected: list[Rejected]) -> NewRows:
        """Note the next rows of a file, and leave out those that an earlier file has given."""
        state, rows = self._succession, hash_rows(batch)
        unusable = [hash_rejected([each.record for each in rejected])]
        unusable += [hash_skipped(0, batch.dropped), hash_skipped(1, batch.ignored)]
        if file.key not in self._store.keys:
            self._begun[file] = time.time()
            if state.gone:
                state.has_next_file = True
                self._meet(file, rows)
        start = state.heirs.get(file.key)
        old_rows = None if start is None else self._old_rows()  # before these rows are stored
        for each in (rows, *unusable):
            self._store.add(file.key, each)
        if old_rows is None:
            return NewRows(batch, rejected)

        repeated, relabelled = old_rows.take(rows)
        was_rejected, *were_skipped = map(old_rows.take_unusable, unusable)
        rejected = [each for each, was in zip(rejected, was_rejected, strict=True) if not was]
        state.has_new_rows |= bool(relabelled.any() or not repeated.all())
        if repeated.any():
            state.repeated += int(np.count_nonzero(repeated))
            state.changed_at, state.is_judged = time.time(), False
            dropped, ignored = (int(np.count_nonzero(~each)) for each in were_skipped)
            unscored = min(batch.unscored, dropped)
            batch = replace(batch, dropped=dropped, ignored=ignored, unscored=unscored)
        if not self._decoder.columns.scored:  # a label that comes again may undo a correction
            return NewRows(batch, rejected)
        if start and old_rows.is_confusable(start[0], rows):
            self._say_in_doubt(file.name, "some may have been lost or counted twice")
        corrections = batch[np.flatnonzero(relabelled)] if relabelled.any() else None
        return NewRows(batch[np.flatnonzero(~repeated)], rejected, corrections)

    def is_waiting(self, feed: Feed, *, once: bool) -> bool:
        """Whether more of the old rows may still come, although the source has been read."""
        state = self._succession
        if state.is_judged or not state.gone:
            return False
        seconds = 0 if once else FOLLOWING.replacing_seconds
        names = {each.name for each in state.gone}
        if not state.has_new_rows and any(file.name in names for file in feed.files.values()):
            # A new file that has nothing new so far is most likely half written.
            is_complete = state.heirs and self._old_rows().is_used_up
            seconds = 0 if is_complete else FOLLOWING.settled_seconds
        return time.time() - state.changed_at < seconds

    def judge(self) -> None:
        """Tell what became of the old rows, or let go of them if that was told long ago."""
        state = self._succession
        is_open = state.gone and not state.is_judged
        since = (state.changed_at if is_open else time.time()) - FOLLOWING.replacing_seconds
        self._begun = {file: at for file, at in self._begun.items() if at >= since}
        if not is_open:
            if state.has_next_file and time.time() - state.changed_at > FOLLOWING.settled_seconds:
                self._begin(_Succession())
            return
        self._meet_early_files()
        outcomes: dict[int, Outcome] = {}
        if state.heirs:
            later = np.concatenate(list(self._rows_of(list(state.heirs)).values()))
            outcomes = self._old_rows().outcomes(later["time"][is_usable(later)])
        for file in state.gone:
            outcome = outcomes.get(file.key, Outcome(0, 0, 0, file.key not in self._store.keys))
            self._has_lost_rows |= not (outcome.is_superseded and file.is_hashed)
            if file.loss and not (outcome.repeated or outcome.missing or self._has_said_doubt):
                self._bad_input.gap(file.loss)
            elif outcome.missing:
                self._say_edited(file.name or "a file that is gone", outcome)
        if outcomes and all(each.is_superseded for each in outcomes.values()):
            self._bad_input.recover(self._old_rows().take_mended())
        state.gone, state.is_judged = [each._replace(loss="") for each in state.gone], True

    def _begin(self, state: _Succession) -> None:
        self._succession, self._has_said_doubt = state, False
        self._loaded: OldRows | None = None
        self._gone_by_name: dict[str, GoneFile] = {}

    def _meet(self, file: FileVersion, rows: HashedRows) -> None:
        """Settle by its first rows whether a new file is an heir."""
        state = self._succession
        self._gone_by_name = self._gone_by_name or {each.name: each for each in state.gone}
        namesake = self._gone_by_name.get(file.name)
        if not (namesake or self._may_repeat(rows)):
            return
        if namesake and not namesake.is_hashed:
            self._bad_input.gap(
                f"{file.name} has been replaced, and release 0.1.0 kept no note of the rows that "
                "it read there: any of them that have come again count twice"
            )
        old_rows, old = self._old_rows(), namesake or state.gone[0]
        if namesake or (len(state.gone) == 1 and not state.heirs):
            start = old_rows.start_in(old.key, rows, has_old_name=bool(namesake))
            if start is not None:
                old_rows.begin_at(old.key, start)
                state.heirs[file.key] = [old.key, start]
                return
        relation = old_rows.relation(rows, has_old_name=bool(namesake))
        if relation in (Relation.REPEATS, Relation.PROBABLY_REPEATS):
            state.heirs[file.key] = []
        else:
            state.has_new_rows = True
        if relation is Relation.PROBABLY_REPEATS:
            self._say_in_doubt(file.name, "it has all the old ones, which are not counted again")
        elif relation is Relation.PROBABLY_NEW:
            self._say_in_doubt(file.name, "all are counted, so any that were there count twice")

    def _meet_early_files(self) -> None:
        """Look for heirs among the files that were begun shortly before the old ones went."""
        state, heirs = self._succession, len(self._succession.heirs)
        known = state.heirs.keys() | {each.key for each in state.gone}
        for file in self._begun:
            if file.key not in known and file.name not in self._gone_by_name:
                self._meet(file, self._first_rows(file.key))
        if len(state.heirs) > heirs:
            self._loaded = None

    def _may_repeat(self, rows: HashedRows) -> bool:
        if self._loaded:
            return True
        gone = {each.key for each in self._succession.gone}
        if not self._sample.keys <= gone:
            self._sample = OldSample()
        if unsampled := (gone & self._store.keys) - self._sample.keys:
            self._sample.add(self._store.blocks(unsampled))
        return self._sample.has_many_of(rows)

    def _first_rows(self, key: int) -> HashedRows:
        blocks, size = [np.empty(0, HASHED_ROW)], 0
        for _, rows in self._store.blocks([key]):
            blocks.append(rows[is_usable(rows)])
            if (size := size + len(blocks[-1])) >= _FIRST_ROWS:
                break
        return np.concatenate(blocks)[:_FIRST_ROWS]

    def _old_rows(self) -> OldRows:
        """The old rows less those of the heirs so far, which after a restart are taken anew."""
        if self._loaded is None:
            state, columns = self._succession, self._decoder.columns
            self._loaded = OldRows(
                self._rows_of([each.key for each in state.gone]),
                timed=columns.time is not None,
                labelled=columns.scored and columns.labelled,
            )
            for start in filter(None, state.heirs.values()):
                self._loaded.begin_at(*start)
            known, state.repeated = state.repeated, 0
            for _, rows in self._store.blocks(state.heirs):
                state.repeated += int(self._loaded.take(rows[is_usable(rows)])[0].sum())
                self._loaded.take_unusable(rows[~is_usable(rows)])
            if columns.scored and state.repeated > known:
                self.miscounts.append(
                    f"{state.repeated - known:,} rows have been counted twice, as they were in a "
                    "new file while the old one was still there"
                )
        return self._loaded

    def _rows_of(self, keys: list[int]) -> dict[int, HashedRows]:
        blocks: dict[int, list[HashedRows]] = {key: [np.empty(0, HASHED_ROW)] for key in keys}
        for key, rows in self._store.blocks(keys):
            blocks[key].append(rows)
        return {key: np.concatenate(blocks.pop(key)) for key in keys}

    def _say_edited(self, name: str, outcome: Outcome) -> None:
        columns = self._decoder.columns
        sentence = (
            f"{outcome.missing:,} of the {outcome.rows:,} rows that were counted from {name} are "
            "different or missing in what has replaced it"
        )
        if not columns.scored and outcome.missing > outcome.repeated:
            self._has_lost_rows = True  # another lot of labels, which has a few of the same ids
        elif outcome.is_superseded:
            self.miscounts.append(sentence)
        elif columns.scored or not columns.labelled:
            hint = ". If they were only the oldest, name their time with --time"
            is_untimed = columns.scored and columns.time is None
            self._bad_input.gap(f"{sentence}: they stay counted{hint * is_untimed}")

    def _say_in_doubt(self, name: str, effect: str) -> None:
        if self._decoder.columns.scored and not self._has_said_doubt:
            self._has_said_doubt = True
            cure = "export finer times" if self._decoder.columns.time else "name them with --time"
            self._bad_input.gap(
                f"{name} has been replaced, and its rows are too alike to tell which are new: "
                f"{effect}. Times would tell: {cure}"
            )
