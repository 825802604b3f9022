"""Seeded random files: valid ones read back exactly, and damaged ones never crash."""

import csv
import io
import random
from datetime import datetime, timedelta

import numpy as np
import pytest

from mixfit.data.checks import list_findings
from mixfit.errors import MixfitError
from mixfit.options.table import TRANSFORM_NAMES

DATE_FORMATS = (
    *("%Y-%m-%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%y", "%Y%m%d", "%b %d, %Y", "%d-%b-%y"),
    *("%Y-%m-%dT%H:%M:%S+09:00", "%m/%d/%Y %I:%M %p", "%A, %d %B %Y"),
)


def generate_csv(rng):
    """Return the text of a random series in a random dialect, with its dates and prices."""
    start = datetime(1990, 1, 1) + timedelta(rng.randrange(12_000))
    dates = [start + timedelta(i) for i in range(rng.choice([35, 60, 400]))]
    level = 10 ** rng.uniform(0, 6)
    decimal_count = rng.choice([1, 2, 4])
    prices = [round(level * rng.uniform(0.9, 1.1), decimal_count) for _ in dates]
    decimal = rng.choice(".,")
    date_format = rng.choice(DATE_FORMATS)
    thousands_mark = rng.choice(["", "", " ", "'", ".,".replace(decimal, "")])
    currency_template = rng.choice(["{}", "{}", "${}", "{} €"])

    def format_number(x):
        return currency_template.format(
            f"{x:,.{decimal_count}f}".translate({ord(","): thousands_mark, ord("."): decimal})
        )

    columns = {
        rng.choice(["Date", "<DATE>", "time"]): [date.strftime(date_format) for date in dates],
        rng.choice(["Close", "Last ", "PRICE"]): [format_number(price) for price in prices],
        "Prev Close": [format_number(price + 1) for price in prices],
        "Symbol": ["ABC"] * len(dates),
        "Volume": [str(rng.randrange(10**8)) for _ in dates],
    }
    names = [*columns][: rng.randint(2, 5)]
    rng.shuffle(names)
    rows = [*zip(*(columns[name] for name in names), strict=True)][:: rng.choice([1, -1])]
    if rng.random() < 0.3:
        rows.insert(rng.randrange(len(rows)), rng.choice([(), names]))
    titles = rng.choice([[], [["Price history"], []], [["Made", "2024-05-06"], ["Rows", "35"], []]])
    footer = rng.choice([[], [[], ["Source: an exchange"]]])
    trailing = rng.choice([[], [""]])
    output = io.StringIO()
    csv.writer(
        output,
        delimiter=rng.choice(",;\t|"),
        lineterminator=rng.choice(["\n", "\r\n", "\r"]),
        quoting=rng.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    ).writerows([*titles, names, *([*row, *trailing] for row in rows), *footer])
    return rng.choice(["", "\ufeff"]) + output.getvalue(), dates, prices


def corrupt_bytes(rng, data):
    fragments = [*(bytes([byte]) for byte in b'",;\t\n\r -.:/09e%\x00\xff'), b"1e999", b"Date", b""]
    data = bytearray(data[: rng.choice([30, 100, 300, 3000])])
    for _ in range(rng.choice([1, 3, 30])):
        position = rng.randrange(len(data) + 1)
        data[position : position + rng.choice([0, 1, 8])] = rng.choice(fragments)
    return bytes(data)


@pytest.mark.parametrize("seed", range(100))
def test_series_round_trips_in_a_random_dialect(read, seed):
    content, dates, prices = generate_csv(random.Random(seed))
    series = read(content, strict=True)
    assert (series.values.tolist(), series.dates.tolist()) == (prices, dates)
    replayed = read(content, **vars(series.settings))
    assert (replayed.values.tolist(), replayed.settings) == (prices, series.settings)


@pytest.mark.parametrize("seed", range(10))
def test_damaged_file_gives_finite_values_or_an_error(read, seed):
    rng = random.Random(seed)
    for _ in range(30):
        content = corrupt_bytes(rng, generate_csv(rng)[0].encode())
        try:
            series = read(content, transform=rng.choice(TRANSFORM_NAMES), outliers="drop")
        except MixfitError:
            continue
        assert np.isfinite(series.values).all()
        assert series.values.size == series.lines.size > 0
        assert all(finding.message for finding in list_findings(series))
