"""The figures that need no labels, and those that compare with a baseline."""

import math

import numpy as np
import polars as pl
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from sklearn.metrics import average_precision_score, precision_score, recall_score, roc_auc_score

from scripts import expected_accuracy
from streampr import Accumulator, InputError, evaluate, merge_states
from streampr.common.tuning import TUNING
from streampr.evaluation.baseline import Baseline
from streampr.evaluation.plan import Plan
from streampr.figures.catalogue import figures_in
from streampr.figures.request import Request
from tests import reference


def traffic(rows=4000, shift=0.0, seed=0, skill=1.5):
    """Scores that are the true chances, unless `skill` is changed."""
    random = np.random.default_rng(seed)
    risk = random.normal(shift, size=rows)
    return pl.DataFrame(
        {
            "y": random.random(rows) < expected_accuracy.logistic(skill * risk - 3),
            "score": expected_accuracy.chance(risk),
            "shop": random.choice(["a", "b"], rows),
            "w": random.integers(4, size=rows) / 2,
        }
    )


BEFORE, LATER = traffic(), traffic(shift=0.5, seed=1)


@pytest.fixture
def saved(tmp_path):
    def save(frame=BEFORE, **options):
        evaluate(frame, save=tmp_path / "baseline.state", **options)
        return tmp_path / "baseline.state"

    return save


def first(result):
    return result.summary().row(0, named=True)


def psi(before, later, weights=(None, None)):
    levels = [*np.arange(1, 10) / 10, 0.95, 0.99]
    edges = np.unique(np.quantile(before, levels, method="inverted_cdf", weights=weights[0]))
    distinct = np.unique(before if weights[0] is None else before[weights[0] > 0])
    edges = (edges + np.append(distinct, distinct[-1])[distinct.searchsorted(edges) + 1]) / 2
    lowest, second = np.quantile(before, [0.1, 0.2], method="inverted_cdf", weights=weights[0])
    edges = np.append(lowest - 1e-9, edges) if lowest == second else edges
    shares = []
    for scores, w in zip((before, later), weights, strict=True):
        counts = np.bincount(edges.searchsorted(scores), w, len(edges) + 1)
        counts = counts / counts.sum() * len(scores) + 0.5
        shares.append(counts / counts.sum())
    return np.sum((shares[1] - shares[0]) * np.log(shares[1] / shares[0]))


@pytest.mark.parametrize("weight", [None, "w"])
@pytest.mark.parametrize("decimals", [1, 12])
@pytest.mark.parametrize("entries", [1 << 18, 1500], ids=["blocks", "ranges"])
def test_figures_without_labels_agree_with_a_reference(
    saved, weight, decimals, entries, monkeypatch
):
    monkeypatch.setattr(TUNING, "range_entries", entries)
    before, later = (x.with_columns(pl.col("score").round(decimals)) for x in (BEFORE, LATER))
    state = saved(before, by="shop", weight=weight)
    options = {"by": "shop", "every": 2000, "threshold": 0.3, "weight": weight}
    result = evaluate(later.drop("y"), baseline=state, **options)
    chance = result.baseline.references([""])["score"].calibration
    for row in [*result.summary().to_dicts(), *result.timeline().to_dicts()]:
        old, new = before, later[row.get("start", 0) : row.get("end")]
        if row["segment"]:
            old, new = old.filter(shop=row["shop"]), new.filter(shop=row["shop"])
        (scores, w), (old_scores, old_w) = (
            x.select("score", w=weight or pl.lit(1.0)).to_numpy().T for x in (new, old)
        )
        assert (row["predictions"], row["rows"], row["labelled_share"]) == (len(new), 0, 0)
        assert row["mean_score"] == pytest.approx(np.average(scores, weights=w))
        assert row["flag_rate"] == pytest.approx(np.average(scores >= 0.3, weights=w))
        assert row["psi"] == pytest.approx(
            psi(old_scores, scores, (old_w, w) if weight else (None, None))
        )
        y, both = np.repeat([1, 0], len(new)), np.tile(scores, 2)
        split = {"sample_weight": np.append(w * chance(scores), w * (1 - chance(scores)))}
        assert row["expected_roc_auc"] == pytest.approx(roc_auc_score(y, both, **split), abs=1e-4)
        expected = average_precision_score(y, both, **split)
        assert row["expected_average_precision"] == pytest.approx(expected, abs=2e-3)
        assert row["expected_precision"] == pytest.approx(precision_score(y, both >= 0.3, **split))
        assert row["expected_recall"] == pytest.approx(recall_score(y, both >= 0.3, **split))


def test_figures_without_labels_do_not_depend_on_which_rows_have_one(saved, tmp_path):
    options = {"baseline": saved(by="shop"), "by": "shop", "threshold": 0.3}
    rows = LATER.with_row_index("id")
    every = evaluate(rows, **options).summary()
    some = evaluate(rows.drop("y"), labels=rows.select("id", "y").head(1000), id="id", **options)
    names = ["predictions", "mean_score", "flag_rate", "psi", "expected_roc_auc", "expected_recall"]
    assert some.summary()[names].to_numpy() == pytest.approx(every[names].to_numpy())
    assert first(some)["labelled_share"] == 0.25
    assert "can be biased" in some.to_text()
    assert first(some)["roc_auc"] == pytest.approx(evaluate(rows.head(1000)).snapshot().roc_auc())
    some.save(tmp_path / "some.state")
    assert first(evaluate(rows, baseline=tmp_path / "some.state"))["psi"] == pytest.approx(0)


def test_tied_scores_that_pass_through_float32_have_not_moved(saved):
    rounded = BEFORE.with_columns(pl.col("score").round(1).clip(0, 0.3))
    narrow = rounded.cast({"score": pl.Float32})
    assert first(evaluate(narrow, baseline=saved(rounded)))["psi"] == pytest.approx(0)
    assert first(evaluate(rounded, baseline=saved(narrow)))["psi"] == pytest.approx(0)


@pytest.mark.parametrize("floor", [0.0, 0.05, 1.0])
def test_the_index_sees_many_tied_scores_fall_as_it_sees_them_rise(saved, floor):
    before = BEFORE.with_columns(pl.col("score").clip(floor) * (pl.col("score") > 0.05 - floor))
    state, tie = saved(before), before["score"].min()
    for moved, least, most in ((tie, 0, 1e-12), (tie - 0.01, 1, 99), (tie + 0.1, 1, 99)):
        later = before.with_columns(pl.col("score").replace(tie, moved))
        assert least <= first(evaluate(later, baseline=state))["psi"] <= most


def test_segments_that_the_baseline_was_not_saved_by_are_explained_once(saved):
    assert evaluate(LATER, baseline=saved(), by="shop").to_text().count("not saved by shop") == 1
    assert "not saved by" not in evaluate(LATER, baseline=saved(by="shop"), by="shop").to_text()


def test_what_cannot_be_compared_is_undefined_and_fails_a_check(saved):
    later = LATER.with_columns(shop=np.repeat(["a", "b", "new"], [3000, 499, 501]))
    checks = ["psi<9", "auc_change>-1", "positives>baseline"]
    options = {"by": "shop", "check": checks, "check_segments": True}
    result = evaluate(later, baseline=saved(by="shop"), **options)
    assert [(x.condition, x.segment, x.reason) for x in result.checks() if not x.passed] == [
        ("psi<9", "shop=b", "under 500 rows"),
        ("psi<9", "shop=new", "too few in baseline"),
        ("roc_auc_change>-1", "shop=new", "not in baseline"),
        ("positives>baseline", "shop=b", ""),
        ("positives>baseline", "shop=new", "not in baseline"),
    ]


def test_any_figure_can_be_checked_against_the_baselines_own(saved, tmp_path):
    checks = ["auc>=baseline", "auc_high>=baseline", "brier>baseline", "recall<baseline"]
    options = {"baseline": saved(), "threshold": 0.3, "check": checks}
    same, worse = (evaluate(x, **options) for x in (BEFORE, traffic(skill=0.7)))
    assert [x.passed for x in same.checks()] == [True, True, False, False]
    assert [x.passed for x in worse.checks()] == [False, False, False, True]
    worse.write_report(tmp_path / "report.md")
    assert "FAILED" in worse.to_text()
    assert "baseline" in (tmp_path / "report.md").read_text("utf-8")
    rough = evaluate(BEFORE, baseline=saved(max_scores=16), check=["auc<baseline", "auc>=baseline"])
    assert sorted(x.reason for x in rough.checks() if not x.passed) == ["", "not certain"]


def test_a_change_is_the_difference_and_its_interval_joins_both_errors(saved):
    worse = traffic(seed=2, skill=0.7)
    result = evaluate(worse, baseline=saved(by="shop"), by="shop", check="roc_auc_change_high>=0")
    now, before = result.summary(), evaluate(BEFORE, by="shop").summary()
    for area in ("roc_auc", "average_precision"):
        assert now[f"{area}_change"].to_numpy() == pytest.approx(now[area] - before[area])
    margin = 1.96 * np.hypot(now["roc_auc_standard_error"], before["roc_auc_standard_error"])
    width = now["roc_auc_change_high"] - now["roc_auc_change_low"]
    assert width.to_numpy() == pytest.approx(2 * margin.to_numpy(), rel=0.05)
    assert not result.passed


def test_a_baseline_with_sampled_negatives_is_taken_at_its_saved_prevalence(saved):
    whole, later = traffic(60_000), traffic(20_000, seed=3)
    sampled = whole.filter(pl.col("y") | (pl.int_range(pl.len()) % 10 == 0))
    state = saved(sampled, prevalence=whole["y"].mean())
    row = first(evaluate(later, baseline=state, threshold=0.3))
    assert row["psi"] < 0.01
    assert row["expected_precision"] == pytest.approx(row["precision"], abs=0.03)
    assert row["average_precision_change_low"] < 0 < row["average_precision_change_high"]
    again = first(evaluate(sampled, baseline=state, prevalence=whole["y"].mean()))
    assert (again["psi"], again["average_precision_change"]) == pytest.approx((0, 0))
    assert first(evaluate(sampled, baseline=state))["average_precision_change"] == pytest.approx(0)


@pytest.mark.parametrize("model", expected_accuracy.MODELS)
def test_the_expected_auc_follows_a_shift_in_who_is_scored(model, tmp_path):
    labels, scores, later, chances = expected_accuracy.draw(np.random.default_rng(0), model, 40_000)
    truth = list(map(expected_accuracy.true_auc, later, chances))
    assert np.ptp(truth) > 0.08
    assert expected_accuracy.by_streampr(labels, scores, later, tmp_path) == pytest.approx(
        truth, abs=0.02
    )


@pytest.mark.parametrize("scale", [np.log, lambda x: np.where(x > 0.6, np.inf, 1e200 * x)])
def test_scores_need_not_be_probabilities(saved, scale):
    before, later = (x.with_columns(score=scale(x["score"].to_numpy())) for x in (BEFORE, LATER))
    truth = expected_accuracy.true_auc(later["score"].rank(), LATER["score"].to_numpy())
    found = first(evaluate(later.drop("y"), baseline=saved(before)))["expected_roc_auc"]
    assert found == pytest.approx(truth, abs=0.03)


def test_a_change_in_what_a_score_means_is_not_seen_and_every_output_says_so(saved):
    result = evaluate(traffic(skill=0), baseline=saved())
    assert first(result)["roc_auc"] < 0.6 < 0.8 < first(result)["expected_roc_auc"]
    for output in (result.to_text(), result._repr_html_(), *result.to_dict()["caveats"]):
        assert "never a change in what a score means" in output


def test_the_error_of_an_expected_figure_is_its_spread_between_samples(saved):
    request = Request(threshold=0.3, given=frozenset({"baseline"}), errors=True)
    result = evaluate(traffic(150_000).drop("y"), baseline=saved(), every=500, weight="w")
    timeline = type(result)(result.grouped, baseline=result.baseline, request=request).timeline()
    for name in (figure.name for figure in request.figures if figure.section == "expected"):
        error = math.sqrt((timeline[f"{name}_standard_error"] ** 2).mean())
        assert error == pytest.approx(timeline[name].std(), rel=0.15), name


def test_a_baseline_of_one_model_serves_every_model_under_their_names(saved):
    baseline = Baseline.load(saved(by="shop", every=2000), Plan(("new", "old"), ("shop",)))
    request = Request(given=frozenset({"baseline"}), errors=True)
    own = baseline.figures(request)
    assert sorted(own.select("model", "segment").rows()) == [
        (model, segment) for model in ("new", "old") for segment in ("", "shop=a", "shop=b")
    ]
    assert own["psi"].to_numpy() == pytest.approx(0)
    assert (own["expected_roc_auc_standard_error"] > own["roc_auc_standard_error"]).all()
    assert len(baseline.timeline(request)) == 2 * len(own)


def test_an_accumulators_state_is_a_baseline_for_merge_too(saved, tmp_path):
    accumulator = Accumulator()
    accumulator.update_many(LATER["y"], LATER["score"])
    accumulator.save(tmp_path / "later.state")
    row = first(merge_states(saved(), baseline=tmp_path / "later.state"))
    assert row["roc_auc_change"] == pytest.approx(row["roc_auc"] - accumulator.roc_auc())


def test_a_baseline_of_one_class_gives_the_index_and_no_expected_figures(saved):
    result = evaluate(LATER, baseline=saved(BEFORE.filter(~pl.col("y"))), every=2000)
    assert first(result)["psi"] > 0.1
    assert "no calibration" in result.to_text()


@pytest.mark.parametrize("rough", ["later", "baseline"])
def test_pooled_scores_on_either_side_make_a_close_check_uncertain(saved, rough):
    exact = first(evaluate(LATER, baseline=saved()))
    state = saved(max_scores=256 if rough == "baseline" else None)
    checks = [f"{x}{side}{exact[x]}" for x in ("psi", "roc_auc_change") for side in "<>"]
    checks += ["roc_auc_change>-0.1", "auc>0.7", "psi>0.1"]
    result = evaluate(
        LATER, baseline=state, check=checks, max_scores=256 if rough == "later" else None
    )
    assert result.approximate
    assert [x.passed for x in result.checks()] == [False] * 4 + [True, True, rough == "later"]


def test_an_approximate_baseline_is_bounded_at_a_later_prevalence(saved):
    names = ["average_precision", "calibration_error"]
    options = {"prevalence": 0.5, "check": [f"{name}>baseline" for name in names]}
    result = evaluate(BEFORE, baseline=saved(max_scores=256), **options)
    exact, rough = first(result), result.baseline.figures(result.request).row(0, named=True)
    for name in names:
        assert exact[name] - 0.1 < rough[f"{name}_at_least"] < exact[name]
        assert exact[name] < rough[f"{name}_at_most"] < exact[name] + 0.1
    assert not any(check.passed for check in result.checks())


@pytest.mark.parametrize(
    ("before", "later", "message"),
    [
        ({"score": ["score", "w"]}, {"score": "shop"}, "name the same score columns"),
        ({"by": "shop"}, {"by": "w"}, r"is by \['shop'\], not by \['w'\]"),
        ({}, {"group": "shop"}, "saved without group"),
        ({"group": "shop"}, {"prevalence": 0.1}, "only at its own prevalence"),
    ],
)
def test_a_baseline_that_does_not_fit_is_refused(saved, before, later, message):
    with pytest.raises(InputError, match=message):
        evaluate(LATER, baseline=saved(**before), **later)


@settings(max_examples=15, suppress_health_check=HealthCheck)
@given(reference.tables.filter(len), reference.tables.filter(len), st.sampled_from([None, 3]))
def test_awkward_rows_give_figures_within_their_limits_or_none(saved, before, later, max_scores):
    def frame(rows):
        counted = pl.DataFrame(rows, ["y", "score", "w"], orient="row").with_columns(n=300)
        return counted.with_columns(g=pl.int_range(pl.len()) % 2)

    options = {"weight": "w", "count": "n", "by": "g", "max_scores": max_scores}
    state = saved(frame(before), **options)
    result = evaluate(frame(later), baseline=state, threshold=0.5, check="psi<1", **options)
    for figure in figures_in(result.summary().columns):
        values = result.summary()[figure.name].cast(float).drop_nans().drop_nulls()
        assert values.is_between(figure.limits[0] - 1e-9, figure.limits[1] + 1e-9).all(), (
            figure.name
        )
    assert "nan" not in result.to_text()


def test_a_baseline_whose_positive_class_is_the_other_one_is_refused(saved, tmp_path):
    with pytest.raises(InputError, match="'0' is negative in the baseline"):
        evaluate(LATER, pos_label=False, baseline=saved())
    flipped = saved(pos_label=False)
    with pytest.raises(InputError, match="'0' is positive in the baseline"):
        evaluate(LATER, baseline=flipped)
    evaluate(LATER, save=tmp_path / "later")
    with pytest.raises(InputError, match="same pos_label"):
        merge_states(tmp_path / "later", baseline=flipped)


def test_a_baseline_may_spell_its_labels_otherwise(saved):
    words = BEFORE.with_columns(y=pl.when("y").then(pl.lit("fraud")).otherwise(pl.lit("fine")))
    assert first(evaluate(BEFORE, baseline=saved(words, pos_label="fraud")))["roc_auc_change"] == 0


@pytest.mark.parametrize("before", [True, False])
def test_classes_are_not_compared_with_models_of_the_same_names(saved, before):
    frame = BEFORE.with_columns(a="score", b="w")
    kinds = {True: {"label": "shop", "classes": True}, False: {}}
    path = saved(frame, score=["a", "b"], **kinds[before])
    with pytest.raises(InputError, match="--classes"):
        evaluate(frame, score=["a", "b"], baseline=path, **kinds[not before])


def test_merged_states_serve_as_a_baseline_at_the_prevalence_that_they_share(saved, tmp_path):
    halves = [tmp_path / "first", tmp_path / "second"]
    for half, path in zip(BEFORE.iter_slices(2000), halves, strict=True):
        evaluate(half, prevalence=0.01, save=path)
    merge_states(halves, save=tmp_path / "both")
    whole = first(evaluate(LATER, baseline=saved(prevalence=0.01)))
    assert first(evaluate(LATER, baseline=tmp_path / "both")) == pytest.approx(whole)


def test_a_label_column_that_was_not_found_is_mentioned(saved):
    assert "--label" in evaluate(LATER.rename({"y": "charged_back"}), baseline=saved()).to_text()
    assert "--label" not in evaluate(LATER, baseline=saved()).to_text()


def test_an_evaluation_in_place_of_a_path_is_told_to_be_saved():
    result = evaluate(BEFORE)
    for call in (lambda: evaluate(LATER, baseline=result), lambda: merge_states(result)):
        with pytest.raises(InputError, match="not Evaluation: write it with save"):
            call()


def test_rows_that_all_weigh_nothing_are_the_reason_why_figures_are_undefined(saved):
    checks = ["roc_auc>0", "brier_score<1", "psi<1", "expected_roc_auc>0"]
    result = evaluate(LATER.with_columns(w=0), weight="w", baseline=saved(), check=checks)
    assert {check.reason for check in result.checks()} == {"no weight"}
