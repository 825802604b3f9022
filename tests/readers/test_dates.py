import numpy as np
import pandas as pd
import pytest

from mixfit.data.calendar import format_iso_date
from mixfit.errors import MixfitError


def make_dated_csv(*dates, header="Date"):
    return f"{header};Close\n" + "".join(f"{date};{i}.5\n" for i, date in enumerate(dates))


def format_dates(series):
    return [format_iso_date(date) for date in series.dates]


@pytest.mark.parametrize(
    ("cell", "date"),
    [
        *(
            (cell, "2024-03-15")
            for cell in (
                *("2024-03-15", "2024/3/15", "2024.03.15", "15/03/2024", "3/15/2024", "15.03.2024"),
                *("15-Mar-24", "15 MARCH 2024", "Mar 15, 2024", "Friday, March 15th, 2024"),
                *("15. März 2024", "15 de marzo de 2024", "15MAR2024", "2024年3月15日", "3/15/24"),
                *("20240315", "15032024", "240315", "45366", "1710460800", "1710460800.0"),
                *("1710460800000", "1710460800000000", "1710460800000000000", "2024. 03. 15."),
                *("2024-03-15 00:00:00+09:00", "2024-03-15 00:00:00 UTC"),
            )
        ),
        *(
            (cell, "2024-03-15T18:00:00")
            for cell in (
                *("2024-03-15T18:00:00.000Z", "3/15/2024 6:00 PM", "2024-03-15 06-PM", "45366.75"),
                *("20240315 180000", "202403151800", "15.03.2024 18:00:00.000 GMT+0100"),
                *("Fri Mar 15 2024 18:00:00 GMT-0400 (EDT)", "15.03.2024 18:00 - 15.03.2024 19:00"),
                "20240315 18:00:00 US/Eastern",
            )
        ),
        ("2024-03-15 12:00:00.25 AM", "2024-03-15T00:00:00.250"),
        *((cell, "2024-04-01") for cell in ("2024-04", "202404", "Apr 2024", "2024Q2", "2024M04")),
        ("15-Mar-62", "1962-03-15"),
    ],
)
def test_dates_keep_wall_clock_time_in_any_format(read, cell, date):
    series = read(make_dated_csv(cell))
    assert format_dates(series) == [date]
    assert format_dates(read(make_dated_csv(cell), date_format=series.settings.date_format)) == [
        date
    ]


def test_dates_parse_when_only_some_have_a_time(read):
    series = read(make_dated_csv("2024-03-15", "2024-03-15 09:30"))
    assert format_dates(series) == ["2024-03-15", "2024-03-15T09:30:00"]


@pytest.mark.parametrize("cell", ["2023-02-29", "2024-13-01", "2024-03-15 25:00", "today", ""])
def test_row_is_skipped_when_date_is_invalid(read, cell):
    assert read(make_dated_csv("2024-01-02", cell, "2024-01-03")).lines.tolist() == [2, 4]


def test_date_format_is_required_when_day_and_month_are_ambiguous(read):
    content = make_dated_csv("01/02/2024", "01/03/2024", "01/04/2024")
    with pytest.raises(
        MixfitError, match="--date-format '%d/%m/%Y' or --date-format '%m/%d/%Y'"
    ) as raised:
        read(content)
    assert raised.value.parameter == "date_format"
    assert format_dates(read(content, date_format="%d/%m/%Y"))[-1] == "2024-04-01"
    assert format_dates(read(content, date_format="%m/%d/%Y"))[-1] == "2024-01-04"


@pytest.mark.parametrize(
    ("last_date", "expected_first_date"),
    [("13/02/2024", "2024-02-01"), ("01/13/2024", "2024-01-02")],
)
def test_date_format_uses_rows_below_the_head(read, last_date, expected_first_date):
    minutes = [f"01/02/2024 {i // 60}:{i % 60:02}" for i in range(400)]
    series = read(make_dated_csv(*minutes, f"{last_date} 0:00"))
    assert (format_dates(series)[0], series.raw.skipped_row_count) == (expected_first_date, 0)


@pytest.mark.parametrize("template", ["24/01/{}", "{}/01/24"])
@pytest.mark.parametrize("rows_per_day", [1, 400])
def test_date_format_takes_slowest_field_as_two_digit_year(read, template, rows_per_day):
    cells = [
        f"{template.format(day)} {i // 60}:{i % 60:02}"
        for day in (15, 16, 17)
        for i in range(rows_per_day)
    ]
    assert format_dates(read(make_dated_csv(*cells)))[0] == "2024-01-15"


def test_dates_raise_when_two_digit_years_cross_1950(read):
    with pytest.raises(MixfitError, match="four-digit years"):
        read(make_dated_csv("30-Dec-49", "03-Jan-50"))


def test_dates_raise_when_a_column_mixes_formats(read):
    cells = [f"2024-01-{day}" for day in range(10, 30)] + [f"{d}/02/2024" for d in range(13, 19)]
    with pytest.raises(MixfitError, match="line 22: '13/02/2024' is not a date") as raised:
        read(make_dated_csv(*cells))
    assert raised.value.line_numbers == (22,)


def test_date_column_raises_when_unparsable(read):
    content = make_dated_csv("wk 02 of 2024", "wk 01 of 2024")
    with pytest.raises(MixfitError, match="--date-format"):
        read(content)
    assert read(content, date_column="none").values.tolist() == [0.5, 1.5]
    assert read(content, date_format="wk %m of %Y").values.tolist() == [1.5, 0.5]


@pytest.mark.parametrize("date_format", ["%Q", "dd/mm/yyyy", "%Y%Y"])
def test_date_format_raises_when_invalid(read, date_format):
    with pytest.raises(MixfitError, match="is not understood") as raised:
        read(make_dated_csv("2024-01-02"), date_format=date_format)
    assert raised.value.parameter == "date_format"


@pytest.mark.parametrize(
    "times", [("10:00", "9:30"), ("100000", "93000"), ("1000", "0930"), ("10:00 AM", "9:30 AM")]
)
def test_time_column_is_added_to_dates(read, times):
    series = read(make_dated_csv(*(f"20240315;{time}" for time in times), header="Date;Time"))
    assert format_dates(series) == ["2024-03-15T09:30:00", "2024-03-15T10:00:00"]


def test_time_column_is_added_when_it_holds_hours(read):
    series = read(make_dated_csv("2024-03-15;10", "2024-03-15;9", header="Date;Hour"))
    assert format_dates(series) == ["2024-03-15T09:00:00", "2024-03-15T10:00:00"]


def test_dates_raise_without_a_year(read):
    with pytest.raises(MixfitError, match="cannot read '15-Mar'") as raised:
        read(make_dated_csv("15-Mar", "14-Mar"))
    assert raised.value.parameter == "date_format"


def test_date_column_is_absent_in_a_single_column_table(read):
    assert read("1700000000\n1700000005\n").values.tolist() == [1700000000, 1700000005]


def test_date_column_is_selected_by_name(read):
    content = make_dated_csv(
        "2024-01-02;2024-05-02", "2024-01-03;2024-05-01", header="Date;Settled"
    )
    series = read(content, date_column=" settled ")
    assert (series.values.tolist(), series.settings.date_column) == ([1.5, 0.5], "Settled")


def test_date_column_ignores_numbers_under_other_names(read):
    series = read("Close,Volume\n45366,20240315\n45367,20240314\n")
    assert (series.values.tolist(), series.dates) == ([45366, 45367], None)


def test_sort_reverses_ties_when_newest_first(read):
    series = read(
        make_dated_csv("2024-01-03 10:00", "2024-01-02 10:00", "2024-01-02 10:00", "2024-01-01")
    )
    assert series.lines.tolist() == [5, 4, 3, 2]


def test_sort_orders_shuffled_rows(read):
    days = np.random.default_rng(0).permutation(np.arange(10, 30))
    series = read(make_dated_csv(*(f"2024-01-{day}" for day in days)))
    assert series.lines.tolist() == (np.argsort(days) + 2).tolist()


@pytest.mark.parametrize("zones", [("+02:00", "+01:00"), (" CEST", " CET"), ("", "")])
@pytest.mark.parametrize("step", [1, -1])
def test_sort_keeps_order_when_daylight_saving_ends(read, zones, step):
    summer = [f"2024-10-27 {time}{zones[0]}" for time in ("01:30", "02:00", "02:30")]
    winter = [f"2024-10-27 {time}{zones[1]}" for time in ("02:00", "02:30", "03:00")]
    series = read(make_dated_csv(*(summer + winter)[::step]))
    assert series.lines.tolist() == [2, 3, 4, 5, 6, 7][::step]
    assert format_dates(series)[3] == "2024-10-27T02:00:00"


def test_file_order_warning_appears_only_for_changes(read):
    assert read("1.5\n2.5\n").warnings == ()
    assert [warning.code for warning in read("1.5\n2.5\n", transform="diff").warnings] == [
        "file_order"
    ]


@pytest.mark.parametrize("step", [1, -1])
def test_sort_raises_when_day_and_month_are_partly_swapped(read, step):
    days = np.arange("2023-01-01", "2024-06-01", dtype="datetime64[D]").tolist()[::step]
    rows = [f"{day:{'%d/%m/%Y' if day.day > 12 else '%m/%d/%Y'}},1.5\n" for day in days]
    with pytest.raises(MixfitError, match="day and month are swapped") as raised:
        read("Date,Close\n" + "".join(rows))
    assert raised.value.parameter == "date_column"


@pytest.mark.parametrize("step", [1, -1])
@pytest.mark.parametrize(
    ("header", "cells"), [("Time", "9:{:02}:00"), ("Year,Month,Day", "2024,3,{}")]
)
def test_sort_uses_date_parts_without_a_date_column(read, header, cells, step):
    rows = [f"{cells.format(i)},{i}.5\n" for i in range(1, 30)[::step]]
    assert read(f"{header},Price\n" + "".join(rows)).values.tolist() == [
        i + 0.5 for i in range(1, 30)
    ]


@pytest.mark.parametrize(
    ("start", "step", "format_date"),
    [
        ("2023-01-02", "h", lambda date: f"{date:%Y%m%d%H}"),
        ("2001-01-01", "MS", lambda date: f"{date:%Y%m}"),
        ("2020-01-01", "MS", lambda date: f"{date:%y%m%d}"),
        ("2021-01-04", "B", lambda date: f"{date:%Y%m%d}.0"),
        ("2023-01-02 09:30", "B", lambda date: f"{date:%Y-%m-%dt%H:%M:%Sz}"),
        ("1970-02-05", "42D", lambda date: date.value // 10**6),
        ("2023-11-14 22:13:20", "s", lambda date: date.value // 10**9),
    ],
)
def test_date_format_of_digits_gives_a_regular_calendar(read, start, step, format_date):
    dates = pd.date_range(start, periods=60, freq=step)
    series = read(
        "Date,Close\n" + "".join(f"{format_date(d)},{i}.5\n" for i, d in enumerate(dates))
    )
    assert series.dates.tolist() == dates.tolist()


def test_date_format_reads_october_when_written_as_a_decimal(read):
    rows = "".join(f"{1901 + month / 100:g},{month}.5\n" for month in range(1, 13))
    series = read("Date,P\n" + rows, column="P", date_column="Date", date_format="%Y.%m")
    assert series.values.tolist() == [month + 0.5 for month in range(1, 13)]
