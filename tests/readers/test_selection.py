import numpy as np
import pytest
from numpy.testing import assert_allclose

from mixfit.errors import MixfitError

PRICES = (
    "Date,Close,Size\n2024-01-02 16:00,100,1\n2024-01-03 16:00,110,2\n"
    "2024-01-04 16:00,99,0\n2024-02-05 16:00,198,4\n"
)


@pytest.mark.parametrize(
    ("transform", "values"),
    [
        ("none", [100, 110, 99, 198]),
        ("log", np.log([100, 110, 99, 198])),
        ("diff", [10, -11, 99]),
        ("return", [0.1, -0.1, 1]),
        ("log-return", np.log([1.1, 0.9, 2])),
    ],
)
def test_transform_assigns_each_value_to_its_later_row(read, transform, values):
    series = read(PRICES, transform=transform, weights=" size")
    assert_allclose(series.values, values, rtol=1e-14)
    assert series.lines.tolist() == [2, 3, 4, 5][-len(values) :]
    assert series.weights.tolist() == [1, 2, 0, 4][-len(values) :]
    assert (series.dates == series.rows.dates[-len(values) :]).all()


@pytest.mark.parametrize("transform", ["log", "return", "log-return"])
@pytest.mark.parametrize("price", ["0", "-36.98"])
def test_transform_raises_on_a_nonpositive_price(read, transform, price):
    with pytest.raises(MixfitError, match=r"line 4: .*--transform diff"):
        read(PRICES.replace(",99,", f",{price},"), transform=transform)


def test_transform_raises_on_overflow(read):
    with pytest.raises(MixfitError, match=r"line 2: .*too large"):
        read("1e-300\n1e300\n", transform="return")
    values = read("1e-300\n1e300\n1e-300\n", transform="log-return").values
    assert_allclose(values, np.log(10) * np.array([600, -600]), rtol=1e-14)


@pytest.mark.parametrize(
    ("date_range", "lines"),
    [
        ({"since": "2024-01-03", "until": "2024-01-04"}, [3, 4]),
        ({"since": "2024-01-03 16:00", "until": "2024-01-04T15:59"}, [3]),
        ({"until": "2024-01-03T16:00"}, [2, 3]),
        ({"until": "2024-01"}, [2, 3, 4]),
    ],
)
def test_since_and_until_are_inclusive(read, date_range, lines):
    assert read(PRICES, **date_range).lines.tolist() == lines


def test_last_counts_values_while_since_selects_rows(read):
    assert read(PRICES, transform="diff", since="2024-01-04").values.tolist() == [99]
    series = read(PRICES, transform="diff", last=2)
    assert (series.values.tolist(), series.rows.prices.tolist()) == ([-11, 99], [110, 99, 198])


@pytest.mark.parametrize("selection", [{"last": 2}, {"since": "2024-01-04"}])
def test_strict_ignores_bad_rows_outside_the_selection(read, selection):
    assert read(PRICES.replace("110", "null"), strict=True, **selection).raw.skipped_row_count == 0


@pytest.mark.parametrize(
    ("content", "settings", "cause"),
    [
        (PRICES, {"since": "03/01/2024"}, "--since '03/01/2024' is not a date"),
        (PRICES, {"until": "2024-13"}, "--until '2024-13' is not a date"),
        (PRICES, {"since": "2025", "until": "2024"}, "is after --until"),
        (PRICES, {"since": "2025-01-01"}, "dates run from 2024-01-02T16:00:00 to"),
        (PRICES, {"since": "2024-02-01", "transform": "diff"}, "needs two"),
        (PRICES, {"where": ("Size",)}, "COLUMN=VALUE"),
        (PRICES, {"where": ("Size=9",)}, "no row has '9' in 'Size'"),
        (PRICES, {"where": ("Date=2024-01-02",)}, "use --since and --until"),
        (PRICES, {"last": 0}, "--last 0"),
        (PRICES.replace(",2\n", ",-2\n"), {"weights": "Size"}, "line 3: the weight -2"),
        (PRICES, {"weights": "Size", "since": "2024-01-04", "until": "2024-01"}, "is zero"),
        ("1.5\n2.5\n", {"since": "2024-01-01"}, "need dates"),
        ("Date,Close\n2024-01-02,null\n", {}, "'Close' has no value"),
        ("Date,Close\n", {}, "no rows"),
        ("\n\n", {}, "empty"),
    ],
)
def test_selection_errors_name_their_cause(read, content, settings, cause):
    with pytest.raises(MixfitError, match=cause):
        read(content, **settings)


@pytest.mark.parametrize("transform", ["none", "diff"])
def test_window_equals_reading_the_same_rows(read, transform):
    series = read(PRICES, transform=transform, weights="Size")
    window = series.select_window(series.values.size - 3, series.values.size - 1)
    expected = read(PRICES, transform=transform, weights="Size", until="2024-01-04", last=2)
    for field in ("values", "weights", "dates", "lines"):
        assert getattr(window, field).tolist() == getattr(expected, field).tolist()
    assert window.rows.lines.tolist() == expected.rows.lines.tolist()
