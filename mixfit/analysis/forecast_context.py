"""Selects and fits the predictor behind a forecast or an option value."""

import shlex
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from mixfit.analysis.forecast_history import aggregate_to_daily, build_history
from mixfit.analysis.horizons import MIN_INTRADAY_PERIODS_PER_YEAR, Horizon, split_period_count
from mixfit.analysis.model import AnalysisInput, FittedModel, check_model_against_data
from mixfit.data.checks import reject_changes_as_prices, reject_jumps, reject_stale_end
from mixfit.data.panel import Panel, PreparedData, get_members
from mixfit.data.series import PreparedSeries, Provenance
from mixfit.data.transforms import Transform
from mixfit.distributions.hidden_markov import HiddenMarkovModel
from mixfit.distributions.scoring import compute_regime_probabilities
from mixfit.errors import MixfitError, ResultWarning, WarningCode
from mixfit.forecasting.forecaster import (
    MIN_FITTED_FILTER_ROWS,
    Forecaster,
    fit_forecasters,
    get_model_name,
    select_last_window,
)
from mixfit.forecasting.predictor import MarkovPredictor, Predictor
from mixfit.forecasting.windows import MIN_HORIZONS_PER_WINDOW, MIN_WINDOW_SIZE, History
from mixfit.limits import DEFAULT_WINDOW
from mixfit.options.forecast import EstimationWindowOptions
lazy from mixfit.analysis.fit import run_fit
lazy from mixfit.analysis.planning import build_fit_plan
lazy from mixfit.options.fit import FitOptions

MIN_DAILY_MODEL_DAYS = 3  # from this horizon, intraday rows are modeled by their daily totals
JUMP_CONTEXT_ROWS = 100  # before the window, to show the size of an ordinary move
MAX_RETURN_MEAN = 1.0  # a model beyond either limit is of price levels
MAX_RETURN_SD = 5.0
JUMP_WARNING_CODES = (WarningCode.OUTLIER, WarningCode.BAD_PRINT, WarningCode.SPLIT)


class ForecastContext(NamedTuple):
    """A predictor, and the data that it is applied to."""

    predictor: Predictor
    kind: str  # "fitted-filter", "fixed-filter", "static-mixture" or "hmm"
    data: Provenance
    sample_provenance: Provenance  # of the values that the predictor was fitted to
    series: PreparedSeries | None
    warnings: tuple[ResultWarning, ...]
    model_horizon: Horizon  # in the predictor's rows, which are days if `is_resampled`
    window: int | None = None
    close_only: bool = False
    is_hand_written: bool = False
    converged: bool = True
    sample_size: int | None = None  # of the default forecaster; None for a given model
    parameters: dict[str, float] | None = None  # of the default forecaster
    is_resampled: bool = False  # the predictor is of the daily totals of intraday rows
    source_model: FittedModel | None = None


class EstimationSample(NamedTuple):
    """The rows that the default forecaster is fitted to, for one horizon."""

    series: PreparedSeries  # all rows, at the frequency of the model
    horizon: Horizon  # in rows of `series`
    window: int
    close_only: bool
    is_resampled: bool


class _PendingFit(NamedTuple):
    input_index: int
    sample: EstimationSample
    history: History


def resolve_estimation_window(
    options: EstimationWindowOptions, analysis_input: AnalysisInput
) -> tuple[int, bool]:
    """Return (window, close_only): from `options`, else a piped forecast, else the defaults."""
    window = options.window
    close_only = options.close_only
    if analysis_input.model:
        previous = analysis_input.model.metadata
        window = previous.window if window is None else window
        close_only = close_only or previous.close_only
    return DEFAULT_WINDOW if window is None else window, close_only


def select_estimation_sample(
    series: PreparedSeries,
    horizon: Horizon,
    options: EstimationWindowOptions,
    analysis_input: AnalysisInput,
) -> EstimationSample:
    """Choose the frequency and window size at which to model `series` over `horizon`.

    Simulated volatility reverts to that of the window, so the window must span several horizons.
    Unless `options` or a piped forecast set the window, a horizon of several days from intraday
    rows is modeled on daily totals, and the window grows with the horizon.
    """
    window, close_only = resolve_estimation_window(options, analysis_input)
    sample = EstimationSample(series, horizon, window, close_only, is_resampled=False)
    if horizon.row_count == 1 or options.window is not None or window != DEFAULT_WINDOW:
        return sample
    periods_per_year = series.provenance.periods_per_year or 0
    if periods_per_year >= MIN_INTRADAY_PERIODS_PER_YEAR and series.transform.is_change:
        sample = _resample_long_horizon(sample, periods_per_year)
    return sample._replace(window=max(window, MIN_HORIZONS_PER_WINDOW * sample.horizon.row_count))


def screen_changes(
    data: PreparedData, window: int | None = None, check_recent_gap: bool = True
) -> PreparedData:
    """Return the last `window` changes of `data`, or raise an error if any of them is suspect.

    A forecast past the end of `data` also refuses a recent gap; a backtest does not.
    """
    require_change(data.transform)
    window_data = data if window is None else data.slice_values(-window)
    for full_series, series in zip(get_members(data), get_members(window_data), strict=True):
        try:
            reject_changes_as_prices(series)
            context = full_series
            if window is not None:
                context = full_series.slice_values(-window - JUMP_CONTEXT_ROWS)
            reject_jumps(context, context.rows.row_count - series.rows.row_count)
            if check_recent_gap:
                reject_stale_end(series)
        except MixfitError as error:
            if isinstance(data, Panel):
                raise error.with_prefix(f"series {series.name}: ") from error
            raise
    return window_data


def require_change(transform: Transform) -> None:
    if not transform.is_change:
        raise MixfitError(
            f"A forecast needs returns or differences, and `--transform {transform.name}` gives "
            "price levels. Use `--transform log-return`, or `--holds` for a column of changes.",
            parameter="transform",
        )


def build_forecast_contexts(
    requests: Sequence[tuple[AnalysisInput, Horizon]], options: EstimationWindowOptions
) -> list[ForecastContext | MixfitError]:
    """Return a context, or the error that prevents one, for each input and horizon in `requests`.

    Default forecasters with the same horizon are fitted in a batch.
    """
    contexts: dict[int, ForecastContext | MixfitError] = {}
    batches: defaultdict[tuple[int, bool], list[_PendingFit]] = defaultdict(list)
    for index, (analysis_input, horizon) in enumerate(requests):
        try:
            if analysis_input.fitted_model:
                options.check_unset()
                contexts[index] = _build_model_context(
                    analysis_input, analysis_input.fitted_model, horizon
                )
                continue
            series = require_single_series(analysis_input.required_data)
            sample = select_estimation_sample(series, horizon, options, analysis_input)
            row_count = sample.horizon.row_count
            screen_changes(sample.series, sample.window)
            history = build_history(sample.series, row_count, sample.close_only, sample.window)
            pending = _PendingFit(
                index, sample, select_last_window(history, sample.window, row_count)
            )
            batches[row_count, series.transform.is_relative].append(pending)
        except MixfitError as error:
            contexts[index] = error
    for (row_count, is_relative), batch in batches.items():
        forecasters = fit_forecasters([job.history for job in batch], row_count, is_relative)
        for job, forecaster in zip(batch, forecasters, strict=True):
            analysis_input, _ = requests[job.input_index]
            contexts[job.input_index] = _build_forecaster_context(
                require_single_series(analysis_input.required_data), job.sample, forecaster
            )
    return [contexts[index] for index in range(len(requests))]


def build_short_history_warnings(sample_size: int) -> list[ResultWarning]:
    """Return the warning for a `sample_size` that is too small to fit the filter's slopes."""
    if sample_size >= MIN_FITTED_FILTER_ROWS:
        return []
    message = f"With only {sample_size} values, a simpler model with typical slopes was used."
    return [ResultWarning(WarningCode.SHORT_HISTORY, message)]


def require_single_series(data: PreparedData) -> PreparedSeries:
    if isinstance(data, Panel):
        raise MixfitError(
            f"This analysis takes one series at a time, and the data has {len(data.names)} joined."
        )
    return data


def apply_fitted_model(
    analysis_input: AnalysisInput, model: FittedModel
) -> tuple[HiddenMarkovModel[Any], FittedModel, tuple[ResultWarning, ...]]:
    """Apply a fitted `model` to the data of `analysis_input`.

    Returns a Markov chain of normals in its current state, the model (refitted if outliers are
    now dropped), and the warnings to report.
    """
    check_model_of_changes(model)
    data = analysis_input.data
    warnings = model.warnings
    if data is None:
        jump_warnings = [warning for warning in warnings if warning.code in JUMP_WARNING_CODES]
        if jump_warnings and model.provenance.settings.outliers != "keep":
            raise MixfitError(
                f"The fit warned: {jump_warnings[-1].message} Its data cannot be read again, so "
                "fit again that way, or pass `--outliers keep` here if the market really did this.",
                parameter="outliers",
            )
    else:
        warnings = check_model_against_data(model, data, analysis_input.is_data_explicit)
        screen_changes(data)
        drops_outliers = get_members(data)[0].settings.outliers == "drop"
        if drops_outliers and model.provenance.settings.outliers != "drop":
            options = FitOptions(
                method="hmm" if model.chain else "gmm", family=model.components.family
            )
            model = run_fit(build_fit_plan(options, data, model)).model
            warnings = model.warnings
    chain = model.chain or HiddenMarkovModel.from_static_mixture(model.components)
    if model.chain and data is not None:
        filtered = compute_regime_probabilities(data.values, chain.mixture, chain.transition)
        chain = replace(chain, filtered_probabilities=filtered[:, -1])
    if chain.filtered_probabilities is None:
        raise MixfitError(
            f"{model.label}: current is missing, and there is no data to compute it from."
        )
    return chain.to_normal_emissions(), model, warnings


def _resample_long_horizon(sample: EstimationSample, periods_per_year: float) -> EstimationSample:
    """Return the daily equivalent of an intraday `sample`, if its horizon is of several days."""
    horizon = sample.horizon
    if horizon.period_count < (MIN_DAILY_MODEL_DAYS - 0.5) * periods_per_year / 365:
        return sample  # too short under any trading calendar
    daily_series = aggregate_to_daily(sample.series)
    days_per_year = daily_series.provenance.periods_per_year or 365
    day_count = horizon.period_count * days_per_year / periods_per_year
    if day_count < MIN_DAILY_MODEL_DAYS - 0.5:
        return sample
    if daily_series.values.size < MIN_WINDOW_SIZE:
        row_count = sample.series.values.size
        if row_count >= MIN_HORIZONS_PER_WINDOW * horizon.row_count:
            return sample
        raise MixfitError(
            f"A horizon of {horizon.description} needs {MIN_WINDOW_SIZE} days of history or "
            f"{MIN_HORIZONS_PER_WINDOW * horizon.row_count:,} rows, and there are {row_count:,} "
            "rows. Use a longer history, or "
            f"`--horizon {max(row_count // MIN_HORIZONS_PER_WINDOW, 1)}`.",
            parameter="horizon",
        )
    row_count, fraction = split_period_count(day_count)
    daily_horizon = horizon._replace(row_count=row_count, dates=None, last_row_fraction=fraction)
    return sample._replace(series=daily_series, horizon=daily_horizon, is_resampled=True)


def _build_forecaster_context(
    series: PreparedSeries, sample: EstimationSample, forecaster: Forecaster
) -> ForecastContext:
    # The window's moments decide only the trend, which applies beyond one row.
    fitted_series = (
        sample.series.slice_values(-sample.window) if sample.horizon.row_count > 1 else series
    )
    periods_per_year = sample.series.provenance.periods_per_year
    return ForecastContext(
        predictor=forecaster,
        kind=get_model_name(forecaster.sample_size),
        data=series.provenance,
        sample_provenance=fitted_series.provenance._replace(periods_per_year=periods_per_year),
        series=series,
        warnings=(*series.warnings, *build_short_history_warnings(forecaster.sample_size)),
        model_horizon=sample.horizon,
        window=sample.window,
        close_only=sample.close_only,
        converged=bool(forecaster.filters.converged[0]),
        sample_size=forecaster.sample_size,
        parameters=forecaster.parameters,
        is_resampled=sample.is_resampled,
    )


def _build_model_context(
    analysis_input: AnalysisInput, model: FittedModel, horizon: Horizon
) -> ForecastContext:
    # Bare components do not state what they measure, but no return is this large.
    is_price_scale = abs(model.mixture.mean) > MAX_RETURN_MEAN or model.mixture.sd > MAX_RETURN_SD
    if is_price_scale and model.provenance.transform.is_relative and not model.has_transform:
        raise _build_price_level_error(model)
    series = None if analysis_input.data is None else require_single_series(analysis_input.data)
    chain, model, warnings = apply_fitted_model(analysis_input, model)
    provenance = analysis_input.provenance
    return ForecastContext(
        predictor=MarkovPredictor(chain),
        kind="hmm" if model.chain else "static-mixture",
        data=provenance,
        sample_provenance=model.provenance._replace(periods_per_year=provenance.periods_per_year),
        series=series,
        warnings=warnings,
        model_horizon=horizon,
        is_hand_written=model.is_hand_written,
        source_model=model,
    )


def check_model_of_changes(model: FittedModel) -> None:
    """Raise unless `model` is a density of changes, which a forecast can use."""
    if not model.provenance.transform.is_change:
        raise _build_price_level_error(model)
    if model.is_kmeans:
        raise MixfitError("k-means clusters have no tails. Pipe them through mixfit gmm first.")


def _build_price_level_error(model: FittedModel) -> MixfitError:
    return MixfitError(
        "This is a model of price levels, which describes past prices and not their next change. "
        f"Run: mixfit forecast {shlex.quote(model.provenance.path or 'TABLE')} (or fit with "
        "`--transform log-return`, or with `--holds` if the values are changes).",
        parameter="transform",
    )
