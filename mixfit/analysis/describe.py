"""Descriptive statistics and data-quality findings, which need no fitted model."""

from dataclasses import dataclass

import numpy as np

from mixfit.arrays import FloatArray
from mixfit.data.checks import Finding, list_findings
from mixfit.data.panel import Panel, PreparedData, prefix_warning
from mixfit.data.series import PreparedSeries
from mixfit.distributions import empirical
from mixfit.errors import MixfitError, ResultWarning
from mixfit.fitting.standardization import check_spread


@dataclass(frozen=True)
class SeriesDescription:
    """Descriptive statistics of one series."""

    data: PreparedSeries
    moments: empirical.Moments
    minimum: float
    maximum: float
    quantiles: tuple[empirical.QuantileComparison, ...]
    zero_return_fraction: float  # of the rows, those that repeat the previous price
    findings: tuple[Finding, ...]

    @property
    def warnings(self) -> tuple[ResultWarning, ...]:
        return (*self.data.warnings, *(finding.to_warning(self.data) for finding in self.findings))


@dataclass(frozen=True)
class JointDescription:
    """Descriptive statistics of each series of a panel, and their `correlation` matrix."""

    data: Panel
    members: tuple[SeriesDescription, ...]
    correlation: FloatArray

    @property
    def warnings(self) -> tuple[ResultWarning, ...]:
        member_warnings = (
            prefix_warning(name, finding.to_warning(member.data))
            for name, member in zip(self.data.names, self.members, strict=True)
            for finding in member.findings
        )
        return (*self.data.warnings, *member_warnings)


def describe_data(data: PreparedData) -> SeriesDescription | JointDescription:
    """Compute moments, quantiles and data-quality findings.

    Parameters
    ----------
    data : PreparedSeries or Panel
        The transformed values. A constant series is an error.

    Returns
    -------
    SeriesDescription or JointDescription
        The latter for a panel.
    """
    if isinstance(data, PreparedSeries):
        return _describe_series(data)
    members = []
    for name, member in zip(data.names, data.members, strict=True):
        try:
            members.append(_describe_series(member))
        except MixfitError as error:
            raise error.with_prefix(f"series {name}: ") from error
    correlation = np.atleast_2d(np.corrcoef(data.values.T))
    return JointDescription(data=data, members=tuple(members), correlation=correlation)


def _describe_series(series: PreparedSeries) -> SeriesDescription:
    sorted_values = np.sort(series.values)
    check_spread(sorted_values)
    moments = empirical.compute_moments(series.values)
    prices = series.rows.prices
    is_unchanged = prices[1:] == prices[:-1] if series.has_prices else prices == 0
    return SeriesDescription(
        data=series,
        moments=moments,
        minimum=float(sorted_values[0]),
        maximum=float(sorted_values[-1]),
        quantiles=tuple(empirical.compare_quantiles(sorted_values, moments)),
        zero_return_fraction=float(is_unchanged.mean()),
        findings=tuple(list_findings(series)),
    )
