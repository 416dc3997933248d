"""The two classes of a followed source, which a vote among its labels settles."""

from collections import Counter
from collections.abc import Mapping
from contextlib import suppress

import numpy as np

from streampr.common.errors import InputError
from streampr.common.text import quoted
from streampr.sources.options import ReadingOptions
from streampr.sources.rows import RawRows
from streampr.values.columns.categories import encode, label_name
from streampr.values.labels import KNOWN_PAIRS, LabelError, Labels

# Beside 0, the label -1 mostly means "unknown", so it takes this many to outweigh one 0.
_MINUS_ONES_PER_VOTE = 20
_KNOWN = frozenset(name for pair in KNOWN_PAIRS for name in pair)


class ClassVote:
    """The two classes of a log: of the usual pairs that the options allow, the commonest so far.

    A file's first labels settle its classes, and a third is an error. A log must go on, so a stray
    first label holds its place only until it is outvoted.
    """

    def __init__(
        self, options: ReadingOptions, votes: Mapping[str, int], classes: frozenset[str]
    ) -> None:
        self.votes = Counter(votes)
        named, self._choices = options.class_labels(), []
        for pair in KNOWN_PAIRS:
            with suppress(LabelError):
                if not any(map(named.is_ignored, pair)):
                    self._choices.append(named.admit(pair[0]).admit(pair[1]))
        if not self._choices and named.pos_label is not None and not named.seen:
            raise InputError(
                f"the positive class is {quoted(options.pos_label)}: name the negative one too, "
                "with --neg-label, so that a bad line cannot be taken for it"
            )
        self._choices = self._choices or [named.admit(named.pos_label or "1")]
        self.labels = max(self._choices, key=lambda labels: labels.seen == classes)

    def count(self, rows: RawRows) -> None:
        if (name := rows.match.columns.label) is None:
            return
        values, codes = encode(rows.column(name))
        for value, times in zip(values, np.bincount(codes).tolist(), strict=True):
            if (label := label_name(value)) in _KNOWN:
                self.votes[label] += times
        best, held = max(self._choices, key=lambda each: self._weight(each.seen)), self.labels.seen
        if self._weight(best.seen - held) > 2 * self._weight(held - best.seen):
            self.labels = best

    def refuse_swap(self, before: Labels) -> None:
        """Refuse options under which a class that has been counted would change sides."""
        for name in sorted(before.seen & self.labels.seen):
            if before.is_positive(name) != self.labels.is_positive(name):
                was = "positive" if before.is_positive(name) else "negative"
                raise InputError(
                    f"rows with the label {quoted(name)} have been counted as {was}: give the "
                    "same --pos-label and --neg-label as before, or another folder"
                )

    def _weight(self, names: frozenset[str]) -> float:
        minus_ones = max(self.votes["-1"] - 1, 0) * ("-1" in names)
        return sum(self.votes[name] for name in names - {"-1"}) + minus_ones / _MINUS_ONES_PER_VOTE
