"""Every figure of the catalogue against a reference, in every segment and period."""

import numpy as np
import polars as pl
import pytest
from scipy.stats import ks_2samp
from sklearn import metrics

from streampr import InputError, Snapshot, evaluate
from streampr.common.tuning import TUNING
from streampr.figures.catalogue import FIGURES, figure_named, figure_of
from streampr.figures.conditions import Condition
from streampr.figures.measuring import measure_groups
from streampr.figures.request import Request
from streampr.scores.groups import GroupStore, Unions
from streampr.scores.run import Run

CUT, MAX_FPR = 0.4, 0.2


def eer(y, score, w):
    fpr, tpr, _ = metrics.roc_curve(y, score, sample_weight=w)
    return np.interp(0, fpr - (1 - tpr), fpr)


def ks(y, score, w):
    fpr, tpr, _ = metrics.roc_curve(y, score, sample_weight=w)
    return abs(tpr - fpr).max()


def normalized_entropy(y, score, w):
    constant = np.full(len(y), np.average(y, weights=w))
    return metrics.log_loss(y, score, sample_weight=w) / metrics.log_loss(
        y, constant, sample_weight=w
    )


def calibration_error(y, score, w):
    bins = np.digitize(score, np.arange(1, 10) / 10)
    return sum(abs(w[bins == n] @ (y - score)[bins == n]) for n in range(10)) / w.sum()


def of_flags(function):
    return lambda y, score, w: function(y, score >= CUT, sample_weight=w)


REFERENCES = {
    "partial_auc": lambda y, s, w: metrics.roc_auc_score(y, s, sample_weight=w, max_fpr=MAX_FPR),
    "ks": ks,
    "eer": eer,
    "break_even_threshold": lambda y, s, w: max(x for x in s if w[s >= x].sum() >= w @ y),
    "brier_score": lambda y, s, w: metrics.brier_score_loss(y, s, sample_weight=w),
    "log_loss": lambda y, s, w: metrics.log_loss(y, s, sample_weight=w),
    "normalized_entropy": normalized_entropy,
    "calibration_ratio": lambda y, s, w: (w @ s) / (w @ y),
    "calibration_error": calibration_error,
    "tp": lambda y, s, w: w @ (y * (s >= CUT)),
    "tn": lambda y, s, w: w @ ((1 - y) * (s < CUT)),
    "precision": of_flags(metrics.precision_score),
    "recall": of_flags(metrics.recall_score),
    "f1": of_flags(metrics.f1_score),
    "mcc": of_flags(metrics.matthews_corrcoef),
    "flagged": lambda y, s, w: np.average(s >= CUT, weights=w),
    "flag_rate": lambda y, s, w: np.average(s >= CUT, weights=w),
    "mean_score": lambda y, s, w: np.average(s, weights=w),
    "best_threshold": lambda y, s, w: max(
        set(s), key=lambda x: (round((w @ (y * (s >= x))) / (w @ y + w @ (s >= x)), 12), x)
    ),
}
OPTIONS = {"threshold": CUT, "partial_auc": MAX_FPR, "maximize": "f1", "metric": list(REFERENCES)}


def rows(count=240, seed=0, decimals=2):
    random = np.random.default_rng(seed)
    y = (random.random(count) < 0.4) * 1
    score = (1 / (1 + np.exp(1 - random.normal(1.5 * y)))).round(decimals).clip(0.01, 0.99)
    weight = random.integers(1, 9, count) / 4
    return pl.DataFrame({"y": y, "score": score, "w": weight, "half": np.arange(count) % 2})


@pytest.mark.parametrize("weight", [None, "w"])
@pytest.mark.parametrize("storage", ["memory", "disk"])
def test_figures_agree_with_a_reference_in_every_segment_and_period(weight, storage, monkeypatch):
    if storage == "disk":
        monkeypatch.setattr(TUNING, "range_entries", 32)
        monkeypatch.setattr(TUNING, "fence_stride", 4)
    frame, memory = rows().with_row_index(), 1 if storage == "disk" else "1GB"
    result = evaluate(frame, by="half", every=120, weight=weight, memory=memory, **OPTIONS)
    for row in [*result.summary().to_dicts(), *result.timeline().to_dicts()]:
        chosen = frame.filter(
            pl.col("index").is_between(row.get("start", 0), row.get("end", 999) - 1)
        )
        chosen = chosen.filter(half=int(row["half"])) if row["segment"] else chosen
        y, score, w = chosen.select("y", "score", w=weight or pl.lit(1.0)).to_numpy().T
        assert {name: row[name] for name in REFERENCES} == pytest.approx(
            {name: reference(y, score, w) for name, reference in REFERENCES.items()}
        )
        assert isinstance(row["tp"], float if weight else int)


@pytest.mark.parametrize("prevalence", [None, 0.01])
@pytest.mark.parametrize("weights", [(1e100, 1e-300), (1e-300, 1e100)])
def test_classes_of_vastly_different_weight_give_every_figure_without_a_warning(
    weights, prevalence
):
    frame = rows().with_columns(w=pl.when(y=1).then(weights[0]).otherwise(weights[1]))
    options = {**OPTIONS, "by": "half", "prevalence": prevalence}
    found, plain = (evaluate(frame, weight=w, **options).summary() for w in ("w", None))
    same = ["roc_auc", "roc_auc_low", "eer", "recall"]
    same += ["average_precision", "average_precision_high", "precision"] if prevalence else []
    assert found[same].to_numpy() == pytest.approx(plain[same].to_numpy())
    assert found["average_precision_standard_error"].is_finite().all()
    grouped = evaluate(frame.with_row_index(), weight="w", group="index", by="half").summary()
    assert grouped["roc_auc_standard_error"].to_numpy() == pytest.approx(
        plain["roc_auc_standard_error"].to_numpy()
    )


def test_at_a_prevalence_figures_are_those_of_reweighted_negatives():
    frame = rows()
    result = evaluate(frame, by="half", weight="w", prevalence=0.05, **OPTIONS)
    for row in result.summary().to_dicts():
        chosen = frame.filter(half=int(row["half"])) if row["segment"] else frame
        y, score, w = chosen.select("y", "score", "w").to_numpy().T
        w = np.where(y, w, w * 19 * (w @ y) / (w @ (1 - y)))
        assert {name: row[name] for name in REFERENCES} == pytest.approx(
            {name: reference(y, score, w) for name, reference in REFERENCES.items()}
        )
        bins = result.snapshot(segment=row["segment"]).reliability(prevalence=0.05)
        gaps = abs(bins["mean_score"] - bins["positive_rate"])
        assert np.average(gaps, weights=bins["weight"]) == pytest.approx(row["calibration_error"])


def test_ks_is_scipys_statistic():
    y, score = rows().select("y", "score").to_numpy().T
    expected = ks_2samp(score[y == 1], score[y == 0]).statistic
    assert Snapshot.of(y, score).ks() == pytest.approx(expected)


@pytest.mark.parametrize(
    ("labels", "scores", "expected"),
    [
        ([1, 0], [2, 1], 0),
        ([1, 0], [1, 2], 1),
        ([1, 0], [1, 1], 0.5),
        ([1, 1, 0], [2, 1, 1], 1 / 3),
    ],
)
def test_the_equal_error_rate_lies_on_the_straight_line_across_a_tie(labels, scores, expected):
    assert Snapshot.of(labels, scores).eer() == pytest.approx(expected)


@pytest.mark.parametrize("prevalence", [None, 0.05])
@pytest.mark.parametrize("weighted", [None, "at random", "by score"])
def test_standard_errors_are_the_spread_between_samples(weighted, prevalence):
    samples, size, store = 500, 1000, GroupStore()
    y, score = rows(samples * size).select("y", "score").to_numpy().T
    weights = np.resize([1, 2, 0.5, 3], len(y)) * np.where(score > 0.5, 1, 3) ** (
        weighted == "by score"
    )
    for positive in (True, False):
        run = Run(score[y == positive], None, weights[y == positive] if weighted else None)
        store.add(positive, run, np.arange(samples).repeat(size)[y == positive])
    settings = {"threshold": CUT, "prevalence": prevalence, "partial_auc": MAX_FPR}
    request = Request(**settings, named=frozenset(FIGURES), errors=True)
    columns = measure_groups(store, Unions.of_each(samples), request)
    for figure in (figure for figure in request.figures if figure.error and not figure.interval):
        if (
            weighted == "by score"
            and figure.section == "main"
            and "probabilities" not in figure.needs
        ):
            continue  # Kish's sizes take weights to have nothing to do with scores
        error = np.sqrt(np.mean(columns[f"{figure.name}_standard_error"] ** 2))
        assert error == pytest.approx(columns[figure.name].std(), rel=0.1, abs=1e-9), figure.name


@pytest.mark.parametrize(
    ("labels", "scores", "name", "reason"),
    [
        ([1, 1], [0.2, 0.9], "eer", "no negatives"),
        ([0, 0], [0.2, 0.9], "calibration_ratio", "no positives"),
        ([1, 1], [0.2, 0.9], "normalized_entropy", "no negatives"),
        ([1, 0], [0.2, 9.0], "calibration_error", "not probabilities"),
        ([1, 0], [0.2, 0.3], "precision", "none flagged"),
        ([1, 0], [0.2, 0.9], "best_recall", "unreachable"),
    ],
)
def test_an_undefined_figure_says_why(labels, scores, name, reason):
    frame = pl.DataFrame({"y": labels, "score": scores})
    [record] = evaluate(frame, metric=name, threshold=0.5, min_precision=0.9).to_dict()["results"]
    assert (record[name], FIGURES[name].cell(record)) == (None, reason)


def test_every_figure_can_be_named_and_has_its_own_heading():
    assert len({figure.heading for figure in FIGURES.values()}) == len(FIGURES)
    for name, figure in FIGURES.items():
        assert figure_named(name.upper()) is figure
        assert {Condition.parse(f"{column}>0").figure for column in figure.columns} == {figure}
        assert figure_of(f"{name}_standard_error") is figure


def test_the_manual_defines_every_figure(request):
    manual = (request.config.rootpath / "docs" / "metrics.md").read_text("utf-8")
    plain = [name for name, figure in FIGURES.items() if figure.section not in ("best", "classes")]
    assert [name for name in plain if f"`{name}`" not in manual] == []


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"metric": "flag_rate"}, "the metric flag_rate needs --threshold"),
        ({"check": "psi<0.1"}, "the check psi<0.1 needs --baseline"),
        ({"check": "expected_recall>0.5"}, "needs --threshold and --baseline"),
        ({"check": "estimated_roc_auc>0.5"}, "needs streampr monitor"),
        ({"check": "auc>=baseline"}, "the check roc_auc>=baseline needs --baseline"),
        ({"check": "auc_change>=baseline", "baseline": "any"}, "needs a number"),
        ({"metric": "normalised_entropy"}, "did you mean normalized_entropy"),
    ],
)
def test_a_figure_that_cannot_be_given_is_refused_with_what_it_needs(options, message):
    with pytest.raises(InputError, match=message):
        evaluate(rows(), **options)


CHECKED = [*REFERENCES, "roc_auc", "average_precision", "break_even", "fpr", "best_f1"]
CHECKED += ["roc_auc_low", "roc_auc_high", "average_precision_high"]


@pytest.mark.parametrize("weight", [None, "w"])
@pytest.mark.parametrize("max_scores", [3, 20, 150])
def test_an_approximate_check_passes_only_if_the_exact_one_does(max_scores, weight):
    frame, options = rows(decimals=9), {**OPTIONS, "by": "half", "weight": weight}
    exact = evaluate(frame, **options).summary()
    # Each limit lies on an exact value, so a bound that misses it by any amount shows.
    checks = [f"{name}{side}{x!r}" for name in CHECKED for x in exact[name] for side in "<>"]
    rough = evaluate(frame, **options, max_scores=max_scores, check=checks, check_segments=True)
    for check in (check for check in rough.checks() if check.passed):
        condition = Condition.parse(check.condition)
        value = exact.filter(segment=check.segment)[condition.column].item()
        assert condition.holds(value) or value == pytest.approx(condition.limit, abs=1e-13), check
    assert any(check.reason == "not certain" for check in rough.checks())


def test_a_check_passes_under_max_scores_if_the_exact_value_is_well_clear():
    frame = rows(5000, decimals=9)
    exact = evaluate(frame, **OPTIONS).summary().row(0, named=True)
    names = set(CHECKED) - {"tp", "tn", "best_threshold"}
    checks = [f"{name}>{exact[name] - 0.04}" for name in names]
    rough = evaluate(frame, **OPTIONS, max_scores=1024, check=[*checks, "rows>=5000"])
    assert rough.approximate
    assert [check for check in rough.checks() if not check.passed] == []


def test_an_approximate_class_average_passes_only_if_its_bounds_do():
    frame = rows(decimals=9).select(
        y=pl.col("y").cast(str), **{"1": "score", "0": 1 - pl.col("score")}
    )
    options = {"score": ["0", "1"], "classes": True, "max_scores": 4}
    for row in evaluate(frame, **options).class_averages().to_dicts():
        limits = (row["roc_auc"] - 1e-6, row["roc_auc_at_least"] - 1e-6)
        checks = [f"{row['average']}_roc_auc>{limit}" for limit in limits]
        assert [x.passed for x in evaluate(frame, **options, check=checks).checks()] == [
            False,
            True,
        ]
