"""European options under a mixture of log returns: a weighted sum of Black-Scholes values."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
lazy from scipy.optimize.elementwise import find_root
lazy from scipy.special import erfcx, log_ndtr, logsumexp, ndtr

from mixfit.arrays import FloatArray
from mixfit.distributions.mixture import Mixture
from mixfit.errors import MixfitError
from mixfit.limits import MAX_ABSOLUTE_VALUE

MAX_LOG_GROWTH = 100.0  # a rate times the years to expiry
MAX_IMPLIED_SD = 12.0  # of the log return; beyond it, a value rounds to its upper bound
MIN_QUOTED_SD = 1e-6


class OptionPrice(NamedTuple):
    """The values and Greeks of a call and a put at one strike."""

    strike: float
    call: float
    put: float
    implied_vol: float | None  # annualized; None if the value does not determine it
    call_delta: float
    put_delta: float
    gamma: float
    vega: float  # per unit of annualized volatility, which is 100 percentage points


class Valuation(NamedTuple):
    """The option values at one expiry."""

    forward: float
    options: list[OptionPrice]


def price_european_options(
    log_return: Mixture,
    spot: float,
    strikes: Sequence[float],
    years: float,
    rate: float,
    carry: float = 0.0,
) -> Valuation:
    """Value European calls and puts.

    Parameters
    ----------
    log_return : Mixture
        The risk-neutral log return up to expiry, as from `compute_martingale_distribution`. It is
        shifted so that the expected price equals the forward.
    spot : float
        The current price.
    strikes : sequence of float
        The strike prices.
    years : float
        The time to expiry.
    rate : float
        The risk-free rate per year, continuously compounded.
    carry : float, default 0
        The asset's yield per year, continuously compounded.

    Returns
    -------
    Valuation
        Delta and gamma are derivatives in `spot` with `log_return` fixed. Vega is the derivative
        in the annualized sd of `log_return`, with its shape fixed.
    """
    _check_contract_terms(spot, strikes, years, rate, carry)
    forward = spot * math.exp((rate - carry) * years)
    discount_factor = math.exp(-rate * years)
    strike_prices = np.asarray(strikes, dtype=np.float64)
    log_strikes = np.log(strike_prices) - math.log(forward)
    sds = log_return.sds
    log_forwards = log_return.means + sds**2 / 2
    log_forwards -= logsumexp(log_forwards, b=log_return.weights)
    # Value the out-of-the-money option, and derive the other by put-call parity, which avoids
    # cancellation. A put is a call with the forward and the strike exchanged.
    is_call = log_strikes[:, None] >= 0
    log_received = np.where(is_call, log_forwards, log_strikes[:, None])
    log_paid = np.where(is_call, log_strikes[:, None], log_forwards)
    log_component_values = log_received + _compute_log_call(log_paid - log_received, sds)
    log_values = logsumexp(log_component_values, b=log_return.weights, axis=1)
    time_values = forward * np.exp(log_values)
    calls = discount_factor * (time_values + np.maximum(forward - strike_prices, 0))
    puts = discount_factor * (time_values + np.maximum(strike_prices - forward, 0))
    implied_sds = _solve_implied_sds(
        np.abs(log_strikes), log_values - np.minimum(log_strikes, 0), float(sds.min())
    )
    call_deltas, put_deltas, gammas, vegas = _compute_greeks(log_return, log_forwards, log_strikes)
    carry_factor = math.exp(-carry * years)
    columns = {
        "strike": strike_prices,
        "call": calls,
        "put": puts,
        "call_delta": carry_factor * call_deltas,
        "put_delta": carry_factor * put_deltas,
        "gamma": carry_factor * gammas / spot,
        "vega": carry_factor * vegas * spot * math.sqrt(years),
    }
    options = [
        OptionPrice(
            implied_vol=None if math.isnan(sd) else sd / math.sqrt(years),
            **{name: float(values[index]) for name, values in columns.items()},
        )
        for index, sd in enumerate(implied_sds.tolist())
    ]
    return Valuation(forward=forward, options=options)


def compute_implied_volatilities(
    time_values: FloatArray, strikes: FloatArray, forward: float, years: float
) -> FloatArray:
    """Invert Black's formula for undiscounted `time_values`; NaN where it has no solution."""
    log_calls = np.log(
        np.where(time_values > 0, time_values, np.nan) / np.minimum(strikes, forward)
    )
    sds = _solve_implied_sds(np.abs(np.log(strikes / forward)), log_calls, MIN_QUOTED_SD)
    return sds / math.sqrt(years)


def _compute_greeks(
    log_return: Mixture, log_forwards: FloatArray, log_strikes: FloatArray
) -> tuple[FloatArray, FloatArray, FloatArray, FloatArray]:
    """Return call delta, put delta, gamma and vega for a forward of 1, undiscounted, at 1 year."""
    sds = log_return.sds
    forward_weights = np.exp(np.log(np.maximum(log_return.weights, 1e-300)) + log_forwards)
    d1 = (log_forwards - log_strikes[:, None]) / sds + sds / 2
    densities = np.exp(-(d1**2) / 2) / math.sqrt(2 * math.pi)
    call_deltas = ndtr(d1)
    put_deltas = -ndtr(-d1)
    # Scaling the log return moves each component's forward, while their mean stays at 1.
    forward_changes = log_forwards + sds**2 / 2
    forward_changes -= forward_weights @ forward_changes
    out_of_money_deltas = np.where(log_strikes[:, None] >= 0, call_deltas, put_deltas)
    scale_derivatives = out_of_money_deltas * forward_changes + densities * sds
    return (
        call_deltas @ forward_weights,
        put_deltas @ forward_weights,
        densities / sds @ forward_weights,
        scale_derivatives @ forward_weights / log_return.sd,
    )


def _compute_log_call(log_strike: FloatArray, sd: FloatArray) -> FloatArray:
    """Return the log of Black's undiscounted call on a forward of 1, without underflow."""
    d1 = sd / 2 - log_strike / sd
    d2 = d1 - sd
    negative_d1 = np.minimum(d1, 0)
    # The log of the formula's second term over its first. In the tail both underflow, and the
    # scaled complementary error function cancels their common factor.
    log_ratio = np.where(
        d1 < 0,
        np.log(erfcx((sd - negative_d1) / math.sqrt(2)) / erfcx(-negative_d1 / math.sqrt(2))),
        log_strike + log_ndtr(d2) - log_ndtr(d1),
    )
    return np.asarray(log_ndtr(d1) + np.log(-np.expm1(np.minimum(log_ratio, -1e-300))))


def _solve_implied_sds(log_strikes: FloatArray, log_calls: FloatArray, min_sd: float) -> FloatArray:
    """Return the sd at which Black's formula gives each of `log_calls`, or NaN if none does."""

    def compute_residual(
        log_sd: FloatArray, log_strike: FloatArray, log_call: FloatArray
    ) -> FloatArray:
        return _compute_log_call(log_strike, np.exp(log_sd)) - log_call

    bracket = (math.log(min(min_sd / 2, 1.0)), math.log(MAX_IMPLIED_SD))
    root = find_root(compute_residual, bracket, args=(log_strikes, log_calls))
    return np.asarray(np.where(root.success, np.exp(root.x), np.nan))


def _check_contract_terms(
    spot: float, strikes: Sequence[float], years: float, rate: float, carry: float
) -> None:
    for parameter, prices in (("spot", [spot]), ("strike", strikes)):
        for price in prices:
            if not 1 / MAX_ABSOLUTE_VALUE < price < MAX_ABSOLUTE_VALUE:
                raise MixfitError(
                    f"Invalid `--{parameter} {price:g}`: expected a finite price above zero.",
                    parameter=parameter,
                )
    if not 0 < years < math.inf:
        raise MixfitError(
            f"The time to expiry must be above zero, and is {years:g} years. "
            "Check `--periods-per-year`.",
            parameter="periods_per_year",
        )
    if not (abs(rate) + abs(carry)) * years < MAX_LOG_GROWTH:
        raise MixfitError(
            f"A rate of {rate:g} and a yield of {carry:g} over {years:g} years are out of range. "
            "They are yearly fractions, such as 0.04.",
            parameter="rate" if abs(rate) >= abs(carry) else "yield_",
        )
