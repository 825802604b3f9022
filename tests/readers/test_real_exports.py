"""Files as their exporters saved them. They may not be redistributed, so these can skip."""

import json

import pytest
from examples import read_series

from mixfit.data.calendar import format_iso_date
from mixfit.data.checks import reject_jumps
from mixfit.errors import MixfitError
from mixfit.options.table import TableOptions
from mixfit.readers.files.source import open_source
from mixfit.serialization.models import parse_model
from mixfit.serialization.parts import build_document


def load_series(path, **settings):
    with open_source(str(path)) as source:
        return read_series(source, TableOptions(**settings))


def summarize_series(series):
    return {
        "n": series.values.size,
        "mean": pytest.approx(series.values.mean(), rel=1e-12, abs=0),
        "last_price": series.rows.prices[-1],
        "first_date": format_iso_date(series.dates[0])[:10],
        "last_date": format_iso_date(series.dates[-1])[:10],
    }


def test_exports_match_expected_values_and_replay(reference, subtests):
    for case in json.loads((reference / "exports/expected.json").read_text("utf-8")):
        with subtests.test(case["file"]):
            path = reference / "exports" / case["file"]
            options = dict(zip(case["args"][::2], case["args"][1::2], strict=True))
            where = (options["--where"],) if "--where" in options else ()
            series = load_series(
                path, column=options.get("-c"), encoding=options.get("--encoding"), where=where
            )
            assert summarize_series(series) == case["expected"]
            saved = json.dumps(build_document("describe", series.provenance, {}, ()))
            recorded = parse_model(json.loads(saved), "saved").provenance.settings
            assert load_series(path, **vars(recorded)).values.tolist() == series.values.tolist()


@pytest.mark.parametrize(
    "name",
    ["fred_wti.csv", "yahoo_classic_btc_null.csv", "stooq_amzn.txt", "nasdaq_aapl_excel.csv"],
)
def test_jump_check_accepts_real_crashes(reference, name):
    series = load_series(reference / "exports" / name, transform="diff")
    assert not any(map(len, series.jumps))


def test_jump_check_raises_on_a_real_unadjusted_split(reference):
    with pytest.raises(MixfitError, match=r"2024-10-28, like an unadjusted 2:1 split"):
        reject_jumps(load_series(reference / "exports/nse_reliance.csv", transform="return"))
