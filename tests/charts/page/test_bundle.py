"""Vega's script is assembled once, and the cache can never change or stop a report."""

import gzip
from base64 import b64decode

import platformdirs
import pytest
import vl_convert

from streampr.charts.page.bundle import vega_bundle


def in_a_new_process():
    return gzip.decompress(b64decode(vega_bundle.__wrapped__())).decode()


@pytest.fixture
def builds(tmp_path, monkeypatch):
    """Count the builds, of a stand-in that takes no seconds."""
    calls = []
    monkeypatch.setattr(platformdirs, "user_cache_path", lambda name: tmp_path / name)
    monkeypatch.setattr(vl_convert, "javascript_bundle", lambda: calls.append(1) or "vega ∞" * 99)
    return calls


def test_a_later_process_reads_the_cache(builds):
    assert in_a_new_process() == in_a_new_process() == "vega ∞" * 99
    assert len(builds) == 1


@pytest.mark.parametrize(
    "damage", [lambda _: b"", lambda old: old[:-9], lambda old: old[:14] + b"x" + old[15:]]
)
def test_a_damaged_cache_is_rebuilt(builds, tmp_path, damage):
    bundle = in_a_new_process()
    [file] = (tmp_path / "streampr").iterdir()
    file.write_bytes(damage(file.read_bytes()))
    assert in_a_new_process() == in_a_new_process() == bundle
    assert len(builds) == 2


def test_an_unwritable_cache_is_done_without(builds, tmp_path):
    (tmp_path / "streampr").write_text("a file in the folder's place")
    assert in_a_new_process() == "vega ∞" * 99
