from unittest.mock import Mock

import pytest

from mixfit.data.prepare import prepare_series
from mixfit.errors import MixfitError, SeriesFailure
from mixfit.options.table import TableOptions
from mixfit.readers.files.source import open_source
from mixfit.readers.read import SeriesSplitOptions, read_raw_series
from mixfit.readers.rows import scan

TICKERS = {"NA": 10, "0700": 300, "a=b": 50}


def make_stacked_csv(name="Ticker", tickers=TICKERS, by_date=True):
    rows = [
        f"2024-01-{day},{ticker},{level + day / 4}\n"
        for ticker, level in tickers.items()
        for day in range(10, 20)
    ]
    rows = sorted(rows, key=lambda row: row[:10]) if by_date else rows
    return f"Date,{name},Close\n" + "".join(rows)


def drop_ticker_column(content):
    return "".join(",".join(line.split(",")[::2]) for line in content.splitlines(keepends=True))


@pytest.fixture
def read_many(save):
    def read_many(content, requests=None, by=None):
        with open_source(save(content)) as source:
            results = read_raw_series(source, requests or [TableOptions()], SeriesSplitOptions(by))
        return [
            result if isinstance(result, SeriesFailure) else prepare_series(result)
            for result in results
        ]

    return read_many


@pytest.mark.parametrize("name", ["Ticker", "Fund"])
@pytest.mark.parametrize("by_date", [True, False])
@pytest.mark.parametrize("tickers", [TICKERS, {"0700": 300, "0005": 60}])
def test_stacked_series_raise_with_a_label_column(read, name, by_date, tickers):
    with pytest.raises(MixfitError, match=f"column '{name}' holds . series.*--where"):
        read(make_stacked_csv(name, tickers, by_date))


@pytest.mark.parametrize("by_date", [True, False])
def test_stacked_series_raise_without_a_label_column(read, by_date):
    with pytest.raises(MixfitError, match="several series") as raised:
        read(drop_ticker_column(make_stacked_csv(by_date=by_date)))
    assert raised.value.parameter == "where"


def test_stacked_series_raise_when_dates_differ(read):
    with pytest.raises(MixfitError, match="--where"):
        read("Date,Symbol,Close\n2024-01-02,A,1.5\n2024-01-03,A,1.6\n2024-01-04,B,90\n")


def test_ticker_change_warns_when_prices_are_continuous(read):
    rows = "".join(f"{2000 + i}-01-02,{'OLD' if i < 15 else 'NEW'},{100 + i}\n" for i in range(30))
    series = read("Date,Symbol,Close\n" + rows)
    assert (series.values.size, series.warnings[0].code) == (30, "ticker_changes")


def test_repeated_times_are_valid_for_trades(read):
    sides = ("buy", "sell")
    rows = "".join(f"2024-01-02 10:00:0{i // 2},{sides[i % 2]},{100 + i}\n" for i in range(20))
    series = read("time,side,price\n" + rows)
    assert (series.values.tolist(), series.warnings) == ([*range(100, 120)], ())


def test_duplicate_rows_are_dropped_when_downloads_overlap(read):
    rows = [f"2024-01-{day},{day}.5\n" for day in range(10, 20)]
    series = read("".join(["Date,Close\n", *rows[:7], "Date,Close\n", *rows[4:]]))
    assert series.values.tolist() == [day + 0.5 for day in range(10, 20)]
    assert [warning.code for warning in series.warnings] == ["duplicate_rows"]


def test_repeated_dates_are_kept_with_a_warning(read):
    series = read("Date,Close\n2024-01-02,1.5\n2024-01-03,1.6\n2024-01-03,1.7\n")
    assert (series.values.size, series.warnings[0].code) == (3, "repeated_dates")


@pytest.mark.parametrize(("ticker", "level"), TICKERS.items())
def test_where_matches_tickers_as_text(read, ticker, level):
    assert read(make_stacked_csv(), where=(f" ticker ={ticker}",)).values[0] == level + 2.5


def test_by_orders_groups_by_first_appearance(read_many):
    results = read_many(make_stacked_csv() + "Total,,99\n", by="ticker")
    assert [series.name for series in results] == [*TICKERS]
    assert [series.values[0] for series in results] == [12.5, 302.5, 52.5]
    assert results[1].settings.where == ("Ticker=0700",)


def test_resolved_options_reproduce_groups_in_one_pass(read_many, monkeypatch):
    first = read_many(make_stacked_csv(), [TableOptions(transform="return", last=4)], by="Ticker")
    read_table = Mock(wraps=scan.read_table)
    monkeypatch.setattr(scan, "read_table", read_table)
    replayed = read_many(make_stacked_csv(), [series.settings for series in first])
    assert [s.values.tolist() for s in replayed] == [s.values.tolist() for s in first]
    assert read_table.call_count == 1


def test_series_failure_is_limited_to_its_group(read_many):
    results = read_many(
        make_stacked_csv().replace("302.5", "x"), [TableOptions(strict=True)], by="Ticker"
    )
    assert [isinstance(result, SeriesFailure) for result in results] == [False, True, False]
    assert (results[1].name, results[1].error.line_numbers) == ("0700", (3,))


def test_series_failure_is_limited_to_its_column(read_many):
    content = "Date,A,B\n2024-01-02,1.5,\n2024-01-03,2.5,7.5\n"
    a, missing, b = read_many(content, [TableOptions(column=name) for name in "azb"])
    assert (a.name, a.values.tolist(), a.raw.skipped_row_count) == ("A", [1.5, 2.5], 0)
    assert (b.name, b.values.tolist(), b.raw.skipped_row_count) == ("B", [7.5], 1)
    assert (type(missing), missing.name) == (SeriesFailure, "z")


def test_by_raises_when_column_is_missing(read_many):
    with pytest.raises(MixfitError, match="no column 'Sector' for --by") as raised:
        read_many(make_stacked_csv(), by="Sector")
    assert raised.value.parameter == "by"


def test_stacked_series_raise_when_prices_jump_with_any_label(read):
    def make_trades(gap):
        rows = (
            f"2024-01-02 10:00:{i:02},{'XY'[i % 2]},{100 + i / 50 + gap * (i % 2)}\n"
            for i in range(60)
        )
        return "time,market,price\n" + "".join(rows)

    with pytest.raises(MixfitError, match="column 'market' holds 2 series"):
        read(make_trades(gap=400))
    assert read(make_trades(gap=0.5)).values.size == 60


@pytest.mark.parametrize("step", [1, -1])
def test_duplicate_rows_keep_the_later_download(read, step):
    def make_download(days, cents):
        return "Date,Close\n" + "".join(f"2024-01-{day},{day}.{cents}\n" for day in days[::step])

    series = read(make_download(range(10, 30), 25) + make_download(range(28, 32), 75))
    assert series.values.tolist() == [day + (0.25 if day < 28 else 0.75) for day in range(10, 32)]


def test_repeated_date_raises_when_isolated_and_conflicting(read):
    rows = [f"2024-01-{day},{day}.5\n" for day in range(10, 30)]
    rows[15] = "2024-01-12,25.5\n"
    with pytest.raises(MixfitError, match="line 17: this row has the date of line 4") as raised:
        read("Date,Close\n" + "".join(rows))
    assert raised.value.line_numbers == (17, 4)


def test_ticker_change_is_accepted_for_a_daily_identifier(read):
    rows = "".join(f"2024-01-{day},{day * 7 % 11},{100 + day / 4}\n" for day in range(10, 30))
    assert read("Date,instrument_id,Close\n" + rows).values.size == 20


def test_summary_rows_are_skipped_below_numbered_rows(read):
    rows = "".join(f"{day};{90 + day},5;1,5\n" for day in range(1, 11))
    series = read(f"Dia;Jan;Fev\n{rows}MÍNIMO;91,5;1,5\nMÁXIMO;100,5;1,5\n", column="Jan")
    assert series.values.tolist() == [90.5 + day for day in range(1, 11)]
