"""European option values under the forecast distribution, or under an implied one."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from mixfit.analysis.apply import reject_split_thousands
from mixfit.analysis.forecast import PLAUSIBLE_PRICE_RATIO
from mixfit.analysis.forecast_context import ForecastContext, build_forecast_contexts
from mixfit.analysis.horizons import Horizon, resolve_horizon
from mixfit.analysis.implied_model import ImpliedModel
from mixfit.analysis.model import AnalysisInput
from mixfit.arrays import FloatArray
from mixfit.data.panel import get_members
from mixfit.data.series import Provenance
from mixfit.distributions.mixture import Mixture
from mixfit.errors import MixfitError, OptionError, ResultWarning, get_option_name
from mixfit.forecasting.horizon import HorizonDistribution
from mixfit.forecasting.martingale import compute_martingale_distribution
from mixfit.options.pricing import PricingOptions
from mixfit.risk.option_pricing import Valuation, price_european_options

MODEL_VALUE_DISCLAIMER = "These are model values from history, not market quotes."
IMPLIED_VALUE_NOTE = "These are European values under the density fitted to market quotes."
CALENDAR_DAYS_PER_YEAR = 365
SMILE_STRIKE_COUNT = 120
SMILE_PROBABILITIES = (0.005, 0.995)
MAX_SMILE_LOG_MONEYNESS = 3


class ForecastBasis(NamedTuple):
    """The forecast from history that options are valued under."""

    context: ForecastContext
    horizon: Horizon
    distribution: HorizonDistribution  # of log(price / forward)
    seed: int


@dataclass(frozen=True, kw_only=True)
class OptionAnalysis:
    """The option values at one expiry."""

    basis: ForecastBasis | ImpliedModel
    spot: float
    rate: float
    dividend_yield: float
    years: float
    periods_per_year: float
    valuation: Valuation

    @property
    def provenance(self) -> Provenance:
        basis = self.basis
        return basis.provenance if isinstance(basis, ImpliedModel) else basis.context.data

    @property
    def warnings(self) -> tuple[ResultWarning, ...]:
        basis = self.basis
        return basis.warnings if isinstance(basis, ImpliedModel) else basis.context.warnings

    @property
    def note(self) -> str:
        is_implied = isinstance(self.basis, ImpliedModel)
        return IMPLIED_VALUE_NOTE if is_implied else MODEL_VALUE_DISCLAIMER

    @property
    def expiry_label(self) -> str:
        basis = self.basis
        return basis.terms.expiry if isinstance(basis, ImpliedModel) else basis.horizon.description

    @property
    def log_return(self) -> Mixture:
        """The distribution of log(price / forward)."""
        if isinstance(self.basis, ImpliedModel):
            return self.basis.mixture.apply_affine_transform(-math.log(self.valuation.forward), 1)
        return self.basis.distribution.mixture

    def compute_smile(self) -> tuple[FloatArray, FloatArray]:
        """Return strikes over the requested and the likely prices, and their implied volatility."""
        forward = self.valuation.forward
        quantiles = self.log_return.quantile(SMILE_PROBABILITIES)
        prices = forward * np.exp(quantiles.clip(-MAX_SMILE_LOG_MONEYNESS, MAX_SMILE_LOG_MONEYNESS))
        limits = [*prices, *(option.strike for option in self.valuation.options)]
        strikes = np.linspace(min(limits), max(limits), SMILE_STRIKE_COUNT)
        smile = price_european_options(self.log_return, forward, strikes.tolist(), self.years, 0.0)
        return strikes, np.array([option.implied_vol for option in smile.options], float)


def price_options(analysis_input: AnalysisInput, options: PricingOptions) -> list[OptionAnalysis]:
    """Value calls and puts on `analysis_input`, with a result for each expiry in `options`."""
    if isinstance(analysis_input.model, ImpliedModel):
        return [_price_under_implied_model(analysis_input.model, options)]
    if options.horizons is None:
        raise OptionError("`--horizon` is required.", parameter="horizon")
    provenance = analysis_input.provenance
    periods_per_year = options.periods_per_year
    dates = None
    if periods_per_year is None:
        periods_per_year = provenance.periods_per_year
        if analysis_input.data is not None:
            dates = get_members(analysis_input.data)[0].rows.dates
    horizons = [
        resolve_horizon(expiry, dates, periods_per_year, allow_fraction=True)
        for expiry in options.horizons
    ]
    requests = [(analysis_input, horizon) for horizon in horizons]
    contexts = []
    for context in build_forecast_contexts(requests, options.estimation):
        if isinstance(context, MixfitError):
            raise context
        contexts.append(context)

    spot = provenance.last_price if options.spot is None else options.spot
    if spot is None:
        raise MixfitError("There is no last price to start from. Pass `--spot`.", parameter="spot")
    if not periods_per_year or not periods_per_year > 0:
        raise MixfitError(
            "No dates show how many rows make a year. Pass `--periods-per-year`, such as 252 for "
            "trading days, 365 for every day, or 252 times the bars in a day.",
            parameter="periods_per_year",
        )
    if not provenance.transform.is_relative:
        raise MixfitError(
            "Option values need a model of returns, not of differences. Use `--transform "
            "log-return`.",
            parameter="transform",
        )
    _check_strikes(options, spot)

    rate = options.rate or 0.0
    dividend_yield = options.dividend_yield or 0.0
    seed = options.seed or 0
    results = []
    for context, horizon in zip(contexts, horizons, strict=True):
        years = horizon.years or horizon.row_count / periods_per_year
        distribution = compute_martingale_distribution(
            context.predictor,
            context.model_horizon.row_count,
            seed,
            context.model_horizon.last_row_fraction,
        )
        valuation = price_european_options(
            distribution.mixture, spot, options.strikes, years, rate, dividend_yield
        )
        results.append(
            OptionAnalysis(
                basis=ForecastBasis(
                    context=context, horizon=horizon, distribution=distribution, seed=seed
                ),
                spot=spot,
                rate=rate,
                dividend_yield=dividend_yield,
                years=years,
                periods_per_year=periods_per_year,
                valuation=valuation,
            )
        )
    return results


def _price_under_implied_model(model: ImpliedModel, options: PricingOptions) -> OptionAnalysis:
    for keyword, value in options.iter_keywords():
        if keyword != "strike" and value is not False and value not in (None, ()):
            raise MixfitError(
                f"`{get_option_name(keyword)}` does not apply to {model.label}, which has the "
                f"market's terms for the expiry {model.terms.expiry}. Pass only `--strike`.",
                parameter=keyword,
            )
    terms = model.terms
    spot = terms.reference_price
    _check_strikes(options, spot)
    dividend_yield = terms.rate - math.log(terms.forward / spot) / terms.years
    return OptionAnalysis(
        basis=model,
        spot=spot,
        rate=terms.rate,
        dividend_yield=dividend_yield,
        years=terms.years,
        periods_per_year=CALENDAR_DAYS_PER_YEAR,
        valuation=price_european_options(
            model.mixture, spot, options.strikes, terms.years, terms.rate, dividend_yield
        ),
    )


def _check_strikes(options: PricingOptions, spot: float) -> None:
    reject_split_thousands(
        options.strikes, spot / PLAUSIBLE_PRICE_RATIO, PLAUSIBLE_PRICE_RATIO * spot, "--strike"
    )
