"""Divide an option chain into expiries, each with one quote date and one root."""

import re
from collections import Counter
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np

from mixfit.arrays import DateArray
from mixfit.data.calendar import format_iso_date
from mixfit.data.option_chain import ContractRows, OptionChain
from mixfit.errors import MixfitError, ResultWarning, WarningCode
from mixfit.options.implied import ImpliedOptions

MAX_EXPIRY_COUNT = 500
MAX_LISTED_VALUES = 8
MAX_DAYS_TO_EXPIRY = 36_500
ONE_DAY = np.timedelta64(1, "D")
ONE_YEAR = np.timedelta64(365, "D")


class ExpiryRows(NamedTuple):
    """The contracts of one expiry."""

    rows: ContractRows
    expiry: np.datetime64
    quote_date: np.datetime64

    @property
    def name(self) -> str:
        return str(_to_days(self.expiry))

    @property
    def years(self) -> float:
        """Calendar days over 365, with the time of day only if both dates have one."""
        if self.expiry != _to_days(self.expiry) and self.quote_date != _to_days(self.quote_date):
            return float((self.expiry - self.quote_date) / ONE_YEAR)
        return float((_to_days(self.expiry) - _to_days(self.quote_date)) / ONE_YEAR)


def split_expiries(
    chain: OptionChain, options: ImpliedOptions
) -> tuple[list[ExpiryRows], list[ResultWarning]]:
    """Return the expiries of `chain` that `options` select, and what was assumed to find them."""
    warnings = _describe_reading(chain)
    if not chain.rows.strikes.size:
        raise MixfitError(
            f"{chain.label}: no row has a readable strike, side and price. Check `--decimal`.",
            line_numbers=chain.skipped_lines[:MAX_LISTED_VALUES],
        )
    rows = _select_underlying(chain, options.root)
    rows = _select_quote_date(rows, options, chain.label, warnings)
    rows = _fill_expiries(rows, options, chain.label)
    quote_date = _resolve_quote_date(rows, options, chain, warnings)
    days = _to_days(rows.expiries)
    available = np.unique(days)
    requested = {_to_days(np.datetime64(text)): np.datetime64(text) for text in options.expiries}
    for day in requested:
        if day not in available:
            nearest = np.sort(available[np.argsort(np.abs(available - day))[:MAX_LISTED_VALUES]])
            raise MixfitError(
                f"{chain.label} has no `--expiry {day}`. The nearest are {list_values(nearest)}.",
                parameter="expiry",
            )
    if len(requested or available) > MAX_EXPIRY_COUNT:
        raise MixfitError(
            f"{chain.label} has {available.size:,} expiries; the limit is {MAX_EXPIRY_COUNT}. "
            "Pass `--expiry`.",
            parameter="expiry",
        )
    expiries = []
    mixed_days = []
    for day in sorted(requested or available):
        expiry_rows = rows.select_rows(days == day)
        if np.unique(expiry_rows.roots).size > 1:
            expiry_rows = _select_most_quoted_root(expiry_rows)
            mixed_days.append(f"{expiry_rows.roots[0]} for {day}")
        expiry = max(expiry_rows.expiries.max(), requested.get(day, day))
        expiries.append(ExpiryRows(rows=expiry_rows, expiry=expiry, quote_date=quote_date))
    if mixed_days:
        message = (
            "Where roots share an expiry, the one with the most quotes is used: "
            f"{list_values(mixed_days)}. For another, pass `--root`."
        )
        warnings.append(ResultWarning(WarningCode.OTHER_QUOTES, message))
    return expiries, warnings


def list_values(values: list[str] | np.ndarray) -> str:
    """Join the first MAX_LISTED_VALUES of `values`, and count the others."""
    text = ", ".join(map(str, values[:MAX_LISTED_VALUES]))
    other_count = len(values) - MAX_LISTED_VALUES
    return f"{text} and {other_count:,} more" if other_count > 0 else text


def _to_days[T: (np.datetime64, DateArray)](dates: T) -> T:
    days: T = dates.astype("datetime64[D]")
    return days


def _describe_reading(chain: OptionChain) -> list[ResultWarning]:
    warnings = []
    if chain.skipped_lines:
        lines = list_values([str(line) for line in chain.skipped_lines])
        message = f"Skipped for an unreadable strike, side, expiry, bid or ask: line {lines}."
        warnings.append(ResultWarning(WarningCode.SKIPPED_ROWS, message))
    if not chain.has_header:
        message = (
            "With no header, the columns are read as strike, call bid and ask, put bid and ask."
        )
        warnings.append(ResultWarning(WarningCode.ASSUMED_TERMS, message))
    if chain.is_side_assumed and chain.rows.is_call.size:
        side = "calls" if chain.rows.is_call[0] else "puts"
        message = f"The table names no side. By the slope of its prices, the options are {side}."
        warnings.append(ResultWarning(WarningCode.ASSUMED_TERMS, message))
    return warnings


def _select_underlying(chain: OptionChain, root: str | None) -> ContractRows:
    rows = chain.rows
    roots = [name for name in np.unique(rows.roots).tolist() if name]
    if root is not None:
        is_selected = np.strings.upper(rows.roots) == root.upper()
        if not is_selected.any():
            raise MixfitError(
                f"{chain.label} has no `--root {root}`. It has {list_values(roots) or 'none'}.",
                parameter="root",
            )
        return rows.select_rows(is_selected)
    # A weekly or an adjusted contract adds to its root: SPXW, NDXP, AAPL1.
    if roots and not all(
        re.fullmatch(f"{re.escape(roots[0])}(W|PM?|Q|[0-9])?", name) for name in roots
    ):
        raise MixfitError(
            f"{chain.label} lists options on {list_values(roots)}. Choose one with `--root`.",
            parameter="root",
        )
    return rows


def _select_most_quoted_root(rows: ContractRows) -> ContractRows:
    counts = Counter(rows.roots.tolist())
    quoted_counts = Counter(rows.roots[rows.bids > 0].tolist())
    root = max(counts, key=lambda name: (quoted_counts[name], counts[name]))
    return rows.select_rows(rows.roots == root)


def _select_quote_date(
    rows: ContractRows, options: ImpliedOptions, label: str, warnings: list[ResultWarning]
) -> ContractRows:
    """Keep one day of a table that spans several: that of `options`, or else the last."""
    if np.isnat(rows.quote_dates).all():
        contracts = zip(rows.expiries.tolist(), rows.strikes, rows.is_call, rows.roots, strict=True)
        if 2 * len(set(contracts)) <= rows.strikes.size:  # a history, dated by trading day
            rows = rows._replace(quote_dates=rows.trade_dates)
    days = _to_days(rows.quote_dates)
    available = np.unique(days[~np.isnat(days)])
    if available.size < 2:
        return rows
    day = _to_days(np.datetime64(options.quote_date or available[-1]))
    span = f"from {available[0]} to {available[-1]}"
    if day not in available:
        message = f"{label} has no quotes of `--date {day}`. Its dates run {span}."
        raise MixfitError(message, parameter="date")
    if options.quote_date is None:
        message = (
            f"The quotes are dated {span}, and the {int((days != day).sum()):,} before the last "
            "day are left out. For another day, pass `--date`."
        )
        warnings.append(ResultWarning(WarningCode.OTHER_QUOTES, message))
    return rows.select_rows(days == day)


def _fill_expiries(rows: ContractRows, options: ImpliedOptions, label: str) -> ContractRows:
    is_dated = ~np.isnat(rows.expiries)
    if is_dated.any():
        return rows.select_rows(is_dated)
    quote_date = np.datetime64(options.quote_date or _find_latest(rows.quote_dates), "us")
    has_days = (rows.days_to_expiry >= 0) & (rows.days_to_expiry < MAX_DAYS_TO_EXPIRY)
    if has_days.any() and not np.isnat(quote_date):
        rows = rows.select_rows(has_days)
        days = rows.days_to_expiry.round().astype(np.int64) * ONE_DAY
        return rows._replace(expiries=(_to_days(quote_date) + days).astype("datetime64[us]"))
    if len(options.expiries) != 1:
        also_date = ", and the date of the quotes as `--date`" if np.isnat(quote_date) else ""
        raise MixfitError(
            f"{label} does not give the expiry. Pass one `--expiry`{also_date}.", parameter="expiry"
        )
    expiry = np.datetime64(options.expiries[0], "us")
    return rows._replace(expiries=np.full(rows.strikes.size, expiry))


def _find_latest(dates: DateArray) -> np.datetime64:
    known = dates[~np.isnat(dates)]
    latest: np.datetime64 = known.max() if known.size else np.datetime64("NaT", "us")
    return latest


def _resolve_quote_date(
    rows: ContractRows, options: ImpliedOptions, chain: OptionChain, warnings: list[ResultWarning]
) -> np.datetime64:
    if options.quote_date is not None:
        return np.datetime64(options.quote_date, "us")
    quote_date = _find_latest(rows.quote_dates)
    has_days = (rows.days_to_expiry >= 0) & (rows.days_to_expiry < MAX_DAYS_TO_EXPIRY)
    if np.isnat(quote_date) and has_days.any():
        index = has_days.argmax()
        quote_date = _to_days(rows.expiries[index]) - round(rows.days_to_expiry[index]) * ONE_DAY
    source = ""
    if np.isnat(quote_date):
        quote_date = _to_days(_find_latest(rows.trade_dates))
        source = "the latest trade"
    if np.isnat(quote_date):
        quote_date = _find_date_in_name(chain.path, _to_days(rows.expiries.min()))
        source = "the file's name"
    if np.isnat(quote_date):
        raise MixfitError(
            f"{chain.label} does not give the date of its quotes. Pass `--date`.", parameter="date"
        )
    if source:
        message = f"The quotes are dated {quote_date}, from {source}. If not, pass `--date`."
        warnings.append(ResultWarning(WarningCode.ASSUMED_TERMS, message))
    # US listed options do not trade at weekends, so a download then holds Friday's quotes.
    if chain.is_us_listed and not np.is_busday(_to_days(quote_date)):
        friday = np.busday_offset(_to_days(quote_date), 0, roll="backward")
        message = (
            f"The file was saved on {format_iso_date(_to_days(quote_date))}, at a weekend, so the "
            f"quotes are dated {friday}."
        )
        warnings.append(ResultWarning(WarningCode.ASSUMED_TERMS, message))
        return friday
    return quote_date


def _find_date_in_name(path: str | None, first_expiry: np.datetime64) -> np.datetime64:
    """Return the only date before `first_expiry` in the name of the file, or NaT."""
    dates = set()
    for text in re.findall(r"(?<!\d)\d{4}-\d\d-\d\d(?!\d)", Path(path or "").name):
        with suppress(ValueError):
            dates.add(np.datetime64(text))
    earlier = [date for date in dates if date < first_expiry]
    return earlier[0] if len(earlier) == 1 else np.datetime64("NaT", "D")
