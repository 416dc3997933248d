"""What the monitor prints at its end."""

from collections import Counter

import pytest

from streampr.cli.monitor import summary

MEASURED = {"model": "m", "segment": {}, "rows": 9, "labelled_share": 1, "withheld": None}
MEASURED |= {"roc_auc": 0.9, "average_precision": 0.8, "estimated_roc_auc": None}
WITHHELD = {"withheld": "too few", "roc_auc": None, "average_precision": None}
ESTIMATED = {"estimated_roc_auc": 0.75, "estimated_average_precision": 0.5}
ESTIMATED |= {"estimates_from": "2026-03-01T20:00:00Z", "estimates_through": "2026-03-08T01:00:00Z"}
OLD = "m: ROC AUC 0.9000, average precision 0.8000, on 9 rows up to 2026-02-02"
ESTIMATE = (
    "m: an estimated ROC AUC 0.7500, average precision 0.5000, "
    "on the predictions of 2026-03-02 to 2026-03-08"
)


def printed(result, alerts=()):
    status = {"window_end": "2026-02-01T20:00:00Z", "data_through": "2026-03-09T00:00:00Z"}
    status |= {"counts": Counter(), "alerts": alerts}
    return summary({"results": [MEASURED | result], "monitor": status}, "Asia/Tokyo").splitlines()


@pytest.mark.parametrize(
    ("result", "lines"),
    [
        ({}, [OLD]),
        (ESTIMATED, [OLD, ESTIMATE]),
        (WITHHELD | ESTIMATED, [ESTIMATE]),
        (WITHHELD, ["m: withheld (too few), on 9 rows up to 2026-02-02"]),
    ],
)
def test_old_figures_and_estimates_have_their_local_dates(result, lines):
    assert printed(result) == [*lines, "So far: no predictions"]


def test_an_undecided_rule_is_named():
    alert = {"rule": "roc_auc<0.8", "figure": "roc_auc", "model": "m", "segment": {}}
    alerts = [alert | {"state": state} for state in ("ok", "too few labels")]
    assert printed({}, alerts)[2:] == ["undecided: roc_auc<0.8 for m (too few labels)"]
