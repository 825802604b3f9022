"""The risk-neutral distribution of a price at one expiry, with the quotes it was fitted to."""

import math
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np
lazy from scipy.special import logsumexp, ndtr, ndtri

from mixfit.analysis.model import MixtureModel
from mixfit.arrays import FloatArray
from mixfit.distributions.mixture import Mixture
from mixfit.fitting.implied.quotes import Quotes
lazy from mixfit.risk.option_pricing import compute_implied_volatilities, price_european_options

CURVE_POINT_COUNT = 400
DENSITY_TAIL_PROBABILITY = 0.002  # beyond each end of the plotted range
MAX_DENSITY_RANGE_IQRS = 5  # on either side of the median, so that a long tail leaves room


class ExpiryTerms(NamedTuple):
    """The terms that all options of one expiry share."""

    expiry: str  # ISO 8601
    quote_date: str
    years: float
    forward: float
    discount_factor: float
    spot: float | None

    @property
    def rate(self) -> float:
        """The annual interest rate, continuously compounded."""
        return -math.log(self.discount_factor) / self.years + 0.0

    @property
    def reference_price(self) -> float:
        """The price from which changes are measured."""
        return self.spot or self.forward


class PriceDensities(NamedTuple):
    """Densities per unit of price."""

    prices: FloatArray
    implied: FloatArray
    historical: FloatArray | None


class QuotedSmile(NamedTuple):
    """Annualized implied volatilities of the fit and of the quotes; NaN where there is none."""

    strikes: FloatArray
    fitted: FloatArray
    bids: FloatArray  # at the strikes of the quotes
    asks: FloatArray


@dataclass(frozen=True, kw_only=True)
class ImpliedModel(MixtureModel):
    """Its components are normals in the log of the price at expiry."""

    has_series: ClassVar[bool] = False

    terms: ExpiryTerms
    quotes: Quotes
    historical: Mixture | None = None  # of the same log price, forecast from `--prices`

    @property
    def strike_range(self) -> tuple[float, float]:
        return float(self.quotes.strikes.min()), float(self.quotes.strikes.max())

    def is_extrapolated(self, price: float) -> bool:
        """Return whether `price` lies beyond the strikes that were fitted."""
        lowest, highest = self.strike_range
        return not lowest <= price <= highest

    def compute_atm_volatility(self) -> float:
        """Return Black's implied volatility at a strike equal to the forward."""
        sds = self.mixture.sds
        log_forwards = self.mixture.means + sds**2 / 2 - math.log(self.terms.forward)
        d1 = log_forwards / sds + sds / 2
        call = self.mixture.weights @ (np.exp(log_forwards) * ndtr(d1) - ndtr(d1 - sds))
        return float(2 * ndtri((1 + call) / 2)) / math.sqrt(self.terms.years)

    def compute_densities(self) -> PriceDensities:
        """Evaluate the implied and historical densities over their central range."""
        probabilities = [DENSITY_TAIL_PROBABILITY, 0.25, 0.5, 0.75, 1 - DENSITY_TAIL_PROBABILITY]
        limits: list[float] = []
        for mixture in filter(None, (self.mixture, self.historical)):
            low, first_quartile, median, third_quartile, high = np.exp(
                mixture.quantile(probabilities)
            )
            radius = MAX_DENSITY_RANGE_IQRS * (third_quartile - first_quartile)
            limits += [max(low, median - radius), min(high, median + radius)]
        prices = np.linspace(min(limits), max(limits), CURVE_POINT_COUNT)
        log_prices = np.log(prices)
        return PriceDensities(
            prices=prices,
            implied=self.mixture.pdf(log_prices) / prices,
            historical=self.historical.pdf(log_prices) / prices if self.historical else None,
        )

    def compute_smile(self) -> QuotedSmile:
        """Evaluate the implied volatility of the fit over the quoted strikes, and of each quote."""
        terms = self.terms
        quotes = self.quotes
        strikes = np.linspace(*self.strike_range, CURVE_POINT_COUNT)
        valuation = price_european_options(
            self.mixture, terms.forward, strikes.tolist(), terms.years, 0.0
        )
        bids, asks = (
            compute_implied_volatilities(
                prices / terms.discount_factor - quotes.compute_intrinsic_values(terms.forward),
                quotes.strikes,
                terms.forward,
                terms.years,
            )
            for prices in (quotes.bids, quotes.asks)
        )
        fitted = np.array([option.implied_vol for option in valuation.options], float)
        return QuotedSmile(strikes=strikes, fitted=fitted, bids=bids, asks=asks)


def compute_log_mean_price(log_price: Mixture) -> float:
    """Return the log of the mean of exp(X), where X has the normal mixture `log_price`."""
    return float(logsumexp(log_price.means + log_price.sds**2 / 2, b=log_price.weights))
