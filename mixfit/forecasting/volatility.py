"""The volatility filter: a regression of log volatility on EWMAs of recent moves and ranges.

Moves are in units of their window's mean absolute move, and deseasonalized. The exponentially
weighted moving averages (EWMAs) have no fitted parameters, so the log posterior is concave. The
constants were tuned on the tuning series of `python -m benchmarks forecasting`.
"""

from collections.abc import Sequence

import numpy as np

from mixfit.arrays import BoolArray, FloatArray, iterate_chunks

# The filter's state is a stack of EWMAs, (..., 13, n). These index its second-to-last axis.
STATE_LEVEL = 0  # the recent absolute move, which sets the caps below
STATE_MAGNITUDES = slice(1, 4)
STATE_LOSSES = slice(4, 8)
STATE_RANGES = slice(8, 12)
STATE_MEDIUM_RANGE = 10
STATE_VOLUME = 12
HALF_LIVES = np.array([8.0, 4, 16, 100, 1, 4, 16, 100, 1, 4, 16, 100, 1])  # in rows
SMOOTHING_RATES = (1 - 0.5 ** (1 / HALF_LIVES))[:, None]
INITIAL_STATE = np.array([1.0, 1, 1, 1, 0, 0, 0, 0, 1, 1, 1, 1, 0])[:, None]
ACTIVITY_WEIGHTS = (0.1, 0.35, 0.4)  # of the magnitudes; the rest is on the window's mean, 1
EWMA_BLOCK_SIZE = 512  # rows; keeps the reciprocal decay factors finite

# Most jumps do not persist, so they are capped. The excess over the break threshold marks a new
# regime, and enters all but the slowest EWMAs in full. Both are multiples of the level.
JUMP_CAP = 5.0
BREAK_THRESHOLD = 20.0
MAX_FITTED_ACTIVITY_RATIO = 2.5  # of the medium EWMA of moves to the slow one
MAX_MAGNITUDE = 1_000.0
MAX_RESCALING_PATHS = 20_000

COEFFICIENT_NAMES = (
    *("intercept", "activity", "losses_last", "losses_fast", "losses_medium", "losses_slow"),
    *("range_last", "range_fast", "range_medium", "range_slow", "volume"),
    *("volume_fast", "volume_medium", "gap_losses", "news_last", "news_recent"),
    # Only daily rows have the rest.
    *("report_after_news", "report_after_volume"),
    *("report_due", "report_due_squared", "year_end", "month_start"),
)
ACTIVITY_INDEX = COEFFICIENT_NAMES.index("activity")
FAST_LOSSES_INDEX = COEFFICIENT_NAMES.index("losses_fast")
VOLUME_INDEX = COEFFICIENT_NAMES.index("volume")
RECENT_NEWS_INDEX = COEFFICIENT_NAMES.index("news_recent")
REPORT_DUE_SQUARED_INDEX = COEFFICIENT_NAMES.index("report_due_squared")
LEVERAGE_INDICES = slice(FAST_LOSSES_INDEX, COEFFICIENT_NAMES.index("losses_slow"))
# The state's regressors are simulated. The transient ones that follow decay from their last
# values with these half-lives in rows, and the scheduled ones are known in advance.
STATE_FEATURE_COUNT = COEFFICIENT_NAMES.index("volume_fast")
FIRST_SCHEDULED_INDEX = COEFFICIENT_NAMES.index("report_due")
TRANSIENT_HALF_LIVES = np.array([4.0, 16, 4, 0.5, 4, 0.5, 0.5])

DEGREES_OF_FREEDOM = 5.5
MAX_NEWTON_ITERATIONS = 100
STEP_TOLERANCE = 0.03  # in log variance; the remaining error is about its square


def compute_ewma(inputs: FloatArray, rates: FloatArray, initial: FloatArray | float) -> FloatArray:
    """Return the EWMAs (..., n + 1) before each of `inputs` (..., n) and after the last.

    `rates` (..., 1) are the weights of the newest input, and `initial` is the first average.
    """
    averages = np.empty((*inputs.shape[:-1], inputs.shape[-1] + 1))
    averages[..., :1] = initial
    # A cumulative sum of inputs divided by their decay factors needs no loop over rows.
    inverse_decay = (1 - rates) ** -np.arange(1.0, EWMA_BLOCK_SIZE + 1)
    for rows in iterate_chunks(inputs.shape[-1], EWMA_BLOCK_SIZE):
        scale = inverse_decay[..., : rows.stop - rows.start]
        block = averages[..., rows.start + 1 : rows.stop + 1]
        np.multiply(inputs[..., rows], rates * scale, out=block)
        block[..., 0] += averages[..., rows.start]
        np.cumsum(block, axis=-1, out=block)
        block *= 1 / scale
    return averages


def compute_masked_ewma(
    magnitudes: FloatArray, is_observed: BoolArray, rate: FloatArray
) -> FloatArray:
    """Return the EWMA of the observed `magnitudes`, before each row and after the last."""
    total = compute_ewma(np.where(is_observed, np.minimum(magnitudes, MAX_MAGNITUDE), 0), rate, 1.0)
    return np.asarray(
        (total + 1e-12) / (compute_ewma(is_observed.astype(float), rate, 1.0) + 1e-12)
    )


def build_state_inputs(
    moves: FloatArray, ranges: FloatArray | None, level: FloatArray
) -> FloatArray:
    """Return the input (..., 13, n) of each EWMA for `moves` (..., n) at the given `level`.

    A zero move, as on a holiday, counts as a move of the usual size. A row without a valid range,
    which includes every simulated row, gets one imputed from its move.
    """
    inputs = np.empty((*moves.shape[:-1], HALF_LIVES.size, moves.shape[-1]), moves.dtype)
    magnitudes = np.where(moves == 0, level, np.minimum(np.abs(moves), MAX_MAGNITUDE))
    capped_magnitudes = np.minimum(magnitudes, JUMP_CAP * level)
    break_excess = np.maximum(magnitudes - BREAK_THRESHOLD * level, 0)
    capped_ranges = (capped_magnitudes + level) / 2
    if ranges is not None:
        range_cap = JUMP_CAP * np.maximum(level, magnitudes)
        capped_ranges = np.where(np.isnan(ranges), capped_ranges, np.minimum(ranges, range_cap))
    inputs[..., STATE_LEVEL, :] = magnitudes
    inputs[..., STATE_VOLUME, :] = 0
    inputs[..., STATE_LOSSES, :] = (-np.sign(moves) * capped_magnitudes)[..., None, :]
    for indices, capped in ((STATE_MAGNITUDES, capped_magnitudes), (STATE_RANGES, capped_ranges)):
        slowest = indices.stop - 1
        inputs[..., indices.start : slowest, :] = np.maximum(capped, break_excess)[..., None, :]
        inputs[..., slowest, :] = capped
    return inputs


def compute_states(
    moves: FloatArray, ranges: FloatArray | None, log_relative_volumes: FloatArray | float
) -> FloatArray:
    """Return the state before each row of `moves` (windows, rows) and after the last."""
    level = compute_masked_ewma(np.abs(moves), moves != 0, SMOOTHING_RATES[STATE_LEVEL])
    inputs = build_state_inputs(moves, ranges, level[:, :-1])
    inputs[:, STATE_VOLUME] = log_relative_volumes
    return compute_ewma(inputs, SMOOTHING_RATES, INITIAL_STATE)


def rescale_to_activity(moves: FloatArray, state: FloatArray) -> FloatArray:
    """Rescale simulated `moves` (windows, paths) to the mean magnitude that `state` predicts.

    Feedback through the EWMAs would amplify any bias in the magnitudes sixfold. With this
    correction, simulated volatility reverts to that of the window.
    """
    magnitudes = np.abs(moves[:, :MAX_RESCALING_PATHS])
    state = state[..., :MAX_RESCALING_PATHS]
    expected = (compute_activity(state) * (magnitudes > 0)).sum(axis=1, keepdims=True)
    actual = np.minimum(magnitudes, JUMP_CAP * state[:, STATE_LEVEL]).sum(axis=1, keepdims=True)
    return np.asarray(moves * (expected / np.maximum(actual, 1e-30)))


def update_state(state: FloatArray, inputs: FloatArray) -> None:
    """Advance `state` by one row, in place. `inputs` is overwritten."""
    inputs -= state
    inputs *= SMOOTHING_RATES.astype(state.dtype)
    state += inputs


def compute_activity(state: FloatArray) -> FloatArray:
    """Return the weighted mean of the EWMAs of absolute moves in `state`."""
    fast, medium, slow = np.moveaxis(state[..., STATE_MAGNITUDES, :], -2, 0)
    fast_weight, medium_weight, slow_weight = ACTIVITY_WEIGHTS
    long_run_weight = 1 - sum(ACTIVITY_WEIGHTS)
    return np.asarray(
        fast_weight * fast + medium_weight * medium + slow_weight * slow + long_run_weight
    )


def build_design_matrix(state: FloatArray, others: Sequence[FloatArray] = ()) -> FloatArray:
    """Return the regressors (..., p, n), in the order of `COEFFICIENT_NAMES`.

    Those of `state` are followed by the first n columns of each of `others`.
    """
    feature_count = STATE_FEATURE_COUNT + len(others)
    design = np.empty((*state.shape[:-2], feature_count, state.shape[-1]), state.dtype)
    activity = compute_activity(state)[..., None, :]
    losses = state[..., STATE_LOSSES, :]
    design[..., 0, :] = 1
    np.log(activity, out=design[..., 1:2, :])
    # These run from -1, when every recent move was a gain, to 1, when every one was a loss.
    np.divide(losses[..., :1, :], activity, out=design[..., 2:3, :])
    np.divide(losses[..., 1:, :], state[..., STATE_MAGNITUDES, :], out=design[..., 3:6, :])
    np.log(state[..., STATE_RANGES, :] / activity, out=design[..., 6:10, :])
    design[..., 10, :] = state[..., STATE_VOLUME, :]
    for index, regressor in enumerate(others, start=STATE_FEATURE_COUNT):
        design[..., index, :] = regressor[..., : state.shape[-1]]
    return design


def detect_break_rows(states: FloatArray) -> BoolArray:
    """Return whether the excess of a break still dominates each of `states` (windows, 13, n).

    Such rows have regressors far from all others, and would decide the slopes by themselves.
    """
    _, medium, slow = np.moveaxis(states[:, STATE_MAGNITUDES], 1, 0)
    return np.asarray(medium > MAX_FITTED_ACTIVITY_RATIO * slow)


def fit_coefficients(
    moves: FloatArray, design: FloatArray, prior_means: FloatArray, prior_sds: FloatArray
) -> tuple[FloatArray, BoolArray]:
    """Compute the maximum a posteriori coefficients of the log-volatility regression.

    The moves are Student t with scale exp(coefficients @ design), and the prior is normal. The
    activity's coefficient is constrained to at most 1, which keeps volatility stationary.

    Parameters
    ----------
    moves : ndarray of shape (windows, rows)
    design : ndarray of shape (windows, p, rows)
    prior_means : ndarray of shape (windows, p)
    prior_sds : ndarray of shape (p,)
        Zero holds a coefficient at its prior mean.

    Returns
    -------
    coefficients : ndarray of shape (windows, p)
    converged : ndarray of bool, shape (windows,)
    """
    coefficients, converged = _fit_free_coefficients(
        moves, design, prior_means, prior_means, prior_sds
    )
    is_explosive = coefficients[:, ACTIVITY_INDEX] > 1
    if is_explosive.any():
        start = coefficients[is_explosive]
        constrained_sds = prior_sds.copy()
        start[:, ACTIVITY_INDEX] = 1
        constrained_sds[ACTIVITY_INDEX] = 0
        coefficients[is_explosive], converged[is_explosive] = _fit_free_coefficients(
            moves[is_explosive],
            design[is_explosive],
            start,
            prior_means[is_explosive],
            constrained_sds,
        )
    return coefficients, converged


def predict_scales(coefficients: FloatArray, design: FloatArray) -> FloatArray:
    """Return the scale (..., n) of each move, for `coefficients` (..., p) and `design`."""
    return np.asarray(np.exp(coefficients[..., None, :] @ design)[..., 0, :])


def _fit_free_coefficients(
    moves: FloatArray,
    design: FloatArray,
    start: FloatArray,
    prior_means: FloatArray,
    prior_sds: FloatArray,
) -> tuple[FloatArray, BoolArray]:
    """Fit the coefficients whose `prior_sds` are positive, with the others held at `start`."""
    is_free = prior_sds > 0
    coefficients = np.where(is_free, 0, start)
    coefficients[:, is_free], converged = maximize_posterior(
        moves / predict_scales(coefficients, design),
        design[:, is_free],
        start[:, is_free],
        prior_means[:, is_free],
        prior_sds[is_free],
    )
    return coefficients, converged


def maximize_posterior(
    moves: FloatArray,
    design: FloatArray,
    start: FloatArray,
    prior_means: FloatArray,
    prior_sds: FloatArray,
) -> tuple[FloatArray, BoolArray]:
    """Run damped Newton iterations from `start`. A window is frozen once it has converged."""
    df = DEGREES_OF_FREEDOM
    prior_precision = prior_sds**-2
    is_nonzero = moves != 0
    coefficients = start.copy()
    converged = np.zeros(len(moves), bool)
    for _ in range(MAX_NEWTON_ITERATIONS):
        squared_residuals = np.square(moves / predict_scales(coefficients, design))
        saturation = squared_residuals / (df + squared_residuals)
        gradient = (design @ ((df + 1) * saturation - is_nonzero)[..., None])[..., 0]
        gradient -= prior_precision * (coefficients - prior_means)
        row_curvatures = 2 * (df + 1) * saturation * (1 - saturation)
        negative_hessian = (design * row_curvatures[:, None]) @ design.mT + np.diag(prior_precision)
        step = np.linalg.solve(negative_hessian, gradient[..., None])
        # Curvature changes by at most exp(step_norm) along the step, so this length is an ascent.
        step_norm = 2 * np.abs(step.mT @ design).max(axis=2) + 1e-300
        step_length = np.where(step_norm < 1, 1, np.log1p(step_norm) / step_norm)
        coefficients += np.where(converged[:, None], 0, step[..., 0] * step_length)
        converged |= step_norm[:, 0] < STEP_TOLERANCE
        if converged.all():
            break
    return coefficients, converged
