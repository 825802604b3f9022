"""Cross-validation, ties, the kernel estimate and stacking."""

import numpy as np
import pytest
from scipy import optimize, stats

import mixfit
from mixfit.analysis.compare_candidates import (
    SchemeTrainingSets,
    build_training_set,
    fit_candidates,
)
from mixfit.distributions.compared import MixtureDensity, StackedDensity
from mixfit.distributions.parametric import LaplaceFamily, ParametricDensity
from mixfit.fitting.kernel import fit_kernel_density
from mixfit.fitting.stacking import StackingPrior, fit_stacking_weights
from mixfit.fitting.stacking_reduction import reduce_stack
from mixfit.fitting.standardization import standardize_sample
from mixfit.fitting.validation import assign_blocks, detect_serial_dependence
from mixfit.progress import ignore_progress


def simulate_volatility_clusters(size, rng):
    return rng.normal(size=size) * np.exp(np.sin(np.arange(size) / 40))


@pytest.mark.parametrize("validation", ["blocked", "random"])
def test_log_score_and_standard_error_equal_a_direct_computation(validation):
    values = np.random.default_rng(0).normal(5, 2, 400)
    blocks = assign_blocks(values, 4, validation == "blocked")
    scores = np.empty(400)
    for fold in range(4):
        is_held_out = blocks % 4 == fold
        training = values[~is_held_out]
        scores[is_held_out] = stats.norm.logpdf(
            values[is_held_out], training.mean(), training.std()
        )
    units = scores.reshape(20, 20).mean(axis=1) if validation == "blocked" else scores

    result = mixfit.compare(values, candidates="normal", folds=4, validation=validation)
    actual = result.candidates.loc["normal"]
    assert actual["cv_log_score"] == pytest.approx(scores.mean())
    assert actual["cv_standard_error"] == pytest.approx(stats.sem(units))
    assert (result.k, result.sds[0]) == (1, pytest.approx(values.std()))


def test_fold_fits_do_not_depend_on_their_held_out_values():
    rng = np.random.default_rng(1)
    values = rng.standard_t(4, 300).round(2) + 30
    blocks = assign_blocks(values, 2, is_blocked=True)
    changed = np.where(blocks % 2 == 0, rng.lognormal(3, 2, 300), values)
    names = ["skew-t", "ged", "gamma", "kde", "gmm-4", "t-mixture-2", "lognormal-mixture-2"]

    def compute_fold_log_densities(series):
        order = series.argsort(kind="stable")
        selections = [order, *(order[blocks[order] % 2 != fold] for fold in range(2))]
        whole, *folds = (build_training_set(series[rows], blocks[rows]) for rows in selections)
        schemes = {"blocked": SchemeTrainingSets(whole=whole, folds=folds)}
        fits = fit_candidates(names, schemes, None, is_detailed=False, progress=ignore_progress)
        return np.array(
            [[density.log_pdf(values) for density in fit.fold_densities] for fit in fits["blocked"]]
        )

    actual = compute_fold_log_densities(changed)
    expected = compute_fold_log_densities(values)
    np.testing.assert_allclose(actual[:, 0], expected[:, 0], rtol=1e-5)
    assert (np.abs(actual[:, 1] - expected[:, 1]).max(axis=1) > 0.1).all()


def test_dependence_test_separates_noise_volatility_clusters_and_prices():
    rng = np.random.default_rng(2)
    rejections = [detect_serial_dependence(rng.standard_t(2, 500)).is_dependent for _ in range(200)]
    assert sum(rejections) <= 4
    assert detect_serial_dependence(simulate_volatility_clusters(1000, rng)) == (True, False)
    assert detect_serial_dependence(rng.normal(size=1000).cumsum()) == (True, True)


def test_sorted_list_without_dates_is_held_out_at_random():
    values = np.sort(np.random.default_rng(3).normal(size=100))
    assert mixfit.compare(values, candidates="normal").validation == "random"


def test_random_blocks_keep_a_stale_price_together():
    values = np.random.default_rng(4).normal(size=200).repeat(3)
    blocks = assign_blocks(values, 5, is_blocked=False).reshape(-1, 3)
    assert (blocks == blocks[:, :1]).all()
    assert np.unique(blocks).size == 20


@pytest.mark.parametrize("tick_size", [0.1, 1.0])
def test_tick_grid_does_not_reward_spikes(tick_size):
    values = tick_size * np.rint(np.random.default_rng(5).normal(size=2000) / tick_size)
    result = mixfit.compare(values, candidates="normal,ged,kde,gmm-6")
    assert "normal" in [result.winner, *result.tied] or tick_size == 1
    assert result.candidates["cv_log_score"].max() < -stats.norm.entropy() + 0.04
    ticks = tick_size * np.arange(-1, 2)
    between = (
        result.mixture.pdf(ticks - tick_size / 2) + result.mixture.pdf(ticks + tick_size / 2)
    ) / 2
    assert (result.mixture.pdf(ticks) < 1.3 * between).all()


def test_point_mass_does_not_reward_spikes():
    rng = np.random.default_rng(6)
    values = rng.normal(size=1500) * (rng.random(1500) > 0.1)
    result = mixfit.compare(values, candidates="ged,student-t,kde,gmm")
    assert result.mixture.pdf(0) < 2 * stats.norm.pdf(0)
    assert result.to_dict()["comparison"]["tied_values"] == np.sum(values == 0)


def test_kernel_estimate_adapts_to_clusters_of_different_widths():
    truth = mixfit.Mixture([0.5, 0.5], [0, 5], [0.05, 2])
    values = truth.sample(1500, seed=7)
    blocks = assign_blocks(values, 5, is_blocked=False)[values.argsort()]
    density = fit_kernel_density(standardize_sample(values, 1), blocks).density
    held_out = truth.sample(5000, seed=8)
    assert truth.log_pdf(held_out).mean() - density.log_pdf(held_out).mean() < 0.03
    assert density.mixture.weights.sum() == pytest.approx(1)


def test_stacking_weights_without_a_prior_maximize_the_log_score():
    values = mixfit.Mixture([0.3, 0.7], [0, 3], [1, 1]).sample(500, seed=9)
    densities = stats.norm.pdf(values, [[0], [3]])
    expected = optimize.minimize_scalar(
        lambda weight: -np.log([weight, 1 - weight] @ densities).sum(), bounds=(0, 1)
    ).x
    prior = StackingPrior(observation_count=0, temperature=1)
    actual = fit_stacking_weights(np.log(densities), np.ones(500), prior)
    assert actual == pytest.approx([expected, 1 - expected], abs=1e-4)


def test_reduced_stack_matches_the_exact_density():
    members = [
        ParametricDensity(family=LaplaceFamily(), location=10.0, scale=1.0),
        MixtureDensity(mixfit.Mixture([1], [3], [0.3]), is_log=True),
    ]
    stack = StackedDensity(members=members, weights=np.array([0.6, 0.4]))
    sample = standardize_sample(np.random.default_rng(10).normal(15, 5, 500), 1)
    mixture, divergence = reduce_stack(stack, sample)
    x = np.linspace(0, 60, 6001)
    parts = [(0.6, stats.laplace(10)), (0.4, stats.lognorm(0.3, scale=np.exp(3)))]
    expected = sum(weight * part.pdf(x) for weight, part in parts)
    assert max(divergence, stats.entropy(expected, mixture.pdf(x))) < 3e-4
    assert np.abs(mixture.cdf(x) - sum(weight * part.cdf(x) for weight, part in parts)).max() < 3e-3
    assert mixture.k <= 100


def test_ranking_is_independent_of_units():
    values = np.random.default_rng(11).gamma(3, size=300)
    names = "normal,nig,gamma,kde,gmm-2"
    expected = mixfit.compare(values, candidates=names).candidates["cv_log_score"]
    actual = mixfit.compare(values * 1e-9, candidates=names).candidates["cv_log_score"]
    assert (actual + np.log(1e-9)).to_dict() == pytest.approx(expected.to_dict(), abs=1e-3)


def test_compressed_blocks_give_the_exact_log_score():
    values = np.random.default_rng(12).standard_t(5, 60_000)
    folds = np.arange(60_000) // 3_000 % 2
    expected = np.mean(
        [
            stats.norm.logpdf(values[folds == fold], *stats.norm.fit(values[folds != fold]))
            for fold in range(2)
        ]
    )
    result = mixfit.compare(values, candidates="normal,student-t", folds=2, validation="blocked")
    assert result.candidates.loc["normal", "cv_log_score"] == pytest.approx(expected)
    assert (result.winner, result.tied) == ("student-t", [])
