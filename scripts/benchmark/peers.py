"""ROC AUC and average precision by each batch peer. As a program: NAME FILE, read by Polars."""

import json
import sys


def by_scors(labels, scores, weights):
    import scors

    return (
        scors.roc_auc(labels, scores, weights=weights),
        scors.average_precision(labels, scores, weights=weights),
    )


def by_rapidstats(labels, scores, weights):
    from rapidstats.metrics import average_precision, roc_auc

    return roc_auc(labels, scores, weights), average_precision(labels, scores, weights)


def by_polars_ds(labels, scores, weights):
    import polars as pl
    import polars_ds

    metrics = polars_ds.query_binary_metrics("label", pl.col("score").cast(pl.Float64))
    row = pl.DataFrame({"label": labels, "score": scores}).select(metrics).item()
    return row["roc_auc"], row["avg_precision"]


def by_scikit_learn(labels, scores, weights):
    from sklearn.metrics import average_precision_score, roc_auc_score

    return (
        roc_auc_score(labels, scores, sample_weight=weights),
        average_precision_score(labels, scores, sample_weight=weights),
    )


PEERS = {
    "scors": by_scors,
    "rapidstats": by_rapidstats,
    "polars-ds": by_polars_ds,
    "scikit-learn": by_scikit_learn,
}
WITHOUT_WEIGHTS = {"polars-ds"}


def evaluate_file(name, path):
    import polars as pl

    scan = getattr(pl, f"scan_{path.rsplit('.', 1)[1]}")
    frame = scan(path).select(pl.col("label").cast(pl.Boolean), "score").collect()
    return PEERS[name](frame["label"].to_numpy(), frame["score"].to_numpy(), None)


if __name__ == "__main__":
    print(json.dumps(evaluate_file(*sys.argv[1:])))
