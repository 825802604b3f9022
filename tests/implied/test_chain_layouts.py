"""Each layout of the same Black-Scholes quotes gives their forward and volatility."""

import numpy as np
import pandas as pd
import pytest

import mixfit
from mixfit import MixfitError

DATE = {"date": "2025-01-02"}
DATES = DATE | {"expiry": "2025-03-16"}
OCC = "250316{letter}{thousandths:08d}"
# The lines above the data; a row for each strike, or with {side} for each contract; keywords.
LAYOUTS = {
    "plain": ("strike,call_bid,call_ask,put_bid,put_ask", "{k},{cb},{ca},{pb},{pa}", DATES),
    "headerless": ("", "{k}\t{cb}\t{ca}\t{pb}\t{pa}", DATES),
    "suffixes": ("bid.c,ask.c,strike,bid.p,ask.p", "{cb},{ca},{k},{pb},{pa}", DATES),
    "one price": ("Strike,Call,Put", "{k},{cm},{pm}", DATES),
    "puts first": ("Bid,Ask,Strike,Bid,Ask", "{pb},{pa},{k},{cb},{ca}", DATES),
    "cboe": (
        '\nIndex,Last: 100.0,Change: -1\n"Date: January 2, 2025 at 4:15 PM EST",Bid: 99\n'
        "Expiration Date,Calls,Last Sale,Bid,Ask,Strike,Puts,Last Sale,Bid,Ask",
        "Sun Mar 16 2025,SPXW250316C{thousandths:08d},1,{cb},{ca},{k},"
        "SPXW250316P{thousandths:08d},1,{pb},{pa}",
        {},
    ),
    "nse": (
        "CALLS,,PUTS\n,OI,LTP,BID QTY,BID,ASK,ASK QTY,STRIKE,BID QTY,BID,ASK,ASK QTY,LTP,OI,",
        ',"1,200",-,50,{cb},{ca},50,"{k:,.2f}",50,{pb},{pa},50,-,-,',
        DATES,
    ),
    "nasdaq": (
        "expirygroup,expiryDate,c_Last,c_Bid,c_Ask,strike,p_Last,p_Bid,p_Ask\n"
        '"March 16, 2025",,,,,,,,',
        ",Mar 16,--,{cb},{ca},{k},--,{pb},{pa}",
        DATE,
    ),
    "thinkorswim": (
        "Stock quote and option quote for XYZ on 1/2/25 10:02:20\n\nUNDERLYING\n"
        "LAST,LX,Net Chng,BID,BX,ASK,AX\n100.00,P,+.5,99.9,P,100.1,P\n\n"
        "16 MAR 25  (73)  100\n,,LAST,LX,BID,BX,ASK,AX,Exp,Strike,BID,BX,ASK,AX,LAST,LX,,",
        ",,<empty>,C,{cb},P,{ca},C,16 MAR 25,{k},{pb},C,{pa},P,0,C,,",
        {},
    ),
    "optionsdx": (
        "[QUOTE_DATE], [UNDERLYING_LAST], [EXPIRE_DATE], [C_BID], [C_ASK], [STRIKE], [P_BID], "
        "[P_ASK], [STRIKE_DISTANCE]",
        "2025-01-02, 100, 2025-03-16, {cb}, {ca}, {k}, {pb}, {pa}, 3",
        {},
    ),
    "tradier": (
        "symbol,type,last,bid,ask,underlying,strike,bid_date,expiration_date,option_type",
        "XYZ" + OCC + ",option,,{bid},{ask},XYZ,{k},1735830000000,2025-03-16,{side}",
        {},
    ),
    "symbols": ("contractSymbol,bid,ask", "XYZ" + OCC + ",{bid},{ask}", DATE),
    "barchart": ("Strike,Last,Bid,Ask,Premium", "{k:.2f}{letter},1,{bid},{ask},100", DATES),
    "days": (
        "date,dte,cp_flag,strike_price,best_bid,best_offer",
        "20250102,73,{letter},{k},{bid},{ask}",
        {},
    ),
    "inverse": (
        "instrument_name,bid_price,ask_price",
        "ETH-250316-{k}-{letter},{coin_bid},{coin_ask}",
        DATE,
    ),
}


def format_chain(quotes, head, template):
    lines = [head]
    for strike, call_bid, call_ask, put_bid, put_ask in quotes.to_numpy().tolist():
        fields = {"k": strike, "thousandths": round(1000 * strike)}
        fields |= {"cb": call_bid, "ca": call_ask, "pb": put_bid, "pa": put_ask}
        fields |= {"cm": (call_bid + call_ask) / 2, "pm": (put_bid + put_ask) / 2}
        for side, bid, ask in (("call", call_bid, call_ask), ("put", put_bid, put_ask)):
            unit = 101 * np.exp(-0.01)
            coin_prices = {"coin_bid": bid / unit, "coin_ask": ask / unit}
            lines.append(
                template.format(
                    **fields, **coin_prices, side=side, letter=side[0].upper(), bid=bid, ask=ask
                )
            )
    return "\n".join(dict.fromkeys(lines))


@pytest.mark.parametrize("name", LAYOUTS)
def test_reader_recovers_terms_from_layout(quotes, save, name):
    head, template, keywords = LAYOUTS[name]
    result = mixfit.implied(save(format_chain(quotes, head, template)), **keywords)
    actual = result.to_dict()["implied"]
    assert (actual["date"], actual["expiry"]) == ("2025-01-02", "2025-03-16")
    assert actual["forward"] == pytest.approx(101, abs=0.01)
    assert actual["volatility"] == pytest.approx(0.3, abs=0.001)
    assert actual["spot"] == (100 if name in ("cboe", "thinkorswim", "optionsdx") else None)
    codes = {warning.code for warning in result.warnings}
    assert ("converted_prices" in codes) == (name == "inverse")
    assert ("american_exercise" in codes) == (name in ("tradier", "symbols"))
    assert "skipped_rows" not in codes


def test_reader_gives_same_fit_for_frames_and_decimal_commas(quotes, save, terms):
    expected = mixfit.implied(quotes, **terms).mixture
    two_levels = quotes.set_index("strike")
    two_levels.columns = pd.MultiIndex.from_product([["Calls", "Puts"], ["Bid", "Ask"]])
    european_file = save(quotes.to_csv(sep=";", decimal=",", index=False))
    for data in (two_levels, quotes[::-1], european_file):
        assert mixfit.implied(data, **terms).mixture == expected


def test_reader_takes_sides_from_section_titles(quotes, save, terms):
    text = "".join(
        f"{side}s\nStrike,Bid,Ask\n"
        + quotes[["strike", f"{side}_bid", f"{side}_ask"]].to_csv(header=False, index=False)
        for side in ("put", "call")
    )
    assert mixfit.implied(save(text), **terms).mixture == mixfit.implied(quotes, **terms).mixture


@pytest.mark.parametrize(
    ("columns", "keywords", "parameter"),
    [
        ({}, DATE, "expiry"),
        ({"expiry": "2025-03-16"}, {}, "date"),
        ({"expiry": "03/04/2025"}, DATE, "date_format"),
        ({"expiry": "2025-03-16"}, DATE | {"expiry": "2025-03-17"}, "expiry"),
        ({"expiry": "2024-12-20"}, DATE, "date"),
        ({"spot": 10_000}, DATES, "spot"),
        ({}, DATES | {"root": "SPX"}, "root"),
        ({}, DATES | {"column": "Close"}, "column"),
        ({}, DATES | {"below": "10%"}, "below"),
    ],
)
def test_implied_names_parameter_that_resolves_error(quotes, columns, keywords, parameter):
    with pytest.raises(MixfitError) as error:
        mixfit.implied(quotes.assign(**columns), **keywords)
    assert error.value.parameter == parameter


@pytest.mark.parametrize(
    ("date", "expiry"), [("02/01/2025", "16/03/2025"), ("1/2/2025", "3/16/2025")]
)
def test_reader_takes_day_month_order_from_other_column(quotes, date, expiry):
    actual = mixfit.implied(quotes.assign(date=date, expiry=expiry)).to_dict()["implied"]
    assert actual["date"] == "2025-01-02"


def test_implied_selects_one_underlying_and_one_date(quotes):
    dated = quotes.assign(ticker="AAA", date="2025-01-02", expiry="2025-03-16")
    doubled = dated.copy()
    doubled[quotes.columns] *= 2
    with pytest.raises(MixfitError, match="AAA, BBB"):
        mixfit.implied(pd.concat([dated, doubled.assign(ticker="BBB")]))
    assert (
        round(mixfit.implied(pd.concat([dated, doubled.assign(ticker="B")]), root="b").forward)
        == 202
    )
    history = pd.concat([dated, doubled.assign(date="2025-01-03")])
    assert round(mixfit.implied(history).forward) == 202
    assert round(mixfit.implied(history, **DATE).forward) == 101


def test_implied_refuses_undistinguished_expiries_and_prices_per_contract(quotes, terms):
    scaled = (100 * quotes).assign(strike=quotes["strike"])
    with pytest.raises(MixfitError, match="different prices for one contract"):
        mixfit.implied(pd.concat([quotes, scaled]), **terms)
    with pytest.raises(MixfitError, match="one unit of the underlying"):
        mixfit.implied(scaled, **terms)


@pytest.mark.parametrize(
    ("name", "keywords", "expected", "tolerance"),
    [
        ("barchart_wti_2025-09-08.csv", {"expiry": "2025-12-16"}, 61.69, 0.02),
        ("cboe_paper_near.tsv", {"date": "2020-01-27", "expiry": "2020-02-21"}, 1962.9, 0.3),
        ("cboe_paper_next.tsv", {"date": "2020-01-27", "expiry": "2020-02-28"}, 1962.4, 0.3),
        ("cboe_spx_2022-06-10.csv.gz", {"expiry": "2022-07-15", "root": "SPXW"}, 3908.5, 1),
        ("deribit_btc_2024-03-12.csv.gz", {"expiry": "2024-04-26"}, 75_200, 500),
        ("spx_2013-06-24.csv", {"expiry": "2013-08-16"}, 1568, 3),
        ("vix_2013-06-25.csv", {"expiry": "2013-08-21"}, 20, 0.1),
        ("yfinance_aapl_2025-10-06.csv", {"expiry": "2026-01-16"}, 259.5, 0.5),
    ],
)
def test_implied_reprices_real_chain(reference, name, keywords, expected, tolerance):
    actual = mixfit.implied(reference / "chains" / name, **keywords).to_dict()["implied"]
    assert actual["forward"] == pytest.approx(expected, abs=tolerance)
    assert actual["within_spread"] >= 0.95
