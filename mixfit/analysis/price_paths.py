"""Monte Carlo paths of prices, or of a book's P&L, from the last row of a model's data."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from mixfit.analysis.book_risk import forecast_book
from mixfit.analysis.forecast import build_path_simulator, resolve_horizons
from mixfit.analysis.forecast_context import build_forecast_contexts
from mixfit.analysis.horizons import MAX_DAILY_INTERVAL, Horizon
from mixfit.analysis.joint_context import (
    JointForecastContext,
    adapt_context_to_horizon,
    build_joint_forecast_context,
)
from mixfit.analysis.model import (
    AnalysisInput,
    FittedModel,
    ForecastModel,
    MixtureModel,
    check_model_against_data,
)
from mixfit.analysis.sampling import derive_seed_entropy
from mixfit.arrays import DateArray, FloatArray, iterate_chunks
from mixfit.data.calendar import infer_sampling_interval
from mixfit.data.panel import get_members
from mixfit.data.series import Provenance
from mixfit.data.transforms import Transform
from mixfit.errors import MixfitError, ResultWarning
from mixfit.forecasting.price_paths import (
    JointChainPathGenerator,
    JointTotalPathGenerator,
    PathGenerator,
    SeriesPathGenerator,
)
from mixfit.limits import MAX_DRAWS
from mixfit.options.forecast import DriftOption, EstimationWindowOptions, ForecastOptions
from mixfit.options.sample import SampleOptions

MAX_CHUNK_CELLS = 65_536
_INHERITED_ESTIMATION = EstimationWindowOptions()


class _PathModel(NamedTuple):
    generator: PathGenerator
    convert_changes: Callable[[FloatArray], FloatArray]  # to prices or P&L, on the last axis
    warnings: tuple[ResultWarning, ...]
    default_start_price: float | None = None  # set if there is no last price


@dataclass(frozen=True, kw_only=True)
class PricePaths:
    """`path_count` paths. Iteration generates them in chunks of shape (paths, rows, columns).

    The columns are the prices of `series_names`, the price of one series, or a book's P&L.
    """

    path_model: _PathModel
    path_count: int
    horizon: Horizon
    series_names: tuple[str, ...]
    is_book: bool
    seed_entropy: int | list[int]
    warnings: tuple[ResultWarning, ...]

    @property
    def default_start_price(self) -> float | None:
        """The price that the paths start from, if the model has no last price."""
        return self.path_model.default_start_price

    def __iter__(self) -> Iterator[FloatArray]:
        rng = np.random.default_rng(self.seed_entropy)
        remaining_count = self.path_count
        while remaining_count:
            batch = self.path_model.generator.simulate_batch(rng)[:remaining_count]
            remaining_count -= len(batch)
            for chunk in iterate_chunks(len(batch), max(1, MAX_CHUNK_CELLS // batch[0].size)):
                yield self.path_model.convert_changes(batch[chunk])


def prepare_price_paths(
    analysis_input: AnalysisInput, options: SampleOptions, name: str | None = None
) -> PricePaths:
    """Prepare the paths behind the forecast that `analysis_input` is, or would give.

    Parameters
    ----------
    analysis_input : AnalysisInput
        A forecast or a fitted model of changes, with its data if that is available.
    options : SampleOptions
        With `paths` set.
    name : str, optional
        The name of the series, which makes its paths independent of those of other series.

    Returns
    -------
    PricePaths
    """
    assert analysis_input.model is not None
    assert options.paths is not None
    model = analysis_input.model.require_distribution()
    analysis_input, warnings = _select_predictor(analysis_input, model)
    horizon = _resolve_path_horizon(analysis_input, model, options)
    column_count = 1 if model.metadata.book else len(model.series_names) or 1
    if (value_count := options.paths * horizon.row_count * column_count) > MAX_DRAWS:
        raise MixfitError(
            f"`--paths {options.paths}` over {horizon.description} is {value_count:,} values; the "
            f"limit is {MAX_DRAWS:,}. Use fewer paths, or a shorter horizon.",
            parameter="paths",
        )
    drift = _resolve_path_drift(model, horizon, options.drift)
    if model.series_names:
        path_model = _build_joint_path_model(analysis_input, model, horizon, drift)
    else:
        path_model = _build_series_path_model(analysis_input, horizon, drift)
    return PricePaths(
        path_model=path_model,
        path_count=options.paths,
        horizon=horizon,
        series_names=() if model.metadata.book else model.series_names,
        is_book=bool(model.metadata.book),
        seed_entropy=derive_seed_entropy(options.seed, name),
        warnings=tuple(dict.fromkeys((*path_model.warnings, *warnings))),
    )


def _select_predictor(
    analysis_input: AnalysisInput, model: MixtureModel
) -> tuple[AnalysisInput, tuple[ResultWarning, ...]]:
    """Return the input that forecasts as `model` does, and any warning that its data changed."""
    if isinstance(model, ForecastModel):
        if model.source_model is not None:
            return analysis_input._replace(model=model.source_model), ()
        if model.metadata.has_source_model:
            raise MixfitError(
                f"{model.label} does not record the model that it was made from. Pass that model "
                "itself, or run the forecast again.",
                parameter="paths",
            )
        # The default forecaster is deterministic, so fitting it again restores its state.
        return analysis_input, check_model_against_data(
            replace(model, warnings=()),
            analysis_input.required_data,
            analysis_input.is_data_explicit,
        )
    if not isinstance(model, FittedModel):
        raise MixfitError(
            f"{model.label} is a distribution at one date, and has no paths. Use `-n` for draws "
            "from it.",
            parameter="paths",
        )
    return analysis_input, ()


def _resolve_path_horizon(
    analysis_input: AnalysisInput, model: MixtureModel, options: SampleOptions
) -> Horizon:
    requested = options.horizon or model.metadata.horizon
    if requested is None:
        raise MixfitError(
            f"`--paths` needs `--horizon`, such as 10 or 30d: {model.label} has none of its own.",
            parameter="horizon",
        )
    is_joint_chain = bool(model.series_names and analysis_input.fitted_model)
    (horizon,) = resolve_horizons(analysis_input, [requested], allow_fraction=not is_joint_chain)
    fraction = (model.metadata.period_count or 0.0) % 1
    if options.horizon is not None or not fraction:
        return horizon
    dates = horizon.dates
    if dates is not None:
        past_dates = get_members(analysis_input.required_data)[0].rows.dates
        assert past_dates is not None
        dates = _truncate_last_row(past_dates, dates, fraction)
    return horizon._replace(last_row_fraction=fraction, dates=dates)


def _truncate_last_row(past_dates: DateArray, dates: DateArray, fraction: float) -> DateArray:
    """Return the future `dates`, with the last one at `fraction` of its row."""
    row_length = dates[-1] - np.append(past_dates[-1], dates)[-2]
    if (interval := infer_sampling_interval(past_dates)) <= MAX_DAILY_INTERVAL:
        row_length = min(row_length, np.timedelta64(interval, "us"))
    seconds = round((1 - fraction) * (row_length / np.timedelta64(1, "s")))
    return np.append(dates[:-1], dates[-1] - np.timedelta64(seconds, "s"))


def _resolve_path_drift(model: MixtureModel, horizon: Horizon, drift: DriftOption) -> DriftOption:
    """Return `drift`, or else that of the forecast `model`."""
    if drift is not None:
        return drift
    recorded = model.metadata.drift
    # By default, a forecast of one row keeps the fitted mean and a longer one does not.
    is_other_default = (recorded == "fitted" and model.metadata.horizon == 1) or (
        recorded == 0 and horizon.row_count == 1 != model.metadata.horizon
    )
    return None if is_other_default else recorded


def _build_series_path_model(
    analysis_input: AnalysisInput, horizon: Horizon, drift: DriftOption
) -> _PathModel:
    (context,) = build_forecast_contexts([(analysis_input, horizon)], _INHERITED_ESTIMATION)
    if isinstance(context, MixfitError):
        raise context
    generator = SeriesPathGenerator(
        simulator=build_path_simulator(context, horizon, drift), row_count=horizon.row_count
    )
    transform = context.data.transform.additive_transform
    return _build_price_model(generator, transform, context.data, context.warnings)


def _build_joint_path_model(
    analysis_input: AnalysisInput, model: MixtureModel, horizon: Horizon, drift: DriftOption
) -> _PathModel:
    context, model_horizon = adapt_context_to_horizon(
        build_joint_forecast_context(analysis_input, _INHERITED_ESTIMATION),
        horizon,
        _INHERITED_ESTIMATION,
        analysis_input,
    )
    book = dict(model.metadata.book)
    amounts = np.array([book.get(name, 0.0) for name in context.names])
    transform = context.get_total_transform(model_horizon.row_count)
    generator: PathGenerator
    if context.chain is not None:
        generator = JointChainPathGenerator(
            chain=context.chain,
            row_count=horizon.row_count,
            row_means=tuple(context.resolve_drifts(horizon.row_count, drift)),
            is_compounded=transform.is_log and context.provenance.transform.is_compounding,
        )
    elif book:
        return _build_book_path_model(context, horizon, model_horizon, amounts, drift)
    else:
        generator = JointTotalPathGenerator(
            total=context.predict_total(model_horizon, drift).to_dense(),
            row_count=horizon.row_count,
            period_count=horizon.period_count,
        )
    if book:
        return _PathModel(
            generator=generator,
            convert_changes=partial(_compute_book_pnl, transform, amounts),
            warnings=context.warnings,
        )
    return _build_price_model(generator, transform, context.provenance, context.warnings)


def _build_book_path_model(
    context: JointForecastContext,
    horizon: Horizon,
    model_horizon: Horizon,
    amounts: FloatArray,
    drift: DriftOption,
) -> _PathModel:
    """Simulate the book as one series, which is how the default forecaster gives its risk."""
    forecast = forecast_book(context, model_horizon, amounts, ForecastOptions(drift=drift))
    if forecast.simulation is None:
        raise MixfitError(
            "The book is riskless, so all its paths are the same. Use its forecast.",
            parameter="paths",
        )
    simulator, book = forecast.simulation
    return _PathModel(
        generator=SeriesPathGenerator(simulator=simulator, row_count=horizon.row_count),
        convert_changes=book.compute_pnl,
        warnings=context.warnings,
    )


def _build_price_model(
    generator: PathGenerator,
    transform: Transform,
    provenance: Provenance,
    warnings: tuple[ResultWarning, ...],
) -> _PathModel:
    """Apply the changes of `generator` to the last prices in `provenance`, or else to 1 or 0."""
    last_prices = [member.last_price for member in provenance.members or [provenance]]
    default_price = float(transform.is_relative) if None in last_prices else None
    start_prices = np.array(last_prices if default_price is None else default_price)
    return _PathModel(
        generator=generator,
        convert_changes=partial(transform.compute_prices, last_price=start_prices),
        warnings=warnings,
        default_start_price=default_price,
    )


def _compute_book_pnl(transform: Transform, amounts: FloatArray, changes: FloatArray) -> FloatArray:
    return np.asarray(-transform.make_position().compute_loss(changes) @ amounts[:, None])
