"""Link the pandas objects that `mixfit.read` returns to the full rows of their files."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from mixfit.data.series import RawSeries
from mixfit.options.table import TableOptions

ORIGIN_KEY = "mixfit"  # in `attrs`


class ReadSeries(NamedTuple):
    raw: RawSeries
    values: pd.Series[float]  # as `mixfit.read` returned them


class FileOrigin(str):
    """The rows behind a result of `mixfit.read`, with their highs, lows, volumes and warnings.

    pandas deep-copies `attrs` in every operation and saves them as JSON, so this is a string, the
    name of the file, that is never copied.
    """

    members: Sequence[ReadSeries] = ()

    def __deepcopy__(self, memo: object) -> Self:
        return self


def recover_file_rows(
    data: Any,
    frame: pd.DataFrame,
    options: TableOptions,
    overrides: Mapping[str, Any],
    is_weighted: bool,
) -> list[RawSeries] | None:
    """Return the file's rows if `data` came from `mixfit.read` and was only sliced or rescaled.

    `frame` is `data` as a DataFrame. `options` are those for values without an origin, and
    `overrides` are the ones that the caller passed.
    """
    origin = data.attrs.get(ORIGIN_KEY)
    if not isinstance(origin, FileOrigin) or any(dtype.kind != "f" for dtype in frame.dtypes):
        return None
    members_by_name = {member.values.name: member for member in origin.members}
    pairs = [
        (members_by_name.get(name, origin.members[0]), column) for name, column in frame.items()
    ]
    is_unchanged = not is_weighted and all(
        column.dropna().equals(member.values) for member, column in pairs
    )
    raw_series = []
    for member, column in pairs:
        raw = member.raw if is_unchanged else _select_remaining_rows(member, column)
        if raw is None:
            return None
        file_options = raw.settings
        holds_changes = file_options.holds not in (None, "prices")
        file_options = replace(
            file_options,
            transform="none" if holds_changes else options.transform,
            holds=file_options.holds or options.holds,
            resample=file_options.resample or options.resample,
        )
        name = str(column.name) if len(pairs) > 1 else None
        raw_series.append(replace(raw, settings=file_options.with_overrides(overrides), name=name))
    return raw_series


def _select_remaining_rows(member: ReadSeries, column: pd.Series[float]) -> RawSeries | None:
    """Return the rows of `member` that `column` still has, in its units; None if it differs."""
    raw, original = member
    positions = np.flatnonzero(column.notna())
    column = column.dropna()
    if raw.settings.resample or column.empty or not original.index.is_unique:
        return None
    indices = original.index.get_indexer(column.index)
    if (np.diff(indices, prepend=-1) <= 0).any():
        return None
    values = column.to_numpy()
    original_values = original.to_numpy()[indices]
    scale = 1.0
    if original_values[-1] and not raw.settings.holds:
        scale = float(values[-1] / original_values[-1])
    if not (scale > 0 and np.allclose(scale * original_values, values, rtol=1e-12, atol=0)):
        return None
    rows = raw.rows.take_rows(raw.rows.row_count - original.size + indices)
    payouts = None if rows.payouts is None else scale * rows.payouts
    rows = replace(rows.scale_prices(scale), payouts=payouts, lines=positions)
    return replace(raw, rows=rows, path=None, label="the data", location_noun="row", warnings=())
