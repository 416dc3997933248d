"""The same awkward rows give the same answers by all four ways in."""

import io
import json
import math
import tempfile
from contextlib import redirect_stdout
from datetime import UTC, date, datetime
from itertools import cycle
from pathlib import Path
from uuid import UUID

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.metrics import roc_auc_score

import streampr
from streampr.cli.app import run
from tests.monitor.support import once

LABELS = [(1, 0), (True, False), (1.0, -1.0), (" Yes", "NO"), ("1.0", "false"), (b"pos", b"neg")]
SEGMENTS = [
    (True, False),
    (7.0, 0.5),
    (7, None),
    ("007", " caf\u0065\u0301 "),
    (b"DE", b"\xff"),
    (date(2026, 1, 2), date(2026, 1, 3)),
    (datetime(2026, 1, 2, 3, tzinfo=UTC), None),
    (UUID(int=5, version=4).bytes, UUID(int=6, version=4).bytes),
]
SCORES = st.sampled_from([0.7, 0.7, 0.2, 0.0, -0.0, 1e-30, math.inf, -3.0])
ROWS = st.lists(st.tuples(st.booleans(), SCORES, st.booleans()), max_size=12)
FIGURES = ("rows", "roc_auc", "average_precision", "tp", "fp")


def by_accumulator(rows):
    accumulator = streampr.Accumulator()
    for label, score, _ in rows:
        accumulator.update(label, score)
    snapshot = accumulator.snapshot()
    areas, point = (snapshot.roc_auc(), snapshot.average_precision()), snapshot.at(0.7)
    return pytest.approx([len(snapshot), *areas, point.tp, point.fp])


def by_monitor(rows, folder):
    with streampr.Monitor(folder / "service", by="kind", threshold=0.7) as monitor:
        for label, score, segment in rows:
            monitor.update(label, score, segment=segment)
        return monitor.refresh()


def by_eval(logs):
    with redirect_stdout(io.StringIO()) as printed:
        assert run(["eval", str(logs), "--by", "kind", "--threshold", "0.7", "--json"]) == 0
    return json.loads(printed.getvalue())


def answers(output):
    return {
        row["segment"].get("kind"): [row[name] for name in FIGURES] for row in output["results"]
    }


@pytest.mark.parametrize(
    ("segments", "pair", "width"),
    list(zip(SEGMENTS, cycle(LABELS), cycle([np.float32, np.float64, np.float32]))),
)
@settings(max_examples=3)
@given(ROWS)
def test_accumulator_evaluate_monitor_and_the_commands_agree(segments, pair, width, drawn):
    drawn = [*drawn, *((y, 0.7, kind) for y in (True, False) for kind in (True, False))]
    rows = [(pair[not y], width(score), segments[kind]) for y, score, kind in drawn]
    labels, scores, kinds = zip(*rows, strict=True)
    frame = pl.DataFrame({"label": labels, "score": np.array(scores), "kind": kinds})

    result = streampr.evaluate(frame, by="kind", threshold=0.7)
    expected = answers(result.to_dict())
    finite = np.nan_to_num(np.array(scores, np.float64), posinf=9)
    assert expected[None][1] == pytest.approx(roc_auc_score([y for y, *_ in drawn], finite))
    assert expected[None] == by_accumulator(rows)
    for kind in segments:
        own = [row for row in rows if row[2] == kind]
        assert len(result.snapshot(segment={"kind": kind})) == len(own)
        assert by_accumulator(own) in list(expected.values())[1:]

    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "logs").mkdir()
        frame.write_parquet(folder / "logs" / "rows.parquet")
        for output in (
            by_monitor(rows, folder),
            once(folder / "logs", folder / "watch", by="kind", threshold=0.7),
            by_eval(folder / "logs"),
        ):
            assert answers(output) == {key: pytest.approx(row) for key, row in expected.items()}
