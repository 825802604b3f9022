"""Value the holdings of a book in its base currency, and plan the conversion of their returns."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from mixfit.analysis.positions import (
    WEIGHT_SUM_TOLERANCE,
    BookPosition,
    ExcludedPosition,
    ExclusionReason,
    ResolvedBook,
    check_amount,
)
from mixfit.data.currencies import CurrencyConversion, find_rate_legs
from mixfit.data.currency_codes import (
    MINOR_UNIT_SIZE,
    MINOR_UNITS,
    get_major_unit,
    infer_quote_currency,
)
from mixfit.data.panel import Panel
from mixfit.data.positions import Holding, HoldingKind, HoldingList
from mixfit.data.series import PreparedSeries, RawSeries
from mixfit.errors import MixfitError, ResultWarning, WarningCode
lazy from mixfit.data.currency_conversion import compute_rates

type RateTable = Mapping[tuple[str, str], RawSeries]

# Between a stated price and its series' latest. A split or a currency moves it by 2 or more.
MAX_PRICE_RATIO = 1.8
MIN_CURRENCY_EVIDENCE = 0.03  # the log error of a value that another currency must remove
MAX_LISTED_SERIES = 5
_EXCLUSION_REASONS = frozendict(
    {
        HoldingKind.SECURITY: ExclusionReason.UNPRICED,
        HoldingKind.UNPRICED: ExclusionReason.UNPRICED,
        HoldingKind.CASH: ExclusionReason.CASH,
        HoldingKind.PENDING: ExclusionReason.PENDING,
        HoldingKind.TOTAL: ExclusionReason.TOTAL,
        HoldingKind.EMPTY: ExclusionReason.EMPTY,
    }
)


def get_quote_currency(holding: Holding) -> str | None:
    """Return the currency of the prices of `holding`, or that of cash. It may be a minor unit."""
    implied = infer_quote_currency(holding.series) if holding.series else None
    if implied and holding.series and "." not in holding.series:  # as BTC-USD states it
        return implied
    if implied and holding.currency == get_major_unit(implied)[0]:
        return implied
    return holding.currency or implied or holding.value_currency


def list_quote_currencies(holdings: Sequence[Holding]) -> set[str]:
    """Return the known currencies of the priced positions and the cash among `holdings`."""
    codes = (
        _get_major_code(get_quote_currency(holding))
        for holding in holdings
        if holding.series or holding.kind is HoldingKind.CASH
    )
    return set(filter(None, codes))


def plan_conversion(
    holdings: Sequence[Holding],
    unheld_names: Sequence[str],
    base: str,
    rates: RateTable,
    *,
    lists_all_currencies: bool,
) -> CurrencyConversion | None:
    """Return the conversion that `holdings` need, or None if all of them are in `base`.

    A currency is a series of the panel if it is held as cash, or if `lists_all_currencies`.
    """
    unheld = [Holding(name=name, series=name) for name in unheld_names]
    currencies: dict[str, str] = {}
    cash_currencies = set()
    for holding in [*holdings, *unheld]:
        code = _get_major_code(get_quote_currency(holding))
        if code is None:
            continue
        if holding.kind is HoldingKind.CASH and holding.value:
            cash_currencies.add(code)
        elif holding.series and currencies.setdefault(holding.series, code) != code:
            raise MixfitError(
                f"{holding.series} is held in both {currencies[holding.series]} and {code}, and "
                "has one price series. Give each listing its own name and prices.",
                line_numbers=filter(None, [holding.line_number]),
            )
    foreign = sorted({*currencies.values(), *cash_currencies} - {base})
    if not foreign:
        return None
    return CurrencyConversion(
        base=base,
        series_currencies={name: code for name, code in currencies.items() if code != base},
        legs={code: find_rate_legs(code, base, rates) for code in foreign},
        listed_currencies=tuple(
            code for code in foreign if lists_all_currencies or code in cash_currencies
        ),
    )


def scale_book(book: ResolvedBook, position: float) -> ResolvedBook:
    """Return the weights of `book` as money, for a capital of `position`."""
    if not book.is_weights and abs(sum(book.values()) - 1) > WEIGHT_SUM_TOLERANCE:
        raise MixfitError(
            f"`--position {position:g}` is for one series, or for weights that add up to 1. Give "
            "each series its own amount with `--book`.",
            parameter="position",
        )
    return replace(
        book,
        is_weights=False,
        positions=tuple(
            item._replace(amount=item.amount * position, quantity=None, price=None)
            for item in book.positions
        ),
        excluded=tuple(
            item._replace(amount=item.amount and item.amount * position) for item in book.excluded
        ),
    )


@dataclass(frozen=True, kw_only=True)
class BookValuation:
    """Values `holding_list` at the last row of `panel`, which is None for a model without data."""

    holding_list: HoldingList
    panel: Panel | None
    requested_base: str | None
    rates: RateTable
    option: str  # for messages

    def build_book(self) -> ResolvedBook:
        conversion = self.panel.conversion if self.panel else None
        by_series: dict[str, list[BookPosition]] = defaultdict(list)
        excluded = []
        description = self.holding_list.description
        holdings = self.holding_list.holdings
        if account_currency := self._detect_account_currency():
            description += f" By the prices, all its values are in {account_currency}."
            holdings = [
                item._replace(value_currency=account_currency)
                if item.is_value_currency_assumed
                else item
                for item in holdings
            ]
        for holding in holdings:
            code = _get_major_code(get_quote_currency(holding))
            is_cash = holding.kind is HoldingKind.CASH
            if holding.series is not None:
                position = self._value_security(holding, holding.series)
            elif is_cash and conversion and code in conversion.listed_currencies and holding.value:
                position = self._value_foreign_cash(holding, code)
            else:
                excluded.append(self._exclude_holding(holding))
                continue
            check_amount(position.amount, holding.name, self.option)
            by_series[position.series].append(position)
        return ResolvedBook(
            positions=tuple(map(_net_positions, by_series.values())),
            excluded=tuple(excluded),
            base_currency=self._base,
            is_weights=self.holding_list.is_weights,
            description=description,
            conversion=conversion,
        )

    def list_warnings(self) -> list[ResultWarning]:
        """Warn of currency risk that is omitted, and of prices that are not their series'."""
        warnings = []
        securities = [holding for holding in self.holding_list.holdings if holding.series]
        codes = {_get_major_code(holding.currency) for holding in securities} - {None}
        foreign = sorted(map(str, codes - {self._base}))
        if self.requested_base is None and foreign and (self._base or len(foreign) > 1):
            message = (
                f"The risk of {', '.join(foreign)} exchange rates is omitted. To include it, pass "
                f"`--base-currency {self._base or 'CODE'}` and add the rates to the inputs."
            )
            warnings.append(ResultWarning(WarningCode.CURRENCY_RISK_OMITTED, message))
        mismatches = dict.fromkeys(filter(None, map(self._describe_price_mismatch, securities)))
        if mismatches:
            message = (
                "Check the ticker, the currency and any split of positions whose stated price is "
                f"far from their series' latest: {'; '.join([*mismatches][:MAX_LISTED_SERIES])}."
            )
            warnings.append(ResultWarning(WarningCode.PRICE_MISMATCH, message))
        return warnings

    @cached_property
    def _members(self) -> dict[str, PreparedSeries]:
        if self.panel is None:
            return {}
        return dict(zip(self.panel.names, self.panel.members, strict=True))

    @cached_property
    def _base(self) -> str | None:
        """The requested base currency, or else the only currency of the amounts, if it is known."""
        if self.requested_base or self.holding_list.is_weights:
            return self.requested_base
        names_by_code: dict[str | None, str] = {}
        has_unlabeled_quantity = False
        for holding in self.holding_list.holdings:
            if holding.series and holding.value is None:
                code = _get_major_code(get_quote_currency(holding))
                has_unlabeled_quantity |= code is None
                names_by_code.setdefault(code, holding.name)
            elif holding.series or (holding.kind is HoldingKind.CASH and holding.value):
                names_by_code.setdefault(_get_major_code(holding.value_currency), holding.name)
        codes = [code for code in names_by_code if code]
        if len(codes) > 1:
            first, second, *_ = codes
            raise MixfitError(
                f"`{self.option}` has {names_by_code[first]} in {first} and "
                f"{names_by_code[second]} in {second}. Pass `--base-currency {first}`, with an "
                f"exchange rate named {first}{second} or {second}{first} among the inputs.",
                parameter="base_currency",
            )
        quantity_codes = {
            _get_major_code(get_quote_currency(holding))
            for holding in self.holding_list.holdings
            if holding.series and holding.value is None
        }
        if has_unlabeled_quantity and quantity_codes - {None, "USD"}:
            raise MixfitError(
                f"`{self.option}` has {names_by_code[codes[0]]} in {codes[0]}, and "
                f"{names_by_code[None]} in no stated currency. Pass `--base-currency` with the "
                "latter's, and any exchange rate among the inputs.",
                parameter="base_currency",
            )
        return next(iter(codes), None)

    def _detect_account_currency(self) -> str | None:
        """Return the one currency of values that state none, if the prices clearly show it.

        Each value is compared with its quantity times its series' latest price.
        """
        if self.requested_base is None:
            return None
        rows = []
        for item in self.holding_list.holdings:
            price = self._get_series_price(item)
            if item.is_value_currency_assumed and item.value and item.quantity and price:
                code = _get_major_code(get_quote_currency(item))
                expected = item.quantity * item.multiplier * price * self._get_rate(code)
                rows.append((item, code, abs(item.value / expected)))
        if not rows:
            return None

        def compute_error(currency: str | None) -> float:
            ratios = (
                ratio * self._get_rate(currency or item.value_currency) for item, _, ratio in rows
            )
            return sum(abs(math.log(ratio)) for ratio in ratios)

        candidates = sorted({self.requested_base, *(code for _, code, _ in rows if code)})
        best = min(candidates, key=compute_error)
        # With a stated price, the reader has checked the values, and the file may just be old.
        has_prices = all(item.price and item.value_currency for item, _, _ in rows)
        min_gain = math.log(MAX_PRICE_RATIO) if has_prices else MIN_CURRENCY_EVIDENCE
        gain = compute_error(None) - compute_error(best)
        changed_count = sum((item.value_currency or self._base) != best for item, _, _ in rows)
        is_clear = gain > min_gain * changed_count and gain > compute_error(
            best
        ) * changed_count / len(rows)
        return best if changed_count and is_clear else None

    def _get_rate(self, code: str | None) -> float:
        """Return the latest value of one unit of `code` in the base currency."""
        if code is None or self.holding_list.is_weights:
            return 1.0
        major, unit = get_major_unit(code)
        if self._base in (None, major):
            return unit
        if major not in self._latest_rates:
            assert self._base is not None
            legs = find_rate_legs(major, self._base, self.rates if self.panel else {})
            assert self.panel is not None
            self._latest_rates[major] = float(compute_rates(legs, self.panel.members[0].rows)[-1])
        return unit * self._latest_rates[major]

    @cached_property
    def _latest_rates(self) -> dict[str, float]:
        return {}

    def _get_series_price(self, holding: Holding) -> float | None:
        """Return the latest price of the series of `holding`, in the major unit of its currency."""
        member = self._members.get(holding.series or "")
        if member is None or not member.has_prices:
            return None
        price = float(member.raw.rows.prices[-1])
        major, unit = get_major_unit(get_quote_currency(holding) or "")
        if major in MINOR_UNITS.values() and (stated := _get_stated_price(holding)):
            # A series may be in pounds or in pence, whichever the book's price is in.
            unit = MINOR_UNIT_SIZE if price > stated / math.sqrt(MINOR_UNIT_SIZE) else 1.0
        return price * unit

    def _value_security(self, holding: Holding, series: str) -> BookPosition:
        code = _get_major_code(get_quote_currency(holding))
        if self.requested_base is None and not (holding.currency or holding.value_currency):
            code = code if holding.value is None else None
        quantity = holding.quantity
        position = BookPosition(series=series, amount=0.0, quantity=quantity, currency=code)
        if self.panel and quantity is not None and not self.panel.transform.is_relative:
            # Under `--transform diff`, an amount is a number of units.
            return position._replace(amount=quantity * holding.multiplier)
        if holding.value is not None:
            amount = holding.value * self._get_rate(holding.value_currency)
            has_price = quantity and not self.holding_list.is_weights
            price = amount / quantity if quantity and has_price else None
            return position._replace(amount=amount, price=price)
        assert quantity is not None
        price = self._get_series_price(holding)
        if price is None and holding.price is None:
            raise MixfitError(
                f"`{self.option}` has a quantity of {holding.name}, and the input has no price to "
                "value it at. Pass the prices themselves, or amounts of money.",
                parameter="book_units",
            )
        if price is None:
            price = _get_stated_price(holding) or 0.0
        price *= holding.multiplier * self._get_rate(code)
        return position._replace(amount=quantity * price, price=price)

    def _value_foreign_cash(self, holding: Holding, code: str) -> BookPosition:
        amount = (holding.value or 0.0) * self._get_rate(holding.value_currency)
        if self.holding_list.is_weights:
            return BookPosition(series=code, amount=amount, currency=code)
        rate = self._get_rate(code)
        quantity = holding.value if holding.value_currency == code else amount / rate
        return BookPosition(
            series=code, amount=amount, quantity=quantity, price=rate, currency=code
        )

    def _exclude_holding(self, holding: Holding) -> ExcludedPosition:
        amount = holding.value
        code = holding.value_currency
        if amount is None and holding.quantity is not None and holding.price is not None:
            amount = holding.quantity * holding.price * holding.multiplier
            code = holding.currency
        try:
            amount = amount and amount * self._get_rate(code)
        except MixfitError:  # what is excluded needs no exchange rate
            amount = None
        if amount is not None:
            check_amount(amount, holding.name, self.option)
        return ExcludedPosition(
            name=holding.name, amount=amount, reason=_EXCLUSION_REASONS[holding.kind]
        )

    def _describe_price_mismatch(self, holding: Holding) -> str | None:
        price = self._get_series_price(holding)
        stated = _get_stated_price(holding)
        if holding.value is not None or not price or not stated:
            return None
        if 1 / MAX_PRICE_RATIO < price / stated < MAX_PRICE_RATIO:
            return None
        return f"{holding.series} ({stated:,.6g} against {price:,.6g})"


def _get_major_code(code: str | None) -> str | None:
    return code and get_major_unit(code)[0]


def _get_stated_price(holding: Holding) -> float | None:
    return holding.price and holding.price * get_major_unit(holding.currency or "")[1]


def _net_positions(positions: Sequence[BookPosition]) -> BookPosition:
    """Add up the `positions` in one series, as from several accounts or lots."""
    if len(positions) == 1:
        return positions[0]
    quantities = [item.quantity for item in positions if item.quantity is not None]
    return BookPosition(
        series=positions[0].series,
        amount=math.fsum(item.amount for item in positions),
        quantity=math.fsum(quantities) if len(quantities) == len(positions) else None,
        price=next((item.price for item in positions if item.price), None),
        currency=next((item.currency for item in positions if item.currency), None),
    )
