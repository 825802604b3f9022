"""Evaluation of a saved model at points."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from mixfit.analysis.model import (
    MixtureModel,
)
from mixfit.arrays import FloatArray
from mixfit.data.transforms import TRANSFORMS, Transform
from mixfit.distributions.empirical import QUANTILE_PROBABILITIES
from mixfit.distributions.mixture import Mixture
from mixfit.errors import MixfitError, ResultWarning

MAX_PLAUSIBLE_Z_SCORE = 12  # a point further above the mean is probably a typing mistake


@dataclass(frozen=True)
class Evaluation:
    """The density `pdf` and the distribution function `cdf` of `model` at the points `x`."""

    model: MixtureModel
    x: FloatArray
    pdf: FloatArray
    cdf: FloatArray

    @property
    def warnings(self) -> tuple[ResultWarning, ...]:
        return self.model.warnings

    @property
    def quantity(self) -> str:
        return describe_model_quantity(self.model)


def describe_model_quantity(model: MixtureModel) -> str:
    """Return what the components of `model` measure, such as "log return of Close"."""
    if model.metadata.book:
        return "book P&L"
    if not model.has_transform:
        return "value"
    settings = replace(model.provenance.settings, transform=_get_model_transform(model).name)
    quantity = model.provenance._replace(settings=settings).quantity
    horizon = model.metadata.horizon or 1
    return f"{quantity} over {horizon:,} periods" if horizon > 1 else quantity


def evaluate_model(
    model: MixtureModel, at: Sequence[float], probabilities: Sequence[float]
) -> Evaluation:
    """Evaluate the density and the CDF of a univariate model.

    Parameters
    ----------
    model : MixtureModel
        A model of one series.
    at : sequence of float
        Points in the units of the model's values.
    probabilities : sequence of float
        Probabilities whose quantiles are appended to `at`. If both are empty, nine standard ones.

    Returns
    -------
    Evaluation
        Arrays with one element for each point.
    """
    mixture = model.mixture
    max_plausible_value = mixture.mean + MAX_PLAUSIBLE_Z_SCORE * mixture.sd
    reject_split_thousands(at, mixture.mean / 5, max_plausible_value, "--at")
    if model.has_transform and not model.metadata.book:
        _reject_price_points(at, mixture, _get_model_transform(model), model.provenance.last_price)
    if not at and not probabilities:
        probabilities = QUANTILE_PROBABILITIES
    x = np.append(at, mixture.quantile(probabilities) if probabilities else [])
    return Evaluation(model=model, x=x, pdf=mixture.pdf(x), cdf=mixture.cdf(x))


def reject_split_thousands(numbers: Sequence[float], low: float, high: float, option: str) -> None:
    """Reject neighboring `numbers` of `option` that are one number split at a thousands separator.

    80,500 is rejected if 80500 lies between `low` and `high`, and both 80 and 500 lie far below.
    """
    for thousands, units in pairwise(numbers):
        are_integers = thousands == int(thousands) and units == int(units)
        are_digit_groups = are_integers and 0 < thousands < 1_000 and 100 <= units < 1_000
        combined = 1_000 * thousands + units
        if are_digit_groups and low <= combined <= high and units < combined / 20 < low:
            raise MixfitError(
                f"`{option} {thousands:g},{units:g}` lists two numbers, both far out of range. "
                f"Write {combined:.0f} without its comma.",
                parameter=option.removeprefix("--"),
            )


def _get_model_transform(model: MixtureModel) -> Transform:
    """Return the transform of the components, which for a forecast may differ from the data's."""
    return (
        TRANSFORMS[model.metadata.transform_name]
        if model.metadata.transform_name
        else model.provenance.transform
    )


def _reject_price_points(
    points: Sequence[float], mixture: Mixture, transform: Transform, last_price: float | None
) -> None:
    """Reject any of `points` that is a price, if `mixture` models changes or log prices."""
    if not (transform.is_change or transform.is_log):
        return
    max_plausible_value = mixture.means.max() + MAX_PLAUSIBLE_Z_SCORE * mixture.sds.max()
    remedy = "Give its log."
    if transform.is_change:
        remedy = "For the probability of a price, use forecast with `--above` or `--below`."
    for point in points:
        is_near_last_price = bool(last_price and 0.5 < point / last_price < 2)
        resembles_price = is_near_last_price or (transform.is_relative and point > 1)
        if point > max_plausible_value and resembles_price:
            raise MixfitError(
                f"`--at {point:.10g}` looks like a price, but this is a model of the "
                f"{transform.description_template.format('price')}. {remedy}",
                parameter="at",
            )
