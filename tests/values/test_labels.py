import pytest

from streampr import Accumulator, InputError
from streampr.values.labels import Labels


@pytest.mark.parametrize(
    ("positive", "negative"),
    [
        (1, 0), (1.0, "0"), (" +1 ", -1), (True, 0), ("TRUE", "false"), ("T", "f"), ("Yes", "NO"),
        ("y", "n"), ("P", "N"), (b"pos", b"neg"), ("Positive", "negative "), ("正", "负"),
    ],
)  # fmt: skip
def test_usual_pairs_need_no_setting(positive, negative):
    accumulator = Accumulator()
    accumulator.update(negative, 0.1)
    accumulator.update(positive, 0.9)
    assert accumulator.roc_auc() == 1


@pytest.mark.parametrize(("pos_label", "labels"), [(0, [0, 1]), ("2", [2.0, 1]), ("B ", "bA")])
def test_pos_label_overrides_the_usual_pairs(pos_label, labels):
    accumulator = Accumulator(pos_label=pos_label)
    accumulator.update_many(list(labels), [0.9, 0.1])
    assert accumulator.roc_auc() == 1


@pytest.mark.parametrize(
    ("labels", "values", "message"),
    [
        (Labels.named("cat"), ["dog", "cow"], "neither of the labels 'cow' and 'dog'"),
        (
            Labels.named("cat"),
            ["cat", "dog", "cow"],
            "'cow' is a third class, after 'cat' and 'dog'",
        ),
        (Labels.named("cat"), ["cat", "NA"], "missing"),
        (Labels.named("cat", "dog"), ["cow"], "neither"),
        (Labels.named(), ["yes", 0], "pos_label"),
    ],
)
def test_a_label_that_fits_neither_class_is_named(labels, values, message):
    for value in values[:-1]:
        labels = labels.admit(value)
    with pytest.raises(InputError, match=message):
        labels.admit(values[-1])


def test_long_numeric_labels_stay_apart():
    first, second = "1" * 40, "1" * 39 + "2"
    labels = Labels.named(first).admit(first).admit(second)
    assert (labels.is_positive(first), labels.is_positive(second)) == (True, False)
