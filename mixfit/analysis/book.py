"""The joint forecast of several series, with or without a book of positions in them."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from mixfit.analysis.book_risk import BookForecast, forecast_book
from mixfit.analysis.forecast import (
    build_es_warnings,
    build_forecast_metadata,
    convert_fan_steps,
    resolve_horizons,
)
from mixfit.analysis.historical_scenarios import (
    build_change_history,
    find_worst_scenarios,
    replay_periods,
)
from mixfit.analysis.horizons import Horizon
from mixfit.analysis.joint_context import (
    JointForecastContext,
    adapt_context_to_horizon,
    build_joint_forecast_context,
)
from mixfit.analysis.model import AnalysisInput, FanChart, ForecastModel, MixtureModel
from mixfit.analysis.model_drift import ComponentTracking, build_component_tracking
from mixfit.analysis.positions import ResolvedBook, resolve_book_amounts
from mixfit.analysis.scenario_results import Scenario
from mixfit.analysis.var_attribution import StoredBookRisk, VarChange, attribute_var_changes
from mixfit.arrays import FloatArray
from mixfit.data.transforms import Transform
from mixfit.distributions.multivariate import AnyMixture, MultivariateMixture
from mixfit.errors import MixfitError, ResultWarning
from mixfit.forecasting.horizon import FAN_PROBABILITIES, QuantileFan
from mixfit.forecasting.joint_components import PATH_COUNT as AGGREGATION_PATH_COUNT
from mixfit.limits import MAX_JOINT_SERIES
from mixfit.options.forecast import EstimationWindowOptions, ForecastOptions
from mixfit.risk.book import BookRisk
from mixfit.risk.measures import RiskMeasures, compute_risk_measures
lazy from mixfit.analysis.shock_scenarios import apply_shocks

FAN_PATH_COUNT = 20_000
FAN_STEP_COUNT = 5


@dataclass(frozen=True)
class JointForecast:
    """A forecast at one horizon. `mixture` is of the book's P&L, or else of the series jointly."""

    options: ForecastOptions
    context: JointForecastContext
    horizon: Horizon
    model_horizon: Horizon  # in the rows that are modeled
    mixture: AnyMixture
    amounts: FloatArray | None = None
    book_forecast: BookForecast | None = None
    resolved_book: ResolvedBook | None = None
    scenarios: tuple[Scenario, ...] = ()  # replays, then shocks, then the worst periods
    scenario_warnings: tuple[ResultWarning, ...] = ()
    var_changes: tuple[VarChange, ...] = ()  # since a stored forecast, by level
    component_tracking: ComponentTracking | None = None

    @property
    def book(self) -> BookRisk | None:
        return None if self.book_forecast is None else self.book_forecast.risk

    @property
    def positions(self) -> dict[str, float]:
        """The amount in each series; empty without a book."""
        if self.amounts is None:
            return {}
        return dict(zip(self.context.names, self.amounts.tolist(), strict=True))

    @property
    def warnings(self) -> tuple[ResultWarning, ...]:
        risks = self.book.risks if self.book else []
        return (
            *self.context.warnings,
            *self.scenario_warnings,
            *build_es_warnings(risks, self.horizon),
        )

    @property
    def transform(self) -> Transform:
        """The transform of the series' total changes."""
        return self.context.get_total_transform(self.model_horizon.row_count)

    @property
    def converged(self) -> bool:
        return self.context.converged and (
            self.book_forecast is None or self.book_forecast.converged
        )

    @property
    def path_count(self) -> int:
        """The number of simulated paths behind `mixture`; 0 if it has a closed form."""
        if self.book is not None:
            return self.book.path_count
        return AGGREGATION_PATH_COUNT if self.model_horizon.row_count > 1 else 0

    @property
    def drift(self) -> float | str:
        """The annual drift, or "fitted" if the book or any series keeps its fitted mean."""
        if self.book_forecast is None:
            is_fitted = None in self.context.resolve_drifts(
                self.model_horizon.row_count, self.options.drift
            )
        else:
            is_fitted = self.book_forecast.has_fitted_drift
        return "fitted" if is_fitted else self.options.drift or 0.0

    @cached_property
    def marginal_risks(self) -> list[list[RiskMeasures]]:
        """The standalone risk of each series at each level, for a forecast without a book."""
        assert isinstance(self.mixture, MultivariateMixture)
        position = self.transform.make_position()
        return [
            compute_risk_measures(
                self.mixture.get_marginal(index).to_normal_mixture(), position, self.options.levels
            )
            for index in range(len(self.context.names))
        ]

    @cached_property
    def fan(self) -> FanChart:
        """The quantiles of the book's P&L up to the horizon."""
        assert self.book_forecast is not None
        distribution = self.book_forecast.distribution
        if distribution is None:
            fan = self._simulate_fan(self.book_forecast.risk)
        else:
            fan = convert_fan_steps(distribution, self.model_horizon, self.horizon).fan
        strictest = max(self.book_forecast.risk.risks, key=lambda estimate: estimate.level)
        dates = None if self.horizon.dates is None else self.horizon.dates[fan.steps - 1]
        return FanChart(
            steps=fan.steps,
            probabilities=fan.probabilities,
            quantiles=fan.quantiles,
            origin=None,
            dates=dates,
            var=(strictest.level, -strictest.var),
        )

    @property
    def model(self) -> ForecastModel:
        """The forecast as the input of a piped command."""
        context = self.context
        metadata = build_forecast_metadata(
            self.options,
            self.horizon.row_count,
            context.sample_size,
            EstimationWindowOptions(window=context.window, close_only=context.close_only),
            self.transform,
        )
        return ForecastModel(
            method="forecast",
            components=self.mixture,
            label="the forecast",
            provenance=context.provenance,
            series_names=context.names,
            ids=self.component_tracking.ids if self.component_tracking else (),
            warnings=self.warnings,
            metadata=metadata._replace(
                book=tuple(self.positions.items()),
                drift=self.drift,
                period_count=self.horizon.period_count,
            ),
            source_model=context.source_model,
        )

    def track_components(self, previous: MixtureModel | None) -> JointForecast:
        """Return the forecast with its components matched to those of `previous`."""
        return replace(self, component_tracking=build_component_tracking(self.mixture, previous))

    def attribute_var_changes(self, stored: StoredBookRisk) -> JointForecast:
        """Return the forecast of a book with its change in VaR since `stored`."""
        assert self.book is not None
        assert self.resolved_book is not None
        current_vars = np.array([measures.var for measures in self.book.risks])
        var_changes = attribute_var_changes(
            self.context, self.model_horizon, self.resolved_book, self.options, current_vars, stored
        )
        return replace(self, var_changes=var_changes)

    def _simulate_fan(self, book_risk: BookRisk) -> QuantileFan:
        """Simulate a given model at a few steps before the horizon, which has `book_risk`."""
        assert self.amounts is not None
        root_steps = np.linspace(1, self.horizon.row_count**0.5, FAN_STEP_COUNT)
        steps = np.unique(np.rint(root_steps**2).astype(np.int64))
        quantiles = []
        for step in steps[:-1].tolist():
            changes = self.context.make_sampler(step, self.options.drift, self.options.seed)(
                FAN_PATH_COUNT
            )
            pnl = (
                -self.context.get_total_transform(step).make_position().compute_loss(changes)
                @ self.amounts
            )
            quantiles.append(np.quantile(pnl, FAN_PROBABILITIES))
        return QuantileFan(
            steps,
            FAN_PROBABILITIES,
            np.array([*quantiles, book_risk.mixture.quantile(FAN_PROBABILITIES)]),
        )


def forecast_jointly(
    analysis_input: AnalysisInput, options: ForecastOptions, book: Mapping[str, float] | None
) -> list[JointForecast]:
    """Forecast the series of `analysis_input`, or a `book` of them, at each horizon."""
    if options.prices:
        raise MixfitError(
            "`--above`, `--below` and `--touch` are prices of one series, and do not apply to a "
            "joint forecast or a book. Forecast that series alone."
        )
    context = build_joint_forecast_context(analysis_input, options.estimation)
    horizons = resolve_horizons(
        analysis_input, options.horizons, allow_fraction=context.chain is None
    )
    amounts = resolve_book_amounts(book, analysis_input.model, context.names, options.position)
    resolved_book = None
    if amounts is None:
        options.scenarios.check_unset()
    elif isinstance(book, ResolvedBook):
        resolved_book = book
    else:
        resolved_book = ResolvedBook.from_amounts(
            dict(zip(context.names, amounts.tolist(), strict=True))
        )
    forecasts = []
    for horizon in horizons:
        horizon_context, model_horizon = adapt_context_to_horizon(
            context, horizon, options.estimation, analysis_input
        )
        book_forecast = None
        mixture: AnyMixture
        if amounts is None:
            mixture = _predict_joint_mixture(horizon_context, model_horizon, options)
        else:
            book_forecast = forecast_book(horizon_context, model_horizon, amounts, options)
            mixture = book_forecast.risk.mixture
        forecasts.append(
            JointForecast(
                options=options,
                context=horizon_context,
                horizon=horizon,
                model_horizon=model_horizon,
                mixture=mixture,
                amounts=amounts,
                book_forecast=book_forecast,
                resolved_book=resolved_book,
            )
        )
    if amounts is None:
        return forecasts
    if options.scenarios.replays and context.panel is None:
        raise MixfitError(
            f"`--replay` needs prices. {analysis_input.missing_data_message}", parameter="replay"
        )
    return _add_scenarios(forecasts, context, amounts)


def _add_scenarios(
    forecasts: list[JointForecast], context: JointForecastContext, amounts: FloatArray
) -> list[JointForecast]:
    """Give each of `forecasts` the replays, and the shocks and worst periods of its horizon."""
    options = forecasts[0].options
    history = build_change_history(context)
    replays = []
    if history is not None and options.scenarios.replays:
        replays = replay_periods(history, options.scenarios.replays, amounts, context)
    results = []
    for forecast in forecasts:
        assert forecast.resolved_book is not None
        horizon = forecast.model_horizon
        scenarios = list(replays)
        if options.scenarios.shocks:
            scenarios += apply_shocks(forecast.context, horizon, forecast.resolved_book, options)
        if history is not None:
            scenarios += find_worst_scenarios(history, amounts, forecast.horizon.row_count)
        warnings = () if history is None else history.warnings
        results.append(replace(forecast, scenarios=tuple(scenarios), scenario_warnings=warnings))
    return results


def compute_book_risk(
    context: JointForecastContext,
    row_count: int,
    amounts: FloatArray,
    options: ForecastOptions,
    expected_changes: FloatArray | None = None,
) -> BookRisk:
    """Return the risk that `forecast --book` reports over `row_count` rows; see `forecast_book`.

    Each position's component ES includes its currency risk.
    """
    horizon = Horizon(row_count=row_count, dates=None, years=None)
    return forecast_book(
        context, horizon, amounts, options, expected_changes, separates_currencies=False
    ).risk


def _predict_joint_mixture(
    context: JointForecastContext, horizon: Horizon, options: ForecastOptions
) -> MultivariateMixture:
    if len(context.names) > MAX_JOINT_SERIES:
        raise MixfitError(
            f"A joint forecast is written for at most {MAX_JOINT_SERIES} series, and there are "
            f"{len(context.names):,}. For more, give a `--book`.",
            parameter="book",
        )
    if context.chain is None:
        return context.predict_total(horizon, options.drift).to_dense()
    total = context.predict_fitted_model_total(horizon.row_count, options.drift)
    if total is None:
        raise MixfitError(
            f"A given joint model needs a `--book` to forecast a horizon of {horizon.description}. "
            "Give one, or give the tables in place of the model.",
            parameter="book",
        )
    return total
