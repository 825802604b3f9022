"""Stochastic regression imputation of the changes that a series of a panel lacks.

A series is regressed on the others over its observed rows (Stambaugh 1997), and resampled
residuals are added to the fitted values (Page 2013), so its specific risk is preserved.
"""

from typing import NamedTuple

import numpy as np

from mixfit.arrays import BoolArray, FloatArray, IntArray

MIN_OBSERVED_COUNT = 5
MAX_REGRESSION_ROW_COUNT = 500
MAX_REGRESSOR_COUNT = 6
ROWS_PER_REGRESSOR = 10
MIN_REGRESSOR_COVERAGE = 0.9  # The fraction of the rows to impute on which a regressor is known.
MIN_DRIFT_T_STATISTIC = 6.0  # A smaller mean is sampling noise, and is not extrapolated.
MAX_LEVERAGE = 0.9
RECENT_RESIDUAL_COUNT = 30
MAX_SHORT_RUN_LENGTH = 10
RESAMPLING_SEED = 0  # Fixed: imputed values are input data, which `--seed` must not change.


class _ImputationModel(NamedTuple):
    predictions: FloatArray  # On the rows to impute.
    residuals: FloatArray  # Leave-one-out and centered, on the observed rows in time order.
    residual_df: int


def impute_values(values: FloatArray, *, add_residuals: bool = True) -> FloatArray:
    """Return a copy of `values` with every NaN imputed, deterministically.

    Rows before a series' first observation are imputed first, then interior rows, then rows after
    its last observation. In each stage the series that lacks the fewest rows goes first and then
    serves as a regressor, which preserves the dependence between two incomplete series.

    Parameters
    ----------
    values : ndarray, shape (rows, series)
        Changes. Every column needs at least `MIN_OBSERVED_COUNT` that are not NaN.
    add_residuals : bool
        If False, the imputed values are conditional means, which have too little variance.

    Returns
    -------
    ndarray, shape (rows, series)
    """
    completed = np.array(values, order="F")
    is_observed = ~np.isnan(values)
    is_leading = ~np.logical_or.accumulate(is_observed)
    is_trailing = ~np.logical_or.accumulate(is_observed[::-1])[::-1]
    is_interior = ~(is_observed | is_leading | is_trailing)
    for is_target in (is_leading, is_interior, is_trailing):
        target_counts = is_target.sum(axis=0)
        for column in np.argsort(target_counts, kind="stable").tolist():
            if target_counts[column]:
                target_rows = np.flatnonzero(is_target[:, column])
                fit_rows = _select_fit_rows(is_observed[:, column], target_rows)
                regression = _fit_regression(completed, column, fit_rows, target_rows)
                completed[target_rows, column] = regression.predictions
                if add_residuals:
                    completed[target_rows, column] += _draw_residuals(regression, target_rows.size)
    return completed


def _select_fit_rows(is_observed: BoolArray, target_rows: IntArray) -> IntArray:
    """Return the observed rows that are nearest to the last of `target_rows`, in time order."""
    rows = np.flatnonzero(is_observed)
    nearest = np.argsort(np.abs(rows - target_rows[-1]), kind="stable")[:MAX_REGRESSION_ROW_COUNT]
    return np.asarray(np.sort(rows[nearest]))


def _fit_regression(
    values: FloatArray, column: int, fit_rows: IntArray, target_rows: IntArray
) -> _ImputationModel:
    """Regress `column` on the other columns over `fit_rows`, and predict it on `target_rows`."""
    target_values = values[target_rows]
    is_candidate = np.isfinite(target_values).mean(axis=0) >= MIN_REGRESSOR_COVERAGE
    candidates = values[fit_rows][:, is_candidate]
    response = values[fit_rows, column]
    is_complete = np.isfinite(candidates).all(axis=1)
    if np.count_nonzero(is_complete) >= max(MIN_OBSERVED_COUNT, fit_rows.size / 2):
        candidates = candidates[is_complete]
        response = response[is_complete]
    candidates = np.nan_to_num(candidates)
    candidate_means = candidates.mean(axis=0)
    centered = candidates - candidate_means
    centered_response = response - response.mean()

    loadings = _select_factors(centered, centered_response)
    factors = centered @ loadings
    pseudoinverse = np.linalg.pinv(factors, rtol=1e-10)
    coefficients = pseudoinverse @ centered_response
    slopes = loadings @ coefficients
    leverages = 1 / response.size + np.einsum("ij,ji->i", factors, pseudoinverse)
    residuals = centered_response - factors @ coefficients
    residuals /= 1 - np.minimum(leverages, MAX_LEVERAGE)

    intercept = response.mean() - candidate_means @ slopes
    if abs(intercept) * response.size**0.5 < MIN_DRIFT_T_STATISTIC * residuals.std():
        intercept = 0.0
    return _ImputationModel(
        predictions=intercept + np.nan_to_num(target_values[:, is_candidate]) @ slopes,
        residuals=residuals - residuals.mean(),
        residual_df=response.size - 1 - coefficients.size,
    )


def _select_factors(candidates: FloatArray, response: FloatArray) -> FloatArray:
    """Return the (candidates, factors) loadings of the regressors for the centered `response`.

    The first factor is the average of the standardized `candidates`. Single series follow by
    orthogonal matching pursuit, for as long as the extended BIC improves.
    """
    row_count, candidate_count = candidates.shape
    norms = np.linalg.norm(candidates, axis=0)
    if not norms.any():
        return np.zeros((candidate_count, 0))
    scales = np.divide(1, norms, out=np.zeros(candidate_count), where=norms > 0)
    loadings: FloatArray = scales[:, None]
    residuals = _compute_residuals(candidates @ loadings, response)
    required_ratio = np.exp(-(np.log(row_count) + 2 * np.log(candidate_count)) / row_count)
    max_factor_count = min(MAX_REGRESSOR_COUNT, 1 + row_count // ROWS_PER_REGRESSOR)
    while loadings.shape[1] < min(max_factor_count, candidate_count):
        best = np.argmax(np.abs(residuals @ candidates) * scales)
        extended = np.column_stack([loadings, scales * (np.arange(candidate_count) == best)])
        extended_residuals = _compute_residuals(candidates @ extended, response)
        if extended_residuals @ extended_residuals >= required_ratio * (residuals @ residuals):
            break
        loadings = extended
        residuals = extended_residuals
    return loadings


def _compute_residuals(factors: FloatArray, response: FloatArray) -> FloatArray:
    coefficients, *_ = np.linalg.lstsq(factors, response, rcond=1e-10)
    return np.asarray(response - factors @ coefficients)


def _draw_residuals(regression: _ImputationModel, count: int) -> FloatArray:
    """Return `count` residuals with the predictive variance of `regression`."""
    if count <= MAX_SHORT_RUN_LENGTH:
        # One large draw among the newest rows would dominate a volatility forecast.
        recent_rms = np.sqrt(np.mean(regression.residuals[-RECENT_RESIDUAL_COUNT:] ** 2))
        return np.asarray(recent_rms * (-1.0) ** np.arange(count))
    rng = np.random.default_rng([RESAMPLING_SEED, regression.residuals.size])
    # Whole permutations reproduce the residuals' variance with less noise than independent draws.
    repeat_count = -(-count // regression.residuals.size)
    draws = np.concatenate([rng.permutation(regression.residuals) for _ in range(repeat_count)])
    # The variance is itself an estimate, so each draw is scaled by one from its posterior.
    df = regression.residual_df
    return np.asarray(draws[:count] * np.sqrt(df / rng.chisquare(df, count)))
