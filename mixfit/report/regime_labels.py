"""Text that the tables and the figure of score share."""

from mixfit.analysis.scoring import ScoringResult
from mixfit.report.formatting import format_count, format_number, format_percent


def get_sample_label(result: ScoringResult) -> str:
    """Return whether the labels of `result` are in-sample or out-of-sample."""
    if result.options.smoothed or result.in_sample_count == result.row_count:
        return "in-sample"
    return "partly in-sample" if result.in_sample_count else "out-of-sample"


def describe_switches(result: ScoringResult) -> str:
    """Return text such as "31 times (2.2 a year), with hysteresis at 0.9"."""
    statistics = result.statistics
    text = format_count(statistics.switch_count, "time")
    if statistics.switches_per_year is not None:
        text += f" ({statistics.switches_per_year:,.1f} a year)"
    if result.options.hysteresis is not None:
        text += f", with hysteresis at {result.options.hysteresis:g}"
    return text


def format_change(value: float | None, is_relative: bool) -> str:
    """Format a volatility or a loss, as a percentage if `is_relative`."""
    if value is None:
        return "-"
    return format_percent(value) if is_relative else format_number(value, 3)
