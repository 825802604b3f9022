"""Matches the components of a refit to those of the previous model, and measures the drift."""

from itertools import count
from typing import NamedTuple

import numpy as np

from mixfit.analysis.model import MixtureModel
from mixfit.distributions import comparison
from mixfit.distributions.multivariate import AnyMixture


class ComponentChange(NamedTuple):
    """Current minus previous parameters. A joint model's mean and sd are averaged over series.

    The field names are the keys of the JSON field `drift.components`.
    """

    id: int
    weight: float
    mean: float
    sd: float


class ModelDrift(NamedTuple):
    distance: float  # the Kolmogorov-Smirnov distance between the previous and current mixtures
    since: str | None  # the last date of the previous model's data
    component_changes: tuple[ComponentChange, ...]


class ComponentTracking(NamedTuple):
    """Component ids that are stable across refits, and the drift if there is a previous model."""

    ids: tuple[int, ...]
    drift: ModelDrift | None = None


def build_component_tracking(
    mixture: AnyMixture, previous_model: MixtureModel | None, /
) -> ComponentTracking:
    """Give each component of `mixture` the id of its match in `previous_model`, or a new id."""
    if previous_model is None or type(previous_model.components) is not type(mixture):
        return ComponentTracking(ids=tuple(range(1, mixture.k + 1)))
    previous = previous_model.components
    matches = comparison.match_component_indices(
        previous, mixture
    )  # current index to previous index
    new_ids = count(max(previous_model.ids) + 1)
    ids = tuple(
        previous_model.ids[matches[index]] if index in matches else next(new_ids)
        for index in range(mixture.k)
    )
    sds = mixture.sds
    previous_sds = previous.sds
    changes = tuple(
        ComponentChange(
            id=ids[index],
            weight=float(mixture.weights[index] - previous.weights[previous_index]),
            mean=float(np.mean(mixture.means[index] - previous.means[previous_index])),
            sd=float(np.mean(sds[index] - previous_sds[previous_index])),
        )
        for index, previous_index in matches.items()
    )
    drift = ModelDrift(
        distance=comparison.compute_kolmogorov_distance(previous, mixture),
        since=previous_model.provenance.last_date,
        component_changes=changes,
    )
    return ComponentTracking(ids=ids, drift=drift)
