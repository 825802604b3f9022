"""Option quotes from known densities, and the SVI fit that `implied` is compared with."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.optimize import least_squares
from scipy.special import ndtr

from mixfit.fitting.implied.quotes import Quotes

type CharacteristicFunction = Callable[[np.ndarray, float], np.ndarray]

FORWARD = 4000.0
RATE = 0.04
QUOTE_DATE = np.datetime64("2025-01-02")
GRID_SIZE = 1 << 14
GRID_WIDTH_SDS = 60


class KnownDensity(NamedTuple):
    """The distribution of the price at expiry, on a grid."""

    prices: np.ndarray
    probabilities: np.ndarray
    days: int

    @property
    def cdf(self) -> np.ndarray:
        return self.probabilities.cumsum() - self.probabilities / 2


def make_heston(
    variance: float, mean_variance: float, reversion: float, vol_of_vol: float, correlation: float
) -> CharacteristicFunction:
    def evaluate_heston(u: np.ndarray, years: float) -> np.ndarray:
        beta = reversion - 1j * correlation * vol_of_vol * u
        root = np.sqrt(beta**2 + vol_of_vol**2 * (1j * u + u**2))
        ratio = (beta - root) / (beta + root)
        decay = np.exp(-root * years)
        level = (beta - root) * years - 2 * np.log((1 - ratio * decay) / (1 - ratio))
        slope = (beta - root) * (1 - decay) / (1 - ratio * decay)
        return np.exp((reversion * mean_variance * level + variance * slope) / vol_of_vol**2)

    return evaluate_heston


def make_jump_diffusion(
    volatility: float, intensity: float, jump_mean: float, jump_sd: float
) -> CharacteristicFunction:
    def evaluate_merton(u: np.ndarray, years: float) -> np.ndarray:
        jumps = intensity * (np.exp(1j * u * jump_mean - (jump_sd * u) ** 2 / 2) - 1)
        return np.exp(years * (jumps - (volatility * u) ** 2 / 2))

    return evaluate_merton


def make_nig(alpha: float, beta: float, delta: float) -> CharacteristicFunction:
    def evaluate_nig(u: np.ndarray, years: float) -> np.ndarray:
        exponent = np.sqrt(alpha**2 - beta**2) - np.sqrt(alpha**2 - (beta + 1j * u) ** 2)
        return np.exp(years * delta * exponent)

    return evaluate_nig


def invert_characteristic_function(function: CharacteristicFunction, days: int) -> KnownDensity:
    """Return the density of `function` after `days`, rescaled to have the mean FORWARD."""
    years = days / 365
    sd = np.sqrt(-2 * np.log(np.abs(function(np.array([0.1]), years)[0]))) / 0.1
    step = GRID_WIDTH_SDS * sd / GRID_SIZE
    frequencies = 2 * np.pi * np.fft.fftfreq(GRID_SIZE, step)
    probabilities = np.fft.fftshift(np.fft.fft(function(frequencies, years)).real).clip(0)
    probabilities /= probabilities.sum()
    prices = np.exp(step * (np.arange(GRID_SIZE) - GRID_SIZE // 2))
    prices *= FORWARD / (probabilities @ prices)
    return KnownDensity(prices=prices, probabilities=probabilities, days=days)


def simulate_chain(density: KnownDensity, strike_count: int, seed: int) -> pd.DataFrame:
    """Quote calls and puts with index-like spreads, in which the true value is uniform."""
    rng = np.random.default_rng(seed)
    strikes = np.linspace(*np.interp([0.001, 0.999], density.cdf, density.prices), strike_count)
    strikes = strikes.round()
    discount_factor = np.exp(-RATE * density.days / 365)
    puts = discount_factor * ((strikes[:, None] - density.prices).clip(0) @ density.probabilities)
    columns = {"date": QUOTE_DATE, "expiry": QUOTE_DATE + np.timedelta64(density.days, "D")}
    columns["strike"] = strikes
    for side, values in (("call", puts + discount_factor * (FORWARD - strikes)), ("put", puts)):
        spreads = 0.1 + 0.02 * values
        bids = values - spreads * rng.uniform(size=strike_count)
        columns[f"{side}_bid"] = bids.clip(0)
        columns[f"{side}_ask"] = bids + spreads
    return pd.DataFrame(columns)


def simulate_surface(expiry_count: int, strike_count: int) -> pd.DataFrame:
    """Quote weekly expiries under a Heston model."""
    function = make_heston(0.03, 0.06, 1.5, 0.7, -0.6)
    return pd.concat(
        simulate_chain(invert_characteristic_function(function, 7 * week), strike_count, week)
        for week in range(4, 4 + expiry_count)
    )


def price_svi(parameters: np.ndarray, strikes: np.ndarray, is_call: np.ndarray) -> np.ndarray:
    """Return undiscounted values on a forward of 1, under Gatheral's raw SVI variance."""
    minimum, slope, skew, center, width = parameters
    offsets = np.log(strikes) - center
    wings = skew * offsets + np.hypot(offsets, width) - width * np.sqrt(1 - skew**2)
    sds = np.sqrt(minimum + slope * wings)
    d1 = sds / 2 - np.log(strikes) / sds
    signs = np.where(is_call, 1, -1)
    return signs * (ndtr(signs * d1) - strikes * ndtr(signs * (d1 - sds)))


def fit_svi(quotes: Quotes, forward: float, discount_factor: float, sd: float) -> np.ndarray:
    """Fit SVI to `quotes` by least squares in half spreads, from two starts of the scale `sd`."""

    def compute_errors(parameters: np.ndarray) -> np.ndarray:
        values = price_svi(parameters, quotes.strikes / forward, quotes.is_call)
        return (forward * discount_factor * values - quotes.mids) / quotes.half_spreads.clip(1e-3)

    scales = np.array([sd**2, sd, 1, sd, sd])
    bounds = ([1e-9, 0, -0.999, -3, 1e-4], [4, 2, 0.999, 3, 5])
    fits = [
        least_squares(compute_errors, scales * start, bounds=bounds, x_scale=scales, max_nfev=150)
        for start in ([0.5, 0.4, -0.6, 0.3, 1.0], [0.5, 0.4, 0.2, 1.0, 0.5])
    ]
    return min(fits, key=lambda fit: fit.cost).x


def compute_svi_quantiles(
    parameters: np.ndarray, forward: float, sd: float, probabilities: list[float]
) -> np.ndarray:
    """Invert the CDF that SVI implies, which is the slope of its put values."""
    strikes = np.exp(sd * np.linspace(-12, 8, 4001))
    cdf = np.gradient(price_svi(parameters, strikes, np.zeros(strikes.size, bool)), strikes)
    return forward * np.interp(probabilities, np.maximum.accumulate(cdf), strikes)
