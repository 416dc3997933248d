"""The monitor's sizes and limits. Tests shrink them, so that a few rows take every path."""

from dataclasses import dataclass


@dataclass
class Limits:
    """How much is done at a time, and how much is kept."""

    queued_events: int = 200_000  # callers of a Monitor wait beyond this many
    bulk_rows: int = 1_000_000  # the predictions, or labels, that are joined and stored at a time
    run_rows: int = 8_000_000  # a merge holds one column of its run in memory
    piece_rows: int = 1_000_000  # the rows that are read back at a time
    stretch_rows: int = 500_000  # neighbouring periods are measured together up to this many

    segments: int = 1000  # the others are taken together, so that an id column does no harm
    history_periods: int = 10_000
    history_segment_rows: int = 50_000  # two days of hourly periods, for the most segments
    latest_periods: int = 500  # the part of the history that is in latest.json
    latest_segment_rows: int = 1000
    page_periods: int = 2500  # and the part that the page draws
    page_segment_rows: int = 3000
    journal_bytes: int = 10_000_000

    measuring_share: float = 0.03  # of the time, for periods that late rows have changed
    measuring_seconds: float = 0.2  # but so much at every refresh
    free_bytes: int = 32_000_000  # intake pauses with less disk than this


LIMITS = Limits()
