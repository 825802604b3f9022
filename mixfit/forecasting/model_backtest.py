"""Out-of-sample forecasts of a fitted mixture or hidden Markov model, of one series or several.

The forecast from any origin is a mixture of a few conditional distributions, one for each hidden
state. Those are computed once for each refit, and only their weights change from row to row.
"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import islice
from typing import Any

import numpy as np

from mixfit.arrays import BoolArray, FloatArray, iterate_chunks, normalize_log_weights
from mixfit.distributions.batch import MixtureBatch
from mixfit.distributions.hidden_markov import HiddenMarkovModel
from mixfit.distributions.mixture import Mixture
from mixfit.distributions.multivariate import AnyMixture, MultivariateMixture
from mixfit.distributions.scoring import compute_regime_probabilities
from mixfit.fitting.univariate.approximation import fit_mixture_approximation
from mixfit.forecasting.baselines import (
    BacktestQuery,
    ForecastArrays,
    compute_log_density_and_cdf,
    compute_var_quantiles,
)
from mixfit.forecasting.horizon import MIN_SIMPLE_RETURN
from mixfit.forecasting.joint_collinearity import fit_residual_basis
from mixfit.forecasting.predictor import MarkovPredictor
from mixfit.risk.measures import Position

ORIGIN_CHUNK_SIZE = 1_024
# The total of a joint model has one normal component for each simulated sequence of states.
MIN_STATE_SEQUENCES = 200
MAX_STATE_SEQUENCES = 1_000
MAX_COVARIANCE_ENTRIES = 1_000_000


def forecast_fitted_model(
    mixture: AnyMixture,
    transition: FloatArray | None,
    values: FloatArray,
    totals: FloatArray,
    query: BacktestQuery,
    *,
    keeps_drift: BoolArray,
    compounds: bool,
    amounts: FloatArray | None = None,
) -> ForecastArrays:
    """Forecast `totals` with fixed parameters, filtering the hidden states row by row.

    Parameters
    ----------
    mixture : Mixture or MultivariateMixture
        The components, fitted to the window.
    transition : ndarray of shape (k, k), or None
        The transition matrix of a hidden Markov model.
    values : ndarray of shape (window + n - 1,) or (window + n - 1, d)
        The window, and the rows from there up to the last origin.
    totals : ndarray of shape (n,) or (n, d)
        The realized total from each origin.
    query : BacktestQuery
        The horizon, the VaR levels, the position and one seed.
    keeps_drift : ndarray of shape (d,)
        Whether each series keeps the model's mean. Otherwise its expected total is zero.
    compounds : bool
        Whether `values` are simple returns and `totals` are log returns.
    amounts : ndarray of shape (d,), optional
        The book of a joint model. Without it, VaR is that of the series' average.

    Returns
    -------
    ForecastArrays
        With one leading axis over the n origins. For a joint model the log densities are joint,
        and the other fields describe the P&L.
    """
    origin_count = len(totals)
    rng = np.random.default_rng(query.seeds)
    weights: FloatArray
    if transition is None:
        chain = HiddenMarkovModel.from_static_mixture(mixture)
        weights = np.ones((origin_count, 1))
    else:
        chain = HiddenMarkovModel(mixture=mixture, transition=transition)
        weights = compute_regime_probabilities(values, mixture, transition)[:, -origin_count:].T
    conditionals: list[AnyMixture]
    if query.horizon > 1:  # conditional on the last state
        conditionals = [
            _predict_total(replace(chain, filtered_probabilities=state), query, compounds, rng)
            for state in np.eye(weights.shape[1], mixture.k)
        ]
    elif transition is None:
        conditionals = [mixture]
    else:  # conditional on the next state
        weights = weights @ transition
        conditionals = [
            mixture.select_components(state).replace_weights(np.ones(1))
            for state in np.arange(mixture.k)[:, None]
        ]

    means = np.array([np.atleast_1d(conditional.mean) for conditional in conditionals])
    shifts = np.where(keeps_drift, 0.0, -weights @ means)  # (n, d)
    centered = totals - shifts.reshape(totals.shape)
    window_values = values[: len(values) - origin_count + 1]
    conditional_log_densities = _compute_log_densities(
        conditionals, centered, np.log1p(window_values) if compounds else window_values
    )
    with np.errstate(divide="ignore"):
        log_joint = np.log(weights.T) + conditional_log_densities
    log_densities = normalize_log_weights(log_joint)

    if isinstance(mixture, MultivariateMixture):
        is_log = amounts is not None and query.position.is_log
        if amounts is None:
            amounts = np.full(mixture.dimension, 1 / mixture.dimension)
        marginals = [
            _predict_pnl(conditional, shifts[0], amounts, is_log, query, rng)
            for conditional in conditionals
        ]
        offsets = (shifts - shifts[0]) @ amounts
        realized = -Position(is_log).compute_loss(totals) @ amounts
        query = query._replace(position=Position())
    else:
        marginals = [item.to_normal_mixture() for item in conditionals if isinstance(item, Mixture)]
        offsets = shifts[:, 0]
        realized = totals
    chunks = [
        _evaluate_mixtures(
            _combine_conditionals(marginals, weights[rows], offsets[rows]), realized[rows], query
        )
        for rows in iterate_chunks(origin_count, ORIGIN_CHUNK_SIZE)
    ]
    forecasts = ForecastArrays._make(map(np.concatenate, zip(*chunks, strict=True)))
    return forecasts._replace(log_densities=log_densities)


def _compute_log_densities(
    conditionals: Sequence[AnyMixture], totals: FloatArray, window_values: FloatArray
) -> FloatArray:
    """Return the log density of `totals` under each of `conditionals`, with shape (states, n).

    As in the default joint forecaster, a series that is constant or collinear in `window_values`
    is left out. Its density would reflect only the floor on the variance.
    """
    if totals.ndim == 1:
        return np.array([conditional.log_pdf(totals) for conditional in conditionals])
    (columns,) = np.nonzero(~fit_residual_basis(window_values.T).is_redundant)
    marginals = (
        replace(
            conditional,
            means=conditional.means[:, columns],
            scale_matrices=conditional.scale_matrices[:, columns[:, None], columns],
        )
        for conditional in conditionals
        if isinstance(conditional, MultivariateMixture)
    )
    return np.array([marginal.log_pdf(totals[:, columns]) for marginal in marginals])


def _predict_total(
    chain: HiddenMarkovModel[Any], query: BacktestQuery, compounds: bool, rng: np.random.Generator
) -> AnyMixture:
    """Return the distribution of the total of `query.horizon` rows after the state of `chain`."""
    chain = chain.to_normal_emissions()
    if isinstance(chain.mixture, MultivariateMixture):
        return _predict_joint_total(chain, query.horizon, compounds, rng)
    predictor = MarkovPredictor(chain)
    if not compounds and (exact_totals := predictor.predict_exact_totals(query.horizon)):
        return exact_totals[-1]
    totals = np.zeros(query.path_count)
    for step in islice(predictor.simulate_paths(query.path_count, rng), query.horizon):
        totals += np.log1p(np.maximum(step.values, MIN_SIMPLE_RETURN)) if compounds else step.values
    return fit_mixture_approximation(totals)


def _predict_joint_total(
    chain: HiddenMarkovModel[MultivariateMixture],
    horizon: int,
    compounds: bool,
    rng: np.random.Generator,
) -> MultivariateMixture:
    """Simulate sequences of the normal states of `chain`. Given one, the total is normal."""
    states = chain.mixture
    affordable_count = MAX_COVARIANCE_ENTRIES // states.dimension**2
    sequence_count = min(max(affordable_count, MIN_STATE_SEQUENCES), MAX_STATE_SEQUENCES)
    visits = np.zeros((sequence_count, states.k))
    for row_states in islice(chain.iterate_future_states(sequence_count, rng), horizon):
        visits[np.arange(sequence_count), row_states] += 1
    visits, multiplicities = np.unique(visits, axis=0, return_counts=True)
    means = states.means - states.sds**2 / 2 if compounds else states.means
    return MultivariateMixture(
        weights=multiplicities / sequence_count,
        means=visits @ means,
        scale_matrices=np.tensordot(visits, states.scale_matrices, 1),
    )


def _predict_pnl(
    total: AnyMixture,
    shift: FloatArray,
    amounts: FloatArray,
    is_log: bool,
    query: BacktestQuery,
    rng: np.random.Generator,
) -> Mixture:
    """Return a normal mixture for the P&L of `amounts` under the changes `total + shift`."""
    assert isinstance(total, MultivariateMixture)
    if query.horizon == 1 and not is_log:
        return total.project_onto(amounts).to_normal_mixture()
    changes = total.sample(query.path_count, rng) + shift
    return fit_mixture_approximation(-Position(is_log).compute_loss(changes) @ amounts)


def _combine_conditionals(
    conditionals: Sequence[Mixture], weights: FloatArray, offsets: FloatArray
) -> MixtureBatch:
    """Return each origin's mixture of `conditionals` by `weights`, moved by its `offsets`."""
    component_counts = [conditional.k for conditional in conditionals]
    component_weights = np.concatenate([conditional.weights for conditional in conditionals])
    means = offsets[:, None] + np.concatenate([conditional.means for conditional in conditionals])
    sds = np.concatenate([conditional.sds for conditional in conditionals])
    return MixtureBatch.from_normal_parameters(
        weights.repeat(component_counts, axis=1) * component_weights,
        means,
        np.broadcast_to(sds, means.shape),
    )


def _evaluate_mixtures(
    mixtures: MixtureBatch, realized: FloatArray, query: BacktestQuery
) -> ForecastArrays:
    # Between separated components the density underflows, and the quantile solver bisects.
    with np.errstate(divide="ignore", over="ignore", invalid="ignore"):
        quantiles = compute_var_quantiles(mixtures, query)
        log_densities, percentiles = compute_log_density_and_cdf(mixtures, realized[:, None])
    return ForecastArrays(
        quantiles=quantiles,
        shortfalls=query.position.compute_shortfall(mixtures, quantiles),
        log_densities=log_densities[:, 0],
        percentiles=percentiles[:, 0],
    )
