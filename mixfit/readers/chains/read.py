"""Read an option chain: a row for each contract, or calls and puts beside each strike."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mixfit.arrays import DateArray, FloatArray
from mixfit.data.option_chain import ContractRows, OptionChain
from mixfit.errors import MixfitError
from mixfit.options.table import TableOptions
from mixfit.readers.cell_rows import CellRow, CellTable
from mixfit.readers.cells.dates import parse_dates
from mixfit.readers.cells.numbers import infer_decimal_mark, parse_numbers
from mixfit.readers.cells.shapes import encode_cells
from mixfit.readers.cells.typed import format_cell
from mixfit.readers.chains.columns import (
    DATE_FORMAT_SAMPLE_SIZE,
    MAX_MAGNITUDE,
    MIN_MAGNITUDE,
    NO_DATE,
    ColumnParser,
)
from mixfit.readers.chains.headings import CALL, PRICE_ROLES, PUT, SIDES_BY_WORD, ChainLayout
from mixfit.readers.chains.sections import STRIKE_PATTERN, ChainSections, split_sections
from mixfit.readers.chains.symbols import ContractSymbol, parse_contract_symbol
from mixfit.readers.size_limits import MAX_SMALL_TABLE_ROWS, check_row_count
lazy from mixfit.readers.files.frames import DataFrameTable

DECIMAL_SAMPLE_ROWS = 200
MAX_ROOT_LENGTH = 24
MAX_HEADER_COUNT = 200  # of different headers in one table
MIN_MONOTONIC_FRACTION = 0.7  # of price changes between strikes, for them to show the side
# Options with an OCC symbol are American, except those on these indices.
EUROPEAN_ROOT_PREFIXES = ("SPX", "XSP", "NDX", "XND", "NQX", "RUT", "MRUT", "VIX", "DJX", "XEO")
EUROPEAN_ROOT_SUFFIXES = ("", "W", "P", "PM", "Q")


class _ContractGroup(NamedTuple):
    rows: ContractRows
    is_last_price: bool
    is_side_assumed: bool
    has_occ_symbols: bool
    skipped_lines: list[int]


def convert_frame_to_cells(frame: Any, label: str) -> CellTable:
    """Return the pandas DataFrame `frame` as cells. Its headings are line 1."""
    check_row_count(len(frame), MAX_SMALL_TABLE_ROWS, label)
    table = DataFrameTable(frame)
    headings = [" ".join(parts) for parts in table.headings]
    rows = [headings, *([*map(format_cell, row)] for row in table.read_rows(len(frame)))]
    return CellTable(
        rows=[CellRow(line_number=number, cells=cells) for number, cells in enumerate(rows, 1)],
        delimiter=None,
        sheet_name=None,
    )


def parse_option_chain(
    table: CellTable, options: TableOptions, label: str, path: str | None = None
) -> OptionChain:
    """Find the contracts in `table`, by the headings of its columns and the titles around them.

    Parameters
    ----------
    table : CellTable
    options : TableOptions
        Only `decimal` and `date_format` apply.
    label : str
        The name of the table in messages.
    path : str, optional

    Returns
    -------
    OptionChain
    """
    sections = split_sections(table.rows, label)
    if len(sections.layouts) > MAX_HEADER_COUNT:
        raise MixfitError(f"{label} has over {MAX_HEADER_COUNT} different headers. Split it up.")
    if options.date_format:
        _check_date_format(sections, options, label)
    groups: list[_ContractGroup] = []
    is_inverse = False
    for header, layout in sections.layouts.items():
        if rows := sections.rows[header]:
            sample = rows[:: len(rows) // DECIMAL_SAMPLE_ROWS + 1]
            inferred = infer_decimal_mark(cell for row in sample for cell in row.cells)
            parser = ColumnParser(
                rows=rows,
                label=label,
                decimal=options.decimal or inferred or ".",
                date_format=options.date_format,
            )
            groups += (_read_group(parser, layout, *group, sections) for group in layout.groups)
            is_inverse |= _has_inverse_currencies(parser, layout)
    columns = zip(*(group.rows for group in groups), strict=True)
    skipped_lines = {*sections.skipped_lines, *(*group.skipped_lines for group in groups)}
    return OptionChain(
        label=label,
        path=path,
        rows=ContractRows._make(map(np.concatenate, columns)),
        is_last_price=any(group.is_last_price for group in groups),
        is_inverse=is_inverse,
        is_side_assumed=any(group.is_side_assumed for group in groups) and len(groups) == 1,
        is_us_listed=any(group.has_occ_symbols for group in groups),
        has_header=sections.has_header,
        skipped_lines=tuple(sorted(skipped_lines)),
    )


def _check_date_format(sections: ChainSections, options: TableOptions, label: str) -> None:
    """Raise if `options.date_format` fits no date. Dates that it does not fit are inferred."""
    assert options.date_format is not None
    texts = {sections.quote_date}
    for rows in sections.rows.values():
        for row in rows[:: len(rows) // DATE_FORMAT_SAMPLE_SIZE + 1]:
            texts.update(row.cells, [row.title.expiry])
    dates = parse_dates(encode_cells(texts), options.date_format, options.decimal or ".")
    if np.isnat(dates.local_times).all():
        raise MixfitError(
            f"{label}: no date has the format of `--date-format {options.date_format!r}`. Correct "
            "it, or omit it.",
            parameter="date_format",
        )


def _read_group(
    parser: ColumnParser,
    layout: ChainLayout,
    side: str | None,
    group_columns: dict[str, list[int]],
    sections: ChainSections,
) -> _ContractGroup:
    """Read one contract from each row, in `group_columns`, whose headings may name `side`."""
    shared = {role: indices for role, indices in layout.shared.items() if role not in PRICE_ROLES}
    columns = shared | group_columns
    row_count = len(parser.rows)
    line_numbers = np.array([row.line_number for row in parser.rows])
    symbols = _parse_symbols(parser, columns.get("symbol", []))
    strikes, strike_suffixes = _parse_strikes(parser, layout, symbols)
    numbers = {role: parser.parse_numbers(columns.get(role, [])) for role in PRICE_ROLES}
    bids, asks, settlements, last_prices = (numbers[role][0] for role in PRICE_ROLES)
    is_last_price = not (settlements > 0).any()
    prices = last_prices if is_last_price else settlements

    sides = np.full(row_count, side or "", "U4")
    if side is None:
        symbol_sides = [_get_symbol_side(symbol) for symbol in symbols]
        sides = _fill_missing_texts(symbol_sides, strike_suffixes)
        if len(layout.groups) == 1:
            title_sides = [row.title.side or "" for row in parser.rows]
            sides = _fill_missing_texts(_parse_sides(parser, columns), sides, title_sides)
    expiries = _parse_expiries(parser, columns, symbols)
    is_side_assumed = bool((sides == "").all())
    if is_side_assumed:
        is_quoted = (asks > 0).any()
        sides[:] = _infer_side(strikes, asks if is_quoted else prices, expiries, parser.label)

    spots, _ = parser.parse_numbers(columns.get("spot", []))
    (title_spot,) = parse_numbers(encode_cells([sections.spot]), parser.decimal).values
    days, _ = parser.parse_numbers(columns.get("days", []))
    title_days = np.array([row.title.days_to_expiry for row in parser.rows])
    roots = _parse_roots(parser, columns, symbols)
    rows = ContractRows(
        line_numbers=line_numbers,
        strikes=strikes,
        is_call=sides == CALL,
        bids=bids,
        asks=asks,
        prices=prices,
        spots=np.where(spots > 0, spots, title_spot),
        underlying_prices=parser.parse_numbers(columns.get("underlying_price", []))[0],
        days_to_expiry=np.where(np.isnan(days), title_days, days),
        expiries=expiries,
        quote_dates=_fill_missing_dates(
            parser.parse_dates(columns.get("quote_date", []), is_required=True),
            parser.parse_date_texts([sections.quote_date]),
        ),
        trade_dates=parser.parse_dates(columns.get("trade_date", [])),
        roots=roots,
        exercise_styles=_parse_styles(parser, columns, symbols),
    )
    has_no_expiry = np.isnat(expiries) & ~np.isnat(expiries).all()
    is_unreadable = numbers["bid"][1] | numbers["ask"][1] | has_no_expiry | (sides == "")
    is_valid = (strikes > MIN_MAGNITUDE) & (strikes < MAX_MAGNITUDE) & ~is_unreadable
    return _ContractGroup(
        rows=rows.select_rows(is_valid),
        is_last_price=is_last_price,
        is_side_assumed=is_side_assumed,
        has_occ_symbols=any(symbol and symbol.is_occ for symbol in symbols),
        skipped_lines=line_numbers[~is_valid].tolist(),
    )


def _parse_symbols(parser: ColumnParser, indices: Sequence[int]) -> list[ContractSymbol | None]:
    for index in indices:
        symbols = [parse_contract_symbol(text) for text in parser.get_texts(index)]
        if any(symbols):
            return symbols
    return [None] * len(parser.rows)


def _get_symbol_side(symbol: ContractSymbol | None) -> str:
    if symbol is None:
        return ""
    return CALL if symbol.is_call else PUT


def _parse_strikes(
    parser: ColumnParser, layout: ChainLayout, symbols: Sequence[ContractSymbol | None]
) -> tuple[FloatArray, list[str]]:
    """Return the strikes, and the side that a suffix gives, as in "19.50C"."""
    symbol_strikes = np.array([symbol.strike if symbol else np.nan for symbol in symbols])
    if "strike" not in layout.shared:
        return symbol_strikes, [""] * len(symbols)
    texts = parser.get_texts(layout.shared["strike"][0])
    sides = [""] * len(texts)
    for index, text in enumerate(texts):
        if text.endswith(("C", "P")) and (match := STRIKE_PATTERN.fullmatch(text)):
            texts[index] = match["number"]
            sides[index] = SIDES_BY_WORD[text[-1].lower()]
    strikes = parse_numbers(encode_cells(texts), parser.decimal).values
    # OptionMetrics lists strikes in thousandths.
    return np.where(strikes == 1000 * symbol_strikes, symbol_strikes, strikes), sides


def _parse_sides(parser: ColumnParser, columns: dict[str, list[int]]) -> list[str]:
    """Return the side of each row, from a column that is headed so or holds nothing else."""
    named_indices = columns.get("side", [])
    first_cells = parser.rows[0].cells
    other_indices = [
        index for index, cell in enumerate(first_cells) if cell.lower() in SIDES_BY_WORD
    ]
    for index in (*named_indices, *other_indices):
        sides = [SIDES_BY_WORD.get(text.lower(), "") for text in parser.get_texts(index)]
        if all(sides) or (index in named_indices and any(sides)):
            return sides
    return [""] * len(parser.rows)


def _infer_side(strikes: FloatArray, prices: FloatArray, expiries: DateArray, label: str) -> str:
    """Return the side that `prices` show: calls fall as the strike rises, and puts rise."""
    order = np.lexsort((strikes, expiries.view(np.int64)))
    order = order[prices[order] > 0]
    changes = np.diff(prices[order])[np.diff(strikes[order]) >= 0]
    fall_count = int((changes < 0).sum())
    rise_count = int((changes > 0).sum())
    if max(fall_count, rise_count) < MIN_MONOTONIC_FRACTION * (fall_count + rise_count):
        raise MixfitError(
            f"{label}: nothing says which options are calls and which are puts, and the prices "
            "neither fall nor rise with the strike. Add a column named type, of call or put."
        )
    return CALL if fall_count >= rise_count else PUT


def _parse_expiries(
    parser: ColumnParser, columns: dict[str, list[int]], symbols: Sequence[ContractSymbol | None]
) -> DateArray:
    distinct = {symbol.expiry for symbol in symbols if symbol}
    converted = {expiry: np.datetime64(expiry, "us") for expiry in distinct}
    expiries = np.array([converted[symbol.expiry] if symbol else NO_DATE for symbol in symbols])
    if not np.isnat(expiries).any():
        return expiries
    indices = [index for index in columns.get("expiry", []) if any(parser.get_texts(index))]
    expiries = _fill_missing_dates(expiries, parser.parse_dates(indices, is_required=True))
    if np.isnat(expiries).all():
        titles = [row.title.expiry for row in parser.rows]
        expiries = parser.parse_date_texts(titles, is_required=True)
    if np.isnat(expiries).all() and indices:
        labels = sorted(set(parser.get_texts(indices[0])) - {""})
        if len(labels) > 1:
            raise MixfitError(
                f"{parser.label}: expiries such as {labels[0][:40]!r} are not dates with a day, a "
                "month and a year. Write them so, or pass `--date-format`.",
                parameter="date_format",
            )
    return expiries


def _parse_roots(
    parser: ColumnParser, columns: dict[str, list[int]], symbols: Sequence[ContractSymbol | None]
) -> NDArray[np.str_]:
    if any(symbols):
        return np.array([symbol.root[:MAX_ROOT_LENGTH] if symbol else "" for symbol in symbols])
    for index in columns.get("root", []):
        texts = parser.get_texts(index)
        # Contract names of an unknown form differ in every row, and a price has no letters.
        if 2 * len(set(texts)) < len(texts) and any(map(str.isalpha, texts[0])):
            return np.array([text[:MAX_ROOT_LENGTH] for text in texts])
    return np.full(len(symbols), "")


def _parse_styles(
    parser: ColumnParser, columns: dict[str, list[int]], symbols: Sequence[ContractSymbol | None]
) -> NDArray[np.str_]:
    european_roots = {
        prefix + suffix for prefix in EUROPEAN_ROOT_PREFIXES for suffix in EUROPEAN_ROOT_SUFFIXES
    }
    styles = np.full(len(symbols), "", "U8")
    for index, symbol in enumerate(symbols):
        if symbol:
            is_american = symbol.is_occ and symbol.root not in european_roots
            styles[index] = "american" if is_american else "european"
    for index in columns.get("style", [])[:1]:
        names = {"a": "american", "e": "european"}
        stated = [names.get(text[:1].lower(), "") for text in parser.get_texts(index)]
        styles = _fill_missing_texts(stated, styles)
    return styles


def _has_inverse_currencies(parser: ColumnParser, layout: ChainLayout) -> bool:
    if not {"base_currency", "quote_currency"} <= layout.shared.keys():
        return False
    base = parser.get_texts(layout.shared["base_currency"][0])
    return any(base) and base == parser.get_texts(layout.shared["quote_currency"][0])


def _fill_missing_texts(*alternatives: Sequence[str] | NDArray[np.str_]) -> NDArray[np.str_]:
    """Return the first text that is not empty among `alternatives`, row by row."""
    texts = np.array(alternatives[0], "U8")
    for alternative in alternatives[1:]:
        texts = np.where(texts == "", alternative, texts)
    return texts


def _fill_missing_dates(dates: DateArray, fallback: DateArray) -> DateArray:
    return np.where(np.isnat(dates), fallback, dates)
