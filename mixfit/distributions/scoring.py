"""Log densities, probability integral transforms and regime probabilities of observations.

Throughout, `values` has shape (n,) or, for a multivariate `mixture`, (n, d). A `transition` matrix
(k, k) makes the components of `mixture` the states of a hidden Markov model.
"""

from typing import NamedTuple

import numpy as np

from mixfit.arrays import FloatArray, IntArray, iterate_chunks, normalize_log_weights
from mixfit.distributions.forward_backward import (
    BlockLayout,
    compute_state_probabilities,
    run_forward_pass,
)
from mixfit.distributions.multivariate import AnyMixture, MultivariateMixture


class ObservationScores(NamedTuple):
    """A model's evaluation of n observations."""

    log_density: FloatArray  # (n,)
    # (n,): the probability integral transform (PIT). For several series, it is the CDF of the
    # Mahalanobis distance, averaged over the components by their posterior probabilities.
    percentile: FloatArray
    probabilities: FloatArray  # (k, n): the probability of each regime
    regimes: IntArray  # (n,): the zero-based index of the most probable regime

    @property
    def ks_statistic(self) -> float:
        """The Kolmogorov-Smirnov statistic of the PIT values against the uniform distribution."""
        sample_size = self.percentile.size
        differences = np.sort(self.percentile)
        differences -= np.arange(sample_size) / sample_size
        return float(max(differences.max(), 1 / sample_size - differences.min()))


def score_observations(
    values: FloatArray,
    mixture: AnyMixture,
    transition: FloatArray | None = None,
    smoothed: bool = False,
    hard_assignment: bool = False,
) -> ObservationScores:
    """Evaluate `mixture` at each of `values`.

    With a `transition` matrix, the log density and the percentile are those of the one-step-ahead
    predictive distribution. `smoothed` and `hard_assignment` affect only the regime probabilities,
    as in `compute_regime_probabilities`.
    """
    is_posterior_regime = transition is None and not hard_assignment
    regime_probabilities: FloatArray
    if is_posterior_regime:
        regime_probabilities = np.empty((mixture.k, len(values)))
    else:
        regime_probabilities = compute_regime_probabilities(
            values, mixture, transition, hard_assignment=hard_assignment
        )
    log_density = np.empty(len(values))
    percentile = np.empty(len(values))
    for chunk in iterate_chunks(len(values)):
        predicted = mixture.weights[:, None]
        if transition is not None:
            previous = regime_probabilities[:, chunk.start - 1] if chunk.start else mixture.weights
            lagged = np.column_stack([previous, regime_probabilities[:, chunk][:, :-1]])
            predicted = transition.T @ lagged
        with np.errstate(divide="ignore"):
            posterior = mixture.compute_log_densities(values[chunk]) + np.log(predicted)
        log_density[chunk] = normalize_log_weights(posterior)
        if is_posterior_regime:
            regime_probabilities[:, chunk] = posterior
        cdf_weights = posterior if isinstance(mixture, MultivariateMixture) else predicted
        percentile[chunk] = np.minimum(
            (cdf_weights * mixture.compute_component_cdfs(values[chunk])).sum(axis=0), 1.0
        )
    if smoothed and transition is not None:
        del regime_probabilities  # lowers the peak memory of the smoothing pass
        regime_probabilities = compute_regime_probabilities(
            values, mixture, transition, smoothed=True
        )
    return ObservationScores(
        log_density=log_density,
        percentile=percentile,
        probabilities=regime_probabilities,
        regimes=find_most_probable_regimes(regime_probabilities),
    )


def compute_total_log_likelihood(
    values: FloatArray,
    weights: FloatArray | None,
    mixture: AnyMixture,
    transition: FloatArray | None,
) -> float:
    """Return the log-likelihood of `values`, in nats. `weights` apply only without `transition`."""
    if transition is not None:
        layout = BlockLayout.from_row_count(len(values))
        emission_log_densities = layout.to_blocks(mixture.compute_log_densities(values)[None])
        return float(
            run_forward_pass(layout, emission_log_densities, transition[None]).log_likelihood[0]
        )
    log_densities = mixture.log_pdf(values)
    return float(log_densities.sum() if weights is None else log_densities @ weights)


def compute_regime_probabilities(
    values: FloatArray,
    mixture: AnyMixture,
    transition: FloatArray | None = None,
    smoothed: bool = False,
    hard_assignment: bool = False,
) -> FloatArray:
    """Return the probability of each regime at each of `values`, with shape (k, n).

    With a `transition` matrix the probabilities are filtered or, if `smoothed`, conditional on all
    of `values`. `hard_assignment` gives probability 1 to the nearest mean, as k-means does.
    """
    if transition is not None:
        return compute_state_probabilities(
            mixture.compute_log_densities(values), transition, smoothed
        )
    responsibilities = np.empty((mixture.k, len(values)))
    for chunk in iterate_chunks(len(values)):
        if hard_assignment:
            nearest_indices = np.abs(values[chunk] - mixture.means[:, None]).argmin(axis=0)
            responsibilities[:, chunk] = nearest_indices == np.arange(mixture.k)[:, None]
        else:
            responsibilities[:, chunk] = mixture.compute_responsibilities(values[chunk])
    return responsibilities


def find_most_probable_regimes(regime_probabilities: FloatArray) -> IntArray:
    """Return the argmax over k of `regime_probabilities` (k, n), in chunks to bound the memory."""
    row_chunks = iterate_chunks(regime_probabilities.shape[1])
    return np.concatenate([regime_probabilities[:, chunk].argmax(axis=0) for chunk in row_chunks])
