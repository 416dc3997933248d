"""Stream a logistic regression's scores on real data, one at a time, and draw both curves.

Also writes the predictions, with a random forest's, as out/breast_cancer.csv.
"""

from pathlib import Path

import numpy as np
import polars as pl
from sklearn.datasets import load_breast_cancer
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import StratifiedKFold, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import streampr

out = Path("out")
out.mkdir(exist_ok=True)

data = load_breast_cancer()
malignant = 1 - data.target  # scikit-learn codes malignant as 0
radius = data.data[:, list(data.feature_names).index("mean radius")]

# Out of fold: every row is scored by a model that did not see it.
folds = StratifiedKFold(5, shuffle=True, random_state=0)
logistic = make_pipeline(StandardScaler(), LogisticRegression())
forest = RandomForestClassifier(random_state=0)
margins = cross_val_predict(logistic, data.data, malignant, cv=folds, method="decision_function")
votes = cross_val_predict(forest, data.data, malignant, cv=folds, method="predict_proba")

predictions = pl.DataFrame(
    {
        "label": malignant,
        "logistic": margins.round(6),
        "forest": votes[:, 1].round(6),
        "size": np.select([radius < 13, radius < 16], ["small", "medium"], "large"),
    }
)
predictions.write_csv(out / "breast_cancer.csv")

accumulator = streampr.Accumulator()
for label, score in predictions.select("label", "logistic").iter_rows():
    accumulator.update(label, score)  # unbounded scores need no squashing

print(f"ROC AUC {accumulator.roc_auc():.4f}")
print(f"average precision {accumulator.average_precision():.4f}")
models = {"logistic": accumulator}
(streampr.pr_chart(models) | streampr.roc_chart(models)).save(out / "breast_cancer.png", ppi=144)
