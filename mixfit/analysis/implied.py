"""The risk-neutral density of each expiry in an option chain, beside history's forecast."""

import math
import zlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from mixfit.analysis.apply import reject_split_thousands
from mixfit.analysis.implied_expiries import ExpiryRows, list_values, split_expiries
from mixfit.analysis.implied_model import ExpiryTerms, ImpliedModel
from mixfit.analysis.implied_quotes import ScreenedQuotes, screen_quotes
from mixfit.analysis.model import AnalysisInput
from mixfit.data.option_chain import OptionChain
from mixfit.data.series import ColumnName, Provenance
from mixfit.distributions.mixture import Mixture
from mixfit.errors import MixfitError, ResultWarning, WarningCode, call_capturing_error
from mixfit.execution.executor import SERIAL_EXECUTOR, TaskExecutor
from mixfit.fitting.implied.search import ImpliedFit, count_parameters, fit_implied_mixture
from mixfit.options.implied import ImpliedOptions, PriceThreshold
from mixfit.options.table import TableOptions
from mixfit.readers.files.source import join_series_names
lazy from mixfit.analysis.implied_history import forecast_log_price

REPORTED_PROBABILITIES = (0.01, 0.05, 0.25, 0.5, 0.75, 0.95, 0.99)
SECONDS_PER_EXPIRY = 0.12
MIN_WITHIN_SPREAD = 0.8
MAX_ARBITRAGE_FRACTION = 0.25
MAX_EXTRAPOLATED_PROBABILITY = 0.2
# A moment is extrapolated if clipping the price at the outermost strikes changes it by more.
MAX_RELATIVE_VOLATILITY_CHANGE = 0.1
MAX_SKEWNESS_CHANGE = 0.5
CLIPPING_BIN_COUNT = 1_000
MAX_ATM_SD = 4.0  # of the log price; option values beyond it are all near their upper bound
PLAUSIBLE_PRICE_RATIO = 5


class ImpliedInput(NamedTuple):
    """A chain, and the prices of its underlying up to the date of its quotes."""

    chain: OptionChain
    expiries: Sequence[ExpiryRows]
    warnings: Sequence[ResultWarning]
    history: AnalysisInput | None = None


class PriceQuantile(NamedTuple):
    probability: float
    price: float
    is_extrapolated: bool
    historical_price: float | None


class ThresholdProbability(NamedTuple):
    kind: str  # "above" or "below"
    price: float
    change: float | None  # from the reference price, if it was requested so
    probability: float
    is_extrapolated: bool
    historical_probability: float | None


class LogPriceMoments(NamedTuple):
    volatility: float  # the annualized sd
    skewness: float
    excess_kurtosis: float


@dataclass(frozen=True, kw_only=True)
class ImpliedAnalysis:
    """The density implied at one expiry."""

    model: ImpliedModel
    screened: ScreenedQuotes
    fit: ImpliedFit
    thresholds: Sequence[PriceThreshold]
    history_provenance: Provenance | None = None

    @property
    def warnings(self) -> tuple[ResultWarning, ...]:
        return self.model.warnings

    @property
    def within_spread(self) -> float | None:
        """The fraction of quotes that the fit prices between bid and ask; None without them."""
        return (
            _compute_within_spread(self.screened, self.fit) if self.screened.has_spreads else None
        )

    @property
    def held_out_within_spread(self) -> float | None:
        score = self.fit.scores[self.fit.mixture.k - 1]
        return score.held_out_within_spread if self.screened.has_spreads else None

    @property
    def rmse(self) -> float:
        return math.sqrt(np.mean((self.fit.fitted_prices - self.screened.quotes.mids) ** 2))

    @property
    def atm_volatility(self) -> float:
        return self.model.compute_atm_volatility()

    @property
    def uses_in_the_money(self) -> bool:
        return bool(self.model.quotes.compute_intrinsic_values(self.model.terms.forward).any())

    @property
    def moments(self) -> LogPriceMoments:
        return _compute_moments(self.model.mixture, self.model.terms.years)

    @cached_property
    def extrapolated_moments(self) -> list[str]:
        """The fields of `moments` that depend on the density beyond the quoted strikes."""
        mixture = self.model.mixture
        clipped_sd, clipped_skewness = _compute_clipped_moments(mixture, self.model.strike_range)
        names = []
        if clipped_sd < (1 - MAX_RELATIVE_VOLATILITY_CHANGE) * mixture.sd:
            names.append("volatility")
        if names or abs(clipped_skewness - self.moments.skewness) > MAX_SKEWNESS_CHANGE:
            names += ["skewness", "excess_kurtosis"]
        return names

    @property
    def historical_moments(self) -> LogPriceMoments | None:
        historical = self.model.historical
        return _compute_moments(historical, self.model.terms.years) if historical else None

    @cached_property
    def quantiles(self) -> list[PriceQuantile]:
        model = self.model
        prices = np.exp(model.mixture.quantile(REPORTED_PROBABILITIES)).tolist()
        historical_prices = [None] * len(prices)
        if model.historical:
            historical_prices = np.exp(model.historical.quantile(REPORTED_PROBABILITIES)).tolist()
        return [
            PriceQuantile(
                probability=probability,
                price=price,
                is_extrapolated=model.is_extrapolated(price),
                historical_price=historical_price,
            )
            for probability, price, historical_price in zip(
                REPORTED_PROBABILITIES, prices, historical_prices, strict=True
            )
        ]

    @property
    def chances(self) -> list[ThresholdProbability]:
        return [_evaluate_threshold(self.model, threshold) for threshold in self.thresholds]


def prepare_implied_input(chain: OptionChain, options: ImpliedOptions) -> ImpliedInput:
    """Select the expiries of `chain` that `options` ask for."""
    expiries, warnings = split_expiries(chain, options)
    if options.forward and len(expiries) > 1:
        raise MixfitError(
            f"`--forward` is that of one expiry, and {len(expiries)} are selected. Pass one "
            "`--expiry`.",
            parameter="forward",
        )
    return ImpliedInput(chain=chain, expiries=expiries, warnings=warnings)


def fit_implied_densities(
    implied_input: ImpliedInput,
    options: ImpliedOptions,
    name: str | None = None,
    executor: TaskExecutor = SERIAL_EXECUTOR,
) -> list[ImpliedAnalysis]:
    """Fit each expiry of `implied_input`, whose series are called `name`.

    An expiry that cannot be fitted is an error if `options` name it, and is otherwise skipped with
    a warning, unless all fail.
    """
    results = []
    errors: dict[str, MixfitError] = {}
    chain = implied_input.chain
    expiries = implied_input.expiries
    # Each task is sent to a worker, and needs only the rows of its expiry.
    empty_chain = replace(chain, rows=chain.rows.select_rows(np.arange(0)))
    fit_expiry = partial(_try_fit_expiry, empty_chain, options)
    outcomes = executor.map(fit_expiry, expiries, SECONDS_PER_EXPIRY * len(expiries))
    for expiry, outcome in zip(expiries, outcomes, strict=True):
        executor.report_progress(f"fitted {expiry.name}")
        if isinstance(outcome, MixfitError):
            errors[expiry.name] = outcome
        else:
            results.append(outcome)
    if errors and (options.expiries or not results):
        # The first expiry of a chain has often passed, so the last has the more telling error.
        expiry_name, last_error = errors.popitem()
        raise last_error.with_prefix(f"{chain.label}, expiry {expiry_name}: ")
    shared_warnings = [*implied_input.warnings, *_describe_skipped_expiries(errors)]
    finished = []
    for result in results:
        model = result.model
        series_name = join_series_names(name, model.terms.expiry if len(results) > 1 else None)
        model = replace(
            model,
            provenance=model.provenance._replace(name=series_name),
            warnings=(*shared_warnings, *model.warnings),
        )
        result = replace(result, model=model)
        if implied_input.history:
            executor.report_progress(f"forecasting to {model.terms.expiry}")
            result = _add_history(result, implied_input.history)
        finished.append(result)
    return finished


def _describe_skipped_expiries(errors: dict[str, MixfitError]) -> list[ResultWarning]:
    if not errors:
        return []
    expiry_name, error = list(errors.items())[-1]
    message = f"Not fitted: expiry {expiry_name}: {error.message}"
    if len(errors) > 1:
        message = f"Not fitted: {list_values(list(errors))}. For {expiry_name}: {error.message}"
    return [ResultWarning(WarningCode.SKIPPED_EXPIRIES, message)]


def _try_fit_expiry(
    chain: OptionChain, options: ImpliedOptions, expiry: ExpiryRows
) -> ImpliedAnalysis | MixfitError:
    return call_capturing_error(_fit_expiry, chain, options, expiry)


def _fit_expiry(chain: OptionChain, options: ImpliedOptions, expiry: ExpiryRows) -> ImpliedAnalysis:
    screened = screen_quotes(expiry, chain, options)
    terms = screened.terms
    quotes = screened.quotes
    if options.k and count_parameters(options.k) > quotes.size:
        raise MixfitError(
            f"`-k {options.k}` has {count_parameters(options.k)} parameters, and {quotes.size} "
            "quotes are usable. Pass a smaller one, or omit it.",
            parameter="k",
        )
    _check_thresholds(options, terms)
    fit = fit_implied_mixture(quotes, terms.forward, terms.discount_factor, options.k)
    if fit.atm_sd > MAX_ATM_SD:
        raise MixfitError(
            f"the prices imply a volatility of {fit.atm_sd / math.sqrt(terms.years):.0%} or more. "
            "Check that they are for one unit of the underlying, in the currency of the strikes."
        )
    if not screened.has_spreads:
        prices = np.array([float(f"{price:.12g}") for price in quotes.mids])
        quotes = quotes._replace(bids=prices, asks=prices)
    provenance = Provenance(
        settings=TableOptions(transform="log"),
        path=chain.path,
        column=ColumnName(key=None, label=f"price on {terms.expiry}"),
        rows=screened.contract_count,
        n=quotes.size,
        left_out=sum(screened.exclusions),
        last_date=terms.quote_date,
        last_price=terms.spot,
        checksum=f"{zlib.crc32(np.array(quotes).tobytes()):08x}",
    )
    model = ImpliedModel(
        method="implied",
        label="the implied model",
        provenance=provenance,
        components=fit.mixture,
        ids=tuple(range(1, fit.mixture.k + 1)),
        warnings=(*screened.warnings, *_diagnose_fit(screened, fit)),
        terms=terms,
        quotes=quotes,
    )
    return ImpliedAnalysis(model=model, screened=screened, fit=fit, thresholds=options.thresholds)


def _check_thresholds(options: ImpliedOptions, terms: ExpiryTerms) -> None:
    low = terms.forward / PLAUSIBLE_PRICE_RATIO
    high = terms.forward * PLAUSIBLE_PRICE_RATIO
    reject_split_thousands(options.above, low, high, "--above")
    reject_split_thousands(options.below, low, high, "--below")


def _compute_within_spread(screened: ScreenedQuotes, fit: ImpliedFit) -> float:
    quotes = screened.quotes
    return float(np.mean((quotes.bids <= fit.fitted_prices) & (fit.fitted_prices <= quotes.asks)))


def _diagnose_fit(screened: ScreenedQuotes, fit: ImpliedFit) -> list[ResultWarning]:
    warnings = []
    quotes = screened.quotes
    within_spread = _compute_within_spread(screened, fit)
    arbitrage_count = screened.exclusions.arbitrage
    if arbitrage_count > MAX_ARBITRAGE_FRACTION * (quotes.size + arbitrage_count):
        message = (
            f"{arbitrage_count} of {quotes.size + arbitrage_count} quotes allow arbitrage. The "
            "prices are probably stale, or the forward is wrong: treat the density as rough."
        )
        warnings.append(ResultWarning(WarningCode.POOR_FIT, message))
    elif within_spread < MIN_WITHIN_SPREAD:
        spreads = "spreads" if screened.has_spreads else "estimated errors"
        message = (
            f"Only {within_spread:.0%} of the quotes are repriced within their {spreads}: treat "
            "the density as rough."
        )
        warnings.append(ResultWarning(WarningCode.POOR_FIT, message))
    below, up_to_highest = fit.mixture.cdf(np.log(quotes.strikes[[0, -1]]))
    if (beyond := below + 1 - up_to_highest) > MAX_EXTRAPOLATED_PROBABILITY:
        message = f"{beyond:.0%} of the probability lies beyond the quoted strikes."
        warnings.append(ResultWarning(WarningCode.NARROW_STRIKES, message))
    if not fit.converged:
        message = "The fit stopped at its iteration limit. Try a smaller `-k`."
        warnings.append(ResultWarning(WarningCode.NOT_CONVERGED, message))
    return warnings


def _add_history(result: ImpliedAnalysis, history: AnalysisInput) -> ImpliedAnalysis:
    model = result.model
    try:
        historical, warnings = forecast_log_price(history, model.terms)
    except MixfitError as error:
        raise error.with_prefix(f"`--prices`, to {model.terms.expiry}: ") from error
    model = replace(model, historical=historical, warnings=(*model.warnings, *warnings))
    return replace(result, model=model, history_provenance=history.provenance)


def _compute_moments(log_price: Mixture, years: float) -> LogPriceMoments:
    offsets = (log_price.means - log_price.mean) / log_price.sd
    variances = (log_price.sds / log_price.sd) ** 2
    third_moments = offsets**3 + 3 * offsets * variances
    fourth_moments = offsets**4 + 6 * offsets**2 * variances + 3 * variances**2
    return LogPriceMoments(
        volatility=log_price.sd / math.sqrt(years),
        skewness=float(log_price.weights @ third_moments),
        excess_kurtosis=float(log_price.weights @ fourth_moments) - 3,
    )


def _compute_clipped_moments(
    log_price: Mixture, strike_range: tuple[float, float]
) -> tuple[float, float]:
    """Return the sd and the skewness of `log_price`, with the price clipped to `strike_range`."""
    grid = np.linspace(math.log(strike_range[0]), math.log(strike_range[1]), CLIPPING_BIN_COUNT)
    cdf = log_price.cdf((grid[1:] + grid[:-1]) / 2)
    probabilities = np.diff(cdf, prepend=0, append=1)
    deviations = grid - probabilities @ grid
    sd = math.sqrt(probabilities @ deviations**2)
    return sd, float(probabilities @ deviations**3) / sd**3 if sd else 0.0


def _evaluate_threshold(model: ImpliedModel, threshold: PriceThreshold) -> ThresholdProbability:
    price = threshold.value
    if threshold.is_change:
        price = model.terms.reference_price * (1 + threshold.value)
    sign = -1 if threshold.kind == "above" else 1

    def compute_probability(log_price: Mixture) -> float:
        return float(log_price.apply_affine_transform(0, sign).cdf(sign * math.log(price)))

    return ThresholdProbability(
        kind=threshold.kind,
        price=price,
        change=threshold.value if threshold.is_change else None,
        probability=compute_probability(model.mixture),
        is_extrapolated=model.is_extrapolated(price),
        historical_probability=compute_probability(model.historical) if model.historical else None,
    )
