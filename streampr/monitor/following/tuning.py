"""How long following waits for writers and brokers, and its other sizes. Tests change them."""

from dataclasses import dataclass


@dataclass(slots=True)
class FollowingTuning:
    """Those of files, and those of Kafka."""

    settled_seconds: float = 600  # a file that is still for so long has been written to its end
    once_settled_seconds: float = 2  # the same for a last line under --once, which cannot wait long
    replacing_seconds: float = 60  # for more of the rows of a file that has been replaced
    linger_seconds: float = 60  # for writers that add to a renamed log when others have moved on
    listing_share: float = 0.1  # of the time, at most, so a large folder is listed less often
    files_remembered: int = 100  # rotated logs that are known by their start, although gone
    sampled_rows: int = 1_000_000  # of the files that have gone, to tell whether one comes again

    messages_per_read: int = 50_000
    read_seconds: float = 0.1
    connect_seconds: float = 15
    survey_seconds: float = 30  # between looks for new partitions and lost leaders
    stalled_seconds: float = 60  # of waiting for a partition that has more to give


FOLLOWING = FollowingTuning()
