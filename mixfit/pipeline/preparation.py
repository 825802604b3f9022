"""Preparation of the data for an analysis, including the window that a saved model records."""

from collections.abc import Sequence
from dataclasses import replace

from mixfit.analysis.model import FittedModel, SavedModel
from mixfit.data.panel import OptionalConversion, PreparedData
from mixfit.data.prepare import prepare_series
from mixfit.data.series import RawSeries
from mixfit.errors import MixfitError
lazy from mixfit.data.alignment import ImputationScope
lazy from mixfit.data.currency_conversion import join_in_base_currency


def prepare_data(
    raw_series: Sequence[RawSeries],
    model: SavedModel | None,
    joint: bool,
    required_count: int | None = None,
    *,
    impute: bool = False,
    conversion: OptionalConversion = None,
) -> PreparedData:
    """Prepare one series, or join several.

    Parameters
    ----------
    raw_series : sequence of RawSeries
    model : Model or None
        The saved model that goes with the data. If it is one window of a rolling fit, that window
        is selected again, by its dates if it has any.
    joint : bool
        Whether to return a panel. A joint `model` implies it.
    required_count : int, optional
        The number of newest values that the analysis uses. Ignored with a `model`.
    impute : bool
        Whether a join imputes missing changes, as forecasts and allocations require. For a fitted
        `model` only the latest are imputed, so that the data extends what it was fitted to.
    conversion : CurrencyConversion, optional
        The exchange rates that convert a panel to its base currency.

    Returns
    -------
    PreparedSeries or Panel
    """
    window = None
    if model is not None:
        required_count = None
        window = raw_series[0].settings.window
        if (
            window and model.provenance.first_date
        ):  # The table may have grown, or lost its first rows.
            raw_series = [
                replace(raw, settings=replace(raw.settings, last=None)) for raw in raw_series
            ]
    data: PreparedData
    if joint or (model is not None and model.series_names):
        scope: ImputationScope = "none"
        if impute:
            scope = "end" if isinstance(model, FittedModel) else "all"
        data = join_in_base_currency(raw_series, conversion, required_count, imputation_scope=scope)
    else:
        data = prepare_series(raw_series[0], required_count)
    if model is None or not window:
        return data
    return _select_recorded_window(data, model, window, raw_series[0].label)


def _select_recorded_window(
    data: PreparedData, model: SavedModel, window: tuple[int, int], source_label: str
) -> PreparedData:
    """Return the part of `data` that `model` was fitted to; `window` holds its recorded bounds."""
    first_date = model.provenance.first_date
    last_date = model.provenance.last_date
    bounds = data.find_date_range(first_date, last_date) if first_date and last_date else window
    if bounds is not None:
        start, stop = bounds
        if start < stop <= len(data.values):
            return data.select_window(start, stop)
    start, stop = window
    raise MixfitError(
        f"{source_label} no longer has the window from {first_date or start} to "
        f"{last_date or stop} that {model.label} was fitted to. Fit again."
    )
