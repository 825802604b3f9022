"""The forward and the discount factor from put-call parity: call - put = D (F - strike)."""

import math
from typing import NamedTuple

import numpy as np

from mixfit.arrays import FloatArray
from mixfit.fitting.implied.quotes import Quotes

NEAR_MONEY_PAIR_COUNT = 5
FORWARD_WINDOW_SDS = 0.75  # the strikes that determine the forward, in sds of the price
DISCOUNT_WINDOW_SDS = 3.0
MIN_REGRESSION_PAIRS = 4
ROBUST_ITERATION_COUNT = 5
MAD_TO_SD = 1.4826
CAUCHY_SCALE_SDS = 2.385  # 95% efficient under normal errors
MIN_RESIDUAL_SD = 0.02  # in half spreads
# The prior decides only where the quotes cannot: days from expiry, any rate discounts by little.
PRIOR_RATE = 0.03
PRIOR_RATE_SD = 0.04


class ParityPairs(NamedTuple):
    """The strikes at which both a call and a put are quoted."""

    strikes: FloatArray
    differences: FloatArray  # the call's mid less the put's
    half_spreads: FloatArray  # of the differences
    straddles: FloatArray

    def select_rows(self, selection: np.ndarray) -> ParityPairs:
        return ParityPairs._make(column[selection] for column in self)


class ParityLine(NamedTuple):
    """A robust regression of the differences on the strike."""

    discount_factor: float  # minus the slope
    standard_error: float
    root: float  # the strike at which the difference is zero


class Estimate(NamedTuple):
    value: float
    standard_error: float


def match_parity_pairs(quotes: Quotes) -> ParityPairs:
    """Pair the calls and puts of `quotes` by strike."""
    calls = quotes.select_rows(quotes.is_call)
    puts = quotes.select_rows(~quotes.is_call)
    strikes, call_indices, put_indices = np.intersect1d(
        calls.strikes, puts.strikes, return_indices=True
    )
    calls = calls.select_rows(call_indices)
    puts = puts.select_rows(put_indices)
    straddles = calls.mids + puts.mids
    return ParityPairs(
        strikes=strikes,
        differences=calls.mids - puts.mids,
        half_spreads=np.maximum(calls.half_spreads + puts.half_spreads, 1e-4 * straddles),
        straddles=straddles,
    )


def fit_parity_line(pairs: ParityPairs) -> ParityLine | None:
    """Regress by iteratively reweighted least squares; None if `pairs` are too few."""
    if pairs.strikes.size < MIN_REGRESSION_PAIRS:
        return None
    center = float(np.median(pairs.strikes))
    offsets = pairs.strikes - center
    # Slopes between the two halves give a start that a stale quote cannot move.
    lag = offsets.size // 2
    rises = pairs.differences[lag:] - pairs.differences[:-lag]
    slope = float(np.median(rises / (pairs.strikes[lag:] - pairs.strikes[:-lag])))
    intercept = float(np.median(pairs.differences - slope * offsets))
    for _ in range(ROBUST_ITERATION_COUNT):
        residuals = (pairs.differences - intercept - slope * offsets) / pairs.half_spreads
        sd = max(MAD_TO_SD * float(np.median(np.abs(residuals))), MIN_RESIDUAL_SD)
        weights = _compute_cauchy_weights(residuals, sd) / pairs.half_spreads**2
        mean_offset = float(np.average(offsets, weights=weights))
        information = float(weights @ (offsets - mean_offset) ** 2)
        slope = float(weights @ ((offsets - mean_offset) * pairs.differences)) / information
        intercept = float(np.average(pairs.differences - slope * offsets, weights=weights))
    return ParityLine(
        discount_factor=-slope,
        standard_error=sd / math.sqrt(information),
        root=center - intercept / slope if slope else math.nan,
    )


def estimate_discount_factor(pairs: ParityPairs, years: float, is_american: bool) -> Estimate:
    """Combine the slope of the parity line with a weak prior on the interest rate.

    If `is_american`, only strikes below the forward count, where a put is rarely exercised early.
    """
    prior = Estimate(math.exp(-PRIOR_RATE * years), PRIOR_RATE_SD * years)
    if not pairs.strikes.size:
        return prior
    forward, price_sd = _locate_money(pairs, prior.value)
    distances = (pairs.strikes - forward) / price_sd
    highest = -FORWARD_WINDOW_SDS if is_american else DISCOUNT_WINDOW_SDS
    line = fit_parity_line(
        pairs.select_rows((distances > -DISCOUNT_WINDOW_SDS) & (distances < highest))
    ) or fit_parity_line(pairs)
    if line is None:
        return prior
    line_weight = prior.standard_error**2 / (prior.standard_error**2 + line.standard_error**2)
    return Estimate(
        value=prior.value + line_weight * (line.discount_factor - prior.value),
        standard_error=line.standard_error * math.sqrt(line_weight),
    )


def estimate_forward(pairs: ParityPairs, discount_factor: float) -> tuple[Estimate, float]:
    """Average the forwards that the nonempty `pairs` imply near the money.

    Returns
    -------
    forward : Estimate
    price_sd : float
        The approximate sd of the price at expiry, with which to compare the standard error.
    """
    forward, price_sd = _locate_money(pairs, discount_factor)
    distances = np.abs(pairs.strikes - forward)
    window_count = int((distances < FORWARD_WINDOW_SDS * price_sd).sum())
    pairs = pairs.select_rows(np.argsort(distances)[: max(window_count, NEAR_MONEY_PAIR_COUNT)])
    forwards = pairs.strikes + pairs.differences / discount_factor
    half_spreads = pairs.half_spreads / discount_factor
    for _ in range(ROBUST_ITERATION_COUNT):
        residuals = (forwards - forward) / half_spreads
        # A true price that is uniform within its spread has this sd, in half spreads.
        sd = max(MAD_TO_SD * float(np.median(np.abs(residuals))), 1 / math.sqrt(3))
        weights = _compute_cauchy_weights(residuals, sd) / half_spreads**2
        forward = float(np.average(forwards, weights=weights))
    return Estimate(forward, sd / math.sqrt(weights.sum())), price_sd


def compute_parity_agreement(pairs: ParityPairs, forward: float, discount_factor: float) -> float:
    """Return the fraction of `pairs` whose spreads contain the parity line."""
    residuals = pairs.differences - discount_factor * (forward - pairs.strikes)
    return float(np.mean(np.abs(residuals) <= pairs.half_spreads))


def _locate_money(pairs: ParityPairs, discount_factor: float) -> tuple[float, float]:
    """Return a rough forward, and the sd of a normal price with the cheapest straddles."""
    nearest = pairs.select_rows(np.argsort(np.abs(pairs.differences))[:NEAR_MONEY_PAIR_COUNT])
    forward = float(np.median(nearest.strikes + nearest.differences / discount_factor))
    return forward, math.sqrt(math.pi / 2) * float(np.median(nearest.straddles)) / discount_factor


def _compute_cauchy_weights(residuals: FloatArray, sd: float) -> FloatArray:
    return 1 / (1 + (residuals / (CAUCHY_SCALE_SDS * sd)) ** 2)
