import csv

import numpy as np
import pytest

from mixfit.report.csv_rows import encode_csv


def encode_blocks(*blocks):
    return b"".join(encode_csv([("", lambda: blocks)], False)).decode()


def test_floats_round_trip_exactly_and_in_order():
    rng = np.random.default_rng(0)
    values = rng.normal(size=(50_000, 2)) * 10.0 ** rng.integers(-300, 300, (50_000, 2))
    header, *lines = encode_blocks({"x": values[:7, 0]}, {"x": values[7:, 0]}).splitlines()
    assert header == "x"
    assert [*map(float, lines)] == values[:, 0].tolist()


@pytest.mark.parametrize(
    "date",
    ["1962-03-15", "2024-03-15T09:30:00", "1969-12-31T23:59:59.250", "2024-03-15T09:30:00.000001"],
)
def test_dates_are_unquoted_iso_in_the_coarsest_unit(date):
    block = {"date": np.array([date], "datetime64[us]"), "regime": np.array([2])}
    assert encode_blocks(block) == f"date,regime\n{date},2\n"


def test_absent_columns_are_blank_and_nonfinite_values_are_null():
    block = {"date": None, "x": np.array([np.nan, 0.5, -np.inf])}
    assert encode_blocks(block) == "date,x\n,null\n,0.5\n,null\n"


def test_series_and_column_names_are_quoted_and_cannot_be_formulas():
    tables = [
        ('=a, "b" c', lambda: [{"+x y": np.array([0.5, 1.5])}]),
        ("plain", lambda: [{"z": np.array([2.5])}]),
    ]
    assert [*csv.reader(b"".join(encode_csv(tables, True)).decode().splitlines())] == [
        ["series", "'+x y", "z"],
        ['\'=a, "b" c', "0.5", ""],
        ['\'=a, "b" c', "1.5", ""],
        ["plain", "", "2.5"],
    ]
