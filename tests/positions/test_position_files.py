"""Reading position files: layouts, units, sides, snapshots and refusals."""

import io
import random

import pandas as pd
import pytest
from positions_fixtures import MARKET, resolve_book, resolve_job, simulate_market
from positions_layouts import (
    DEVELOPMENT_LAYOUTS,
    FURTHER_LAYOUTS,
    LAST_LAYOUTS,
    LONG_BOOK,
    LONG_SHORT_BOOK,
)

from mixfit.data.positions import SeriesMatcher
from mixfit.errors import MixfitError, OptionError
from mixfit.pipeline.registry import build_request

LAYOUTS = DEVELOPMENT_LAYOUTS | FURTHER_LAYOUTS | LAST_LAYOUTS


def get_exclusions(book):
    return [(item.name, item.amount, item.reason) for item in book.excluded]


@pytest.mark.parametrize("name", LAYOUTS)
def test_book_has_expected_amounts_in_exported_layout(save, name):
    layout = LAYOUTS[name]
    book = resolve_book(
        save(layout.text), exclude_unpriced=bool(layout.unpriced), **layout.keywords
    )
    assert dict(book) == pytest.approx(dict(layout.amounts))
    assert tuple(item.amount for item in book.unpriced) == layout.unpriced


@pytest.mark.parametrize(
    "text",
    [
        "ALFA,9000\nBETA,4000",
        ",0\nALFA,9000\nBETA,4000",
        "ticker,usd\nalfa,9000\nbeta,4000",
        "Symbol,Value ($000)\nALFA,9\nBETA,4",
        "Ticker;Stück\nALFA;100\nBETA;50",
        "Symbol,Quantity,Avg Price\nALFA,100,70\nBETA,50,75",
        "Symbol,Quantity,Multiplier\nALFA,2,50\nBETA,50,1",
        "Symbol,Quantity,Value\nALFA,100,\nBETA,40,4000",
        "Symbol,Position,Last\nALFA,100,91\nBETA,50,79",
        "Symbol,Holding Period,Value\nALFA,Long,9000\nBETA,Short,4000",
        "Symbol,Value\nEquities,13000\nALFA,9000\nBETA,4000",
        "One\nSymbol,Value\nALFA,8000\nBETA,4000\n\nTwo\nSymbol,Value\nALFA,1000",
        "Symbol,Value\nALFA,9000\nBETA,4000\n\nTop holdings\nSymbol,Value\nALFA,9000",
        "Account,Symbol,Value\nA,ALFA,5000\nB,ALFA,4000\nAll accounts,ALFA,9000\nA,BETA,4000",
        "Symbol,Acquired,Quantity\nALFA,2023-01-05,60\nALFA,2023-02-05,40\nBETA,2023-01-05,50",
        "Symbol,Acquired,Quantity\nALFA,Multiple,100\nALFA,2023-01-05,60\nALFA,2023-02-05,40\n"
        "BETA,2023-01-05,50",
        "Date,Symbol,Value\n2024-07-12,ALFA,9000\n2024-07-12,BETA,4000\n2024-07-11,ALFA,1\n"
        "2024-07-11,GAMA,7",
        "As of,Account,Symbol,Value\n2024-07-10,A,ALFA,1\n2024-07-12,A,ALFA,9000\n"
        "2024-07-11,B,BETA,4000",
        "Positions as of 2024-07-11\nSymbol,Value\nALFA,1\n\n"
        "Positions as of 2024-07-12\nSymbol,Value\nALFA,9000\nBETA,4000",
    ],
)
def test_book_is_long_under_general_rules(save, text):
    assert dict(resolve_book(save(text))) == pytest.approx(dict(LONG_BOOK))


@pytest.mark.parametrize(
    "text",
    [
        "Symbol,Side,Market Value\nALFA,Long,9000\nBETA,Short,4000",
        "Symbol,Side,Market Value\nALFA,Long,9000\nBETA,Short,-4000",
        "Symbol,Quantity,Market Value\nALFA,100,9000\nBETA,-50,4000",
        "Symbol,L/S,Quantity\nALFA,L,100\nBETA,S,50",
        "Symbol,Long Qty,Short Qty\nALFA,100,0\nBETA,,50",
        "Symbol,Short,Value\nALFA,No,9000\nBETA,Yes,4000",
        "Symbol,Value\nLong\nALFA,9000\nShort\nBETA,4000",
        "Long positions\nSymbol,Value\nALFA,9000\n\nShort positions\nSymbol,Value\nBETA,4000",
    ],
)
def test_book_is_short_when_side_or_quantity_says_so(save, text):
    assert dict(resolve_book(save(text))) == pytest.approx(dict(LONG_SHORT_BOOK))


TRADES = (
    "Date,Action,Symbol,Quantity,Price,Amount\n03/15/2024,Buy,ALFA,100,$70,-$7000\n"
    "04/16/2024,Buy,BETA,60,$80,-$4800\n05/17/2024,Sell,BETA,10,$85,$850\n"
    "06/17/2024,Dividend,BETA,,,$12\n"
)


@pytest.mark.parametrize(
    ("text", "parameter", "remedy"),
    [
        ("Symbol,Position\nALFA,100\nBETA,50", "book_units", {"book_units": "quantity"}),
        ("Coin,Amount,Price\nALFA,100,90\nBETA,50,80", "book_units", {"book_units": "quantity"}),
        ("Symbol,Foo\nALFA,9000\nBETA,4000", "book_units", {"book_units": "money"}),
        (TRADES, "book_column", {"book_column": "quantity"}),
        (
            "Symbol,Last Price\nALFA,100\nBETA,50",
            "book_column",
            {"book_column": 2, "book_units": "quantity"},
        ),
        (
            "Symbol,Value A,Value B\nALFA,1,9000\nBETA,2,4000",
            "book_column",
            {"book_column": "Value B"},
        ),
        (
            "Symbol,Type,Value\nALFA,Stock,9000\nALFA,Call,500\nBETA,Stock,4000",
            "exclude_unpriced",
            {"exclude_unpriced": True},
        ),
    ],
)
def test_book_is_refused_without_named_option(save, text, parameter, remedy):
    with pytest.raises(MixfitError) as error:
        resolve_book(save(text))
    assert error.value.parameter == parameter
    assert dict(resolve_book(save(text), **remedy)) == pytest.approx(dict(LONG_BOOK))


@pytest.mark.parametrize(
    ("text", "line"),
    [
        ("Symbol,Value\nALFA,9000\nBETA,abc", 3),
        ("Symbol,Value\nALFA,9000\nBETA,", 3),
        ("Symbol,Value\nALFA,9,000\nBETA,4000", 2),
        ("Symbol,Side,Value\nALFA,Long,1\nBETA,2,1", 3),
        ("Symbol,Currency,Value\nALFA,USD,1\nBETA,Doubloons,1", 3),
        ("Symbol,Value\nALFA,100\nALFA,60\nALFA,40", 2),
        ("Symbol,Value\nALFA,9000\nZETA,9000", 3),
        ("Symbol,Value\nALFA,9000\nTotal Bond Fund,500", 3),
        ("Date,Symbol,Value\n01/02/2024,ALFA,1\n02/01/2024,ALFA,2", 1),
        ("Date,Symbol,Quantity,Price\n2024-01-02,ALFA,100,80\n2024-03-02,ALFA,40,85", 1),
    ],
)
def test_book_error_has_line_number_when_row_is_invalid_or_ambiguous(save, text, line):
    with pytest.raises(MixfitError) as error:
        resolve_book(save(text))
    assert error.value.line_numbers[0] == line


def test_book_names_rows_that_are_not_positions(save):
    book = resolve_book(save(LAYOUTS["schwab"].text), exclude_unpriced=True)
    assert get_exclusions(book) == [
        ("ALFA 01/17/2025 100.00 C", 620, "unpriced"),
        ("Cash & Cash Investments", 500, "cash"),
        ("Account Total", 14120, "total"),
    ]
    assert book.unpriced_share == pytest.approx(620 / 14120)


def test_quantities_follow_latest_price_and_values_do_not(save):
    path = save("Symbol,Quantity,Market Value\nALFA,100,1234")
    earlier = MARKET[:-5]
    assert resolve_book(path, earlier)["ALFA"] == 1234
    actual = resolve_book(path, earlier, book_units="quantity")["ALFA"]
    assert actual == pytest.approx(100 * earlier["ALFA"].iloc[-1])


def test_book_warns_when_stated_price_is_far_from_series(save):
    job = resolve_job(save("Symbol,Quantity,Last Price\nALFA,100,360\nBETA,50,81"))
    (warning,) = job.analysis_input.data.warnings
    assert warning.code == "price_mismatch"
    assert "BETA" not in warning.message


@pytest.mark.parametrize(
    "text",
    ["Ticker,Weight (%)\nALFA,60\nBETA,30\nCash,10", "Ticker,Weight\nALFA,0.6\nBETA,0.3\nCash,0.1"],
)
def test_weights_are_fractions_that_position_scales(save, text):
    assert dict(resolve_book(save(text))) == pytest.approx({"ALFA": 0.6, "BETA": 0.3})
    book = resolve_book(save(text), position=1000)
    assert dict(book) == pytest.approx({"ALFA": 600, "BETA": 300})
    assert get_exclusions(book) == [("Cash", pytest.approx(100), "cash")]


@pytest.mark.parametrize("header", ["", "Symbol,Amount\n"])
def test_book_reads_tickers_that_are_also_headings(save, header):
    expected = dict.fromkeys(["MAX", "SUM", "DAY", "COIN", "TIME", "CASH", "USD", "NA"], 100.0)
    text = header + "".join(f"{name},100\n" for name in expected)
    assert dict(resolve_book(save(text), simulate_market(expected))) == expected


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("BRK/B", "BRK-B"),
        ("BRK", None),
        ("700", "0700.HK"),
        ("btc", "BTC-USD"),
        ("NYSE:SHOP", "SHOP"),
        ("SHOP.TO", None),
        ("RY", None),
        ("EUR", None),
        ("MSFT", "Close MSFT"),
    ],
)
def test_series_matcher_accepts_only_unambiguous_spellings(name, expected):
    names = ["BRK-B", "0700.HK", "BTC-USD", "SHOP", "RY.TO", "RY.L", "EURUSD", "Close MSFT"]
    assert SeriesMatcher(names).find_series(name) == expected


@pytest.mark.parametrize("index_column", [None, "Symbol"])
def test_data_frame_is_read_as_its_file(save, index_column):
    text = LAYOUTS["wealthsimple"].text
    frame = pd.read_csv(io.StringIO(text), index_col=index_column)
    expected = resolve_book(save(text), base_currency="CAD")
    assert resolve_book(frame, base_currency="CAD").positions == expected.positions


def test_workbook_is_read_as_its_csv(tmp_path):
    pytest.importorskip("openpyxl")
    frame = pd.DataFrame({"Symbol": ["ALFA", "BETA"], "Shares": [100, -50]})
    frame.to_excel(tmp_path / "book.xlsx", startrow=2)
    assert dict(resolve_book(tmp_path / "book.xlsx")) == pytest.approx(dict(LONG_SHORT_BOOK))


@pytest.mark.parametrize(
    "keywords",
    [
        {"base_currency": "USD"},
        {"exclude_unpriced": True},
        {"book": "A=1", "book_column": "Value"},
        {"book": "A=1", "base_currency": "dollars"},
        {"book": "A=1", "book_units": "shares"},
    ],
)
def test_book_option_is_refused_when_invalid_or_without_effect(keywords):
    with pytest.raises(OptionError) as error:
        build_request("forecast", keywords)
    assert error.value.parameter == [*keywords][-1]


@pytest.mark.parametrize(
    "text", ["Ticker,Return\nA,0.07\nB,0.05", "A,7%\nB,5%", "Ticker;Return (%)\nA;7,0\nB;5,0"]
)
def test_expected_returns_are_fractions_in_any_notation(save, text):
    options = build_request("allocate", {"expected_returns": save(text)}).options
    assert options.expected_returns == {"A": 0.07, "B": 0.05}


@pytest.mark.parametrize("text", ["Ticker,Return\nA,1.5\nB,0.5", "A,7%\nB,0.5", "A,0.1\nA,0.2"])
def test_expected_returns_are_refused_when_unit_is_doubtful(save, text):
    with pytest.raises(MixfitError) as error:
        build_request("allocate", {"expected_returns": save(text)})
    assert error.value.parameter == "expected_returns"


def mutate_text(text, rng):
    """Return `text` with a few characters, cells or lines replaced, removed or repeated."""
    tokens = ["", ",", "\n", '"', "-", "0", "Total", "Cash", "1e308", "JPY", "%", "Symbol", "ALFA"]
    for _ in range(rng.randint(1, 4)):
        separator = rng.choice([",", ",", "\n", " ", '"'])
        parts = text.split(separator)
        parts[rng.randrange(len(parts))] = rng.choice(rng.choice([tokens, parts]))
        text = separator.join(parts)
    return text


def test_corrupt_file_gives_finite_amounts_or_an_error(save):
    rng = random.Random(0)
    read_count = 0
    for layout in LAYOUTS.values():
        try:
            book = resolve_book(
                save(mutate_text(layout.text, rng)), exclude_unpriced=True, **layout.keywords
            )
        except MixfitError:
            continue
        read_count += 1
        assert all(abs(amount) < 1e100 for amount in book.values())
    assert read_count


@pytest.mark.parametrize(
    "text",
    [
        "Symbol,Type,Value\nALFA,Stock,9000\nBETA,Stock,4000\nGAMA,Bond,500",
        "Symbol,Security Type,Value\nALFA,Equity,9000\nBETA,Equity,4000\nALFA,Corporate Bond,500",
        "Symbol,Asset Class,Value\nALFA,Equity,9000\nBETA,Equity,4000\nALFA,Fixed Income,500",
        "Symbol,Asset Class,Quantity,Price,Value\nALFA,Equity,100,90,9000\nBETA,Equity,50,80,4000\n"
        "GAMA,Fixed Income,500,100,500",
        "Symbol,Type,Value\nALFA,Stock,9000\nBETA,Stock,4000\nNASDAQ:GAMA,Bond,500",
        "Symbol,Maturity,Value\nALFA,,9000\nBETA,,4000\nNASDAQ:GAMA,2030-05-15,500",
        "Symbol,Coupon (%),Value\nALFA,,9000\nBETA,,4000\nGAMA,4.5,500",
        "Symbol,Value\nStocks\nALFA,9000\nBETA,4000\nBonds\nALFA,500",
        "Stocks\nSymbol,Value\nALFA,9000\nBETA,4000\n\nCorporate bonds\nSymbol,Value\nALFA,500",
        *(
            f"Symbol,Description,Value\nALFA,Alfa,9000\nBETA,Beta,4000\nGAMA,GAMA {terms},500"
            for terms in ["4.5 05/15/30", "4 1/2 05/15/30", "4.5% 15MAY30", "Notes due 2030"]
        ),
    ],
)
def test_bond_is_unpriced_when_listed_under_stock_ticker(save, text):
    book = resolve_book(save(text), exclude_unpriced=True)
    assert dict(book) == pytest.approx(dict(LONG_BOOK))
    assert [item.amount for item in book.unpriced] == [500]


@pytest.mark.parametrize(
    "text",
    [
        "Symbol,Type,Value\nALFA,Stock,9000\nBETA,Bond ETF,4000",
        "Symbol,Asset Class,Value\nALFA,Equity,9000\nBETA,Fixed Income,4000",
        "Symbol,Name,Type,Value\nALFA,Alfa,Stock,9000\nBETA,Beta Bond 2030 Fund,Bond,4000",
        "Symbol,Exp Ratio,Value\nALFA,0.03%,9000\nBETA,0.05%,4000",
        "Stocks and bonds\nSymbol,Value\nALFA,9000\nBETA,4000",
    ],
)
def test_bond_fund_is_valued_at_its_series(save, text):
    assert dict(resolve_book(save(text))) == pytest.approx(dict(LONG_BOOK))


def test_bond_fund_is_valued_at_its_series_when_amounts_are_weights(save):
    text = "Symbol,Class,Shares,Price,Weight\nALFA,Equity,100,90,60%\nBETA,Bonds,75,80,40%"
    actual = resolve_book(save(text), book_units="weight")
    assert dict(actual) == pytest.approx({"ALFA": 0.6, "BETA": 0.4})


@pytest.mark.parametrize(
    "text",
    [
        "Date,Symbol,Value\n2024-06-28,GAMA,7\n2024-07-12,ALFA,9000\n2024-07-12,BETA,4000",
        "Date,Symbol,Quantity,Price\n2024-07-11,GAMA,7,99\n2024-07-12,ALFA,100,90\n"
        "2024-07-12,BETA,50,80",
    ],
)
def test_dated_rows_are_refused_when_they_may_be_disjoint_snapshots(save, text):
    with pytest.raises(MixfitError, match="As of"):
        resolve_book(save(text))
    actual = resolve_book(save(text.replace("Date", "As of")))
    assert dict(actual) == pytest.approx(dict(LONG_BOOK))
    assert "GAMA" in resolve_book(save(text.replace("Date", "Acquired")))


@pytest.mark.parametrize(
    "text",
    [
        "Date,Symbol,Quantity,Price\n01/02/2023,ALFA,100,70\n02/01/2023,BETA,50,75",
        "Symbol,Date,Cost,Value\nALFA,2022-03-15,7000,9000\nBETA,2023-01-05,3000,4000",
        "Symbol,Price,Date,Value\nALFA,90,2024-07-12,9000\nBETA,80,2024-07-11,4000",
        "Date,Account,Symbol,Value\n2024-06-28,A,ALFA,9000\n2024-07-12,B,BETA,4000",
        "Date,Symbol,Value\n2024-07-12 15:59,ALFA,9000\n2024-07-12 16:00,BETA,4000",
        "Day,Symbol,Value\n12.5,ALFA,9000\n-3,BETA,4000",
    ],
)
def test_dated_rows_are_added_when_dates_are_of_purchases_or_prices(save, text):
    assert dict(resolve_book(save(text))) == pytest.approx(dict(LONG_BOOK))


def write_workbook(path, **sheets):
    """Write each of `sheets`, given as CSV text. The first is active."""
    pytest.importorskip("openpyxl")
    with pd.ExcelWriter(path) as writer:
        for name, text in sheets.items():
            pd.read_csv(io.StringIO(text)).to_excel(writer, sheet_name=name, index=False)
    return path


def test_workbook_is_read_from_its_only_sheet_of_positions(tmp_path):
    path = write_workbook(
        tmp_path / "book.xlsx",
        Trades=TRADES,
        Prices=MARKET.to_csv(),
        Holdings="Symbol,Value\nALFA,9000\nBETA,4000",
        Empty="Notes",
    )
    assert dict(resolve_book(path)) == pytest.approx(dict(LONG_BOOK))


def test_workbook_needs_book_sheet_when_several_sheets_hold_positions(tmp_path):
    path = write_workbook(
        tmp_path / "book.xlsx", June="Symbol,Value\nGAMA,7", July="Symbol,Value\nALFA,9000"
    )
    for source, sheet in [(path, None), (path, "May"), ("ALFA=1", "July")]:
        with pytest.raises(MixfitError) as error:
            resolve_book(source, book_sheet=sheet)
        assert error.value.parameter == "book_sheet"
    assert dict(resolve_book(path, book_sheet="July")) == {"ALFA": 9000}
    assert dict(resolve_book(path, book_sheet=1)) == {"GAMA": 7}


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("Symbol;Stück;Kurs\nALFA;100;90\nBETA;50;80", "cp1252"),
        ("Symbol,Value (£)\nALFA,9000\nBETA,4000", "cp1252"),
        ("Symbol,Value\nALFA,£9000\nBETA,£4000", "cp1252"),
        ("銘柄コード,評価額\nALFA,9000\nBETA,4000", "cp932"),
        ("Symbol\tValue\nALFA\t9000\nBETA\t4000", "utf-16"),
    ],
)
def test_book_needs_book_encoding_when_file_is_not_utf8(save, text, encoding):
    path = save(text.encode(encoding))
    with pytest.raises(MixfitError, match=r"book.encoding") as error:
        resolve_book(path)
    assert error.value.parameter == "book_encoding"
    assert dict(resolve_book(path, book_encoding=encoding)) == pytest.approx(dict(LONG_BOOK))
