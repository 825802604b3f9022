"""Preparation of a series for fitting: validation, and the order of the steps."""

from dataclasses import replace

import numpy as np

from mixfit.data.series import PreparedSeries, PriceColumns, RawSeries
from mixfit.data.series_builder import SeriesBuilder
from mixfit.data.transforms import InputReturnType, get_input_return_type, resolve_transform
from mixfit.errors import MixfitError
from mixfit.fitting.diagnostics import is_near_random_walk

MAX_MEAN_RETURN = 0.05  # Per row. A positive random walk with a larger mean is a price.


def prepare_series(
    raw: RawSeries, required_count: int | None = None, *, for_bars: bool = False
) -> PreparedSeries:
    """Adjust the rows of a series, exclude invalid changes, and apply its transform.

    Parameters
    ----------
    raw : RawSeries
        The rows as read, with the options that govern each step.
    required_count : int, optional
        The number of newest values that the analysis uses. A non-positive price before them is
        then no error.
    for_bars : bool
        Whether the caller resamples the result, so that futures rolls must be back-adjusted.

    Returns
    -------
    PreparedSeries
    """
    return _run_steps(raw, required_count, for_bars=for_bars)


def prepare_adjusted_prices(raw: RawSeries) -> PriceColumns:
    """Return the rows of `raw` with prices from which returns can be taken directly.

    The rows are those of `prepare_series` without a transform. The prices are back-adjusted for
    splits, dividends and futures rolls, so the last is as quoted. Changes are not adjusted.
    """
    levels = replace(raw, settings=replace(raw.settings, transform="none"))
    return _run_steps(levels, adjusts_levels=True).rows


def _run_steps(
    raw: RawSeries,
    required_count: int | None = None,
    *,
    for_bars: bool = False,
    adjusts_levels: bool = False,
) -> PreparedSeries:
    settings = raw.settings
    transform = resolve_transform(settings)
    input_type = get_input_return_type(settings)
    drops_gaps = settings.gaps == "drop"
    builder = SeriesBuilder(raw)
    builder.restore_trading_dates()
    builder.merge_live_quote()
    if input_type:
        _validate_change_column(raw, input_type)
    else:
        builder.resolve_sign_flags()
    if transform.lag:
        builder.adjust_prices()
    elif adjusts_levels and not input_type:
        builder.adjust_levels()
    if drops_gaps:
        builder.drop_flat_start()
    if transform.is_change and drops_gaps:
        if not settings.resample:
            builder.drop_earlier_intervals()
        builder.drop_market_closed_rows()
    if transform.lag:
        builder.exclude_rolls(for_bars=for_bars or bool(settings.resample))
    if settings.resample:
        builder.resample_bars(settings.resample)
    builder.exclude_long_gaps()
    if settings.last is not None:
        builder.select_last_values(settings.last)
    if settings.outliers and not input_type:
        builder.apply_outlier_policy()
    if required_count is not None and transform.needs_positive_prices and not input_type:
        builder.drop_nonpositive_history(required_count)
    return builder.build_series()


def _validate_change_column(raw: RawSeries, input_type: InputReturnType) -> None:
    """Raise if the column of `raw` cannot hold the changes that `input_type` declares."""
    column = raw.rows.prices
    if (
        column.min() > 0
        and is_near_random_walk(column)
        and column.mean() * input_type.unit > MAX_MEAN_RETURN
    ):
        raise MixfitError(
            f"{raw.label}: {raw.column.label!r} is a positive random walk, as prices are. Omit "
            "`--holds`, or select the column of changes with `-c`.",
            parameter="holds",
        )
    if not input_type.transform.is_compounding:
        return
    returns = column * input_type.unit
    if (total_losses := np.flatnonzero(returns <= -1)).size:
        line = raw.rows.lines[total_losses[0]]
        alternative = "percent" if input_type.unit == 1 else "pnl"
        raise MixfitError(
            f"{raw.label}, {raw.format_lines(line)}: invalid return of "
            f"{returns[total_losses[0]]:.0%}: expected more than -100%. Correct the row, or pass "
            f"`--holds {alternative}` if the column holds that.",
            parameter="holds",
            line_numbers=[line],
        )
