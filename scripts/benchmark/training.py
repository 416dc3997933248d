"""What training code calls: scikit-learn's functions, a PyTorch loop and river's loop."""

from importlib.util import find_spec

import numpy as np

import streampr
from scripts.benchmark.data import predictions
from scripts.benchmark.timing import Result, race, timed


def _auc_peers():
    import scors
    from rapidstats.metrics import roc_auc
    from sklearn.metrics import roc_auc_score

    return {"scors": scors.roc_auc, "rapidstats": roc_auc, "scikit-learn": roc_auc_score}


def _race_function(rows, samples, rounds):
    inputs = [predictions(rows, seed=seed)[:2] for seed in range(samples)]

    def contender(function):
        return timed(lambda: [function(*columns) for columns in inputs], samples)

    peers = {name: contender(peer) for name, peer in _auc_peers().items()}
    return race(contender(streampr.roc_auc_score), peers, rounds)


def small():
    yield Result("B", "`roc_auc_score`, 1,000 rows", *_race_function(1_000, 200, 20), target=1.3)


def _class_scores(rows, classes):
    random = np.random.default_rng(0)
    labels = np.arange(rows) % classes
    odds = np.exp(random.normal(size=(rows, classes)) + 2 * (labels[:, None] == np.arange(classes)))
    return labels, odds / odds.sum(axis=1, keepdims=True)


def functions():
    from sklearn import metrics

    yield Result("", "`roc_auc_score`, 10M rows", *_race_function(10_000_000, 1, 2))
    labels, scores, _ = predictions(1_000_000)
    classes, class_scores = _class_scores(100_000, 10)
    calls = {
        "`roc_curve`, 1M rows": lambda home: home.roc_curve(labels, scores)[0],
        "`precision_recall_curve`, 1M rows": lambda home: home.precision_recall_curve(
            labels, scores
        )[0],
        "`roc_auc_score`, 100,000 rows of 10 classes": lambda home: home.roc_auc_score(
            classes, class_scores, multi_class="ovr"
        ),
    }
    for work, call in calls.items():
        ours, theirs = (timed(lambda c=call, h=home: c(h)) for home in (streampr, metrics))
        yield Result("", work, *race(ours, {"scikit-learn": theirs}, 3))


def validation_loop():
    """AUC and AP of an epoch, with the model's own time left out."""
    if not find_spec("torchmetrics"):
        raise SystemExit("this part needs PyTorch: pip install torch torchmetrics")
    import torch
    from torchmetrics import classification

    def epoch(batches, classes):
        def ours():
            acc = streampr.MultiAccumulator(classes) if classes else streampr.Accumulator()
            for labels, scores in batches:
                acc.update_many(labels, scores)
            return acc.roc_auc(), acc.average_precision()

        def theirs(**options):
            task = {"task": "multiclass", "num_classes": classes} if classes else {"task": "binary"}
            kinds = (classification.AUROC, classification.AveragePrecision)
            metrics = [kind(**task, **options) for kind in kinds]
            for labels, scores in batches:
                for metric in metrics:
                    metric.update(scores, labels)
            return [metric.compute().item() for metric in metrics]

        peers = {
            "torchmetrics": timed(theirs),
            "torchmetrics, unchecked": timed(lambda: theirs(validate_args=False)),
        }
        return race(timed(ours), peers, 3, 1e-4)  # it adds in float32

    for rows, classes in ((10_000, 0), (1_000_000, 0), (100_000, 10), (20_000, 1_000)):
        labels, scores = _class_scores(rows, classes) if classes else predictions(rows)[:2]
        columns = torch.tensor(labels).long().split(256), torch.tensor(scores).float().split(256)
        work = f"PyTorch batches of 256: {rows:,} rows, {classes or 2:,} classes"
        yield Result("", work, *epoch(list(zip(*columns, strict=True)), classes))


def river_loop():
    from river import metrics, utils

    from streampr.river import ROCAUC

    labels, scores, _ = predictions(200_000)
    events = [
        (y, {True: s, False: 1 - s}) for y, s in zip(labels.tolist(), scores.tolist(), strict=True)
    ]

    def contender(make):
        def work():
            metric = make()
            for label, probabilities in events:
                metric.update(label, probabilities)
                value = metric.get()
            return value

        return timed(work, len(events))

    peers = {"river": contender(lambda: utils.Rolling(metrics.ROCAUC, window_size=1000))}
    ours = contender(lambda: ROCAUC(window=1000))
    yield Result("", "`streampr.river.ROCAUC`, read per event", *race(ours, peers, 3), unit="event")
