"""Descriptions of data and formatters for a mixture's values, shared by tables and figures."""

from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from mixfit.data.series import Provenance
from mixfit.distributions.mixture import Mixture
from mixfit.limits import DEFAULT_K
from mixfit.report.formatting import (
    NumberFormatter,
    format_count,
    format_number,
    get_period_name,
    make_formatter,
)

MAX_SD_RATIO_FOR_SHARED_FORMAT = 30  # a narrower component would lose its significant digits
DEFAULT_GMM_CANDIDATE = f"gmm-{DEFAULT_K}"  # compare always shows it, as the fit to improve on


def get_file_name(provenance: Provenance) -> str:
    """Return the name of the file in `provenance`, or "" unless there is exactly one."""
    paths = {member.path for member in list_members(provenance)}
    path = paths.pop() if len(paths) == 1 else None
    return Path(path).name if path else ""


def describe_sample(provenance: Provenance) -> str:
    """Return the sample size and dates, such as "1,797 values, 2020-12-31 to 2025-12-01"."""
    size = format_count(provenance.n or 0, "joint observation" if provenance.members else "value")
    if not provenance.first_date:
        return size
    return f"{size}, {provenance.first_date} to {provenance.last_date}"


def describe_preprocessing(provenance: Provenance) -> list[str]:
    """Return a phrase for each resampling and weighting option in `provenance`."""
    settings = provenance.settings
    phrases = []
    if settings.resample:
        phrases.append(f"resampled to {settings.resample}")
    if settings.weights:
        phrases.append(f"weighted by {settings.weights}")
    if settings.half_life:
        period_name = get_period_name(provenance.periods_per_year)
        phrases.append(f"half-life {settings.half_life:g} {period_name}s")
    return phrases


def label_positions(names: Sequence[str], currencies: Iterable[str]) -> list[str]:
    """Return `names`, marking each of `currencies`, whose component ES is not only its cash's."""
    codes = set(currencies)
    return [f"{name} (currency)" if name in codes else name for name in names]


def make_value_formatter(mixture: Mixture, digits: int = 4) -> NumberFormatter:
    """Return a formatter for values of `mixture`, with `digits` digits of its median sd."""
    magnitudes = np.abs(mixture.means) + mixture.sds
    return make_formatter(_compute_median_sd(mixture), magnitudes.tolist(), digits)


def make_sd_formatter(mixture: Mixture) -> NumberFormatter:
    """Return the formatter for the sds of `mixture`, which is that of its values if possible."""
    if mixture.sds.min() > _compute_median_sd(mixture) / MAX_SD_RATIO_FOR_SHARED_FORMAT:
        return make_value_formatter(mixture)
    return format_number


def list_members(provenance: Provenance) -> Sequence[Provenance]:
    """Return the provenance of each series in a panel, or `provenance` itself for one series."""
    return provenance.members or [provenance]


def _compute_median_sd(mixture: Mixture) -> float:
    # np.median imports numpy.ma, which would slow the start-up of every fit.
    sorted_sds = np.sort(mixture.sds)
    return float(sorted_sds[(mixture.k - 1) // 2] + sorted_sds[mixture.k // 2]) / 2
