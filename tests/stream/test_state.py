import copy
import io
import json
import pickle
import zipfile
from pathlib import Path

import numpy as np
import pytest

import streampr
from streampr import Accumulator, InputError, StateError, StorageError
from tests import reference

FIXTURES = Path(__file__).parent / "states"
ROWS = [(index % 3 == 0, index * 7 % 11 / 10, 1.0 + index % 2) for index in range(20)]
# Each kind of accumulator, and the rows that it holds after ROWS and one more.
KINDS = {
    "all-rows": ({}, slice(None)),
    "count-window": ({"window": 8}, slice(-8, None)),
    "time-window": ({"window": "5s"}, slice(-5, None)),
    "grid": ({"max_scores": 4}, None),
}


def filled(options):
    accumulator = Accumulator(pos_label="fraud", **options)
    for time, (positive, score, weight) in enumerate(ROWS):
        accumulator.update("fraud" if positive else "ok", score, sample_weight=weight, time=time)
    return accumulator


@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize("kind", KINDS)
def test_a_file_of_any_version_resumes_exactly(kind, version):
    options, held = KINDS[kind]
    resumed, unbroken = streampr.load(FIXTURES / f"v{version}-{kind}.streampr"), filled(options)
    for accumulator in (resumed, unbroken):
        accumulator.update("ok", 0.35, time=len(ROWS))
    assert resumed.snapshot().curve().rows() == unbroken.snapshot().curve().rows()
    assert resumed.snapshot().roc_auc_bounds() == unbroken.snapshot().roc_auc_bounds()
    if held:
        reference.assert_matches(resumed.snapshot(), [*ROWS, (False, 0.35, 1.0)][held])
    with pytest.raises(InputError, match="third class"):
        resumed.update("other", 0.5, time=0)


def test_a_version_1_file_keeps_its_counts():
    snapshot = streampr.load(FIXTURES / "v1-counts.streampr").snapshot()
    assert snapshot.curve().select("threshold", "tp", "fp").rows() == [
        (1, 3000, 0),
        (0, 3000, 5000),
    ]


def test_any_damaged_byte_is_refused_or_harmless(tmp_path):
    path = tmp_path / "state"
    filled({}).save(path)
    whole, expected = path.read_bytes(), filled({}).snapshot().summary()
    damaged = [whole[:cut] for cut in range(0, len(whole), 97)]
    damaged += [whole[:i] + bytes([whole[i] ^ 0x15]) + whole[i + 1 :] for i in range(len(whole))]
    refused = 0
    for content in damaged:
        path.write_bytes(content)
        try:
            assert streampr.load(path).snapshot().summary() == expected
        except StateError as error:
            refused += str(path) in str(error)
    assert refused > len(damaged) / 2


def test_a_newer_file_asks_for_an_upgrade(tmp_path):
    with zipfile.ZipFile(tmp_path / "state", "w") as file:
        file.writestr("header.json", json.dumps({"format": "streampr state", "version": 99}))
    with pytest.raises(StateError, match=r"version 99.*upgrade"):
        streampr.load(tmp_path / "state")


def test_paths_that_cannot_be_used_are_named(tmp_path):
    with pytest.raises(InputError, match=r"cannot read .*absent"):
        streampr.load(tmp_path / "absent")
    with pytest.raises(StorageError, match=r"cannot write .*absent"):
        Accumulator().save(tmp_path / "absent" / "state")


def test_a_version_2_file_keeps_its_width_counts_and_ignored_labels():
    accumulator = streampr.load(FIXTURES / "v2-narrow-counted-window.streampr")
    accumulator.update(-100, np.float32(0.9))
    accumulator.update(0, np.float32(0.8))
    point = accumulator.snapshot().at(0.7)
    assert (point.tp, point.fp, point.tn) == (59, 1, 40)


def through_a_file(accumulator, folder):
    accumulator.save(folder / "state")
    return streampr.load(folder / "state")


def through_a_merge(accumulator, folder):
    empty = copy.copy(accumulator)
    empty.clear()
    empty.update_many([], [], time=0)
    empty.merge(accumulator)
    return empty


@pytest.mark.parametrize("options", [{}, {"window": "1h"}, {"max_scores": 8}])
@pytest.mark.parametrize("singly", [False, True])
@pytest.mark.parametrize(
    "way", [through_a_file, through_a_merge, lambda rows, _: pickle.loads(pickle.dumps(rows))]
)
def test_a_threshold_is_rounded_until_a_wider_score_comes(way, singly, options, tmp_path):
    accumulator, labels, scores = Accumulator(**options), [0, 1], np.float32([0.2, 0.7])
    if singly:
        for row in zip(labels, scores, strict=True):
            accumulator.update(*row, time=0)
    else:
        accumulator.update_many(labels, scores, time=0)
    for each in (way(accumulator, tmp_path), accumulator):
        assert each.snapshot().at(0.7).tp == np.count_nonzero(scores >= 0.7) == 1
        each.update(0, 0.1, time=0)
        assert each.snapshot().at(0.7).tp == 0


def test_an_array_that_declares_more_than_it_holds_is_damaged(tmp_path):
    filled({}).save(tmp_path / "whole")
    boast = io.BytesIO()
    header = {"descr": "<f8", "fortran_order": False, "shape": (10**12,)}
    np.lib.format.write_array_header_1_0(boast, header)
    with zipfile.ZipFile(tmp_path / "whole") as old, zipfile.ZipFile(tmp_path / "bad", "w") as new:
        for name in old.namelist():
            new.writestr(name, boast.getvalue() if "scores" in name else old.read(name))
    with pytest.raises(StateError, match=r"damaged.*1,000,000,000,000 values"):
        streampr.load(tmp_path / "bad")
