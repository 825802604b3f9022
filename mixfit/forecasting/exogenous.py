"""The effect of exogenous levels on log volatility: a second regression, after the filter's.

One window holds too little evidence to tell a useful level from noise by its slopes alone. Each
level therefore gets two regressions, and each counts by its posterior probability against no
effect. The first has the prior of an implied volatility index, in so far as the level rises when
the series falls. The second has a prior of zero, and finds any other strong predictor.
"""

from typing import NamedTuple

import numpy as np

from mixfit.arrays import BoolArray, FloatArray
from mixfit.forecasting import priors, volatility
from mixfit.forecasting.features import VolatilityFeatures
from mixfit.forecasting.report_dates import sum_at_seasonal_lags
from mixfit.forecasting.windows import StandardizedWindows

MIN_OBSERVED_ROWS = 50  # in a window; with fewer, the level has no effect
MIN_POSITIVE_FRACTION = 0.99  # for a level to be taken in logs; its other values are then missing
MAX_Z_SCORE = 4.0  # winsorizes standardized regressors and innovations
MAX_LOG_EFFECT = 2.0  # of one regression
MAX_PERSISTENCE = 0.97  # per row
MARKET_NEWS_RATE = np.array([0.3])
FAST_RATE, MEDIUM_RATE, SLOW_RATE = (1 - 0.5 ** (1 / np.array([4.0, 16, 80])))[:, None]

# The correlation of VIX's change with a typical stock's loss. The index prior is scaled by the root
# of the window's correlation over this one, once that is significant.
TYPICAL_LOSS_CORRELATION = 0.45
MIN_CORRELATION_Z_SCORE = 3.0
INDEX_WEIGHT_SD = 0.2
INDEX_PRIOR_LOG_ODDS = 5.0
INTERCEPT_SD = 0.05
# Of the intercept, the level, its change, and the filter's log volatility.
GENERIC_PRIOR_SDS = np.array([INTERCEPT_SD, 0.2, 0.1, 0.2])
GENERIC_PRIOR_LOG_ODDS = -3.0


class CenteredLevel(NamedTuple):
    """One predictor as known before each row. The arrays have shape (windows, rows + 1)."""

    values: FloatArray  # less the window's mean; 0 where it is missing
    changes: FloatArray  # from the row before
    is_observed: BoolArray
    is_log: BoolArray  # (windows, 1)


def estimate_level_effects(
    windows: StandardizedWindows, features: VolatilityFeatures, scales: FloatArray
) -> FloatArray:
    """Estimate what the levels of `windows` add to the log of the filter's `scales`.

    Parameters
    ----------
    windows : StandardizedWindows
        With `levels`. Only the first `windows.size` rows are fitted.
    features : VolatilityFeatures
    scales : ndarray of shape (windows, rows + 1)
        The filter's deseasonalized forecast of each row.

    Returns
    -------
    ndarray of shape (windows, rows + 1)
        Zero where no level is known.
    """
    assert windows.levels is not None
    size = windows.size
    moves = features.moves[:, :size]
    levels = [center_level(values, size) for values in np.moveaxis(windows.levels, 1, 0)]
    innovations = moves / scales[:, :size]
    weights = np.array([estimate_index_weight(level, innovations) for level in levels])
    # Several indices share one prior, or two copies of VIX would count twice.
    weights *= weights.max(axis=0) / (weights.sum(axis=0) + 1e-12)
    prior_effects = sum(
        weight * (priors.INDEX_SLOPES @ build_index_design(level, windows, features, scales))
        for weight, level in zip(weights, levels, strict=True)
    )
    is_observed = np.any([level.is_observed for level in levels], axis=0)
    effects = _fit_averaged_effect(
        innovations,
        np.stack([is_observed * weights.any(axis=0), prior_effects], axis=1),
        np.array([0.0, 1.0]),
        np.array([INTERCEPT_SD, INDEX_WEIGHT_SD]),
        INDEX_PRIOR_LOG_ODDS,
    )
    for level in levels:
        current_scales = scales * np.exp(effects)
        effects += _fit_averaged_effect(
            moves / current_scales[:, :size],
            _build_generic_design(level, current_scales, size),
            np.zeros(GENERIC_PRIOR_SDS.size),
            GENERIC_PRIOR_SDS,
            GENERIC_PRIOR_LOG_ODDS - np.log(len(levels)),
        )
    return effects


def estimate_persistence(effects: FloatArray) -> FloatArray:
    """Return the lag-one autocorrelation (windows, 1) of `effects` (windows, rows), bounded."""
    products = np.vecdot(effects[:, 1:], effects[:, :-1])
    return np.asarray(
        np.clip(products / (np.vecdot(effects, effects) + 1e-300), 0, MAX_PERSISTENCE)[:, None]
    )


def center_level(closes: FloatArray, window_size: int) -> CenteredLevel:
    """Lag and center `closes` (windows, rows), in logs where the window's values are positive.

    A level that is not known at the end of a window is not used with that window.
    """
    values = np.hstack([np.full((len(closes), 1), np.nan), closes])
    window = values[:, :window_size]
    known_counts = np.isfinite(window).sum(axis=1, keepdims=True)
    is_log = (window > 0).sum(axis=1, keepdims=True) >= MIN_POSITIVE_FRACTION * known_counts
    values = np.where(is_log, np.log(np.where(values > 0, values, np.nan)), values)
    is_observed = np.isfinite(values) & (known_counts >= MIN_OBSERVED_ROWS)
    # Otherwise the innovations would be those of a model that the forecast cannot use.
    is_observed &= is_observed[:, window_size, None]
    values = _subtract_window_mean(values, is_observed, window_size)
    has_change = is_observed & np.roll(is_observed, 1, axis=1)
    return CenteredLevel(
        values=values,
        changes=np.diff(values, prepend=0) * has_change,
        is_observed=is_observed,
        is_log=is_log,
    )


def estimate_index_weight(level: CenteredLevel, innovations: FloatArray) -> FloatArray:
    """Return how much (windows, 1) `level` moves with the window's `innovations` as VIX does."""
    size = innovations.shape[1]
    is_observed = level.is_observed[:, 1 : size + 1]
    changes = _compute_z_scores(level.changes[:, 1 : size + 1], is_observed, size)
    losses = _compute_z_scores(np.clip(-innovations, 0, MAX_Z_SCORE), is_observed, size)
    counts = is_observed.sum(axis=1, keepdims=True) + 1e-9
    correlations = np.maximum((changes * losses).sum(axis=1, keepdims=True) / counts, 1e-9)
    significance = np.maximum(1 - (MIN_CORRELATION_Z_SCORE**2 / (correlations**2 * counts)) ** 2, 0)
    weights = np.sqrt(correlations / TYPICAL_LOSS_CORRELATION)
    return np.asarray(level.is_log * significance * weights)


def build_index_design(
    level: CenteredLevel,
    windows: StandardizedWindows,
    features: VolatilityFeatures,
    scales: FloatArray,
) -> FloatArray:
    """Return the regressors (windows, p, rows + 1) whose slopes are `priors.INDEX_SLOPES`.

    The index replaces part of what the filter infers from recent moves, and shows which of the
    past days that look like company news were turmoil in the whole market.
    """
    is_observed = level.is_observed
    log_scales = _subtract_window_mean(np.log(scales), is_observed, windows.size)
    slow_deviations = _compute_deviations(level.values, is_observed, SLOW_RATE)
    recent_changes = _compute_observed_ewma(np.abs(level.changes), is_observed, FAST_RATE)
    market_news = features.news_scores * np.abs(level.changes[:, 1:])
    regressors = [
        level.values,
        level.changes,
        _compute_deviations(level.values, is_observed, MEDIUM_RATE),
        slow_deviations,
        recent_changes,
        log_scales,
        _compute_deviations(log_scales, is_observed, MEDIUM_RATE),
        _compute_deviations(log_scales, is_observed, SLOW_RATE),
        features.design[:, volatility.VOLUME_INDEX],
        features.design[:, volatility.RECENT_NEWS_INDEX],
        volatility.compute_ewma(market_news, MARKET_NEWS_RATE, 0.0),
    ]
    report_regressors = [np.zeros_like(scales)] * 2
    if windows.seasonal_lags is not None:
        lags = windows.seasonal_lags[..., : scales.shape[1]]
        report_regressors = [
            features.design[:, volatility.REPORT_DUE_SQUARED_INDEX],
            sum_at_seasonal_lags(features.news_scores * slow_deviations[:, 1:], lags, 0.0),
        ]
    return np.stack(
        [
            _subtract_window_mean(item, is_observed, windows.size)
            for item in regressors + report_regressors
        ],
        axis=1,
    )


def _build_generic_design(level: CenteredLevel, scales: FloatArray, window_size: int) -> FloatArray:
    is_observed = level.is_observed
    deviations = _compute_deviations(level.values, is_observed, FAST_RATE)
    regressors = [
        is_observed,
        _compute_z_scores(level.values, is_observed, window_size),
        _compute_z_scores(deviations, is_observed, window_size),
        _subtract_window_mean(np.log(scales), is_observed, window_size),
    ]
    return np.stack(regressors, axis=1)


def _fit_averaged_effect(
    innovations: FloatArray,
    design: FloatArray,
    prior_means: FloatArray,
    prior_sds: FloatArray,
    prior_log_odds: float,
) -> FloatArray:
    """Return the fitted log scale of `innovations` on every row of `design`, times its probability.

    The Bayes factor against no effect is a Laplace approximation.
    """
    window_design = design[..., : innovations.shape[1]]
    means = np.tile(prior_means, (len(design), 1))
    coefficients, _ = volatility.maximize_posterior(
        innovations, window_design, np.zeros_like(means), means, prior_sds
    )
    effects = (coefficients[:, None] @ design)[:, 0].clip(-MAX_LOG_EFFECT, MAX_LOG_EFFECT)
    df = volatility.DEGREES_OF_FREEDOM
    scaled_design = window_design * prior_sds[:, None]
    information = 2 * df / (df + 3) * scaled_design @ scaled_design.mT
    log_odds = (
        prior_log_odds
        + _compute_log_likelihood(innovations, effects[:, : innovations.shape[1]])
        - _compute_log_likelihood(innovations, np.zeros_like(innovations))
        - np.square((coefficients - means) / prior_sds).sum(axis=1) / 2
        - np.linalg.slogdet(np.eye(prior_sds.size) + information).logabsdet / 2
    )
    return np.asarray(effects * (1 + np.tanh(log_odds[:, None] / 2)) / 2)


def _compute_log_likelihood(innovations: FloatArray, log_scales: FloatArray) -> FloatArray:
    """Return the Student t log-likelihood (windows,) of the nonzero rows, up to a constant."""
    df = volatility.DEGREES_OF_FREEDOM
    kernels = (df + 1) / 2 * np.log1p(np.square(innovations * np.exp(-log_scales)) / df)
    return np.asarray(-(kernels + log_scales).sum(axis=1, where=innovations != 0))


def _subtract_window_mean(
    values: FloatArray, is_observed: BoolArray, window_size: int
) -> FloatArray:
    """Subtract the mean of the window's observed `values`, and set the others to zero."""
    is_used = is_observed[:, :window_size]
    totals = values[:, :window_size].sum(axis=1, where=is_used, keepdims=True)
    means = totals / np.maximum(is_used.sum(axis=1, keepdims=True), 1)
    return np.asarray(np.where(is_observed, values - means, 0))


def _compute_z_scores(values: FloatArray, is_observed: BoolArray, window_size: int) -> FloatArray:
    """Return winsorized z-scores of `values`; zero where the window's values are constant."""
    centered = _subtract_window_mean(values, is_observed, window_size)
    window = centered[:, :window_size]
    is_used = is_observed[:, :window_size]
    largest = window.max(axis=1, where=is_used, initial=-np.inf, keepdims=True)
    is_varying = ((window < largest) & is_used).any(axis=1, keepdims=True)
    counts = np.maximum(is_used.sum(axis=1, keepdims=True), 1)
    sds = np.sqrt(np.square(window).sum(axis=1, keepdims=True) / counts)
    return np.asarray(np.clip(is_varying * centered / (sds + 1e-150), -MAX_Z_SCORE, MAX_Z_SCORE))


def _compute_observed_ewma(
    values: FloatArray, is_observed: BoolArray, rate: FloatArray
) -> FloatArray:
    """Return the EWMA of the observed `values` up to and including each row."""
    totals = volatility.compute_ewma(values * is_observed, rate, 0.0)
    weights = volatility.compute_ewma(is_observed.astype(float), rate, 0.0)
    return np.asarray(totals / (weights + 1e-300))[:, 1:]


def _compute_deviations(values: FloatArray, is_observed: BoolArray, rate: FloatArray) -> FloatArray:
    return np.asarray((values - _compute_observed_ewma(values, is_observed, rate)) * is_observed)
