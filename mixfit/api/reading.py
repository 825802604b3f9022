"""`read`."""

import os
from collections.abc import Sequence
from typing import Any, Unpack

import pandas as pd

from mixfit.api.keywords import PathLike, TableKeywords, WeightKeywords, define_public_function
from mixfit.api.results import build_date_index
from mixfit.arrays import IntArray
from mixfit.data.prepare import prepare_adjusted_prices, prepare_series
from mixfit.data.series import RawSeries
from mixfit.errors import MixfitError
from mixfit.options.parsers import to_tuple
from mixfit.pipeline.inputs import read_table_inputs
from mixfit.pipeline.origin import ORIGIN_KEY, FileOrigin, ReadSeries
from mixfit.pipeline.registry import build_request


class ReadKeywords(TableKeywords, WeightKeywords, total=False):
    pass


@define_public_function(ReadKeywords)
def read(
    path: PathLike | Sequence[PathLike], *other_paths: PathLike, **keywords: Unpack[ReadKeywords]
) -> Any:
    """Read a table as the commands do.

    Prices are back-adjusted for the splits, dividends and contract rolls that the file lists, so
    their returns are the holder's. The other functions also receive the file's warnings, highs,
    lows and volumes, for as long as the prices are only sliced or rescaled.

    Parameters
    ----------
    path, *other_paths : str, os.PathLike or list of these
        Local files. Several are aligned by date.

    Returns
    -------
    Series or DataFrame
        Indexed by date; a DataFrame if there are several series.

    Examples
    --------
    >>> prices = mixfit.read("sample_data/wti.csv", since="2018")
    >>> float(prices.iloc[-1])
    46.92
    >>> mixfit.read("sample_data/market.csv", column=["BANK", "OIL"]).columns.tolist()
    ['BANK', 'OIL']
    """
    request = build_request("describe", keywords, returns_object=True)
    paths = [os.fspath(item) for item in (*to_tuple(path), *other_paths)]
    is_transformed = keywords.get("transform") not in (None, "none")
    members = [
        ReadSeries(raw=raw, values=_to_pandas_series(raw, is_transformed))
        for raw in read_table_inputs(request, paths)
    ]
    if not members:
        raise MixfitError("Name a table to read.", parameter="path")
    _localize_indexes(members)
    result = _align_series([member.values for member in members])
    if not is_transformed:
        origin = FileOrigin(members[0].raw.label)
        origin.members = members
        result.attrs[ORIGIN_KEY] = origin
    return result


def _to_pandas_series(raw: RawSeries, is_transformed: bool) -> pd.Series[float]:
    selector: slice | IntArray = slice(None)
    if is_transformed:
        series = prepare_series(raw)
        rows = series.rows
        selector = series.row_selector
        values = series.values
    else:
        rows = prepare_adjusted_prices(raw)
        values = rows.prices
    index = None if rows.dates is None else build_date_index(rows)[selector]
    return pd.Series(values, index, name=raw.name or raw.column.label)


def _localize_indexes(members: Sequence[ReadSeries]) -> None:
    """If any of `members` has a zoned index, give UTC to the others, so that all can be aligned."""
    zones = [getattr(member.values.index, "tz", None) for member in members]
    if any(zones):
        for member, zone in zip(members, zones, strict=True):
            if zone is None and isinstance(member.values.index, pd.DatetimeIndex):
                member.values.index = member.values.index.tz_localize("UTC")


def _align_series(columns: Sequence[pd.Series[float]]) -> pd.Series[float] | pd.DataFrame:
    if len(columns) == 1:
        return columns[0].copy()
    for column in columns:
        if not column.index.is_unique:
            raise MixfitError(
                f"{column.name} has a date twice, so it cannot be joined. Try `--resample 1d`.",
                parameter="resample",
            )
    return pd.concat(columns, axis=1, sort=True)
