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


@final
class Node:
    """Up to `order` entries, from the highest score down, and their sums."""

    def __init__(self, order: i64, height: i64) -> None:
        self.entries = vec[float]([0.0] * (order * FIELDS))
        self.size: i64 = 0
        self.height = height  # 0 for a leaf
        self.children: list[Node] = []
        self.positives = 0.0
        self.negatives = 0.0
        self.pairs = 0.0
        # Three values for each positive score, once `list_corners` has run: see there.
        self.corners = vec[float]()
        self.corner_values: i64 = -1

    def place(self, score: float) -> i64:
        """In a leaf, how many entries have a higher score."""
        entries, end = self.entries, self.size * FIELDS
        at: i64 = 0
        while at < end and entries[at + SCORE] > score:
            at += FIELDS
        return at // FIELDS

    def branch(self, score: float) -> i64:
        """Which child a score belongs to. The first takes all that are too high for the second."""
        entries, end = self.entries, self.size * FIELDS
        at: i64 = FIELDS
        while at < end and entries[at + SCORE] >= score:
            at += FIELDS
        return at // FIELDS - 1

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

    def rewrite(
        self, index: i64, positives: float, negatives: float, pairs: float, whole: bool
    ) -> None:
        """Change one class's weight in an entry, and the sums with it."""
        if not whole:
            self.write(index, positives, negatives, pairs)
            self.add_up()
            return
        # Whole numbers cannot drift, so the difference will do, and it reads a sixth as much.
        entries, at = self.entries, index * FIELDS
        more_positives = positives - entries[at + POSITIVES]
        more_negatives = negatives - entries[at + NEGATIVES]
        self.positives += more_positives
        self.negatives += more_negatives
        self.pairs += pairs - entries[at + PAIRS]
        self.write(index, positives, negatives, pairs)
        self.corner_values = -1
        rivals = 0.0
        if more_positives:
            for lower in range(at + FIELDS, self.size * FIELDS, FIELDS):
                rivals += entries[lower + NEGATIVES]
        else:
            for higher in range(0, at, FIELDS):
                rivals += entries[higher + POSITIVES]
        self.pairs += (more_positives + more_negatives) * rivals

    def list_corners(self) -> None:
        """List each positive score of the leaves below: its weight, and the weight of this node's
        positives and of all its rows at or above it."""
        corners = self.corners
        end: i64 = 0
        positives = flagged = 0.0
        for leaf in self.children:
            entries = leaf.entries
            while len(corners) < end + 3 * (leaf.size + 1):
                corners = append(corners, 0.0)
            for index in range(leaf.size):
                gain = entries[index * FIELDS + POSITIVES]
                positives += gain
                flagged += gain + entries[index * FIELDS + NEGATIVES]
                # Always written, and kept for a positive: a branch would often be mispredicted.
                corners[end], corners[end + 1], corners[end + 2] = gain, positives, flagged
                end += 3 * i64(gain > 0)
        corners[end], corners[end + 2] = 0.0, flagged  # pairs up with an odd one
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
        while at < end:  # two fractions at a time, since division is the slow step
            first, second = flagged + corners[at + 2], flagged + corners[at + 5]
            above = corners[at] * (positives + corners[at + 1]) * second
            above += corners[at + 3] * (positives + corners[at + 4]) * first
            total += above / (first * second)
            at += 6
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
        if not node.height:
            index = node.place(score)
            if index == node.size or node.entries[index * FIELDS + SCORE] != score:
                node.insert(index, score)
            positives, negatives = self._changed(node, index, positive, weight)
            node.rewrite(index, positives, negatives, positives * negatives / 2, self.whole)
            if not (positives or negatives):
                node.delete(index)
            return
        index = node.branch(score)
        child = node.children[index]
        self._add(child, positive, score, weight)
        node.rewrite(index, child.positives, child.negatives, child.pairs, self.whole)
        if child.size == self.order:
            self._split(node, index)
        elif not child.size and (node.size > 1 or node is not self.root):
            self.leaves -= i64(not child.height)
            node.children.pop(index)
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
