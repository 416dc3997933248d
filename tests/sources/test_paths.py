"""Tables whose files hold superseded rows are refused, however their files are named."""

import deltalake
import polars as pl
import pytest
from pyiceberg.catalog.sql import SqlCatalog

from streampr import evaluate
from streampr.common.errors import InputError
from streampr.sources.paths import list_files

OLD = pl.DataFrame({"label": [1, 0, 1, 0], "score": [0.1, 0.9, 0.2, 0.8], "day": list("aabb")})
NEW = OLD.with_columns(score=1 - pl.col("score"))


def every_way_into(root, inner):
    files = sorted(inner.glob("*.parquet"))
    assert len(files) > 1
    link = root.parent / "link"
    link.symlink_to(inner)
    return [root, root.parent, inner, link, f"{root}/**/*.parquet", files, iter(files)]


def test_a_delta_table_is_refused_and_read_through_polars(read, refusal, tmp_path):
    root = tmp_path / "table"
    for rows in (OLD, NEW):
        deltalake.write_deltalake(root, rows.to_arrow(), mode="overwrite", partition_by=["day"])
    for source in every_way_into(root, root / "day=a"):
        assert f"{root} is a Delta table" in refusal(source)
    with pytest.raises(InputError, match="Delta"):
        list_files(root / "day=a")
    assert evaluate(pl.scan_delta(root)).snapshot().roc_auc() == 1
    assert len(read(next(root.glob("day=a/*.parquet"))).scores) == 2


@pytest.mark.filterwarnings("ignore:Iceberg scan planning")
def test_an_iceberg_table_is_refused_and_read_through_polars(refusal, tmp_path):
    catalog = SqlCatalog("test", uri="sqlite:///:memory:", warehouse=tmp_path.as_uri())
    catalog.create_namespace("db")
    table = catalog.create_table("db.rows", OLD.to_arrow().schema)
    table.append(OLD.to_arrow())
    table.overwrite(NEW.to_arrow())
    [data] = tmp_path.rglob("data")
    for source in every_way_into(data.parent, data):
        assert f"{data.parent} is an Iceberg table" in refusal(source)
    assert evaluate(pl.scan_iceberg(table)).snapshot().roc_auc() == 1


def test_a_hudi_table_is_refused(refusal, tmp_path):
    """Only Java writes Hudi, so this is its layout: a new version of a file beside the old one."""
    root = tmp_path / "table"
    for folder in (".hoodie", "a"):
        (root / folder).mkdir(parents=True)
    (root / ".hoodie" / "hoodie.properties").write_text("hoodie.table.type=COPY_ON_WRITE\n")
    for commit, rows in ((20240101000000000, OLD), (20240102000000000, NEW)):
        rows.write_parquet(root / "a" / f"5a1c0b7e-0_0-1-1_{commit}.parquet")
    for source in every_way_into(root, root / "a"):
        assert f"{root} is a Hudi table" in refusal(source)


def test_a_folder_that_is_merely_called_metadata_is_no_table(read, tmp_path):
    for folder in ("metadata", "data"):
        (tmp_path / folder).mkdir()
    (tmp_path / "metadata" / "run.json").write_text("{}")
    NEW.write_parquet(tmp_path / "data" / "a.parquet")
    assert len(read(tmp_path / "data").scores) == 4


def test_a_file_that_links_lead_to_as_well_is_read_once(read, refusal, tmp_path):
    for day in "12":
        (tmp_path / f"day={day}").mkdir()
        (tmp_path / f"day={day}" / "rows.csv").write_text(f"label,score\n1,{day}\n")
    for link in ("current", "latest"):
        (tmp_path / link).symlink_to("day=2")
    for source in (tmp_path, tmp_path / "*", tmp_path / "*" / "rows.csv"):
        found = read(source, by=("day",))
        assert (found.scores, found.by) == ([1, 2], [("1",), ("2",)])
    assert "named twice" in refusal([tmp_path / "day=2", tmp_path / "latest" / "rows.csv"])
