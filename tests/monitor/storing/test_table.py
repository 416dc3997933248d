"""A table on disk answers as a list of its rows would."""

import numpy as np
import polars as pl
import pytest

from streampr.monitor.storing.files import StoreFolder
from streampr.monitor.storing.table import SortedTable

SCHEMA = pl.Schema({"key": pl.Int64, "time": pl.Int64, "number": pl.Int64, "text": pl.String})


@pytest.mark.parametrize(("spread", "ignored_bits"), [(1, 0), (1 << 57, 0), (1 << 57, 25), (3, 2)])
def test_searches_find_their_rows_in_order_of_arrival_through_merges_and_drops(
    spread, ignored_bits, tmp_path, limit
):
    limit(run_rows=400)
    random, folder = np.random.default_rng(0), StoreFolder(tmp_path / "store")
    table, rows = SortedTable(folder, SCHEMA, (), ignored_bits), SCHEMA.to_frame()
    for turn in range(120):
        count = int(random.integers(0, 20))
        new = {
            "key": random.integers(-40, 40, count) * spread,
            "time": turn + random.integers(0, 10, count),
            "number": np.arange(count) + 100 * turn,
            "text": random.choice(["", "é", '"'], count).tolist(),
        }
        rows = pl.concat([rows, new := pl.DataFrame(new, SCHEMA)])
        table.add(new)
        table.merge()
        if turn == 60:
            table.drop_before("time", 30, 0)
            rows = rows.filter(pl.col("time") >= 30)
    assert len(table.runs) < 20

    folder.keep_only([run.name for run in table.runs])
    table = SortedTable(folder, SCHEMA, table.runs, ignored_bits)
    keys = random.integers(-45, 45, 30) * spread
    prefix = pl.col("key") // (1 << ignored_bits)
    found = table.matching(table.distinct_keys(keys)).sort(prefix, maintain_order=True)
    expected = rows.filter(prefix.is_in((keys >> ignored_bits).tolist()))
    assert found.equals(expected.sort(prefix, maintain_order=True))
    expected = rows.filter(pl.col("time").is_between(50, 69), pl.col("number") != 6000)
    assert table.between("time", 50, 70, ("number", 6000)).sort("number").equals(expected)
