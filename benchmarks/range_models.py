"""The default forecaster against volatility models that also see the open, the high and the low.

Each peer has Student t errors and a zero mean, and is fitted by maximum likelihood to the same
windows as mixfit. Their pool is the equally weighted mixture of their four densities.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.optimize import minimize
from scipy.signal import lfilter
from scipy.special import digamma, gammaln, logsumexp

import mixfit
from benchmarks.market_tables import print_gains_by_group
from benchmarks.real_data import ReferenceSeries
from mixfit.data.bars import compute_opening_gaps, compute_ranges
from mixfit.data.series import PreparedSeries

WINDOW_SIZE = 1000
REFIT_INTERVAL = 60
HAR_LAGS = (1, 5, 22)
MIN_RANGE = 0.05  # of the window's mean, so that its log is finite
DF_BOUNDS = (2.2, 50.0)
POOL_NAME = "Pool"

# Takes the parameters and the regressors (p, rows). Gives each row's log scale, and its Jacobian.
type ScaleFunction = Callable[[np.ndarray, np.ndarray], tuple[np.ndarray, np.ndarray]]


class DailyBars(NamedTuple):
    returns: np.ndarray
    ranges: np.ndarray
    gaps: np.ndarray  # from the previous close to the open


class RangeModel(NamedTuple):
    build_regressors: Callable[[DailyBars], list[np.ndarray]]
    compute_log_scales: ScaleFunction
    start: tuple[float, ...]
    bounds: tuple[tuple[float | None, float | None], ...]


def extract_bars(series: PreparedSeries) -> DailyBars:
    """Return the bars of `series`. The absolute return replaces an invalid range."""
    ranges = compute_ranges(series.rows, True)[series.row_selector]
    gaps = compute_opening_gaps(series.rows, True)[series.row_selector]
    return DailyBars(
        returns=series.values,
        ranges=np.where(np.isnan(ranges), np.abs(series.values), ranges),
        gaps=np.nan_to_num(gaps),
    )


def filter_recursion(
    parameters: np.ndarray, regressors: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return h = persistence * previous h + slopes @ regressors, and its Jacobian.

    The persistence is the last of `parameters`. The recursion starts at its unconditional mean.
    """
    slopes = parameters[:-1]
    persistence = parameters[-1]
    denominator = [1, -persistence]
    means = regressors[:, :WINDOW_SIZE].mean(axis=1, keepdims=True) / (1 - persistence)
    filtered, _ = lfilter([1], denominator, regressors, zi=persistence * means)
    states = slopes @ filtered
    initial = slopes @ means
    derivative, _ = lfilter(
        [1],
        denominator,
        np.append(initial, states[:-1]),
        zi=persistence * initial / (1 - persistence),
    )
    return states, np.vstack([filtered, derivative])


def make_power_recursion(power: float) -> ScaleFunction:
    """Return the scale function of a recursion on the scale to the given `power`."""

    def compute_log_scales(
        parameters: np.ndarray, regressors: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        states, jacobian = filter_recursion(parameters, regressors)
        return np.log(states) / power, jacobian / (power * states)

    return compute_log_scales


def compute_linear_log_scales(
    parameters: np.ndarray, regressors: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    return parameters @ regressors, regressors


def build_range_garch_regressors(bars: DailyBars) -> list[np.ndarray]:
    return [bars.ranges**2, np.minimum(bars.returns, 0) ** 2]


def build_range_tarch_regressors(bars: DailyBars) -> list[np.ndarray]:
    return [bars.ranges, np.maximum(-bars.returns, 0)]


def build_har_regressors(bars: DailyBars) -> list[np.ndarray]:
    ranges = pd.Series(bars.ranges)
    means = [ranges.rolling(lag, min_periods=1).mean().to_numpy() for lag in HAR_LAGS]
    return [*np.log(means), bars.returns / means[-1]]


def build_realized_garch_regressors(bars: DailyBars) -> list[np.ndarray]:
    """Return the log of the Garman-Klass volatility with the opening gap, and the leverage term."""
    intraday_variances = bars.ranges**2 / 2 - (2 * np.log(2) - 1) * (bars.returns - bars.gaps) ** 2
    volatilities = np.sqrt(bars.gaps**2 + np.maximum(intraday_variances, MIN_RANGE**2))
    return [np.log(volatilities), bars.returns / volatilities]


FREE = (None, None)
POSITIVE_RECURSION_BOUNDS = ((1e-6, None), (0, None), (0, None), (0, 0.999))
RANGE_MODELS = {
    "Range GARCH": RangeModel(
        build_regressors=build_range_garch_regressors,
        compute_log_scales=make_power_recursion(2),
        start=(0.02, 0.04, 0.02, 0.8),
        bounds=POSITIVE_RECURSION_BOUNDS,
    ),
    "Range TARCH": RangeModel(
        build_regressors=build_range_tarch_regressors,
        compute_log_scales=make_power_recursion(1),
        start=(0.02, 0.08, 0.02, 0.8),
        bounds=POSITIVE_RECURSION_BOUNDS,
    ),
    "HAR": RangeModel(
        build_regressors=build_har_regressors,
        compute_log_scales=compute_linear_log_scales,
        start=(-0.6, 0.1, 0.3, 0.4, 0.0),
        bounds=(FREE,) * 5,
    ),
    "Realized GARCH": RangeModel(
        build_regressors=build_realized_garch_regressors,
        compute_log_scales=filter_recursion,
        start=(-0.03, 0.15, 0.0, 0.8),
        bounds=(FREE, FREE, FREE, (0, 0.999)),
    ),
}


def compute_t_log_densities(returns: np.ndarray, log_scales: np.ndarray, df: float) -> np.ndarray:
    squares = returns**2 * np.exp(-2 * log_scales)
    constant = gammaln((df + 1) / 2) - gammaln(df / 2) - np.log(np.pi * df) / 2
    return constant - log_scales - (df + 1) / 2 * np.log1p(squares / df)


def compute_loss_and_gradient(
    parameters: np.ndarray, model: RangeModel, regressors: np.ndarray, returns: np.ndarray
) -> tuple[float, np.ndarray]:
    """Return the mean negative log-likelihood. The last of `parameters` is 1 / df."""
    df = 1 / parameters[-1]
    log_scales, jacobian = model.compute_log_scales(parameters[:-1], regressors)
    log_scales = log_scales.clip(-20, 20)
    ratios = returns**2 * np.exp(-2 * log_scales) / df
    scores = (df + 1) * ratios / (1 + ratios) - 1
    df_score = digamma((df + 1) / 2) - digamma(df / 2) + np.mean(scores / df - np.log1p(ratios))
    gradient = np.append(jacobian @ scores / returns.size, -(df**2) * df_score / 2)
    return -compute_t_log_densities(returns, log_scales, df).mean(), -gradient


def backtest_range_model(model: RangeModel, bars: DailyBars) -> np.ndarray:
    """Return the out-of-sample log density of each return after the first window."""
    log_densities = []
    default_start = np.array([*model.start, 0.2])
    parameters = default_start
    for origin in range(WINDOW_SIZE, bars.returns.size, REFIT_INTERVAL):
        unit = bars.ranges[origin - WINDOW_SIZE : origin].mean()
        returns, ranges, gaps = np.array(bars)[:, origin - WINDOW_SIZE : origin + REFIT_INTERVAL]
        segment = DailyBars(returns / unit, np.maximum(ranges / unit, MIN_RANGE), gaps / unit)
        columns = np.array([np.ones(returns.size), *model.build_regressors(segment)])
        window_means = columns[:, :WINDOW_SIZE].mean(axis=1, keepdims=True)
        regressors = np.hstack([window_means, columns[:, :-1]])
        arguments = (model, regressors[:, :WINDOW_SIZE], segment.returns[:WINDOW_SIZE])
        parameters = minimize(
            compute_loss_and_gradient,
            min(
                (parameters, default_start),
                key=lambda start: compute_loss_and_gradient(start, *arguments)[0],
            ),
            arguments,
            method="SLSQP",
            jac=True,
            bounds=(*model.bounds, (1 / DF_BOUNDS[1], 1 / DF_BOUNDS[0])),
            tol=1e-8,
        ).x
        log_scales, _ = model.compute_log_scales(parameters[:-1], regressors)
        densities = compute_t_log_densities(segment.returns, log_scales, 1 / parameters[-1])
        log_densities.append(densities[WINDOW_SIZE:] - np.log(unit))
    return np.concatenate(log_densities)


def score_peers(series: PreparedSeries) -> dict[str, float]:
    """Return the mean out-of-sample log score of each peer on `series`, and of their pool."""
    bars = extract_bars(series)
    densities = {name: backtest_range_model(model, bars) for name, model in RANGE_MODELS.items()}
    densities[POOL_NAME] = logsumexp(list(densities.values()), axis=0) - np.log(len(densities))
    return {name: float(values.mean()) for name, values in densities.items()}


def compute_leads(market: ReferenceSeries) -> dict[str, float]:
    """Return mixfit's lead over each peer, in thousandths of a nat a row."""
    backtest = mixfit.backtest(market.path, outliers="drop")
    score = backtest.daily["mixfit_log_density"].mean()
    peer_scores = score_peers(backtest._result.data)
    return {name: 1000 * (score - peer_score) for name, peer_score in peer_scores.items()}


def main(quick: bool = False) -> None:
    title = "Lead over range models, in thousandths of a nat a row (goal: 15 on stocks)"
    print_gains_by_group(title, compute_leads, range_column=POOL_NAME, quick=quick)
