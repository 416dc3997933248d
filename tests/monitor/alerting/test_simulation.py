"""Small seeded runs of the simulation whose full results are in docs/alerts.md."""

from dataclasses import replace

import numpy as np
import pytest

from scripts.alert_simulation import complete, late

BIG_NIGHTS = replace(complete.NIGHTS, period=1000, baseline=10_000, rate=0.3, baseline_auc=0.9)


def test_stable_periods_rarely_fire_and_a_fall_of_five_points_is_caught_in_three():
    assert complete.firing(replace(complete.INDEPENDENT[0], rate=0.3), runs=50).mean() < 0.001
    assert np.mean(complete.delays(complete.FALLS[0], runs=30) <= 3) >= 0.9


def test_a_limit_that_equals_the_true_value_keeps_to_the_budget():
    assert 0 < complete.firing_at_the_limit(runs=200).mean() < 0.001


@pytest.mark.parametrize(
    "scenario", [BIG_NIGHTS, replace(complete.CUSTOMERS, rate=0.3)], ids=["nights", "customers"]
)
def test_healthy_variation_fires_only_until_it_is_learned(scenario):
    firing = complete.firing(replace(scenario, unseen=0, counted=96), runs=4)
    assert firing[:, :48].any()
    assert firing[:, 48:].mean() <= 0.005


def test_a_slow_decay_is_not_learned_even_under_a_daily_cycle():
    firing = complete.firing(complete.DECAYS[-1], runs=3)
    assert firing[:, -10:].all()


def test_a_slight_lasting_fall_is_not_learned():
    scenario = complete.Scenario("", change=-0.03, unseen=40, counted=150, rate=0.3)
    assert complete.firing(scenario, runs=4)[:, 30:].mean() > 0.9


def test_past_incidents_are_not_learned():
    def healthy(hours):
        broken = np.isin(hours, [*range(50, 56), *range(74, 80), *range(110, 135)])
        return np.where(broken, 0.6, 0.9)

    scenario = complete.Scenario("", healthy, change=-0.05, unseen=170, counted=9, rate=0.3)
    firing = complete.firing(replace(scenario, unseen=0, counted=170, change=0), runs=3)
    assert firing[:, [50, 74, 110, 134]].all()
    assert not firing[:, 150:].any()
    assert (complete.delays(scenario, runs=3) <= 5).all()


def test_a_fall_in_fraud_fires_long_before_its_labels_are_in():
    days, estimates = late.fraud_results(replace(late.FRAUD[0], per_day=2500), runs=1)
    assert days <= 12
    assert min(late.coverage(estimates, "final").values()) >= 0.9


def test_constant_scores_fire_within_a_period():
    assert late.constant_score_delays(runs=2).max() <= 1
