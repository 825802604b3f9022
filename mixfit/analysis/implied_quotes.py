"""Screen the quotes of one expiry, and find its forward and discount factor."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from mixfit.analysis.implied_expiries import ExpiryRows
from mixfit.analysis.implied_model import ExpiryTerms
from mixfit.arrays import FloatArray
from mixfit.data.calendar import format_iso_date
from mixfit.data.option_chain import ContractRows, OptionChain
from mixfit.errors import MixfitError, ResultWarning, WarningCode
from mixfit.fitting.implied import parity
from mixfit.fitting.implied.quotes import Quotes
from mixfit.fitting.implied.screening import estimate_spreads, find_arbitrage_free
from mixfit.options.implied import ImpliedOptions

MIN_QUOTE_COUNT = 5
MAX_CONTRACT_COUNT = 5_000  # of one expiry
MIN_WING_QUOTES = 2  # with fewer on one side of the forward, in-the-money quotes stand in
MIN_TWO_SIDED_FRACTION = 0.25  # of the number of single prices, for bids and asks to be used
MAX_AMBIGUOUS_FRACTION = 0.1  # of contracts that are listed twice with different prices
MAX_DISCOUNT_ERROR = 0.01
MAX_FORWARD_ERROR_SDS = 0.1
MAX_LOG_DISCOUNT = 5.0
MAX_PARITY_SLOPE = 1.5
MIN_PARITY_SLOPE = 0.2
MAX_FORWARD_TO_SPOT_RATIO = 3.0
MIN_PARITY_AGREEMENT = 0.7
MIN_ARBITRAGE_FREE_FRACTION = 0.5


class ExclusionCounts(NamedTuple):
    """The contracts that are not fitted, by reason."""

    duplicate: int
    zero: int  # no bid, no ask or no price
    crossed: int
    stale: int  # a last price from before the quote date
    in_the_money: int
    arbitrage: int


@dataclass(frozen=True, kw_only=True)
class ScreenedQuotes:
    terms: ExpiryTerms
    quotes: Quotes  # with estimated spreads, unless `has_spreads`
    has_spreads: bool
    root: str | None
    exercise: str | None
    forward_source: str  # "parity", "given", "underlying" or "spot"
    contract_count: int
    exclusions: ExclusionCounts
    warnings: tuple[ResultWarning, ...]


class _Carry(NamedTuple):
    forward: float
    discount_factor: float
    source: str


def screen_quotes(
    expiry: ExpiryRows, chain: OptionChain, options: ImpliedOptions
) -> ScreenedQuotes:
    """Return the quotes of `expiry` to fit, or raise if they cannot determine a density."""
    years = expiry.years
    if not years > 0:
        raise MixfitError(
            f"it is not after the date of the quotes, {format_iso_date(expiry.quote_date)}. For "
            "options that expire that day, give both `--date` and `--expiry` a time of day.",
            parameter="date",
        )
    if abs(options.rate or parity.PRIOR_RATE) * years > MAX_LOG_DISCOUNT:
        message = f"{years:,.4g} years at this rate is out of range. Check `--date` and `--rate`."
        raise MixfitError(message, parameter="date")
    rows = _drop_duplicates(expiry.rows)
    quotes, has_spreads, counts = _select_valid_quotes(rows, expiry, chain.is_last_price)
    _check_quote_count(quotes.size, counts)
    warnings: list[ResultWarning] = []
    if not has_spreads:
        quotes = estimate_spreads(quotes)
    spot = options.spot or _compute_median(rows.spots) or _compute_median(rows.underlying_prices)
    exercise = options.exercise or str(max(rows.exercise_styles)) or None
    line = parity.fit_parity_line(parity.match_parity_pairs(quotes))
    if chain.is_inverse or _has_inverse_parity(line):
        carry = _resolve_inverse_carry(rows, line, years, options)
        unit = carry.forward * carry.discount_factor
        quotes = quotes._replace(bids=unit * quotes.bids, asks=unit * quotes.asks)
        message = "Prices are quoted in the underlying, and are converted at each expiry's forward."
        warnings.append(ResultWarning(WarningCode.CONVERTED_PRICES, message))
    else:
        _check_parity_slope(line)
        carry = _resolve_carry(quotes, spot, years, exercise == "american", options)
    warnings += _describe_carry(quotes, carry, exercise)
    if spot and abs(math.log(carry.forward / spot)) > math.log(MAX_FORWARD_TO_SPOT_RATIO):
        raise MixfitError(
            f"the spot {spot:,.6g} is far from the forward {carry.forward:,.6g}. Pass a `--spot` "
            "in the units of the strikes.",
            parameter="spot",
        )

    candidates = _select_out_of_money(quotes, carry.forward, exercise == "american")
    is_kept = find_arbitrage_free(candidates, carry.forward, carry.discount_factor)
    counts |= {"in_the_money": quotes.size - candidates.size, "arbitrage": int((~is_kept).sum())}
    _check_quote_count(int(is_kept.sum()), counts)
    if is_kept.mean() < MIN_ARBITRAGE_FREE_FRACTION:
        keyword = "spot" if carry.source == "spot" else "forward"
        raise MixfitError(
            f"{counts['arbitrage']} of {candidates.size} quotes allow arbitrage at a forward of "
            f"{carry.forward:,.6g}. Check `--{keyword}`, and that the prices are of one moment.",
            parameter=keyword,
        )
    terms = ExpiryTerms(
        expiry=expiry.name,
        quote_date=str(expiry.quote_date.astype("datetime64[D]")),
        years=years,
        forward=carry.forward,
        discount_factor=carry.discount_factor,
        spot=spot,
    )
    contract_count = expiry.rows.strikes.size
    return ScreenedQuotes(
        terms=terms,
        quotes=candidates.select_rows(is_kept),
        has_spreads=has_spreads,
        root=str(rows.roots[0]) or None,
        exercise=exercise,
        forward_source=carry.source,
        contract_count=contract_count,
        exclusions=ExclusionCounts(duplicate=contract_count - rows.strikes.size, **counts),
        warnings=tuple(warnings),
    )


def _compute_median(prices: FloatArray) -> float | None:
    return float(np.median(prices[prices > 0])) if (prices > 0).any() else None


def _drop_duplicates(rows: ContractRows) -> ContractRows:
    """Sort `rows` by strike, and keep the latest quote of each contract."""
    times = rows.quote_dates.view(np.int64)
    order = np.lexsort((times, rows.is_call, rows.strikes))
    rows = rows.select_rows(order)
    is_repeated = (np.diff(rows.strikes) == 0) & (rows.is_call[1:] == rows.is_call[:-1])
    prices = np.nan_to_num([rows.bids, rows.asks, rows.prices])
    is_ambiguous = is_repeated & (np.diff(times[order]) == 0) & np.diff(prices).any(axis=0)
    if is_ambiguous.sum() > MAX_AMBIGUOUS_FRACTION * rows.strikes.size:
        index = int(is_ambiguous.argmax())
        first, second = rows.line_numbers[index : index + 2]
        raise MixfitError(
            f"lines {first} and {second} have different prices for one contract, as do others. "
            "Add a column for the expiry, the date or the root that tells them apart.",
            line_numbers=[first, second],
        )
    rows = rows.select_rows(np.append(~is_repeated, True))
    if rows.strikes.size > MAX_CONTRACT_COUNT:
        raise MixfitError(
            f"it has {rows.strikes.size:,} contracts; the limit is {MAX_CONTRACT_COUNT:,}. "
            "Remove some strikes."
        )
    return rows


def _select_valid_quotes(
    rows: ContractRows, expiry: ExpiryRows, is_last_price: bool
) -> tuple[Quotes, bool, dict[str, int]]:
    """Return bids and asks or else single prices, which of the two, and the counts left out."""
    is_two_sided = (rows.bids > 0) & (rows.asks > 0)
    has_price = rows.prices > 0
    # Old trades are no alternative to current quotes.
    trade_days = rows.trade_dates.astype("datetime64[D]")
    session = min(np.fmax.reduce(trade_days), expiry.quote_date.astype("datetime64[D]"))
    is_stale = has_price & (trade_days < session) & is_last_price
    required_count = max(MIN_QUOTE_COUNT, MIN_TWO_SIDED_FRACTION * (has_price & ~is_stale).sum())
    if is_two_sided.sum() < required_count and has_price.any():
        quotes = Quotes(rows.strikes, rows.is_call, bids=rows.prices, asks=rows.prices)
        counts = {"zero": int((~has_price).sum()), "crossed": 0, "stale": int(is_stale.sum())}
        return quotes.select_rows(has_price & ~is_stale), False, counts
    is_crossed = is_two_sided & (rows.bids > rows.asks)
    quotes = Quotes(rows.strikes, rows.is_call, bids=rows.bids, asks=rows.asks)
    quotes = quotes.select_rows(is_two_sided & ~is_crossed)
    counts = {"zero": int((~is_two_sided).sum()), "crossed": int(is_crossed.sum()), "stale": 0}
    return quotes, bool(quotes.half_spreads.any()), counts


def _check_quote_count(count: int, exclusions: dict[str, int]) -> None:
    if count < MIN_QUOTE_COUNT:
        reasons = [f"{n:,} {reason.replace('_', ' ')}" for reason, n in exclusions.items() if n]
        left_out = f" (left out: {', '.join(reasons)})" if reasons else ""
        raise MixfitError(
            f"{count} quotes are usable{left_out}, and a fit needs {MIN_QUOTE_COUNT}. Check that "
            "prices are in the currency of the strikes, or download more strikes."
        )


def _has_inverse_parity(line: parity.ParityLine | None) -> bool:
    """In units of the underlying, call - put = 1 - strike / forward."""
    if line is None or not 0 < line.discount_factor < MIN_PARITY_SLOPE:
        return False
    return math.isclose(line.discount_factor * line.root, 1, rel_tol=0.05)


def _check_parity_slope(line: parity.ParityLine | None) -> None:
    if line is not None and not MIN_PARITY_SLOPE < line.discount_factor < MAX_PARITY_SLOPE:
        raise MixfitError(
            f"a call less a put falls by {line.discount_factor:.3g} for each unit of strike, and "
            "put-call parity needs about 1. Give prices for one unit of the underlying, in the "
            "currency of the strikes, and check which columns are calls."
        )


def _resolve_inverse_carry(
    rows: ContractRows, line: parity.ParityLine | None, years: float, options: ImpliedOptions
) -> _Carry:
    """Prices in the underlying say nothing about interest, which exchanges take to be zero."""
    discount_factor = math.exp(-(options.rate or 0.0) * years)
    if options.forward:
        return _Carry(options.forward, discount_factor, "given")
    if line is not None and _has_inverse_parity(line):
        return _Carry(line.root, discount_factor, "parity")
    if forward := _compute_median(rows.underlying_prices):
        return _Carry(forward, discount_factor, "underlying")
    raise MixfitError(
        "prices are quoted in the underlying, and nothing gives the forward at which to convert "
        "them. Pass `--forward`.",
        parameter="forward",
    )


def _resolve_carry(
    quotes: Quotes, spot: float | None, years: float, is_american: bool, options: ImpliedOptions
) -> _Carry:
    pairs = parity.match_parity_pairs(quotes)
    if options.rate is None:
        discount = parity.estimate_discount_factor(pairs, years, is_american)
    else:
        discount = parity.Estimate(math.exp(-options.rate * years), 0.0)
    is_discount_weak = not (
        discount.standard_error < MAX_DISCOUNT_ERROR
        and discount.value > math.exp(-MAX_LOG_DISCOUNT)
    )
    carry = None
    if options.forward:
        carry = _Carry(options.forward, discount.value, "given")
    elif pairs.strikes.size > 1 and discount.value > 0:
        forward, price_sd = parity.estimate_forward(pairs, discount.value)
        if forward.value > 0 and forward.standard_error < MAX_FORWARD_ERROR_SDS * price_sd:
            carry = _Carry(forward.value, discount.value, "parity")
    if carry is None and spot and options.rate is not None:
        return _Carry(spot / discount.value, discount.value, "spot")
    if carry is not None and not is_discount_weak:
        return carry
    is_spot_needed = carry is None and not spot
    needed = {"spot": is_spot_needed, "rate": options.rate is None}
    keywords = [keyword for keyword, is_needed in needed.items() if is_needed]
    raise MixfitError(
        f"put-call parity is too weak to give the {'discount factor' if carry else 'forward'}: "
        f"{pairs.strikes.size} strikes have both a call and a put. Pass "
        f"{' and '.join(f'`--{keyword}`' for keyword in keywords)}.",
        parameter=keywords[0],
    )


def _describe_carry(quotes: Quotes, carry: _Carry, exercise: str | None) -> list[ResultWarning]:
    warnings = []
    if carry.source == "spot":
        message = (
            "The forward is the spot with interest. For a future, or an asset with a yield, pass "
            "`--forward`."
        )
        warnings.append(ResultWarning(WarningCode.ASSUMED_TERMS, message))
    pairs = parity.match_parity_pairs(quotes)
    if exercise == "american":
        message = (
            "These options are American. Out-of-the-money quotes, in which early exercise is worth "
            "least, are fitted as European, which slightly overstates volatility."
        )
        warnings.append(ResultWarning(WarningCode.AMERICAN_EXERCISE, message))
    elif pairs.strikes.size >= parity.MIN_REGRESSION_PAIRS:
        agreement = parity.compute_parity_agreement(pairs, carry.forward, carry.discount_factor)
        if agreement < MIN_PARITY_AGREEMENT:
            message = (
                f"Put-call parity holds within the spreads at only {agreement:.0%} of strikes. "
                "Some quotes are stale, a given `--rate` or `--forward` is not the market's, or "
                "the options are American: then pass `--exercise american`."
            )
            warnings.append(ResultWarning(WarningCode.PARITY_VIOLATED, message))
    return warnings


def _select_out_of_money(quotes: Quotes, forward: float, is_american: bool) -> Quotes:
    """Return one quote for each strike: in the money only if a wing has no others."""
    is_upper_wing = quotes.strikes >= forward
    is_out_of_money = quotes.is_call == is_upper_wing
    is_selected = is_out_of_money.copy()
    if not is_american or np.unique(quotes.is_call).size == 1:
        is_alone = ~np.isin(quotes.strikes, quotes.strikes[is_out_of_money])
        for is_in_wing in (is_upper_wing, ~is_upper_wing):
            if (is_in_wing & is_out_of_money).sum() < MIN_WING_QUOTES:
                is_selected |= is_in_wing & is_alone
    return quotes.select_rows(is_selected)
