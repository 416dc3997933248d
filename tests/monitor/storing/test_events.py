"""Labels that the store has counted can be taken back or corrected."""

import pytest

from tests.monitor.support import (
    JOINED,
    append,
    assert_figures,
    counts,
    once,
    only,
    scored,
    session,
)

pytestmark = pytest.mark.usefixtures("no_pages")
ROWS = scored(600)


@pytest.mark.parametrize("joined", [False, True])
def test_withdrawn_negatives_leave_the_figures_and_later_ones_count(joined):
    options = {"labels": "labels.jsonl", **JOINED} if joined else {"time": "time"}

    def write(rows):
        append("log.jsonl", rows)
        append("labels.jsonl", only(rows, "id", "time", "label"))

    write(ROWS[:100])
    once("log.jsonl", every="1m", **options)
    write(ROWS[100:200])
    with session("log.jsonl", every="1m", **options) as running:
        while running.step():
            pass
        running.bad_input.withdraw_negatives("they were strays")
        write(ROWS[200:])
        while running.step():
            pass
        running.finish()
    found = once("log.jsonl", every="1m", **options)
    kept = [row for row in ROWS[:200] if row["label"]]
    assert_figures(found["results"][0], kept + ROWS[200:])
    assert sum(point["rows"] for point in found["timeline"]) == len(kept) + 400
    assert counts()["labelled_predictions"] + counts()["rejected_lines"] == 600
    assert counts()["predictions"] == (600 if joined else len(kept) + 400)
