import gc
import json
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import numpy as np
import polars as pl
import psutil
import pytest
from distributed import Client
from polars.testing import assert_frame_equal

from streampr import InputError, evaluate
from streampr.common.errors import ClusterError
from streampr.evaluation.dask import cluster
from streampr.evaluation.dask.cluster import CLUSTER_TUNING
from streampr.evaluation.merging import merge_states
from streampr.evaluation.options import EvaluateOptions
from streampr.evaluation.running import run_evaluation

ROWS, FILES = 6000, 5
MODELS = {"label": "y", "score": ["a", "b"]}


@pytest.fixture(scope="module")
def client():
    with (
        cluster.local_cluster(n_workers=2, threads_per_worker=1) as workers,
        Client(workers, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture(autouse=True)
def _small_shards(monkeypatch):
    monkeypatch.setattr(CLUSTER_TUNING, "shard_entries", 2048)
    monkeypatch.setattr(CLUSTER_TUNING, "fewest_tasks", 3)
    monkeypatch.setattr(CLUSTER_TUNING, "tasks_per_thread", 1)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """One large segment and many small ones, some of which only the later files have."""
    random = np.random.default_rng(0)
    y = random.random(ROWS) < 0.3
    a = random.normal(size=ROWS) + y
    small = random.integers(2 + np.arange(ROWS) // 1000)
    rows = pl.DataFrame(
        {
            "y": np.where(y, "a", "b"),
            "a": a,
            "b": (a + random.normal(size=ROWS)).clip(1),
            "w": random.lognormal(size=ROWS) * (random.random(ROWS) < 0.9),
            "g": np.where(random.random(ROWS) < 0.5, 3, small),
            "h": random.choice(["p", "q"], ROWS),
            "n": random.integers(1, 4, ROWS),
            "t": 1_800_000_000 + random.integers(5 * 86_400, size=ROWS),
        }
    ).with_columns(pl.col("a").replace(a[7], None))
    folder = tmp_path_factory.mktemp("parts")
    for number, part in enumerate(rows.iter_slices(ROWS // FILES)):
        part.write_csv(folder / f"{number}.csv")
    return folder


def both(folder, client, **options):
    options = {"pos_label": "a", "missing": "drop", **MODELS, **options}
    return evaluate(folder, **options, dask=client), evaluate(folder, **options)


def assert_alike(found, expected):
    assert_frame_equal(found, expected, rel_tol=1e-9, abs_tol=1e-12)


def assert_same_answers(found, expected):
    found, expected = found.to_dict(), expected.to_dict()
    assert found["dropped"] == expected["dropped"] > 0
    for name in ("results", "timeline", "comparisons", "class_averages"):
        assert_alike(*(pl.json_normalize(answers[name]) for answers in (found, expected)))


@pytest.mark.parametrize(
    "options",
    [
        {"by": "g", "weight": "w", "compare": True, "threshold": 1, "maximize": "f1"},
        {"by": "g", "time": "t", "every": "1d", "window": "36h", "memory": 4000},
        {"every": 700, "prevalence": 0.05, "metric": ["ks", "break_even_threshold"]},
        {"by": "g", "classes": True, "pos_label": None},
        {"by": "h", "max_scores": 64, "compare": True, "memory": 4000},
        {"by_each": ["g", "h"], "count": "n", "compare": True},
        {"count": "n", "time": "t", "since": "2027-01-17", "every": 1500},
    ],
    ids=["weights", "times and spilling", "row periods", "classes", "grid", "counts", "since"],
)
def test_answers_equal_the_local_ones(folder, client, options):
    assert_same_answers(*both(folder, client, **options))


def test_rows_without_labels_meet_a_baseline_as_they_do_locally(folder, client, tmp_path):
    options = {"score": "a", "by": "g", "time": "t", "missing": "drop", "threshold": 1}
    evaluate(folder, **options, pos_label="a", save=tmp_path / "state")
    (scores := tmp_path / "scores").mkdir()
    for path in folder.iterdir():
        pl.read_csv(path).drop("y").write_csv(scores / path.name)
    remote, local = (
        evaluate(scores, **options, baseline=tmp_path / "state", dask=dask)
        for dask in (client, None)
    )
    assert remote.summary()["predictions"][0] == ROWS - 1
    assert_same_answers(remote, local)
    remote.save(tmp_path / "unlabelled")
    assert merge_states(tmp_path / "unlabelled").summary()["predictions"][0] == ROWS - 1


def test_curves_reports_and_saved_states_equal_the_local_ones(folder, client, tmp_path):
    remote, local = both(folder, client, by="g", weight="w", time="t")
    for segment in ("", "g=3", "g=5"):
        assert_alike(*(result.snapshot("b", segment).curve() for result in (remote, local)))
    assert_alike(*(result.snapshot("a").curve(100) for result in (remote, local)))
    remote.save(tmp_path / "state")
    assert_same_answers(merge_states(tmp_path / "state"), local)
    remote.write_report(tmp_path / "report.html")
    assert f"{local.snapshot('a').roc_auc():.3f}" in (tmp_path / "report.html").read_text()


def test_scores_are_exchanged_in_shards_and_freed_with_the_result(folder, client):
    result, _ = both(folder, client, score="a")
    sizes = list(
        result.snapshot().ranked.map(lambda s: len(s.positives.run) + len(s.negatives.run))
    )
    assert sum(sizes) == ROWS - 1
    assert max(sizes) < ROWS * 0.7
    assert client.futures
    del result
    gc.collect()
    client.nthreads()  # one round trip, so that the releases have been handled
    assert not client.futures


def test_tables_outlive_the_cluster_and_so_does_all_of_a_small_result(folder, client, monkeypatch):
    with Client(client.scheduler.address, set_as_default=False) as brief:
        large, local = both(folder, brief, by="g", time="t")
        monkeypatch.setattr(CLUSTER_TUNING, "shard_entries", ROWS)
        small, _ = both(folder, brief)
    assert_same_answers(large, local)
    assert_alike(small.snapshot("a").curve(), local.snapshot("a").curve())
    with pytest.raises(ClusterError, match="cluster is closed"):
        large.snapshot("a").curve()


@pytest.mark.parametrize(
    "later", ["y,score\n1,0.5\n0,oops\n", "y,score\n1,0.5\n-1,0.1\n"], ids=["score", "third class"]
)
def test_errors_are_the_local_ones_with_file_and_line(client, tmp_path, later):
    (tmp_path / "1.csv").write_text("y,score\n1,0.5\n0,0.1\n")
    (tmp_path / "2.csv").write_text(later)
    with pytest.raises(InputError, match=r"2\.csv.*3") as local:
        evaluate(tmp_path)
    with pytest.raises(InputError) as remote:
        evaluate(tmp_path, dask=client)
    assert str(remote.value) == str(local.value)


@pytest.mark.parametrize("options", [{"by": "gg"}, {"weight": "gg", "missing": "drop"}], ids=str)
def test_a_json_key_that_no_part_has_is_refused(client, tmp_path, options):
    (tmp_path / "rows.jsonl").write_text('{"y": 1, "score": 0.5, "g": 1}\n')
    with pytest.raises(InputError, match="no column 'gg'"):
        evaluate(tmp_path, **options, dask=client)


def test_a_local_cluster_listens_on_loopback_alone(client):
    own = psutil.Process()
    sockets = (s for process in (own, *own.children()) for s in process.net_connections())
    assert {s.laddr.ip for s in sockets if s.status == psutil.CONN_LISTEN} == {"127.0.0.1"}


def test_a_source_that_workers_cannot_open_is_refused(client):
    with pytest.raises(InputError, match=r"(?i)dask|cluster"):
        evaluate(iter([pl.DataFrame({"y": [1], "score": [0.5]})]), dask=client)


def test_an_address_without_a_scheduler_is_named(folder, monkeypatch):
    monkeypatch.setattr(CLUSTER_TUNING, "connecting", 0.2)
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{silent.getsockname()[1]}"
        with pytest.raises(ClusterError, match=f"cannot reach a Dask scheduler at '{address}'"):
            evaluate(folder, **MODELS, pos_label="a", dask=address)


def test_a_scheduler_without_workers_is_reported_and_then_given_up(folder, monkeypatch, caplog):
    monkeypatch.setattr(CLUSTER_TUNING, "between_looks", 0.05)
    monkeypatch.setattr(CLUSTER_TUNING, "without_workers", 0.1)
    with cluster.local_cluster(n_workers=0) as empty:
        address = empty.scheduler_address
        with pytest.raises(ClusterError, match=f"{address} has had no workers for 0.1 s"):
            evaluate(folder, **MODELS, pos_label="a", dask=address)
    assert f"{address} has no workers: waiting" in caplog.text


def test_narrow_scores_meet_a_threshold_as_they_do_locally(client, tmp_path):
    scores = np.float32([0.7, 0.2] * ROWS)
    pl.DataFrame({"y": [1, 0] * ROWS, "score": scores}).write_parquet(tmp_path / "rows.parquet")
    assert evaluate(tmp_path, dask=client).snapshot().at(0.7).tp == ROWS


def test_the_command_starts_and_stops_a_cluster_of_its_own(folder):
    flags = ["--score", "b", "--pos-label", "a", "--json", "--dask", "local"]
    command = [Path(sys.executable).with_name("streampr"), "eval", folder, *flags]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    [found] = json.loads(done.stdout)["results"]
    assert found["roc_auc"] == evaluate(folder, score="b", pos_label="a").snapshot().roc_auc()
    assert not done.stderr


def kill_the_fullest_worker(client):
    client.wait_for_workers(2)
    held = client.has_what()
    address = max(held, key=lambda address: len(held[address]))
    [nanny] = (n for n in client.cluster.workers.values() if n.worker_address == address)
    client.sync(nanny.process.process.kill)
    return address


@pytest.mark.parametrize("moment", ["Reading", "Comparing"])
def test_a_worker_that_is_killed_part_way_changes_nothing(folder, client, moment):
    killed = []

    def progress(task, _):
        if task == moment and not killed:
            killed.append(kill_the_fullest_worker(client))

    options = {**MODELS, "pos_label": "a", "missing": "drop", "by": "g", "compare": True}
    found = run_evaluation(folder, EvaluateOptions(**options, dask=client), progress)
    expected = evaluate(folder, **options)
    assert killed[0] not in client.nthreads()
    assert_same_answers(found, expected)
    assert_alike(found.snapshot("a").curve(), expected.snapshot("a").curve())


def test_files_that_changed_before_they_are_read_again_are_noticed(folder, client, tmp_path):
    shutil.copytree(folder, tmp_path, dirs_exist_ok=True)
    result, _ = both(tmp_path, client)
    for path in tmp_path.iterdir():
        pl.read_csv(path).head(1000).write_csv(path)
    client.restart_workers(list(client.nthreads()))
    with pytest.raises(InputError, match="source changed"):
        result.save(tmp_path / "state")
