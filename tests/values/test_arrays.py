"""Tensors, masks, counts and ignored labels in arrays."""

import enum
from importlib.util import find_spec

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from streampr import Accumulator
from streampr.common.errors import InputError
from streampr.values.checking import check_rows, check_score, score_bits
from streampr.values.labels import Labels, class_name
from streampr.values.rows import BFLOAT16
from tests.conftest import lacking


@pytest.fixture(scope="module")
def torch():
    if find_spec("torch") is None:
        lacking("PyTorch is not installed")
    import torch

    return torch


def rows_of(*columns, ignore_label=None, **named):
    return check_rows(Labels.named(ignore_label=ignore_label), *columns, **named)[1]


@pytest.mark.parametrize(("dtype", "bits"), [("float32", 32), ("half", 16), ("bfloat16", BFLOAT16)])
def test_tensors_are_read_as_they_come(torch, dtype, bits):
    scores = torch.tensor([0.7, 0.2], dtype=getattr(torch, dtype), requires_grad=True)
    labels = torch.tensor([1, 0])
    for given in (
        (labels, scores),
        (labels[:, None], scores[:, None]),
        (list(labels), list(scores)),
    ):
        rows = rows_of(*given, scores)
        assert (rows.positive.tolist(), rows.score_bits) == ([True, False], bits)
        assert rows.scores.tolist() == rows.weights.tolist() == scores.tolist()
    assert (check_score(scores[:1]), score_bits(scores[0])) == (scores[0].item(), bits)


def test_a_tensor_on_another_device_is_fetched(torch):
    class Elsewhere(torch.Tensor):
        """Refuses NumPy as a tensor on a GPU does."""

        def numpy(self, *, force=False):
            if not force:
                raise TypeError("can't convert cuda:0 device type tensor to numpy")
            return super().numpy()

    assert rows_of([1], torch.tensor([0.5]).as_subclass(Elsewhere)).scores.tolist() == [0.5]
    with pytest.raises(InputError, match="y_score must hold"):
        rows_of([1], torch.empty(1, device="meta"))


def test_a_label_in_a_tensor_is_its_value(torch):
    acc = Accumulator(pos_label=1)
    acc.update(torch.tensor(1), torch.tensor([0.9], requires_grad=True))
    acc.update(torch.tensor(0), 0.2)
    assert acc.roc_auc() == 1
    with pytest.raises(InputError, match="update_many"):
        acc.update(torch.tensor([1, 0]), 0.5)


@pytest.mark.parametrize("label", [object(), (1,), {"a": 1}, 1j, len])
def test_no_objects_repr_is_a_class(label):
    with pytest.raises(InputError, match="a label must be a number, text or a boolean"):
        Labels.named(1).admit(label)


def test_an_enum_of_text_or_integers_is_its_value():
    assert class_name(enum.Enum("Kind", {"A": "Spam"}, type=str).A) == "spam"
    assert class_name(enum.IntEnum("Kind", "A").A) == "1"


@pytest.mark.parametrize(
    "scores",
    [
        np.float32([0.5]),
        [np.float32(0.5)],
        pl.Series([0.5], dtype=pl.Float32),
        pl.DataFrame({"a": np.float32([0.5])}),
        pd.Series([0.5], dtype="Float32"),
        pa.array([0.5], pa.float32()),
    ],
    ids=lambda each: type(each).__module__,
)
def test_float32_is_known_in_every_library(scores):
    assert rows_of([1], scores).score_bits == 32


def test_one_wide_score_makes_all_wide():
    assert rows_of([1, 0], [np.float32(0.5), 0.1]).score_bits == 64
    assert rows_of([1, 0], np.int8([1, 0])).score_bits == 64


def test_a_squeezed_batch_of_one_is_a_row():
    _, rows = check_rows(Labels(), np.array([1]), np.array([[0.5]]).squeeze())
    assert (rows.positive.tolist(), rows.scores.tolist()) == ([True], [0.5])


def test_a_row_with_a_count_of_0_is_not_checked():
    labels, rows = check_rows(Labels(), [2, 1, 0], [np.nan, 0.5, 0.25], counts=[0, 2, 1])
    assert (labels.seen, rows.scores.tolist(), rows.total) == ({"0", "1"}, [0.5, 0.25], 3)
    assert not len(check_rows(Labels(), [2], [np.nan], counts=0)[1])
    with pytest.raises(InputError, match=r"y_score\[1\]"):
        check_rows(Labels(), [2, 1], [np.nan, np.nan], counts=[0, 1])


def test_masks_are_rows_cell_by_cell():
    rng = np.random.default_rng(0)
    labels, scores = rng.choice([0, 1, 255], (2, 3, 4)), rng.random((2, 3, 4))
    judged = labels != 255
    for given in (scores, scores[:, None]):
        rows = rows_of(labels, given, scores, ignore_label=255)
        assert rows.positive.tolist() == (labels[judged] == 1).tolist()
        assert rows.scores.tolist() == rows.weights.tolist() == scores[judged].tolist()
    with pytest.raises(InputError, match=r"y_true has shape \(2, 4, 3\), but y_score has"):
        rows_of(labels.transpose(0, 2, 1), scores)
    scores[1, 2, 0], labels[1, 2, 0] = np.nan, 1
    with pytest.raises(InputError, match=r"y_score\[1, 2, 0\]: "):
        rows_of(labels, scores, ignore_label=255)


@pytest.mark.parametrize("ignore_label", [None, -100])
def test_two_dimensions_are_refused_with_both_ways_out(ignore_label):
    with pytest.raises(InputError, match=r"\[:, 1\].*MultiAccumulator.*ravel"):
        rows_of(np.ones((3, 2)), np.ones((3, 2)), ignore_label=ignore_label)


def test_an_ignored_row_is_not_checked_and_keeps_later_places():
    rows = rows_of(
        ["?", "yes", None, "x"], [np.nan, 0.5, 0, 0], ignore_label=["X", np.nan], counts=2
    )
    assert (rows.scores.tolist(), rows.counts.tolist()) == ([0.5], [2])
    with pytest.raises(InputError, match=r"y_true\[2\]: "):
        rows_of([-100, 1, 7], [0, 0, 0], ignore_label=-100)
    with pytest.raises(InputError, match="both a class and ignored"):
        Labels.named(1, None, "1.0")


@pytest.mark.parametrize("counts", [[1, 0.5], [1, -1], [1, None], [1, 2**53], [2**52, 2**52]])
def test_counts_are_whole_numbers_that_floats_can_add(counts):
    with pytest.raises(InputError, match=r"counts\[1\]|add up"):
        rows_of([1, 0], [1, 0], counts=counts)


def test_a_dict_of_probabilities_gives_the_positive_class():
    assert check_score({False: 0.25, True: 0.75}, Labels()) == 0.75
    assert check_score({"spam": 0.25, "ham": 0.75}, Labels.named("spam")) == 0.25
    assert check_score({False: 1.0}, Labels()) == check_score({}, Labels()) == 0
    with pytest.raises(InputError, match="pos_label"):
        check_score({"spam": 0.25, "ham": 0.75}, Labels())
