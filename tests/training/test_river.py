"""The river metrics inside river's own evaluation loop."""

import math

import pytest
from river import anomaly, datasets, evaluate, linear_model, metrics, preprocessing, utils
from sklearn.metrics import average_precision_score, roc_auc_score

from streampr import InputError
from streampr.river import ROCAUC, AveragePrecision

ROWS = list(datasets.Phishing().take(300))
REFERENCES = {ROCAUC: roc_auc_score, AveragePrecision: average_precision_score}


def model():
    return preprocessing.StandardScaler() | linear_model.LogisticRegression()


def labels_and_scores():
    learner, scores = model(), []
    for x, y in ROWS:
        scores.append(learner.predict_proba_one(x)[True])
        learner.learn_one(x, y)
    return [y for _, y in ROWS], scores


@pytest.mark.parametrize("kind", REFERENCES)
def test_progressive_validation_gives_scikit_learns_values(kind):
    labels, scores = labels_and_scores()
    recent = pytest.approx(REFERENCES[kind](labels[-100:], scores[-100:]))
    both = evaluate.progressive_val_score(ROWS, model(), kind() + metrics.Accuracy())
    assert both.get()[0] == pytest.approx(REFERENCES[kind](labels, scores))
    assert evaluate.progressive_val_score(ROWS, model(), kind(window=100)).get() == recent
    assert evaluate.progressive_val_score(ROWS, model(), utils.Rolling(kind, 100)).get() == recent


def test_a_clone_is_empty_and_keeps_its_settings():
    metric = ROCAUC(window=3, pos_val="spam")
    for label, score in [("spam", 0.9), ("ham", 0.6), ("eggs", 0.1)]:
        metric.update(label, {"spam": score})
    clone = metric.clone()
    assert (metric.get(), clone.window, clone.pos_val) == (1, 3, "spam")
    assert math.isnan(clone.get())


def test_it_works_with_what_gives_scores():
    assert ROCAUC().works_with(anomaly.HalfSpaceTrees())
    assert not ROCAUC().works_with(linear_model.LinearRegression())
    with pytest.raises(InputError, match="number of rows"):
        ROCAUC(window="1h")


@pytest.mark.parametrize("label", [None, math.nan])
def test_a_missing_label_is_refused_and_not_taken_for_a_negative(label):
    metric = ROCAUC()
    with pytest.raises(InputError, match="label is missing"):
        metric.update(label, 0.9)
    assert len(metric.accumulator) == 0
