import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats

from mixfit.forecasting.backtest import compute_horizon_totals
from mixfit.risk.coverage import (
    classify_basel_zone,
    compute_independence_statistic,
    compute_kupiec_statistic,
    compute_pit_p_value,
    count_transitions,
    evaluate_coverage,
)


def compute_rejection_rates(horizon, true_sd, run_count=1000):
    """Return each test's rejection rate at 5%, for forecasts that assume a step sd of 1."""
    steps = np.random.default_rng(horizon).normal(0, true_sd, (run_count, 2500))
    p_values = []
    for totals in compute_horizon_totals(steps.T, horizon).T / horizon**0.5:
        percentiles = special.ndtr(totals)
        coverage = evaluate_coverage(percentiles - 0.025, percentiles, 0.975, horizon)
        pit_p = compute_pit_p_value(percentiles, horizon)
        p_values.append((coverage.kupiec_p, coverage.es_p, pit_p, coverage.christoffersen_p))
    rates = np.mean(np.array(p_values) < 0.05, axis=0)
    return dict(zip(("kupiec", "es", "pit", "independence"), rates, strict=True))


@pytest.mark.parametrize("horizon", [1, 10])
def test_coverage_tests_have_nominal_size_for_correct_forecasts(horizon):
    rates = compute_rejection_rates(horizon, true_sd=1)
    assert rates.pop("independence") < 0.07  # conservative, as consecutive breaches are rare
    assert_allclose(list(rates.values()), 0.05, atol=0.022)


def test_coverage_tests_reject_narrow_forecasts():
    rates = compute_rejection_rates(1, true_sd=1.2, run_count=50)
    assert np.mean([rates["kupiec"], rates["es"], rates["pit"]]) > 0.95


def test_es_test_rejects_too_many_breaches_of_correct_depth():
    tail_probabilities = np.append(np.linspace(0, 0.01, 30), np.full(970, 0.5))
    assert evaluate_coverage(tail_probabilities - 0.01, tail_probabilities, 0.99).es_p < 0.001


def test_evaluate_coverage_matches_matlab_example():
    is_breach = np.zeros(1043, dtype=bool)
    is_breach[10:540:10] = True
    is_breach[11:51:10] = True
    actual = evaluate_coverage(np.where(is_breach, -1.0, 1.0), np.full(1043, 0.5), 0.95)
    transition_counts = count_transitions(is_breach)
    assert_array_equal(transition_counts, [[932, 53], [53, 4]])
    assert_allclose(compute_kupiec_statistic(57, 1043, 0.05), 0.46147, atol=5e-6)
    assert_allclose(compute_independence_statistic(transition_counts), 0.25866, atol=5e-6)
    assert_allclose([actual.kupiec_p, actual.christoffersen_p], [0.49694, 0.61104], atol=5e-6)
    assert_allclose([actual.breaches, actual.expected], [57, 52.15])
    assert_allclose(actual.pinball, (57 * 0.95 + 986 * 0.05) / 1043)


@pytest.mark.parametrize("sample_size", [1, 100])
def test_evaluate_coverage_handles_zero_breaches(sample_size):
    actual = evaluate_coverage(np.ones(sample_size), np.full(sample_size, 0.5), 0.99)
    assert_allclose(actual.kupiec_p, stats.chi2.sf(-2 * sample_size * np.log(0.99), 1))
    assert (actual.christoffersen_p, actual.zone) == (1, "green")


def test_classify_basel_zone_matches_basel_table():
    zones = [classify_basel_zone(breach_count, 250, 0.01) for breach_count in range(12)]
    assert zones == ["green"] * 5 + ["yellow"] * 5 + ["red"] * 2
