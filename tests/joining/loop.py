"""The join, one event at a time, as the manual words it."""

from collections import Counter, defaultdict


def join_by_loop(predictions, labels, wait):
    """Predictions are (id, time, contents) and labels (id, time, value). A time may be None.

    Gives the standing (value, time) or None of each counted prediction, by its index, and counts.
    """
    counts, counted, standing = Counter(), defaultdict(list), {}
    for index, (key, time, _) in sorted(
        enumerate(predictions), key=lambda each: (each[1][1] or 0, each[1][2])
    ):
        if counted[key] and (time is None or time - counted[key][-1][0] <= wait):
            counts["duplicate_predictions"] += 1
        else:
            counted[key].append((time, index))
            standing[index] = None
    timed = sorted((each for each in labels if each[1] is not None), key=lambda each: each[1])
    for key, time, value in [each for each in labels if each[1] is None] + timed:
        if not counted[key]:
            counts["unmatched_labels"] += 1
            continue
        before = [index for at, index in counted[key] if None not in (at, time) and at <= time]
        index = before[-1] if before else counted[key][0][1]
        if standing[index] and standing[index][0] == value:
            counts["repeated_labels"] += 1
            continue
        if standing[index]:
            counts["corrected_labels"] += 1
        standing[index] = (value, time)
    return standing, counts
