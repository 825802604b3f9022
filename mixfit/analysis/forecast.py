"""Forecasts of one series: the distribution of its change, VaR, ES and price probabilities."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice
from typing import NamedTuple

import numpy as np

from mixfit.analysis.apply import reject_split_thousands
from mixfit.analysis.forecast_context import ForecastContext, build_forecast_contexts
from mixfit.analysis.horizons import Horizon, resolve_drift_per_row, resolve_horizon
from mixfit.analysis.model import (
    AnalysisInput,
    FanChart,
    ForecastMetadata,
    ForecastModel,
    MixtureModel,
)
from mixfit.analysis.model_drift import ComponentTracking, build_component_tracking
from mixfit.data.panel import get_members
from mixfit.data.transforms import Transform
from mixfit.distributions.mixture import Mixture
from mixfit.errors import MixfitError, ResultWarning, WarningCode, call_capturing_error
from mixfit.forecasting.horizon import HorizonDistribution, PathSimulator
from mixfit.options.forecast import (
    DriftOption,
    EstimationWindowOptions,
    ForecastOptions,
    HorizonOption,
)
from mixfit.risk.measures import RiskMeasures, compute_risk_measures

PLAUSIBLE_PRICE_RATIO = 5  # to the last price; beyond it, 1,000 may have been parsed as two prices


class PriceProbability(NamedTuple):
    """The probability of an event at a price."""

    kind: str  # "above" or "below" at the horizon, or "touch" at any time up to it
    price: float
    probability: float
    path_count: int = 0  # of a simulation of its own, which only "touch" has


@dataclass(frozen=True)
class SeriesForecast:
    """The forecast of one series at one horizon."""

    options: ForecastOptions
    context: ForecastContext
    horizon: Horizon
    total_transform: Transform  # of the total change
    distribution: HorizonDistribution
    drift: float | str  # yearly, or "fitted" where the model keeps its mean
    risks: tuple[RiskMeasures, ...]
    price_probabilities: tuple[PriceProbability, ...]
    component_tracking: ComponentTracking | None = None

    @property
    def warnings(self) -> tuple[ResultWarning, ...]:
        return (*self.context.warnings, *build_es_warnings(self.risks, self.horizon))

    @property
    def converged(self) -> bool:
        return self.context.converged

    @cached_property
    def mixture(self) -> Mixture:
        """The distribution of the total change, with the narrowest component first."""
        mixture = self.distribution.mixture
        return mixture.select_components(np.lexsort((mixture.means, mixture.sds)))

    def compute_price_at_loss(self, loss: float) -> float | None:
        """Return the price at which the position has lost `loss`; None without a last price."""
        last_price = self.context.data.last_price
        if last_price is None:
            return None
        if self.total_transform.is_relative:
            return last_price * (1 - self.options.side * loss)
        return last_price - self.options.side * loss

    @property
    def fan(self) -> FanChart:
        fan = self.distribution.fan
        last_price = self.context.data.last_price
        strictest = max(self.risks, key=lambda measures: measures.level)
        quantiles = fan.quantiles
        var_quantile = strictest.quantile
        if last_price is not None:
            quantiles = self.total_transform.compute_prices(quantiles, last_price)
            var_quantile = self.compute_price_at_loss(strictest.var) or 0.0
        return FanChart(
            steps=fan.steps,
            probabilities=fan.probabilities,
            quantiles=quantiles,
            origin=last_price,
            dates=None if self.horizon.dates is None else self.horizon.dates[fan.steps - 1],
            var=(strictest.level, var_quantile),
        )

    @property
    def model(self) -> ForecastModel:
        context = self.context
        estimation = EstimationWindowOptions(window=context.window, close_only=context.close_only)
        metadata = build_forecast_metadata(
            self.options,
            self.horizon.row_count,
            context.sample_size,
            estimation,
            self.total_transform,
        )
        return ForecastModel(
            method="forecast",
            components=self.mixture,
            label="the forecast",
            provenance=context.data,
            ids=self.component_tracking.ids if self.component_tracking else (),
            warnings=self.warnings,
            metadata=metadata._replace(drift=self.drift, period_count=self.horizon.period_count),
            fan=self.fan,
            source_model=context.source_model,
        )

    def track_components(self, previous: MixtureModel | None) -> SeriesForecast:
        """Return this forecast with its components matched to those of `previous`."""
        return replace(self, component_tracking=build_component_tracking(self.mixture, previous))


def build_forecast_metadata(
    options: ForecastOptions,
    horizon: int,
    sample_size: int | None,
    estimation: EstimationWindowOptions,
    measure: Transform,
) -> ForecastMetadata:
    """Return the settings of a forecast that later commands in a pipe need."""
    other_settings = (options.position, options.drift, options.prices, estimation.close_only)
    return ForecastMetadata(
        horizon=horizon,
        value_count=sample_size,
        levels=options.levels,
        window=estimation.window,
        close_only=estimation.close_only,
        transform_name=measure.name,
        other_options=other_settings if any(other_settings) else (),
    )


def build_es_warnings(risks: Sequence[RiskMeasures], horizon: Horizon) -> list[ResultWarning]:
    """Return the warning that explains a withheld ES, if any of `risks` has one."""
    levels = [f"{100 * measures.level:g}%" for measures in risks if not measures.is_es_reliable]
    if not levels:
        return []
    message = (
        f"ES at {' and '.join(levels)} over {horizon.description} is withheld: a short position's "
        "loss has no upper bound, and its mean depends on a few extreme simulated paths. Use VaR, "
        "or a shorter `--horizon`."
    )
    return [ResultWarning(WarningCode.UNSTABLE_ES, message)]


def resolve_horizons(
    analysis_input: AnalysisInput,
    requested: Sequence[HorizonOption],
    *,
    allow_fraction: bool = False,
) -> list[Horizon]:
    """Resolve the `requested` horizons by the dates of `analysis_input`; see `resolve_horizon`."""
    data = analysis_input.data
    dates = None if data is None else get_members(data)[0].rows.dates
    periods_per_year = analysis_input.provenance.periods_per_year
    return [
        resolve_horizon(horizon, dates, periods_per_year, allow_fraction=allow_fraction)
        for horizon in requested
    ]


def forecast_series_batch(
    analysis_inputs: Sequence[AnalysisInput], options: ForecastOptions
) -> list[list[SeriesForecast] | MixfitError]:
    """Return, for each of `analysis_inputs`, a forecast per horizon or the error that stops it."""
    input_horizons = list(_resolve_batch_horizons(analysis_inputs, options.horizons))
    requests = [
        (analysis_input, horizon)
        for analysis_input, horizons in zip(analysis_inputs, input_horizons, strict=True)
        if not isinstance(horizons, MixfitError)
        for horizon in horizons
    ]
    contexts = iter(build_forecast_contexts(requests, options.estimation))
    results: list[list[SeriesForecast] | MixfitError] = []
    for horizons in input_horizons:
        if isinstance(horizons, MixfitError):
            results.append(horizons)
        else:
            input_contexts = list(islice(contexts, len(horizons)))
            results.append(
                call_capturing_error(_forecast_horizons, options, input_contexts, horizons)
            )
    return results


def _resolve_batch_horizons(
    analysis_inputs: Sequence[AnalysisInput], requested: Sequence[HorizonOption]
) -> Iterator[list[Horizon] | MixfitError]:
    """Yield the horizons of each input, resolved once for consecutive inputs with equal dates."""
    previous_dates = None
    horizons: list[Horizon] | MixfitError = []
    for analysis_input in analysis_inputs:
        data = analysis_input.data
        dates = None if data is None else get_members(data)[0].rows.dates
        if dates is None or previous_dates is None or not np.array_equal(dates, previous_dates):
            horizons = call_capturing_error(
                resolve_horizons, analysis_input, requested, allow_fraction=True
            )
        previous_dates = dates
        yield horizons


def _forecast_horizons(
    options: ForecastOptions,
    contexts: Sequence[ForecastContext | MixfitError],
    horizons: Sequence[Horizon],
) -> list[SeriesForecast]:
    forecasts = []
    for context, horizon in zip(contexts, horizons, strict=True):
        if isinstance(context, MixfitError):
            raise context
        forecasts.append(_forecast_horizon(options, context, horizon))
    return forecasts


def build_path_simulator(
    context: ForecastContext, horizon: Horizon, drift: DriftOption, seed: int = 0
) -> PathSimulator:
    """Return the simulator of the predictor in `context` over `horizon`, given `drift`."""
    transform = context.data.transform
    model_horizon = context.model_horizon
    sample = context.sample_provenance
    if drift and horizon.years:  # a yearly drift accrues over the time requested
        sample = sample._replace(periods_per_year=model_horizon.period_count / horizon.years)
    trend = resolve_drift_per_row(drift, model_horizon.row_count, sample, context.is_hand_written)
    return PathSimulator(
        model=context.predictor,
        horizon=model_horizon.row_count,
        compounds=transform.is_compounding,
        trend=trend,
        seed=seed,
        last_row_fraction=model_horizon.last_row_fraction,
    )


def _forecast_horizon(
    options: ForecastOptions, context: ForecastContext, horizon: Horizon
) -> SeriesForecast:
    transform = context.data.transform
    model_horizon = context.model_horizon
    simulator = build_path_simulator(context, horizon, options.drift, options.seed)
    distribution = simulator.predict_total()
    if context.is_resampled:
        distribution = convert_fan_steps(distribution, model_horizon, horizon)
    measure = transform if model_horizon.row_count == 1 else transform.additive_transform
    risks = compute_risk_measures(
        distribution.mixture,
        measure.make_position(options.side),
        options.levels,
        distribution.path_count,
    )
    return SeriesForecast(
        options=options,
        context=context,
        horizon=horizon,
        total_transform=measure,
        distribution=distribution,
        drift="fitted" if simulator.trend is None else options.drift or 0.0,
        risks=tuple(risks),
        price_probabilities=_compute_price_probabilities(
            options, simulator, distribution.mixture, measure, context.data.last_price
        ),
    )


def convert_fan_steps(
    distribution: HorizonDistribution, model_horizon: Horizon, horizon: Horizon
) -> HorizonDistribution:
    """Return `distribution` with its fan's steps counted in rows of `horizon`, not in days."""
    fan = distribution.fan
    rows_per_day = horizon.period_count / model_horizon.period_count
    steps = np.append(np.rint(fan.steps[:-1] * rows_per_day).astype(np.int64), horizon.row_count)
    is_distinct = np.append(np.diff(steps) > 0, True)
    fan = fan._replace(steps=steps[is_distinct], quantiles=fan.quantiles[is_distinct])
    return distribution._replace(fan=fan)


def _compute_price_probabilities(
    options: ForecastOptions,
    simulator: PathSimulator,
    total: Mixture,
    measure: Transform,
    last_price: float | None,
) -> tuple[PriceProbability, ...]:
    """Return the probabilities that `--above`, `--below` and `--touch` request."""
    if not options.prices:
        return ()
    prices_by_kind = {"above": options.above, "below": options.below, "touch": options.touch}
    if last_price is None:
        raise MixfitError(
            "`--above`, `--below` and `--touch` are prices, and there is no last price to start "
            "from. For the probability of a change, use eval on the forecast.",
            parameter=next(kind for kind, prices in prices_by_kind.items() if prices),
        )
    for kind, prices in prices_by_kind.items():
        if measure.is_relative and prices and min(prices) <= 0:
            raise MixfitError(
                f"Invalid `--{kind} {min(prices):g}`: that price cannot be reached by returns. "
                "Give one above zero.",
                parameter=kind,
            )
        reject_split_thousands(
            prices,
            last_price / PLAUSIBLE_PRICE_RATIO,
            PLAUSIBLE_PRICE_RATIO * last_price,
            f"--{kind}",
        )

    def compute_tail_probability(price: float, direction: int) -> float:
        change = measure.compute_change(price, last_price)
        return float(total.apply_affine_transform(0, -direction).cdf(-direction * change))

    results = [
        PriceProbability("above", price, compute_tail_probability(price, 1))
        for price in options.above
    ]
    results += [
        PriceProbability("below", price, compute_tail_probability(price, -1))
        for price in options.below
    ]
    if options.touch:
        barriers = np.array(
            [
                measure.additive_transform.compute_change(price, last_price)
                for price in options.touch
            ]
        )
        for price, simulated in zip(
            options.touch, simulator.compute_touch_probabilities(barriers), strict=True
        ):
            # Ending beyond a price implies touching it: a lower bound where no path reaches.
            lower_bound = compute_tail_probability(price, 1 if price > last_price else -1)
            results.append(
                PriceProbability(
                    kind="touch",
                    price=price,
                    probability=max(float(simulated), lower_bound),
                    path_count=simulator.path_count,
                )
            )
    return tuple(results)
