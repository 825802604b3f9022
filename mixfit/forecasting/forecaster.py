"""The default forecaster: value = drift + seasonal factor * volatility * innovation."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from mixfit.arrays import BoolArray, FloatArray, iterate_chunks, normalize_log_weights
from mixfit.distributions.batch import MixtureBatch
from mixfit.distributions.mixture import Mixture
from mixfit.errors import MixfitError
from mixfit.forecasting import multi_period, priors, volatility
from mixfit.forecasting.features import build_volatility_features
from mixfit.forecasting.innovations import fit_innovation_mixture
from mixfit.forecasting.predictor import PathStep, remove_growth
from mixfit.forecasting.windows import (
    MIN_NONCONSTANT_VALUES,
    MIN_WINDOW_SIZE,
    History,
    StandardizedWindows,
    check_finite_values,
    check_window_size,
    has_spread,
    standardize_windows,
)
lazy from mixfit.forecasting.exogenous import estimate_level_effects, estimate_persistence

MIN_FITTED_FILTER_ROWS = 250  # with fewer, the slopes are held at their prior means
MAX_BATCH_VALUES = 56_000  # more would not fit in the processor's cache
PATH_CHUNK_SIZE = 4_096
# Volatility feeds on large moves, so a few long paths would diverge without an upper bound.
MAX_VOLATILITY_RATIO = 1.5  # to the window's highest volatility
KNOWN_LAG_MARGIN = 0.8  # holidays can shorten a seasonal lag to this fraction of its rows
# Any market can have a structural break, as a currency peg does. That is one more component, too
# light to affect VaR. Its sd is a multiple of the scale and, for a return, within bounds.
BREAK_PROBABILITY = 1e-6
BREAK_SD_RATIO = 50.0
BREAK_RETURN_SD_BOUNDS = (0.03, 0.3)


class SimulatedInnovations(NamedTuple):
    """One simulated row in standardized units. Each field has shape (windows, paths)."""

    scales: FloatArray
    component_sds: FloatArray  # of the component that each innovation was drawn from
    innovations: FloatArray


class VolatilityModelBatch(NamedTuple):
    """The volatility model of each window in a batch, in that window's standardized units."""

    coefficients: FloatArray  # (windows, p)
    converged: BoolArray  # (windows,)
    states: FloatArray  # (windows, 13, origins): after the window, and after each later row
    seasonal_factors: FloatArray  # (windows, rows after the window): seasonal factors
    calendar_multipliers: FloatArray  # the same shape: the effect of the scheduled regressors
    # The terms of log volatility that are not simulated, and the fraction of each that remains
    # after every further row. That of the exogenous levels, if there are any, is the last.
    transient_effects: FloatArray  # (windows, terms, origins)
    transient_persistence: FloatArray  # (windows, terms, 1)
    known_lag_horizon: FloatArray  # (windows, 1): rows past an origin whose lags are observed
    scales: FloatArray  # (windows, rows + 1): the one-row volatility forecasts
    max_scale: FloatArray  # (windows, 1)
    innovations: MixtureBatch  # (windows, 5): the distribution of the innovations
    # Corrections for the rows after the first, each (windows, 1); see `multi_period`.
    marginal_scale: FloatArray
    jump_scale: FloatArray
    inverse_leverage: FloatArray

    def take(self, index: slice) -> VolatilityModelBatch:
        """Return the models of the windows at `index`."""
        fields: Any = self
        return VolatilityModelBatch._make(
            field.select_mixtures(index) if isinstance(field, MixtureBatch) else field[index]
            for field in fields
        )

    def predict_horizon_scales(self, horizon: int) -> FloatArray:
        """Return the scale (windows, origins) of the total of `horizon` rows.

        It is the root of the summed variances, with each future move at its expected magnitude.
        """
        states = self.states.copy()
        window_count, _, origin_count = states.shape
        variance = np.zeros((window_count, origin_count))
        for step in range(horizon):
            rows = slice(step, step + origin_count)
            scales = self._predict_scales(states, rows) * self.seasonal_factors[:, rows]
            variance += np.square(scales * self.marginal_scale if step else scales)
            inputs = volatility.build_state_inputs(
                volatility.compute_activity(states), None, states[:, volatility.STATE_LEVEL]
            )
            inputs[:, volatility.STATE_LOSSES] = 0
            volatility.update_state(states, inputs)
        return np.sqrt(variance)

    def simulate_innovations(
        self, path_count: int, rng: np.random.Generator
    ) -> Iterator[SimulatedInnovations]:
        """Yield the rows of `path_count` paths from the end of each window."""
        states = self.states[..., :1].astype(np.float32).repeat(path_count, axis=-1)
        window_count = len(states)
        window_indices = np.arange(window_count)[:, None]
        thresholds = self.innovations.weights.astype(np.float32).cumsum(axis=1)[:, :-1, None]
        means = self.innovations.means.astype(np.float32)
        sds = self.innovations.scales.copy()
        sds[:, 0] = 0.0  # the first component represents the zero moves
        for step in range(self.seasonal_factors.shape[1]):
            if step == 1:
                sds[:, -1:] *= self.jump_scale
            scales = self._predict_scales(states, slice(step, step + 1), is_simulated=step > 0)
            uniforms = rng.random((window_count, 1, path_count), np.float32)
            components = (window_indices, (uniforms > thresholds).sum(axis=1))
            component_sds = sds.astype(np.float32)[components]
            normals = rng.standard_normal((window_count, path_count), np.float32)
            innovations = means[components] + component_sds * normals
            multiplier = self.seasonal_factors[:, step, None]
            if step:
                multiplier = multiplier * self.marginal_scale
            yield SimulatedInnovations(
                scales=scales * multiplier, component_sds=component_sds, innovations=innovations
            )
            moves = volatility.rescale_to_activity(scales * innovations, states)
            for paths in iterate_chunks(path_count, PATH_CHUNK_SIZE):
                level = states[:, volatility.STATE_LEVEL, paths]
                inputs = volatility.build_state_inputs(moves[:, paths], None, level)
                volatility.update_state(states[..., paths], inputs)

    def _predict_scales(
        self, states: FloatArray, rows: slice, *, is_simulated: bool = False
    ) -> FloatArray:
        """Return the deseasonalized volatility that `states` give the `rows` after the window."""
        dtype = states.dtype
        design = volatility.build_design_matrix(states)
        coefficients = self.coefficients[:, : volatility.STATE_FEATURE_COUNT].astype(dtype)
        scales = volatility.predict_scales(coefficients, design)
        if is_simulated and self.inverse_leverage.any():
            losses = design[:, volatility.FAST_LOSSES_INDEX]
            simulated_losses = losses - losses.mean(axis=1, keepdims=True)
            scales *= np.exp(self.inverse_leverage.astype(dtype) * simulated_losses)
        multiplier = np.where(
            rows.start < self.known_lag_horizon, self.calendar_multipliers[:, rows], 1
        )
        effects = self.transient_effects[..., : rows.stop - rows.start]
        multiplier *= np.exp((effects * self.transient_persistence**rows.start).sum(axis=1))
        return np.minimum(scales * multiplier.astype(dtype), self.max_scale.astype(dtype))


class Forecaster(NamedTuple):
    """The default `Predictor`, as fitted up to the last value."""

    sample_size: int
    drift: float  # in the values' units
    unit: float  # the mean absolute move, in the values' units
    is_relative: bool  # the values are returns
    filters: VolatilityModelBatch  # a batch of one
    has_levels: bool = False  # there are exogenous levels

    @property
    def scale(self) -> float:
        """The multiplier of the next innovation, in the values' units."""
        return self.unit * float(self.filters.scales[0, -1])

    @property
    def parameters(self) -> dict[str, float]:
        """The fitted parameters, by their names in JSON."""
        coefficients = self.filters.coefficients[0].tolist()
        parameters = {
            "drift": self.drift,
            "unit": self.unit,
            "season": float(self.filters.seasonal_factors[0, 0]),
            **dict(zip(volatility.COEFFICIENT_NAMES, coefficients, strict=False)),
        }
        if self.has_levels:
            parameters["exog_factor"] = float(np.exp(self.filters.transient_effects[0, -1, 0]))
        return parameters

    def predict_distribution(self) -> Mixture:
        batch = add_break_component(
            self.filters.innovations, np.array([[self.scale]]), self.is_relative
        )
        mixture = batch.select_mixtures((0, 0))
        return Mixture.build_unchecked(mixture.weights, mixture.means + self.drift, mixture.scales)

    def predict_exact_totals(self, horizon: int) -> list[Mixture] | None:
        return [self.predict_distribution()] if horizon == 1 else None

    def simulate_paths(self, path_count: int, rng: np.random.Generator) -> Iterator[PathStep]:
        for step in self.filters.simulate_innovations(path_count, rng):
            yield PathStep(
                values=self.drift + self.unit * (step.scales * step.innovations)[0],
                sds=self.unit * (step.scales * step.component_sds)[0],
            )

    def to_martingale(self) -> MartingaleForecaster:
        return MartingaleForecaster(self)


class MartingaleForecaster(NamedTuple):
    """`forecaster` with its expected growth removed on every row, given the rows before it."""

    forecaster: Forecaster

    def predict_distribution(self) -> Mixture:
        return remove_growth(self.forecaster.predict_distribution())

    def predict_exact_totals(self, horizon: int) -> list[Mixture] | None:
        return [self.predict_distribution()] if horizon == 1 else None

    def simulate_paths(self, path_count: int, rng: np.random.Generator) -> Iterator[PathStep]:
        filters = self.forecaster.filters
        mixture = filters.innovations.select_mixtures(0)
        log_weights = np.log(mixture.weights)[:, None]
        for step in filters.simulate_innovations(path_count, rng):
            scales = self.forecaster.unit * step.scales[0]
            sds = scales * step.component_sds[0]
            log_growth = normalize_log_weights(log_weights + mixture.means[:, None] * scales)
            yield PathStep(values=scales * step.innovations[0] - sds**2 / 2 - log_growth, sds=sds)

    def to_martingale(self) -> MartingaleForecaster:
        return self


def get_model_name(sample_size: int) -> str:
    """Return the name of the model that is fitted to `sample_size` values."""
    return "fitted-filter" if sample_size >= MIN_FITTED_FILTER_ROWS else "fixed-filter"


def add_break_component(
    innovations: MixtureBatch, scales: FloatArray, is_relative: bool
) -> MixtureBatch:
    """Multiply `innovations` (windows, k) by `scales` (windows, rows); append the break component.

    The result has shape (windows, rows, k + 1). `is_relative` says that the values are returns.
    """
    scales = scales[..., None]
    break_sds = BREAK_SD_RATIO * scales
    if is_relative:
        break_sds = break_sds.clip(*BREAK_RETURN_SD_BOUNDS)
    break_weights = np.full((len(scales), 1), BREAK_PROBABILITY)
    weights = np.hstack([innovations.weights * (1 - BREAK_PROBABILITY), break_weights])
    means = np.concatenate([scales * innovations.means[:, None], np.zeros_like(scales)], axis=-1)
    sds = np.concatenate([scales * innovations.scales[:, None], break_sds], axis=-1)
    return MixtureBatch.from_normal_parameters(
        np.broadcast_to(weights[:, None], means.shape), means, sds
    )


def select_last_window(history: History, window: int, horizon: int) -> History:
    """Validate and return the last `window` values of `history`, as a stack of one."""
    check_window_size(window)
    sample_size = min(window, history.values.size)
    check_finite_values(history.values[-sample_size:])
    if sample_size < MIN_WINDOW_SIZE:
        raise MixfitError(
            f"A forecast needs at least {MIN_WINDOW_SIZE} values, and there are {sample_size}. "
            "Use a longer history."
        )
    segment = history.extract_segments(
        np.array([history.values.size - sample_size]), sample_size, horizon
    )
    if not has_spread(segment.values)[0]:
        raise MixfitError(
            f"Fewer than {MIN_NONCONSTANT_VALUES} of the last {sample_size:,} values differ from "
            "the rest, so there is no spread to forecast. Check the column, or try a longer "
            "`--window`.",
            parameter="window",
        )
    return segment


def fit_forecasters(
    histories: Sequence[History], horizon: int, is_relative: bool
) -> list[Forecaster]:
    """Fit the default forecaster to each history. Those of equal layout are fitted in a batch.

    Parameters
    ----------
    histories : sequence of History
        Results of `select_last_window`.
    horizon : int
        The number of rows that the forecasters will simulate.
    is_relative : bool
        Whether the values are returns.

    Returns
    -------
    list of Forecaster
    """
    indices_by_layout = defaultdict(list)
    for index, history in enumerate(histories):
        indices_by_layout[history.layout].append(index)
    forecasters: dict[int, Forecaster] = {}
    for indices in indices_by_layout.values():
        sample_size = histories[indices[0]].values.shape[1]
        for batch in iterate_chunks(len(indices), max(1, MAX_BATCH_VALUES // sample_size)):
            segments = History.concatenate([histories[index] for index in indices[batch]])
            windows = standardize_windows(segments, sample_size)
            filters = fit_volatility_models(windows, horizon)
            for window_index, index in enumerate(indices[batch]):
                forecasters[index] = Forecaster(
                    sample_size=sample_size,
                    drift=float(windows.drift[window_index]),
                    unit=float(windows.unit[window_index]),
                    is_relative=is_relative,
                    filters=filters.take(slice(window_index, window_index + 1)),
                    has_levels=windows.levels is not None,
                )
    return [forecasters[index] for index in range(len(histories))]


def fit_volatility_models(windows: StandardizedWindows, horizon: int) -> VolatilityModelBatch:
    """Fit the volatility model to each window, and run its filter through the rows that follow.

    Parameters
    ----------
    windows : StandardizedWindows
        Only the first `windows.size` rows of each are fitted.
    horizon : int
        The number of rows that will be forecast from each origin.

    Returns
    -------
    VolatilityModelBatch
    """
    features = build_volatility_features(windows, horizon)
    size = windows.size
    feature_count = features.design.shape[1]
    prior_means = priors.CLOSE_ONLY_MEANS + features.range_fraction * (
        priors.WITH_RANGE_MEANS - priors.CLOSE_ONLY_MEANS
    )
    prior_sds = priors.COEFFICIENT_SDS[:feature_count].copy()
    if size < MIN_FITTED_FILTER_ROWS:
        prior_sds[1:] = 0
    window_moves = features.moves[:, :size]
    coefficients, converged = volatility.fit_coefficients(
        np.where(volatility.detect_break_rows(features.states[..., :size]), 0, window_moves),
        features.design[..., :size],
        prior_means[:, :feature_count],
        prior_sds,
    )
    scales = volatility.predict_scales(coefficients, features.design)
    future_factors = features.seasonal_factors[:, size:]
    calendar_multipliers = np.ones_like(future_factors)
    if features.calendar_regressors is not None:
        calendar_multipliers = volatility.predict_scales(
            coefficients[:, volatility.FIRST_SCHEDULED_INDEX :],
            features.calendar_regressors[..., size:],
        )
    transient = slice(volatility.STATE_FEATURE_COUNT, volatility.FIRST_SCHEDULED_INDEX)
    effects = coefficients[:, transient, None] * features.design[:, transient, size:]
    half_lives = volatility.TRANSIENT_HALF_LIVES[: effects.shape[1], None]
    persistence = np.tile(0.5 ** (1 / half_lives), (len(effects), 1, 1))
    if windows.levels is not None:
        level_effects = estimate_level_effects(windows, features, scales)
        scales = scales * np.exp(level_effects)
        effects = np.hstack([effects, level_effects[:, None, size:]])
        level_persistence = estimate_persistence(level_effects[:, :size])
        persistence = np.hstack([persistence, level_persistence[:, None]])
    return VolatilityModelBatch(
        coefficients=coefficients,
        converged=converged,
        states=features.states[..., size:].copy(),
        seasonal_factors=future_factors,
        calendar_multipliers=calendar_multipliers,
        transient_effects=effects,
        transient_persistence=persistence,
        known_lag_horizon=_compute_known_lag_horizon(windows),
        scales=scales * features.seasonal_factors[:, : scales.shape[1]],
        max_scale=MAX_VOLATILITY_RATIO * scales[:, : size + 1].max(axis=1, keepdims=True),
        innovations=fit_innovation_mixture(window_moves / scales[:, :size]),
        marginal_scale=multi_period.estimate_marginal_scale(windows.moves[:, :size], horizon),
        jump_scale=multi_period.compute_jump_scale(coefficients, scales[:, :size]),
        inverse_leverage=multi_period.compute_inverse_leverage(coefficients, scales[:, :size]),
    )


def _compute_known_lag_horizon(windows: StandardizedWindows) -> FloatArray:
    """Return how many rows (windows, 1) past an origin have seasonal lags that precede it."""
    if windows.seasonal_lags is None:
        return np.zeros((len(windows.moves), 1))
    lags = windows.seasonal_lags[..., : windows.size]
    shortest_lag = lags.min(axis=(1, 2), where=lags > 1, initial=10**6)
    return np.asarray(KNOWN_LAG_MARGIN * shortest_lag[:, None] - 1)
