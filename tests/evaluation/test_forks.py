"""Polars hangs in a child that was forked after its first use."""

import subprocess
import sys

import pytest

PROGRAM = """
import os, signal, sys
import polars as pl

if sys.argv[1] == "used":
    pl.read_csv(b"a\\n1\\n")
if not os.fork():
    signal.alarm(60)
    import streampr

    try:
        for _ in range(2):
            frame = pl.DataFrame({"label": [1, 0, 1, 0], "score": [0.9, 0.6, 0.4, 0.1]})
            print(streampr.evaluate(frame).snapshot().roc_auc())
    except streampr.StreamprError as error:
        print(error)
else:
    os.wait()
"""


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks workers by default")
@pytest.mark.parametrize(("polars", "outcome"), [("used", "'spawn'"), ("imported", "0.75\n0.75")])
def test_a_forked_child_works_or_is_told_at_once_to_spawn(polars, outcome):
    assert outcome in subprocess.check_output([sys.executable, "-c", PROGRAM, polars], text=True)
