"""Files give the values that others have published for them."""

import json
from decimal import Decimal

import pytest

from streampr import evaluate

# The paired tests are checked with the comparison itself.
_PAIRED = "delong_paired"
_Z = 1.959963984540054


def figure(path, about, case):
    """Our value for one published case."""
    metric = case["metric"]
    options = {
        "label": about["label"],
        "weight": about["weight"] if case.get("weighted") else None,
        "missing": "drop" if "dropped" in case.get("subset", "") else "error",
    }
    if "_ovr_" in metric:
        area, average = metric.split("_ovr_")
        averages = evaluate(path, score=about["scores"], classes=True, **options).class_averages()
        return averages.filter(average=average.split("_")[-1])[area].item()

    options |= {"score": case.get("score", about["scores"][0]), "pos_label": about["positive"]}
    if "time" in about:
        return roc_auc_of_subset(path, case["subset"], time=about["time"], **options)
    limit = case.get("fpr_range", (0, 1))[1]
    result = evaluate(
        path, maximize="youden", partial_auc=limit, metric="break_even_threshold", **options
    )
    row = result.summary().row(0, named=True)
    error, chance = row["roc_auc_standard_error"], limit**2 / 2
    derived = {
        "break_even_point": row["break_even"],
        "delong_variance": error**2,
        "delong_ci95_low": row["roc_auc"] - _Z * error,
        "delong_ci95_high": row["roc_auc"] + _Z * error,
        "partial_auc_mcclish": row["partial_auc"],
        "partial_auc_raw": chance + (2 * row["partial_auc"] - 1) * (limit - chance),
        "youden_sensitivity": row["best_recall"],
        "youden_specificity": 1 - row["best_fpr"],
    }
    return (row | derived)[metric]


def roc_auc_of_subset(path, subset, **options):
    """The rows before a day, or those from it on, as the window of one point of a timeline."""
    days = evaluate(path, every="1d", **options).to_dict()["timeline"]
    before = sum(day["start"] < "2021-06-01" for day in days)
    last, length = (before - 1, before) if "<" in subset else (-1, len(days) - before)
    point = (
        evaluate(path, every="1d", window=f"{length}d", **options).timeline().row(last, named=True)
    )
    assert f" {point['rows']} rows" in subset
    return point["roc_auc"]


@pytest.mark.parametrize(
    "name",
    [
        "asah.csv",
        "cr_line_ends.csv",
        "hpc_cv.csv",
        "mlnet_question_marks.txt",
        "nannyml_california.csv",
        "precrec_p10n10.csv",
        "rocr_simple.csv",
        "rocr_ten.csv",
        "two_class_example.csv",
    ],
)
def test_every_value_agrees_to_the_digits_published(name, shared_data):
    about = json.loads((shared_data / "published.json").read_text())[name]
    cases = [case for case in about["values"] if not case["metric"].startswith(_PAIRED)]
    assert cases
    for case in cases:
        printed = Decimal(str(case.get("published") or case["scikit_learn"]))
        tolerance = max(1e-12, 0.5 * 10.0 ** printed.as_tuple().exponent)
        ours = figure(shared_data / name, about, case)
        assert ours == pytest.approx(float(printed), abs=tolerance), case
