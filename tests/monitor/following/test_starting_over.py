"""First labels that were counted, and then turn out to be no class."""

import threading
from pathlib import Path

import polars as pl
import pytest

from streampr.monitor.publishing.output import OutputFolder
from tests.monitor.support import append, assert_figures, counts, once, scored, session

pytestmark = pytest.mark.usefixtures("no_pages")
ROWS = scored(400)
STRAYS = [{**ROWS[0], "label": -1}] * 3


@pytest.mark.parametrize("source", ["logs", "logs/a.jsonl"])
@pytest.mark.parametrize(("stray", "negative"), [(-1, 0), (0, -1)])
def test_stray_first_labels_are_taken_out_of_the_figures(source, stray, negative):
    Path("logs").mkdir()
    append("logs/a.jsonl", [{**ROWS[0], "label": stray}] * 3)
    once(source)
    append("logs/a.jsonl", [{**row, "label": row["label"] or negative} for row in ROWS])
    for _ in range(2):
        assert_figures(once(source)["results"][0], ROWS)
    assert (counts()["rejected_lines"], counts()["gaps"]) == (3, 0)
    assert not list(Path("out").glob("before-*"))


@pytest.mark.parametrize("source", ["logs", "logs/a"])
@pytest.mark.parametrize("kind", ["csv", "parquet"])
def test_an_export_whose_labels_are_filled_in_and_corrected_gives_its_own_figures(source, kind):
    Path("logs").mkdir()
    corrected = [*({**row, "label": 1} for row in ROWS[:50]), *ROWS[50:]]
    awaited = [*ROWS[:200], *({**row, "label": None} for row in ROWS[200:210])]
    for rows in (awaited, ROWS[:300], ROWS, corrected):
        getattr(pl.DataFrame(rows), f"write_{kind}")("logs/a")
        labelled = [row for row in rows if row["label"] is not None]
        assert_figures(once(source)["results"][0], labelled)
    assert (counts()["rejected_lines"], counts()["gaps"]) == (0, 0)


def test_a_running_join_takes_stray_first_labels_back():
    append("scores.jsonl", [{"id": n, "score": row["score"]} for n, row in enumerate(ROWS * 2)])
    append("labels.jsonl", [{"id": 400 + n, "label": -1} for n in range(3)])
    with session("scores.jsonl", labels="labels.jsonl", id="id") as running:
        while running.step():
            pass
        append("labels.jsonl", [{"id": n, "label": row["label"]} for n, row in enumerate(ROWS)])
        while running.step():
            pass
        running.finish()
    assert (counts()["predictions"], counts()["labelled_predictions"]) == (800, 400)


def test_a_kill_while_starting_over_loses_nothing(monkeypatch):
    append("log.jsonl", STRAYS)
    once("log.jsonl")
    append("log.jsonl", ROWS)
    set_aside = OutputFolder.set_aside

    def killed(folder):
        set_aside(folder)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, session("log.jsonl", once=True) as running:
        patch.setattr(OutputFolder, "set_aside", killed)
        with pytest.raises(KeyboardInterrupt):
            running.run(threading.Event())
    assert_figures(once("log.jsonl")["results"][0], ROWS)
