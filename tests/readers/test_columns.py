import pytest

from mixfit.errors import MixfitError

MULTI_TICKER_CSV = (
    "Price,Close,Close,Open,Open\nTicker,AAA,BBB,AAA,BBB\nDate,,,,\n"
    "2024-01-02,1.5,2.5,3.5,4.5\n2024-01-03,1.5,2.5,3.5,4.5\n"
)


def make_table(*names):
    """Return a CSV in which each of `names` has its index plus 0.5 as its value."""
    cells = ",".join(f"{i}.5" for i in range(len(names)))
    return f"Date,{','.join(names)}\n2024-01-02,{cells}\n2024-01-03,{cells}\n"


@pytest.mark.parametrize(
    "name",
    [
        *("Close", " close ", "Close/Last", "<CLOSE>", "Price", "Last", "Settle", "4. close"),
        *("Close*", "ClosePrice", "AAPL.Close", "Adj Close", "PX_LAST", "Price (USD)"),
        *("Schlusskurs", "Clôture", "收盘价"),
    ],
)
def test_value_column_is_the_close_under_any_usual_name(read, name):
    series = read(make_table("Open", "Prev. Close", "PrevClose", "Close %", name, "Volume"))
    assert (series.values[0], series.column.label) == (4.5, name.strip())


@pytest.mark.parametrize("other_name", ["Adj Close", "Last", "Price", "52w close"])
def test_value_column_prefers_close_to_other_price_names(read, other_name):
    assert read(make_table(other_name, "Close")).column.label == "Close"


def test_value_column_defaults_to_the_only_numeric_column(read):
    assert read(",day,unit,X\n0,2024-01-02,kg,7.5\n1,2024-01-03,kg,8.5\n").column.label == "X"


def test_value_column_is_not_volume_when_prices_are_unparsable(read):
    with pytest.raises(MixfitError, match="Pass -c") as raised:
        read("Date,Gold,Volume\n2024-01-02,1.5 oz,7\n2024-01-03,1.6 oz,8\n")
    assert raised.value.parameter == "column"


def test_value_column_error_lists_candidates(read):
    with pytest.raises(MixfitError, match="-c with one of 2 'Bid', 3 'Ask'") as raised:
        read(make_table("Bid", "Ask"))
    assert raised.value.parameter == "column"


def test_find_column_suggests_a_name_when_misspelled(read):
    with pytest.raises(MixfitError, match="Did you mean 'Close'") as raised:
        read(make_table("Open", "Close"), column="clsoe")
    assert raised.value.parameter == "column"


@pytest.mark.parametrize("key", [" ASK ", "3"])
def test_find_column_records_the_name_for_a_name_or_a_number(read, key):
    series = read(make_table("Bid", "Ask"), column=key)
    assert (series.values[0], series.settings.column) == (1.5, "Ask")


@pytest.mark.parametrize("name", ["close [/share]", "$SPX_$NDX", "=cmd()", "0700", "NA", "(a|b"])
def test_find_column_matches_special_characters_literally(read, name):
    series = read(make_table("Open", name), column=name)
    assert (series.values[0], series.settings.column) == (1.5, name)


@pytest.mark.parametrize("key", ["3", "Close BBB", "bbb"])
def test_find_column_uses_second_heading_when_names_repeat(read, key):
    series = read(MULTI_TICKER_CSV, column=key)
    assert (series.values[0], series.column.label, series.settings.column) == (
        2.5,
        "Close BBB",
        "3",
    )


@pytest.mark.parametrize("key", [None, "Close"])
def test_value_column_is_ambiguous_with_several_closes(read, key):
    with pytest.raises(MixfitError, match="2 'Close AAA', 3 'Close BBB'") as raised:
        read(MULTI_TICKER_CSV, column=key)
    assert raised.value.parameter == "column"


def test_column_key_is_unique_when_another_name_is_a_number(read):
    content = make_table("x", "x", "2")
    series = read(content, column="02")
    assert read(content, column=series.settings.column).values[0] == 0.5


def test_column_label_is_the_number_without_a_header(read):
    series = read("2024-01-02,1.5,2.5\n2024-01-03,1.5,2.5\n", column="3")
    assert (series.column.label, series.settings.column) == ("column 3", "3")


def test_date_column_is_the_nearest_in_side_by_side_tables(read):
    content = "Date,A,,Date,B\n2024-01-02,1.5,,2024-03-05,8.5\n2024-01-03,2.5,,2024-03-04,7.5\n"
    assert read(content, column="B").values.tolist() == [7.5, 8.5]


def test_find_column_reads_values_when_the_head_is_empty(read):
    rows = "".join(f"{i},{i}.5,{'' if i < 400 else 7.25}\n" for i in range(403))
    assert read("n,Old,New\n" + rows, column="New").values.tolist() == [7.25] * 3
