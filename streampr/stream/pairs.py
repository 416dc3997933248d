"""The per-event hot loop: count the correctly ordered pairs as single rows come and go."""

import math
from bisect import bisect_left, bisect_right, insort
from collections.abc import Callable, Generator, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain

from streampr.scores.run import bounds_from
from streampr.scores.store import ClassScores
from streampr.stream.steps import FIELDS, MORE_TO_LEAVE, Step

# A list about this long takes an insertion in half the time that a SortedList does.
RECENT_ROWS = 1 << 12
# Past this many rows between two reads, a batch is quicker.
FEW_ROWS = 64
_WORTH_COMPACTING = 1 << 19
_NO_STEP: Step = (None, 0.0, None, None, 0.0, None)

# Sorted scores, +1 or -1, and the rows before each entry where entries have counts.
_Part = tuple[Sequence[float], int, Sequence[int] | None]


class Ranks:
    """One class's scores: a sorted list, plus frozen runs, less the scores that went from those.

    The list starts with a NaN, which `bisect_right` passes, so it always has an item to look at.
    """

    __slots__ = ("frozen", "listed", "parts", "removed")

    def __init__(self, scores: ClassScores, rows: int, all_rows: int) -> None:
        self.listed = [math.nan]
        self.removed: list[float] = []
        self.parts: list[_Part] = []
        # A class that is small, or rare and so seldom changed, is listed whole: one search, not 3.
        self.frozen = rows * rows > RECENT_ROWS * all_rows or rows > 8 * RECENT_ROWS
        if not self.frozen or scores.nbytes <= _WORTH_COMPACTING * 8:
            scores.compact()
        for run, sign in scores.signed_runs():
            if self.frozen:
                before = None if run.counts is None else bounds_from(run.counts).data
                self.parts.append((run.scores.data, sign, before))
            else:
                self.listed += run.scores.repeat(1 if run.counts is None else run.counts).tolist()
        if self.frozen:
            self.parts.append((self.removed, -1, None))

    def rank(self, score: float, place: int, ties_left_out: float = 0.5) -> float:
        """The items up to the score, the NaN included, less a share of those that tie with it.

        `place` is where `bisect_right` puts the score in the list.
        """
        rank, tied = place, 0
        if self.listed[place - 1] == score:
            tied = place - bisect_left(self.listed, score, 1, place)
        for scores, sign, before in self.parts:
            if end := bisect_right(scores, score):
                rank += sign * (end if before is None else before[end])
                if scores[end - 1] == score:
                    start = bisect_left(scores, score, 0, end)
                    tied += sign * (end - start if before is None else before[end] - before[start])
        return rank - tied * ties_left_out

    def rank_range(self, score: float) -> tuple[float, float]:
        """The rows below the score, and those up to it."""
        place = bisect_right(self.listed, score)
        return self.rank(score, place, 1) - 1, self.rank(score, place, 0) - 1


@dataclass(slots=True)
class Tally:
    """The class sizes, and the pairs with the positive on top. A tie is half a pair."""

    positives: float
    negatives: float
    pairs: float
    final: bool = False  # whether it is that of all the steps which were taken


def count_pairs(
    steps: Iterator[Step], waiting: Callable[[], int], pos: Ranks, neg: Ranks, tally: Tally
) -> Generator[float, bool | None, None]:
    """Yield the AUC whenever no step waits. Write the tally at the end, or when sent True.

    A generator keeps its state in local variables. The four cases are spelt out, since a call in
    each would add half to the cost of an event. Without frozen runs or a tie, a score's rank is
    its place in the other class's list.
    """
    positives, negatives, pairs = tally.positives, tally.negatives, tally.pairs
    pos_list, pos_frozen, neg_list, neg_frozen = pos.listed, pos.frozen, neg.listed, neg.frozen
    top, few_values, nan = positives + 1.0, FEW_ROWS * FIELDS, math.nan
    values = waiting() + FIELDS  # those to be counted before the next answer, and _NO_STEP's
    rank: float
    for gone, gone_score, _, came, score, rest in chain([_NO_STEP], steps):
        if gone is False:
            rank = bisect_right(pos_list, gone_score)
            if pos_frozen or pos_list[rank - 1] == gone_score:
                rank = pos.rank(gone_score, rank)
            pairs -= top - rank
            negatives -= 1.0
            if neg_frozen:
                insort(neg.removed, gone_score)
            else:
                del neg_list[bisect_right(neg_list, gone_score) - 1]
        elif gone:
            rank = bisect_right(neg_list, gone_score)
            if neg_frozen or neg_list[rank - 1] == gone_score:
                rank = neg.rank(gone_score, rank)
            pairs -= rank - 1.0
            top, positives = positives, positives - 1.0
            if pos_frozen:
                insort(pos.removed, gone_score)
            else:
                del pos_list[bisect_right(pos_list, gone_score) - 1]
        if came is False:
            rank = bisect_right(pos_list, score)
            if pos_frozen or pos_list[rank - 1] == score:
                rank = pos.rank(score, rank)
            pairs += top - rank
            negatives += 1.0
            insort(neg_list, score)
        elif came:
            rank = bisect_right(neg_list, score)
            if neg_frozen or neg_list[rank - 1] == score:
                rank = neg.rank(score, rank)
            pairs += rank - 1.0
            top, positives = top + 1.0, top
            insort(pos_list, score)
        if rest is not None:
            if rest is MORE_TO_LEAVE:
                continue
            return
        values -= FIELDS
        try:
            while not values:
                while (yield pairs / (positives * negatives or nan)):
                    tally.positives, tally.negatives, tally.pairs = positives, negatives, pairs
                values = waiting()
        except GeneratorExit:
            break
        if values > few_values:
            return
    tally.positives, tally.negatives, tally.pairs, tally.final = positives, negatives, pairs, True
