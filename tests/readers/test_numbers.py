import pytest

from mixfit.errors import MixfitError
from mixfit.readers.rows import csv_block


def make_csv(cells, delimiter=";"):
    return f"n{delimiter}Close\n" + "".join(f'{i}{delimiter}"{x}"\n' for i, x in enumerate(cells))


@pytest.mark.parametrize(
    ("cell", "value"),
    [
        ("1,234.5", 1234.5),
        ("1.234,5", 1234.5),
        ("1 234,5", 1234.5),
        ("1\u202f234,5", 1234.5),
        ("1'234.5", 1234.5),
        ("12,34,567.5", 1234567.5),
        ("1.234.567", 1234567),
        ("0,123", 0.123),
        ("$1,234.50 ", 1234.5),
        ("R$ 12,5", 12.5),
        ("12,5 €", 12.5),
        ("CHF 12.5", 12.5),
        ("12.5 USD", 12.5),
        ("-$12.5", -12.5),
        ("$-12.5", -12.5),
        ("($12.5)", -12.5),
        ("\u221212.5", -12.5),
        ("12,5-", -12.5),
        ("+.5", 0.5),
        ("1.5E-08", 1.5e-8),
        ("1,5e+3", 1500),
        ("4.25%", 4.25),
        ("1.5M", 1.5e6),
        ("$0.00000001234567890123", 0.00000001234567890123),
    ],
)
def test_numbers_parse_in_any_notation(read, cell, value):
    assert read(make_csv([cell, cell])).values.tolist() == [value, value]


@pytest.mark.parametrize("marker", ["", ".", "-", "null", "N/A", "ND", "#DIV/0!", "#N/A N/A", "--"])
def test_missing_markers_are_skipped_in_any_quantity(read, marker):
    series = read(make_csv(["1.5", *[marker] * 9, "2.5"]))
    assert (series.values.tolist(), series.raw.skipped_row_count) == ([1.5, 2.5], 9)


@pytest.mark.parametrize("cell", ["inf", "-Infinity", "1e999", "1.2.3", "1,5", "0,123", "1\x002"])
def test_row_is_skipped_when_cell_is_not_a_finite_number(read, cell):
    series = read(make_csv(["1.5", "2.5", cell, "3.5"]))
    assert series.values.tolist() == [1.5, 2.5, 3.5]
    assert [(warning.code, "line 4" in warning.message) for warning in series.warnings] == [
        ("skipped_rows", True)
    ]


def test_strict_raises_on_a_skipped_row(read):
    with pytest.raises(MixfitError, match="line 3: 'oops' in 'Close' is not a number") as raised:
        read(make_csv(["1.5", "oops", "2.5"]), strict=True)
    assert raised.value.line_numbers == (3,)


def test_decimal_mark_is_inferred_from_other_columns(read):
    series = read('Close,Change\n"114.984","1,96%"\n"112.776","1,30%"\n')
    assert (series.values.tolist(), series.settings.decimal) == ([114984, 112776], ",")


def test_decimal_mark_is_inferred_from_rows_below_the_head(read):
    series = read(make_csv(["1.234"] * 400 + ["998,5"] * 3))
    assert (series.values[0], series.values[-1], series.raw.skipped_row_count) == (1234, 998.5, 0)


def test_decimal_mark_is_ambiguous_when_a_later_price_passes_a_thousand(read):
    with pytest.raises(MixfitError, match=r"'1\.001' marks decimals or thousands"):
        read(make_csv(["999"] * 400 + ["1.001", "1.010"]))
    assert read(make_csv(["999"] * 400 + ["999.5", "998.25"])).values[-1] == 998.25


def test_decimal_mark_raises_when_later_rows_contradict_it(read):
    with pytest.raises(MixfitError, match=r"line 402: '2,5'.*--decimal ','") as raised:
        read(make_csv(["1.5"] * 400 + ["2,5"] * 100))
    assert raised.value.parameter == "decimal"


def test_unparsable_cells_raise_when_frequent(read):
    with pytest.raises(MixfitError, match="10 of its 100 filled cells") as raised:
        read(make_csv(["1.5"] * 90 + ["1.5 oz"] * 10))
    assert raised.value.parameter == "column"


@pytest.mark.parametrize(("cell", "delimiter"), [("1.234", ";"), ("1,234", "\t")])
def test_decimal_option_is_required_when_both_marks_are_likely(read, cell, delimiter):
    content = make_csv([cell, cell], delimiter)
    with pytest.raises(MixfitError, match="--decimal"):
        read(content)
    assert {read(content, decimal=mark).values[0] for mark in ".,"} == {1.234, 1234}


def test_decimal_mark_warns_when_one_is_more_likely(read):
    series = read(make_csv(["71,200", "71,900"], ","))
    assert series.values.tolist() == [71200, 71900]
    assert [warning.code for warning in series.warnings] == ["ambiguous_numbers"]


def test_decimal_mark_is_a_point_in_an_unquoted_csv(read):
    series = read("n,Close\n0,1.234\n1,1.235\n")
    assert (series.values.tolist(), series.warnings) == ([1.234, 1.235], ())


def test_plain_cells_are_converted_by_pyarrow(read, monkeypatch):
    monkeypatch.delattr(csv_block, "parse_numbers")
    monkeypatch.delattr(csv_block, "parse_dates")
    content = "Date,Close\n2024-01-02,1.5\n2024-01-03,null\n2024-01-04,2.5\n"
    assert read(content).values.tolist() == [1.5, 2.5]


def test_prices_in_32nds_raise(read):
    with pytest.raises(MixfitError, match="32nds"):
        read("Last\n" + "".join(f"{97 + i // 32}'{i % 32:02}5\n" for i in range(50)))
    swiss = read("Last\n" + "".join(f"{97_000 + 31 * i:,}\n" for i in range(50)).replace(",", "'"))
    assert swiss.values[-1] == 98_519
