"""The forecast of a book's P&L at one horizon."""

from typing import NamedTuple

import numpy as np

from mixfit.analysis.horizons import Horizon, resolve_drift_per_row
from mixfit.analysis.joint_context import JointForecastContext
from mixfit.arrays import FloatArray
from mixfit.distributions.mixture import Mixture
from mixfit.forecasting.book import (
    NormalizedBook,
    adapt_volatility_models,
    build_book_history,
    estimate_compounding_factors,
)
from mixfit.forecasting.forecaster import Forecaster, fit_forecasters, select_last_window
from mixfit.forecasting.horizon import (
    FAN_PROBABILITIES,
    HorizonDistribution,
    PathSimulator,
    QuantileFan,
    select_fan_steps,
)
from mixfit.forecasting.joint_collinearity import detect_constant_series
from mixfit.forecasting.windows import History, standardize_windows
from mixfit.options.forecast import DriftOption, ForecastOptions
from mixfit.risk.attribution import attribute_shortfalls
from mixfit.risk.book import (
    BookRisk,
    compute_exact_book_risk,
    compute_standalone_shortfalls,
    simulate_book_risk,
)
from mixfit.risk.book_pnl import approximate_simple_return
from mixfit.risk.measures import RiskMeasures, compute_risk_measures

RISKLESS_RELATIVE_SD = 1e-12  # of the gross exposure: a mixture needs a positive sd


class BookForecast(NamedTuple):
    """A book's risk, and how it was obtained."""

    risk: BookRisk
    # The mixture and the fan of the P&L; None for a given model.
    distribution: HorizonDistribution | None = None
    converged: bool = True
    has_fitted_drift: bool = True
    is_riskless: bool = False
    # The default forecaster's simulator of the book as one series, and the map to its P&L.
    simulation: tuple[PathSimulator, NormalizedBook] | None = None


def forecast_book(
    context: JointForecastContext,
    horizon: Horizon,
    amounts: FloatArray,
    options: ForecastOptions,
    expected_changes: FloatArray | None = None,
    *,
    separates_currencies: bool = True,
) -> BookForecast:
    """Forecast the P&L of a book.

    A given joint model is used as it is. Otherwise the one-series forecaster is fitted to the
    return that the positions would have had, and the joint forecaster attributes its ES.

    Parameters
    ----------
    context : JointForecastContext
    horizon : Horizon
        The time, in the rows of `context`, for which the positions are held.
    amounts : ndarray of shape (d,)
        The signed amount in each series of `context`. At least one is non-zero.
    options : ForecastOptions
        Supplies the confidence levels, the drift and the seed.
    expected_changes : ndarray of shape (d,), optional
        Each series' mean simple return per row, in place of the default forecaster's drift.
    separates_currencies : bool
        Whether a converted position's currency risk is attributed to its currency's series.
    """
    if context.chain is not None:
        return _forecast_from_fitted_model(context, horizon, amounts, options)
    book, forecast = _forecast_pnl(context, horizon, amounts, options, expected_changes)
    if forecast.is_riskless:
        return forecast
    attribution = attribute_shortfalls(
        context.predict_total(horizon, options.drift),
        book.amounts,
        forecast.risk.risks,
        is_log=context.get_total_transform(horizon.row_count).is_log,
        sample_size=context.get_window(horizon.row_count).values.shape[1],
        currency_indices=context.currency_indices if separates_currencies else None,
    )
    return forecast._replace(
        risk=forecast.risk._replace(
            contributions=attribution.contributions, standalone_shortfalls=attribution.standalone
        )
    )


def compute_book_vars(
    context: JointForecastContext, horizon: Horizon, amounts: FloatArray, options: ForecastOptions
) -> FloatArray:
    """Return the VaR of `forecast_book` at each level, without the cost of attributing the ES."""
    if context.chain is None:
        _, forecast = _forecast_pnl(context, horizon, amounts, options, None)
    else:
        forecast = _forecast_from_fitted_model(context, horizon, amounts, options)
    return np.array([measures.var for measures in forecast.risk.risks])


def _forecast_pnl(
    context: JointForecastContext,
    horizon: Horizon,
    amounts: FloatArray,
    options: ForecastOptions,
    expected_changes: FloatArray | None,
) -> tuple[NormalizedBook, BookForecast]:
    """Apply the default forecaster to the book's P&L. Unless riskless, its attribution is zero."""
    window = context.get_window(horizon.row_count)
    transform = context.get_total_transform(horizon.row_count)
    if transform.is_compounding:
        window = window._replace(values=np.log1p(window.values))
    book = NormalizedBook.from_amounts(amounts, window.values, is_relative=transform.is_relative)
    portfolio = build_book_history(book, window, window.values.shape[1])
    trend = _resolve_book_drift(context, horizon, book, portfolio, options.drift)
    if expected_changes is not None:
        trend = float(np.log1p(book.weights @ expected_changes) - portfolio.values.var() / 2)
    if detect_constant_series(portfolio.values)[0]:
        row_change = float(portfolio.values[0, 0]) if trend is None else trend
        return book, _forecast_riskless_book(context, horizon, book, row_change, options)

    forecaster = _fit_book_forecaster(book, window, portfolio, horizon.row_count)
    simulator = PathSimulator(
        model=forecaster,
        horizon=horizon.row_count,
        trend=trend,
        seed=options.seed,
        last_row_fraction=horizon.last_row_fraction,
    )
    distribution = simulator.predict_total()
    unit_risks = compute_risk_measures(
        distribution.mixture,
        book.position,
        options.levels,
        distribution.path_count,
    )
    risks = [_scale_risk(estimate, abs(book.notional)) for estimate in unit_risks]
    unit_pnl = distribution.mixture
    if book.is_relative:
        unit_pnl = approximate_simple_return(
            unit_pnl, [estimate.quantile for estimate in unit_risks]
        )

    unattributed = np.zeros((len(risks), amounts.size))
    mixture = unit_pnl.apply_affine_transform(0, book.notional)
    fan = distribution.fan._replace(quantiles=np.sort(book.compute_pnl(distribution.fan.quantiles)))
    return book, BookForecast(
        risk=BookRisk(
            mixture=mixture,
            path_count=distribution.path_count,
            risks=risks,
            contributions=unattributed,
            standalone_shortfalls=unattributed,
        ),
        distribution=distribution._replace(mixture=mixture, fan=fan),
        converged=bool(forecaster.filters.converged[0]),
        has_fitted_drift=trend is None,
        simulation=(simulator, book),
    )


def _fit_book_forecaster(
    book: NormalizedBook, window: History, portfolio: History, row_count: int
) -> Forecaster:
    """Fit the forecaster to `portfolio`, the history of `book` over the series' `window`."""
    window_size = window.values.shape[1]
    past = select_last_window(portfolio.take(0), window_size, row_count)
    (forecaster,) = fit_forecasters([past], row_count, book.is_relative)
    windows = standardize_windows(past, window_size)
    filters = adapt_volatility_models(book, window.values, forecaster.filters, windows)
    (factor,) = estimate_compounding_factors(book, window.values, filters, windows, row_count)
    return forecaster._replace(unit=forecaster.unit * factor, filters=filters)


def _forecast_from_fitted_model(
    context: JointForecastContext, horizon: Horizon, amounts: FloatArray, options: ForecastOptions
) -> BookForecast:
    is_log = context.get_total_transform(horizon.row_count).is_log
    joint = None if is_log else context.predict_fitted_model_total(horizon.row_count, options.drift)
    if joint is None:
        sample_totals = context.make_sampler(horizon.row_count, options.drift, options.seed)
        book_risk = simulate_book_risk(sample_totals, amounts, options.levels, is_log=is_log)
    else:
        book_risk = compute_exact_book_risk(joint, amounts, options.levels)
    has_fitted_drift = None in context.resolve_drifts(horizon.row_count, options.drift)
    return BookForecast(risk=book_risk, has_fitted_drift=has_fitted_drift)


def _resolve_book_drift(
    context: JointForecastContext,
    horizon: Horizon,
    book: NormalizedBook,
    portfolio: History,
    drift: DriftOption,
) -> float | None:
    """Return the portfolio's mean change per row, or None if it keeps its fitted mean."""
    periods_per_year = context.periods_per_year
    if drift and horizon.years:  # a yearly drift accrues over the time requested
        periods_per_year = horizon.period_count / horizon.years
    provenance = context.provenance._replace(
        periods_per_year=periods_per_year,
        n=portfolio.values.size,
        mean=float(portfolio.values.mean()),
        sd=float(portfolio.values.std()),
    )
    trend = resolve_drift_per_row(drift, horizon.row_count, provenance, is_hand_written=False)
    # A requested drift applies to every series, so it cancels in a hedge.
    return None if trend is None else trend * float(book.weights.sum())


def _scale_risk(unit_risk: RiskMeasures, gross_exposure: float) -> RiskMeasures:
    """Convert `unit_risk`, a fraction of `gross_exposure`, to the risk of the P&L in money."""
    return unit_risk._replace(
        quantile=-gross_exposure * unit_risk.var,
        var=gross_exposure * unit_risk.var,
        es=gross_exposure * unit_risk.es,
        var_error=gross_exposure * unit_risk.var_error,
    )


def _forecast_riskless_book(
    context: JointForecastContext,
    horizon: Horizon,
    book: NormalizedBook,
    row_change: float,
    options: ForecastOptions,
) -> BookForecast:
    """Forecast cash or a perfect hedge, whose portfolio changes by `row_change` on every row."""
    steps = select_fan_steps(horizon.row_count)
    pnl = book.compute_pnl(row_change * np.minimum(steps, horizon.period_count))
    loss = 0.0 - float(pnl[-1])  # subtraction avoids a negative zero
    risks = [
        RiskMeasures(level=level, quantile=-loss, var=loss, es=loss, var_error=0.0)
        for level in options.levels
    ]
    exposure_shares = np.abs(book.weights) / (np.abs(book.weights).sum() or 1.0)
    contributions = np.tile(loss * exposure_shares, (len(risks), 1))
    standalone = contributions
    if not detect_constant_series(context.get_window(horizon.row_count).values)[
        book.weights != 0
    ].all():
        joint = context.predict_total(horizon, options.drift)
        is_log = context.get_total_transform(horizon.row_count).is_log
        standalone = compute_standalone_shortfalls(
            joint, book.amounts, options.levels, is_log=is_log
        )
    mixture = Mixture.build_unchecked(
        np.ones(1), pnl[-1:], np.array([RISKLESS_RELATIVE_SD * abs(book.notional)])
    )
    return BookForecast(
        risk=BookRisk(
            mixture=mixture,
            path_count=0,
            risks=risks,
            contributions=contributions,
            standalone_shortfalls=standalone,
        ),
        distribution=HorizonDistribution(
            mixture=mixture,
            path_count=0,
            fan=QuantileFan(
                steps=steps,
                probabilities=FAN_PROBABILITIES,
                quantiles=pnl[:, None].repeat(FAN_PROBABILITIES.size, axis=1),
            ),
        ),
        has_fitted_drift=options.drift is None or options.drift == "fitted",
        is_riskless=True,
    )
