"""Re-estimate `mixfit/forecasting/priors.py` from the tuning series of the markets.

Each series is walked forward, and only the rows after each window are fitted, so the priors are
out-of-sample. To use other tables: python -m benchmarks.priors FILE...
"""

import sys
from dataclasses import replace
from pathlib import Path

import numpy as np

from benchmarks.exogenous import load_vix
from benchmarks.real_data import ReferenceSeries, iter_reference_series
from mixfit.analysis.forecast_history import build_history
from mixfit.data.exogenous import ExogenousSeries
from mixfit.data.series import Predictors
from mixfit.distributions.batch import FitConstraints, MixtureBatch, concatenate_batches
from mixfit.fitting.univariate.steps import run_e_step, run_m_step
from mixfit.forecasting import priors, volatility
from mixfit.forecasting.exogenous import build_index_design, center_level, estimate_index_weight
from mixfit.forecasting.features import build_volatility_features
from mixfit.forecasting.forecaster import fit_volatility_models
from mixfit.forecasting.innovations import (
    GRID,
    MIN_COMPONENT_SD,
    add_prior_statistics,
    bin_innovations,
)
from mixfit.forecasting.volatility import COEFFICIENT_NAMES
from mixfit.forecasting.windows import StandardizedWindows, standardize_windows

WINDOW_SIZE = 1000
REFIT_INTERVAL = 120
OUT_OF_SAMPLE_ROWS = slice(WINDOW_SIZE, WINDOW_SIZE + REFIT_INTERVAL)
ASSET_CLASSES = (("Stocks", ""), ("Funds",), ("FX",), ("Coins", "Hourly bars"))
PEGGED_SERIES = {"fx/EURCHF"}  # the break component covers its one extreme move
FEATURE_COUNT = len(COEFFICIENT_NAMES)
# Fitting the other coefficients to each window costs more in variance than it saves in bias.
FITTED_NAMES = (
    *("intercept", "activity", "losses_fast", "losses_medium", "losses_slow", "range_medium"),
    *("volume", "report_due_squared"),
)
IS_FITTED = np.isin(COEFFICIENT_NAMES, FITTED_NAMES)
IS_LOSS_SLOPE = [name.startswith("losses") and name != "losses_last" for name in COEFFICIENT_NAMES]
# Ordinary rows barely identify this slope, and it sets the volatility after a structural break.
SLOW_RANGE_INDEX = COEFFICIENT_NAMES.index("range_slow")
SLOW_RANGE_SLOPE = -0.25
WEAK_PRIOR_COUNT = 300


def build_windows(
    market: ReferenceSeries, close_only: bool, exogenous: Predictors = ()
) -> StandardizedWindows:
    history = build_history(replace(market.series, exogenous=exogenous), 1, close_only)
    segment_size = WINDOW_SIZE + REFIT_INTERVAL
    starts = np.arange(0, history.values.size - segment_size, REFIT_INTERVAL)
    return standardize_windows(history.extract_segments(starts, segment_size, 1), WINDOW_SIZE)


def stack_regression_rows(
    batches: list[StandardizedWindows], rows: slice
) -> tuple[np.ndarray, np.ndarray]:
    """Return the moves (windows, rows) and the design (windows, p, rows) of `batches`."""
    moves = []
    designs = []
    for windows in batches:
        features = build_volatility_features(windows, 1)
        padding = ((0, 0), (0, FEATURE_COUNT - features.design.shape[1]), (0, 0))
        moves.append(features.moves[:, rows])
        designs.append(np.pad(features.design[..., rows], padding))
    return np.concatenate(moves), np.concatenate(designs)


def estimate_prior_means(batches: list[StandardizedWindows]) -> np.ndarray:
    """Fit one pooled regression to the out-of-sample rows of `batches`."""
    moves, design = stack_regression_rows(batches, OUT_OF_SAMPLE_ROWS)
    center = np.eye(FEATURE_COUNT)[[volatility.ACTIVITY_INDEX]]
    sds = np.ones(FEATURE_COUNT)
    center[:, SLOW_RANGE_INDEX] = SLOW_RANGE_SLOPE
    sds[SLOW_RANGE_INDEX] = 0
    (coefficients,), _ = volatility.fit_coefficients(
        moves.reshape(1, -1), np.hstack(design)[None], center, sds
    )
    return coefficients


def estimate_prior_sds(batches: list[StandardizedWindows], prior_means: np.ndarray) -> np.ndarray:
    """Estimate the sd of each coefficient across windows, by empirical Bayes EM."""
    moves, design = (array[::8] for array in stack_regression_rows(batches, slice(WINDOW_SIZE)))
    df = volatility.DEGREES_OF_FREEDOM
    information = 2 * df / (df + 3) * design[:, IS_FITTED] @ design[:, IS_FITTED].mT
    sds = 0.1 * IS_FITTED
    for _ in range(40):
        window_means = np.tile(prior_means, (len(design), 1))
        coefficients, _ = volatility.fit_coefficients(moves, design, window_means, sds)
        covariances = np.linalg.inv(information + np.diag(sds[IS_FITTED] ** -2))
        variances = np.diagonal(covariances, axis1=1, axis2=2)
        deviations = (coefficients - prior_means)[:, IS_FITTED]
        sds[IS_FITTED] = np.sqrt((deviations**2 + variances).mean(axis=0))
    # Most of the series are stocks, and other markets respond differently to losses.
    sds[IS_LOSS_SLOPE] *= 2
    # The activity's slope must also adapt to series whose volatility does not cluster.
    sds[volatility.ACTIVITY_INDEX] *= 2
    return np.append(1.0, 0.55 * sds[1:])


def estimate_index_slopes(markets: list[ReferenceSeries], index: ExogenousSeries) -> np.ndarray:
    """Fit one pooled regression on `index` to the out-of-sample innovations of `markets`."""
    innovations = []
    designs = []
    for market in markets:
        windows = build_windows(market, close_only=False, exogenous=(index,))
        features = build_volatility_features(windows, 1)
        filters = fit_volatility_models(windows._replace(levels=None), 1)
        scales = filters.scales / features.seasonal_factors
        residuals = features.moves / scales[:, :-1]
        level = center_level(windows.levels[:, 0], WINDOW_SIZE)
        weights = estimate_index_weight(level, residuals[:, :WINDOW_SIZE])
        design = weights[..., None] * build_index_design(level, windows, features, scales)
        innovations.append(residuals[:, OUT_OF_SAMPLE_ROWS].ravel())
        designs.append(np.hstack(design[..., OUT_OF_SAMPLE_ROWS]))
    design = np.hstack(designs)
    center = np.zeros((1, len(design)))
    (slopes,), _ = volatility.maximize_posterior(
        np.concatenate(innovations)[None], design[None], center, center, np.ones(len(design))
    )
    return slopes


def estimate_innovation_prior(batches: list[StandardizedWindows]) -> MixtureBatch:
    """Fit four normals to the out-of-sample innovations of `batches`."""
    innovations = np.concatenate(
        [
            windows.moves[:, OUT_OF_SAMPLE_ROWS]
            / fit_volatility_models(windows, 1).scales[:, OUT_OF_SAMPLE_ROWS]
            for windows in batches
        ]
    )
    grid_weights = bin_innovations(innovations, (innovations != 0).astype(float)).sum(axis=0)
    start = MixtureBatch.from_normal_parameters(
        np.array([0.4, 0.5, 0.09, 0.01]), np.zeros(4), np.array([0.7, 1.2, 2.0, 5.0])
    )
    # The weak prior keeps the components ordered, and the widest one wide without a crash.
    mixture = start
    for _ in range(100):
        statistics = run_e_step(GRID, grid_weights, mixture)
        statistics = add_prior_statistics(statistics, mixture, start, WEAK_PRIOR_COUNT)
        mixture = run_m_step(
            mixture, statistics, FitConstraints(grid_weights.sum(), MIN_COMPONENT_SD)
        )
    return mixture


def main(paths: list[str] | None = None) -> None:
    tuning_markets = [ReferenceSeries(path, "", Path(path), False) for path in paths or ()]
    tuning_markets = tuning_markets or [
        market for market in iter_reference_series() if not market.is_held_out
    ]
    if not tuning_markets:
        raise SystemExit("Name some tables, or set MIXFIT_REFERENCE_DATA.")
    with_range = [build_windows(market, close_only=False) for market in tuning_markets]
    close_only = [build_windows(market, close_only=True) for market in tuning_markets]
    priors.WITH_RANGE_MEANS = estimate_prior_means(with_range)
    priors.CLOSE_ONLY_MEANS = estimate_prior_means(close_only)
    priors.COEFFICIENT_SDS = estimate_prior_sds(with_range, priors.WITH_RANGE_MEANS)
    for name in ("WITH_RANGE_MEANS", "CLOSE_ONLY_MEANS", "COEFFICIENT_SDS"):
        print(f"{name} = np.array({getattr(priors, name).round(3).tolist()})")

    stocks = [market for market in tuning_markets if market.group == "Stocks"]
    if stocks:
        slopes = estimate_index_slopes(stocks, load_vix())
        print(f"INDEX_SLOPES = np.array({slopes.round(3).tolist()})")

    class_mixtures = []
    for groups in ASSET_CLASSES:
        batches = [
            windows
            for windows, market in zip(with_range, tuning_markets, strict=True)
            if market.group in groups and market.name not in PEGGED_SERIES
        ]
        if batches:
            class_mixtures.append(estimate_innovation_prior(batches).select_mixtures(None))
    mixtures = concatenate_batches(class_mixtures)
    print("INNOVATION_MIXTURES, as weights, means and sds:")
    for field in (mixtures.weights, mixtures.means, mixtures.scales):
        print(f"np.array({field.round(4).tolist()}),")


if __name__ == "__main__":
    main(sys.argv[1:])
