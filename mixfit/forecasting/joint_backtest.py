"""One refit of a walk-forward backtest of several series, or of a book of them."""

import numpy as np

from mixfit.arrays import FloatArray
from mixfit.distributions.factor_mixture import FactorComponents, FactorMixture
from mixfit.forecasting.backtest import OriginForecasts
from mixfit.forecasting.baselines import (
    BacktestQuery,
    ForecastArrays,
    compute_log_density_and_cdf,
    forecast_with_filters,
)
from mixfit.forecasting.book import (
    NormalizedBook,
    adapt_volatility_models,
    build_book_history,
    estimate_compounding_factors,
)
from mixfit.forecasting.forecaster import fit_volatility_models
from mixfit.forecasting.joint import JointForecaster, fit_joint_forecaster
from mixfit.forecasting.joint_collinearity import detect_constant_series
from mixfit.forecasting.trend import detect_persistent_drift
from mixfit.forecasting.walk_forward import WalkForwardTask
from mixfit.forecasting.windows import has_spread, standardize_windows
from mixfit.risk.measures import Position, compute_batch_quantiles

JOINT_MODEL_NAMES = ("mixfit", "normal")
MIN_BASELINE_SHRINKAGE = 0.001
STANDARD_NORMAL = FactorComponents(
    weights=np.ones(1),
    factor_means=np.zeros(1),
    factor_variances=np.ones(1),
    residual_variances=np.ones(1),
)


def evaluate_joint_task(
    amounts: FloatArray | None,
    query: BacktestQuery,
    periods_per_year: float | None,
    task: WalkForwardTask,
) -> OriginForecasts:
    """Forecast the origins of `task` with each of JOINT_MODEL_NAMES.

    Log densities are those of all series jointly. Quantiles, ES and percentiles are those of the
    P&L of `amounts` (d,), or of the series' average if that is None. `query.position` says whether
    the outcomes are log returns.
    """
    no_forecasts: OriginForecasts = (np.zeros(0, np.int64), [])
    forecaster = _fit_task(task, query.is_relative, periods_per_year)
    if forecaster is None:
        return no_forecasts
    if amounts is None:
        amounts = np.full(forecaster.drift.size, 1 / forecaster.drift.size)
        pnl = task.outcomes @ amounts
        default_forecasts = _evaluate_average(forecaster, task.outcomes, amounts, query)
    else:
        pnl = -query.position.compute_loss(task.outcomes) @ amounts
        book_forecasts = evaluate_book(amounts, query, periods_per_year, task)
        if book_forecasts is None:
            return no_forecasts
        log_densities = [
            _compute_log_densities(forecaster, mixture, task.outcomes[origins])
            for origins, mixture in forecaster.iterate_forecasts()
        ]
        default_forecasts = book_forecasts._replace(log_densities=np.concatenate(log_densities))
    baseline = _fit_normal_baseline(
        task.history.values[:, : task.schedule.window], forecaster, query
    )
    baseline_log_densities = _compute_log_densities(forecaster, baseline, task.outcomes)
    baseline_forecasts = _evaluate_linear_pnl(baseline, amounts, pnl, baseline_log_densities, query)
    return task.origins, [default_forecasts, baseline_forecasts._replace(shortfalls=None)]


def evaluate_book(
    amounts: FloatArray, query: BacktestQuery, periods_per_year: float | None, task: WalkForwardTask
) -> ForecastArrays | None:
    """Forecast the P&L of `amounts` from each origin of `task`; None if it is flat in the window.

    The log densities are those of the portfolio's change.
    """
    window_size = task.schedule.window
    history = task.history
    totals = task.outcomes
    if query.is_relative and not query.position.is_log:
        history = history._replace(values=np.log1p(history.values))
        totals = np.log1p(totals)
    book = NormalizedBook.from_amounts(amounts, history.values, is_relative=query.is_relative)
    portfolio = build_book_history(book, history, window_size)
    window_values = portfolio.values[:, :window_size]
    if not has_spread(window_values).all():
        return None
    windows = standardize_windows(portfolio, window_size)
    filters = adapt_volatility_models(
        book, history.values, fit_volatility_models(windows, query.horizon), windows
    )
    factors = estimate_compounding_factors(book, history.values, filters, windows, query.horizon)
    drift = _extrapolate_drift(
        windows.drift, window_values, query.horizon, query.is_relative, periods_per_year
    )
    forecasts = forecast_with_filters(
        filters,
        windows,
        drift + (book.combine_changes(totals.T)[None] - drift) / factors,
        drift,
        query._replace(position=book.position, seeds=[task.first_origin]),
    ).map_arrays(lambda array: array[0])
    assert forecasts.shortfalls is not None
    factors = factors[:, None]
    var = book.position.compute_loss(drift + factors * (forecasts.quantiles - drift))
    es = var + factors * (forecasts.shortfalls - book.position.compute_loss(forecasts.quantiles))
    return ForecastArrays(
        quantiles=-abs(book.notional) * var,
        shortfalls=abs(book.notional) * es,
        log_densities=forecasts.log_densities - np.log(factors[:, 0]),
        percentiles=forecasts.percentiles if book.notional > 0 else 1 - forecasts.percentiles,
    )


def _fit_task(
    task: WalkForwardTask, is_relative: bool, periods_per_year: float | None
) -> JointForecaster | None:
    """Fit the joint forecaster to the window of `task`, with the drift of the whole horizon.

    Returns None if all series are constant, or if one varies too seldom to be fitted.
    """
    window_size = task.schedule.window
    horizon = task.schedule.horizon
    window_values = task.history.values[:, :window_size]
    is_constant = detect_constant_series(window_values)
    if is_constant.all() or not (is_constant | has_spread(window_values)).all():
        return None
    forecaster = fit_joint_forecaster(task.history, window_size, horizon)
    drift = _extrapolate_drift(
        forecaster.drift, window_values, horizon, is_relative, periods_per_year
    )
    return forecaster._replace(drift=drift)


def _extrapolate_drift(
    row_drift: FloatArray,
    window_values: FloatArray,
    horizon: int,
    is_relative: bool,
    periods_per_year: float | None,
) -> FloatArray:
    """Return the mean total over `horizon`. Beyond one row, only a persistent drift counts."""
    if horizon == 1:
        return row_drift
    is_persistent = detect_persistent_drift(
        window_values.mean(axis=1),
        window_values.std(axis=1),
        window_values.shape[1],
        is_relative,
        periods_per_year,
    )
    return np.where(is_persistent, horizon * row_drift, 0.0)


def _fit_normal_baseline(
    window_values: FloatArray, forecaster: JointForecaster, query: BacktestQuery
) -> FactorMixture:
    """Return a static multivariate normal for the total, with the drift of `forecaster`."""
    series_count, row_count = window_values.shape
    covariance = np.atleast_2d(np.cov(window_values, bias=True))
    sds = np.maximum(np.sqrt(covariance.diagonal()), forecaster.basis.negligible_scales)
    # Enough shrinkage to keep the matrix of a wide panel invertible.
    shrinkage = min(1.0, MIN_BASELINE_SHRINKAGE + series_count / row_count / 4)
    correlation = (1 - shrinkage) * covariance / np.outer(sds, sds)
    np.fill_diagonal(correlation, 1.0)
    return FactorMixture(
        components=STANDARD_NORMAL,
        drift=forecaster.drift,
        scales=sds * query.horizon**0.5,
        correlation=correlation,
        # A normal's density does not depend on the factor, so any modeled series serves.
        factor_weights=np.eye(1, series_count, int(forecaster.basis.is_redundant.argmin()))[0],
    )


def _compute_log_densities(
    forecaster: JointForecaster, mixture: FactorMixture, outcomes: FloatArray
) -> FloatArray:
    """Return the joint log density of `outcomes` (n, d), without the redundant series."""
    is_modeled = ~forecaster.basis.is_redundant
    return mixture.select_series(is_modeled).log_pdf(outcomes[:, is_modeled])


def _evaluate_average(
    forecaster: JointForecaster, outcomes: FloatArray, weights: FloatArray, query: BacktestQuery
) -> ForecastArrays:
    """Evaluate the joint forecaster's own distribution of `outcomes @ weights`."""
    batches = []
    for origins, mixture in forecaster.iterate_forecasts():
        log_densities = _compute_log_densities(forecaster, mixture, outcomes[origins])
        averages = outcomes[origins] @ weights
        batches.append(_evaluate_linear_pnl(mixture, weights, averages, log_densities, query))
    return ForecastArrays._make(map(np.concatenate, zip(*batches, strict=True)))


def _evaluate_linear_pnl(
    mixture: FactorMixture,
    amounts: FloatArray,
    pnl: FloatArray,
    log_densities: FloatArray,
    query: BacktestQuery,
) -> ForecastArrays:
    """Evaluate `amounts` times `mixture`, one per origin or one for all, at the realized `pnl`."""
    shape = (pnl.size, query.breach_probabilities.size)
    pnl_mixtures = mixture.compute_weighted_sum(amounts)
    quantiles = compute_batch_quantiles(pnl_mixtures, query.breach_probabilities)
    _, percentiles = compute_log_density_and_cdf(pnl_mixtures, pnl[:, None])
    return ForecastArrays(
        quantiles=np.broadcast_to(quantiles, shape),
        shortfalls=np.broadcast_to(Position().compute_shortfall(pnl_mixtures, quantiles), shape),
        log_densities=log_densities,
        percentiles=percentiles[:, 0],
    )
