"""The rows of files that have gone, compared with the rows of the files that came after them.

Rows that are all different can be recognised one by one. Rows that are alike, such as scores of two
decimals without times, also recur by chance, and only their order shows a true repeat.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from enum import Enum, auto

import numpy as np

from streampr.common.arrays import Bools, Ints
from streampr.monitor.following.row_hashes import KIND, REJECTED, SKIPPED, HashedRows, Multiset
from streampr.monitor.following.tuning import FOLLOWING

#: Under another name, a file repeats an old one only if they share this part of its first rows.
LEAST_SHARE = 0.1
# So many different rows or times, or changes from one row to the next, are no coincidence.
_TELLING = 16
# The first rows of a file that are sought in another: of rows that are alike, and of others.
_LONG_RUN, _SHORT_RUN = 64, 3
# With no more than this chance that a new row equals an old one, the rows are all but different.
_NEGLIGIBLE = 0.01
_MOST_FOUND, _MOST_ZEROS = 1_000_000, 60


class Relation(Enum):
    """Whether a new file has rows of the old ones."""

    NEW = auto()
    REPEATS = auto()
    PROBABLY_NEW = auto()
    PROBABLY_REPEATS = auto()


@dataclass(frozen=True)
class Outcome:
    """What became of the rows of one old file. Those that are not here have aged out of it."""

    rows: int
    #: They came again.
    repeated: int
    #: They did not, although they were not the oldest: they were edited or deleted.
    missing: int
    #: None has aged out, so the new files are all that should have been counted.
    is_superseded: bool


class OldSample:
    """The rows of some old files whose hashes begin with so many zeros that few are left.

    Most files that go are old logs. This shows that without holding all of their rows.
    """

    def __init__(self) -> None:
        #: The files that have been added.
        self.keys = set[int]()
        self._hashes, self._zeros = np.empty(0, np.int64), 0

    def add(self, blocks: Iterable[tuple[int, HashedRows]]) -> None:
        parts, size = [self._hashes], len(self._hashes)
        for key, rows in blocks:
            self.keys.add(key)
            parts.append(self._chosen(unlabelled(rows[is_usable(rows)])))
            size += len(parts[-1])
            while size > FOLLOWING.sampled_rows and self._zeros < _MOST_ZEROS:
                self._zeros += 1
                parts = [self._chosen(np.concatenate(parts))]
                size = len(parts[0])
        self._hashes = np.sort(np.concatenate(parts))

    def has_many_of(self, rows: HashedRows) -> bool:
        wanted = self._chosen(unlabelled(rows))
        distinct = np.unique(wanted)
        found = self._hashes.searchsorted(distinct, "right") - self._hashes.searchsorted(distinct)
        # Rows that are found many times over are alike, and would be found in any log.
        most = (_MOST_FOUND >> self._zeros) + 2 * len(wanted)
        return LEAST_SHARE * len(wanted) < int(found.sum()) < most

    def _chosen(self, hashes: Ints) -> Ints:
        return hashes[hashes.view(np.uint64) <= np.uint64((1 << 64) - 1 >> self._zeros)]


class OldRows:
    """The rows of some old files, from which those of later files are taken as they come."""

    def __init__(self, files: Mapping[int, HashedRows], *, timed: bool, labelled: bool) -> None:
        self._timed, self._labelled = timed, labelled
        everything = np.concatenate(list(files.values()))
        self._unusable_hashes = everything["hash"][~is_usable(everything)]
        self._unusable = Multiset(self._unusable_hashes)
        self._rows = everything[is_usable(everything)]
        self._usable = Multiset(self._rows["hash"])
        ends = np.cumsum([0, *(np.count_nonzero(is_usable(rows)) for rows in files.values())])
        self._places = {key: slice(*ends[n : n + 2].tolist()) for n, key in enumerate(files)}
        is_first = np.diff(self._usable.sorted & ~KIND, prepend=KIND, append=KIND) != 0
        self._singles = np.count_nonzero(is_first[:-1] & is_first[1:])
        # Good and Turing's estimate of how often a row that is new equals an old one.
        self._chance = 1 - self._singles / len(self._rows) if len(self._rows) else 0
        self._latest = self._rows["time"].max(initial=0)
        self._starts: dict[int, int] = {}

    def start_in(self, key: int, rows: HashedRows, *, has_old_name: bool) -> int | None:
        """The index from which an old file goes on as these first rows of a new one do."""
        old, new = unlabelled(self._rows[self._places[key]]), unlabelled(rows)
        if has_old_name and len(old) and np.array_equal(old, new[: len(old)]):
            return 0
        start = self._find(new, old)
        if not has_old_name and min(len(new), len(old) - (start or 0)) < _TELLING:
            return None
        return None if start and self._find(old, new) is not None else start  # in another order

    def begin_at(self, key: int, start: int) -> None:
        """Take the rows of an old file before `start` to have aged out of it."""
        self._starts[key] = start
        if self._chance and not self._timed:  # new rows may equal them
            self._usable.take(self._rows["hash"][self._places[key]][:start])

    def is_confusable(self, key: int, rows: HashedRows) -> bool:
        """Whether what has aged out of a file may be mistaken for these rows, or another file's."""
        if self._timed or not self._chance or not self._starts[key]:
            return False
        if len(self._places) > 1 and self._chance > _NEGLIGIBLE:
            return True
        first_rows = self._rows[self._places[key]][:_LONG_RUN]
        return self._find(unlabelled(first_rows), unlabelled(rows)) is not None

    def relation(self, rows: HashedRows, *, has_old_name: bool) -> Relation:
        """What the first rows of a file say, if they do not begin as a stretch of the old ones."""
        hashes = unlabelled(rows)
        known = hashes[is_among(hashes, self._usable.sorted)]
        share = len(known) / max(len(rows), 1)
        if not has_old_name:
            is_clear = share > 2 * self._chance + LEAST_SHARE and len(np.unique(known)) >= _TELLING
            return Relation.REPEATS if is_clear else Relation.NEW
        if not len(known):  # the old rows may come last, as in an export with the newest first
            is_safe = self._chance <= _NEGLIGIBLE or self._timed or not len(rows)
            return Relation.REPEATS if is_safe else Relation.NEW
        if share > 2 * self._chance or rows["time"].min() < self._latest:
            return Relation.REPEATS
        old = self._rows[self._rows["time"] >= rows["time"].min()]
        new = hashes[rows["time"] <= self._latest]
        if not Multiset(new).take(unlabelled(old)).all():
            return Relation.PROBABLY_NEW
        most = len(old) * (2 if self._singles >= _TELLING else 1)
        return Relation.REPEATS if len(new) <= most else Relation.PROBABLY_REPEATS

    def take(self, rows: HashedRows) -> tuple[Bools, Bools]:
        """Which usable rows were counted before, and which of those with the other label."""
        repeated, relabelled = self._usable.take(rows["hash"]), np.zeros(len(rows), np.bool_)
        if self._labelled:
            relabelled[~repeated] = self._usable.take(rows["hash"][~repeated] ^ 1)
        return repeated | relabelled, relabelled

    def take_unusable(self, rows: HashedRows) -> Bools:
        """Which rejected or skipped rows were so before."""
        return self._unusable.take(rows["hash"])

    @property
    def is_used_up(self) -> bool:
        """Whether every usable row has come again."""
        return not self._usable.left.any()

    def take_mended(self) -> int:
        """How many rejected lines have not come again, since this was last asked."""
        left = self._unusable_hashes[self._unusable.left]
        return int(np.count_nonzero(self._unusable.take(left[left & KIND == REJECTED])))

    def outcomes(self, later_times: Ints) -> dict[int, Outcome]:
        """What became of each old file, given the times of all the rows that came later."""
        times = np.sort(later_times)
        return {key: self._outcome(key, times) for key in self._places}

    def _outcome(self, key: int, later_times: Ints) -> Outcome:
        place, start = self._places[key], self._starts.get(key)
        times, left = self._rows["time"][place], self._usable.left[place][start:]
        repeated, missing = int(np.count_nonzero(~left)), left & bool((~left).any())
        # Without times, many missing rows may have aged out of an export that is in another order.
        most_missing = len(times) / 2 if self._timed else max(len(times) / 100, 1)
        is_whole = start == 0 and len(times) - repeated <= most_missing
        if self._timed and len(times) and len(later_times):
            first, (values, counts) = later_times[0], np.unique(times, return_counts=True)
            later = later_times.searchsorted(values, "right") - later_times.searchsorted(values)
            recurring = np.minimum(counts, later).sum() / len(times)
            # Other scores at the same times are the same rows, unless the times are few.
            if not repeated and recurring > 0.5 and len(values) >= _TELLING:
                missing = left
            missing = missing & (times[start:] >= first + (first > values[0]))
            is_whole |= recurring == 1
        count = int(np.count_nonzero(missing))
        has_all = repeated + count == len(times)
        return Outcome(len(times), repeated, count, has_all and bool(is_whole or not count))

    def _find(self, run: Ints, hashes: Ints) -> int | None:
        """The first index from which `hashes` go on as `run` begins, unless that may be chance."""
        run = run[: _LONG_RUN if self._chance > _NEGLIGIBLE else _SHORT_RUN]
        if not (len(run) and self._is_telling(run)):
            return None
        [starts] = (hashes == run[0]).nonzero()
        for step, value in enumerate(run):
            at = starts + step
            starts = starts[(at >= len(hashes)) | (hashes.take(at, mode="clip") == value)]
        is_found = len(starts) and self._is_telling(run[: len(hashes) - starts[0]])
        return int(starts[0]) if is_found else None

    def _is_telling(self, run: Ints) -> bool:
        least = _TELLING if self._chance > _NEGLIGIBLE else _SHORT_RUN - 1
        return not self._chance or bool(np.count_nonzero(np.diff(run)) >= least)


def is_usable(rows: HashedRows) -> Bools:
    usable: Bools = rows["hash"] & KIND < SKIPPED
    return usable


def unlabelled(rows: HashedRows) -> Ints:
    """The hashes without their labels, which a later export may have corrected."""
    hashes: Ints = rows["hash"]
    return hashes & ~KIND


def is_among(hashes: Ints, sorted_hashes: Ints) -> Bools:
    """Which `unlabelled` hashes occur among some sorted ones, with either label."""
    return sorted_hashes.searchsorted(hashes) < sorted_hashes.searchsorted(hashes | 1, "right")
