"""A B-tree of scores whose root holds the ROC AUC.

Each entry of a leaf is one distinct score, and each entry above stands for a child. Either way it
holds the weight of its positives, that of its negatives, and the weight of the pairs among them
that are in the right order, a tie counting half. A change sums these afresh along one path, so
no fraction is ever subtracted, except from the entry of the score itself: see `ScoreTree._sum`.
"""

from typing import Final, final

from librt.vecs import append, vec
from mypy_extensions import i64

# The fields of an entry. Above the leaves, the score is the highest that the child may hold.
SCORE: Final = 0
POSITIVES: Final = 1
NEGATIVES: Final = 2
PAIRS: Final = 3
FIELDS: Final = 4

# The share of the lighter class that rounding may have cost before the tree must be built again.
_TOLERANCE: Final = 1e-14
# Half pairs are exact in a float below this.
_MOST_EXACT: Final = 2.0**51
# Beyond these, products of weights overflow or lose digits.
_LIGHTEST: Final = 1e-60
_HEAVIEST: Final = 1e60
# New nodes, of up to 64 entries, copy this, which is many times quicker than filling them.
_BLANK: Final = vec[float]([0.0] * (64 * FIELDS))


@final
class Node:
    """Up to `order` entries, from the highest score down, and their sums."""

    def __init__(self, order: i64, height: i64) -> None:
        self.entries = _BLANK[: order * FIELDS]
        self.size: i64 = 0
        self.height = height  # 0 for a leaf
        self.children: list[Node] = []
        self.positives = 0.0
        self.negatives = 0.0
        self.pairs = 0.0
        # Two values for each positive score, once `list_corners` has run: see there.
        self.corners = vec[float]()
        self.corner_values: i64 = -1

    def find(self, score: float, rival: i64) -> tuple[i64, float]:
        """The entry that a score belongs to, and the sum of the field `rival` over those before.

        In a leaf that is the first entry that is not higher. Of children, the first takes all
        that are too high for the second.
        """
        entries, end = self.entries, self.size * FIELDS
        at: i64 = 0
        above = 0.0
        if self.height:
            while at + FIELDS < end and entries[at + FIELDS + SCORE] >= score:
                above += entries[at + rival]
                at += FIELDS
        else:
            while at < end and entries[at + SCORE] > score:
                above += entries[at + rival]
                at += FIELDS
        return at // FIELDS, above

    def write(self, index: i64, positives: float, negatives: float, pairs: float) -> None:
        entries, at = self.entries, index * FIELDS
        entries[at + POSITIVES] = positives
        entries[at + NEGATIVES] = negatives
        entries[at + PAIRS] = pairs

    def insert(self, index: i64, score: float) -> None:
        """Make an entry without weight."""
        entries = self.entries
        at = self.size * FIELDS - 1
        while at >= index * FIELDS:
            entries[at + FIELDS] = entries[at]
            at -= 1
        entries[index * FIELDS + SCORE] = score
        self.write(index, 0.0, 0.0, 0.0)
        self.size += 1

    def delete(self, index: i64) -> None:
        if self.height:
            self.children.pop(index)
        entries = self.entries
        self.size -= 1
        for at in range(index * FIELDS, self.size * FIELDS):
            entries[at] = entries[at + FIELDS]

    def adopt(self, index: i64, child: "Node") -> None:
        child.add_up()
        self.children.insert(index, child)
        self.insert(index, child.entries[SCORE])
        self.write(index, child.positives, child.negatives, child.pairs)

    def add_up(self) -> None:
        entries = self.entries
        positives = negatives = pairs = 0.0
        at: i64 = 0
        end = self.size * FIELDS
        while at < end:
            below = entries[at + NEGATIVES]
            pairs += entries[at + PAIRS] + positives * below
            positives += entries[at + POSITIVES]
            negatives += below
            at += FIELDS
        self.positives, self.negatives, self.pairs = positives, negatives, pairs
        self.corner_values = -1

    def patch(
        self, index: i64, positives: float, negatives: float, pairs: float, above: float
    ) -> None:
        """`write` and `add_up` in O(1), for whole numbers, which cannot drift.

        Only one class has changed, and `above` is what the other weighs in the entries before.
        """
        entries, at = self.entries, index * FIELDS
        more_positives = positives - entries[at + POSITIVES]
        more_negatives = negatives - entries[at + NEGATIVES]
        below = self.negatives - above - negatives
        self.pairs += pairs - entries[at + PAIRS] + more_positives * below + more_negatives * above
        self.positives += more_positives
        self.negatives += more_negatives
        entries[at + POSITIVES] = positives
        entries[at + NEGATIVES] = negatives
        entries[at + PAIRS] = pairs
        self.corner_values = -1

    def list_corners(self) -> None:
        """For each positive score of the leaves below, list the weight of this node's positives,
        and of all its rows, at or above it."""
        corners = self.corners
        end: i64 = 0
        positives = flagged = 0.0
        for leaf in self.children:
            entries = leaf.entries
            while len(corners) < end + 2 * (leaf.size + 1):
                corners = append(corners, 0.0)
            for index in range(leaf.size):
                gain = entries[index * FIELDS + POSITIVES]
                positives += gain
                flagged += gain + entries[index * FIELDS + NEGATIVES]
                # Always written, and kept for a positive: a branch would often be mispredicted.
                corners[end], corners[end + 1] = positives, flagged
                end += 2 * i64(gain > 0)
        corners[end], corners[end + 1] = positives, flagged  # pairs up with an odd one
        self.corners, self.corner_values = corners, end

    def precision_sum(self, positives: float, flagged: float) -> float:
        """The sum of each positive's precision, given the weights above this node."""
        total = 0.0
        if self.height > 1:
            for child in self.children:
                if child.positives > 0:
                    total += child.precision_sum(positives, flagged)
                positives += child.positives
                flagged += child.positives + child.negatives
            return total
        if self.corner_values < 0:
            self.list_corners()
        corners, end = self.corners, self.corner_values
        at: i64 = 0
        before = 0.0
        while at < end:  # two fractions at a time, since division is the slow step
            first_hits, second_hits = corners[at], corners[at + 2]
            first, second = flagged + corners[at + 1], flagged + corners[at + 3]
            above = (first_hits - before) * (positives + first_hits) * second
            above += (second_hits - first_hits) * (positives + second_hits) * first
            total += above / (first * second)
            before = second_hits
            at += 4
        return total


@final
class ScoreTree:
    """The weight of each class at each score. Adding or taking out a row costs O(log n).

    A node that empties is dropped, but thin ones are not joined: `is_worn` says when to start anew.
    """

    def __init__(self, order: i64) -> None:
        self.order = order
        self.root = Node(order, 1)
        self.root.adopt(0, Node(order, 0))
        self.leaves: i64 = 1
        # For each class, what rounding has left out of a tie's weight, and what even that lost.
        self.positive_remainders: dict[float, float] = {}
        self.negative_remainders: dict[float, float] = {}
        self.lost = 0.0
        self.whole = True  # whether every sum so far has been exact
        self.loading: list[Node] = []

    def add(self, positive: bool, score: float, weight: float, count: i64) -> None:
        """Add that many equal rows. A negative weight takes them out."""
        # One power of two at a time, since weight * count would be rounded.
        while count and weight:
            if count & 1:
                root, heavier = self.root, abs(weight)
                is_small = (root.positives + heavier) * (root.negatives + heavier) < _MOST_EXACT
                self.whole = self.whole and is_small and _is_whole(weight)
                self._add(root, positive, score, weight)
                if self.root.size == self.order:
                    self._grow()
                while self.root.size == 1 and self.root.height > 1:
                    self.root = self.root.children[0]
            count >>= 1
            weight *= 2

    def load(self, positive: bool, score: float, weight: float, count: i64) -> None:
        """As `add` in O(1), for a new tree and from the highest score down. Then `end_loading`."""
        leaves = self.loading
        while count and weight:
            if count & 1:
                last: i64 = leaves[-1].size - 1 if leaves else -1
                if last < 0 or leaves[-1].entries[last * FIELDS + SCORE] != score:
                    if last < 0 or last + 1 == self._loaded_size():
                        leaves.append(Node(self.order, 0))
                    last = leaves[-1].size
                    leaves[-1].insert(last, score)
                self.whole = self.whole and _is_whole(weight)
                positives, negatives = self._changed(leaves[-1], last, positive, weight)
                leaves[-1].write(last, positives, negatives, positives * negatives / 2)
            count >>= 1
            weight *= 2

    def end_loading(self) -> None:
        nodes, self.loading = self.loading, []
        if not nodes:
            return
        self.leaves = len(nodes)
        while len(nodes) > 1 or not nodes[0].height:
            parents: list[Node] = []
            for node in nodes:
                if not parents or parents[-1].size == self._loaded_size():
                    parents.append(Node(self.order, node.height + 1))
                parents[-1].adopt(parents[-1].size, node)
            nodes = parents
        self.root = nodes[0]
        self.root.add_up()

    def precision_sum(self) -> float:
        """The sum of each positive's weight times its precision. O(distinct positive scores)."""
        return self.root.precision_sum(0.0, _LIGHTEST * 1e-40)  # no denominator may underflow

    def is_precise(self) -> bool:
        """Whether the sums are still those of the rows, to within rounding."""
        return self.lost <= _TOLERANCE * min(self.root.positives, self.root.negatives)

    def is_worn(self, rows: i64) -> bool:
        """Whether a new tree of these rows would be more precise, or much smaller."""
        return not self.is_precise() or (self.leaves - 8) * self.order > 8 * rows

    def nbytes(self) -> int:
        return self.leaves * (self.order * FIELDS * 9 + 256)

    def _add(self, node: Node, positive: bool, score: float, weight: float) -> None:
        index, above = node.find(score, NEGATIVES if positive else POSITIVES)
        if node.height:
            child = node.children[index]
            self._add(child, positive, score, weight)
            positives, negatives, pairs = child.positives, child.negatives, child.pairs
            size = child.size
        else:
            if index == node.size or node.entries[index * FIELDS + SCORE] != score:
                node.insert(index, score)
            positives, negatives = self._changed(node, index, positive, weight)
            pairs = positives * negatives / 2
            size = 1 if positives or negatives else 0
        if self.whole:
            node.patch(index, positives, negatives, pairs, above)
        else:
            node.write(index, positives, negatives, pairs)
            node.add_up()
        if size == self.order:
            self._split(node, index)
        elif not size and (node.size > 1 or node is not self.root):
            self.leaves -= i64(node.height == 1)
            node.delete(index)

    def _changed(
        self, leaf: Node, index: i64, positive: bool, weight: float
    ) -> tuple[float, float]:
        """The weight of each class in an entry, once one has gained this much."""
        entries, at = leaf.entries, index * FIELDS
        score, positives, negatives = entries[at], entries[at + POSITIVES], entries[at + NEGATIVES]
        if positive:
            return self._sum(True, score, positives, weight), negatives
        return positives, self._sum(False, score, negatives, weight)

    def _sum(self, positive: bool, score: float, held: float, weight: float) -> float:
        """Add to the weight of a tie in twice the precision of a float, so that it cannot drift."""
        total = held + weight
        if self.whole and total < _MOST_EXACT:
            return total
        remainders = self.positive_remainders if positive else self.negative_remainders
        error = _rounding_error(held, weight, total)
        earlier = remainders.pop(score, 0.0) if held and remainders else 0.0
        if not (error or earlier):
            return total
        remainder = error + earlier
        self.lost += abs(_rounding_error(error, earlier, remainder))
        rounded = total + remainder
        remainder = _rounding_error(total, remainder, rounded)
        if remainder:
            remainders[score] = remainder
        return rounded

    def _split(self, parent: Node, index: i64) -> None:
        node = parent.children[index]
        lower = Node(self.order, node.height)
        half = node.size // 2
        lower.size, node.size = node.size - half, half
        for at in range(lower.size * FIELDS):
            lower.entries[at] = node.entries[half * FIELDS + at]
        lower.children, node.children = node.children[half:], node.children[:half]
        self.leaves += i64(not node.height)
        node.add_up()
        parent.write(index, node.positives, node.negatives, node.pairs)
        parent.adopt(index + 1, lower)

    def _grow(self) -> None:
        root = Node(self.order, self.root.height + 1)
        root.adopt(0, self.root)
        self._split(root, 0)
        root.add_up()
        self.root = root

    def _loaded_size(self) -> i64:
        return self.order * 3 // 4


def is_moderate(weight: float) -> bool:
    """Whether the weight of a class is one that the tree's products can bear."""
    return weight == 0 or _LIGHTEST < weight < _HEAVIEST


def _is_whole(weight: float) -> bool:
    return abs(weight) == 1 or weight % 1 == 0


def _rounding_error(first: float, second: float, total: float) -> float:
    """Exactly what `total = first + second` left out (Knuth's two-sum)."""
    part = total - first
    return (first - (total - part)) + (second - part)
