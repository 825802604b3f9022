"""The emission model and the starts of a hidden Markov model of several series."""

import numpy as np

from mixfit.arrays import BoolArray, FloatArray, IntArray, sum_records
from mixfit.distributions.batch import INITIAL_DF, NEARLY_NORMAL_DF
from mixfit.distributions.forward_backward import BlockLayout
from mixfit.distributions.multivariate import MultivariateMixture
from mixfit.fitting.hmm.search import (
    DEFAULT_PERSISTENCE,
    HmmBatch,
    build_persistent_chains,
    select_subsamples,
)
from mixfit.fitting.multivariate import steps
from mixfit.fitting.multivariate.batch import MultivariateMixtureBatch
from mixfit.fitting.multivariate.initialization import (
    compute_partition_statistics,
    generate_partition_labels,
)
from mixfit.fitting.multivariate.parameterization import CholeskyParameterization
from mixfit.fitting.multivariate.whitening import WhitenedSample

RANDOM_PARTITIONS_PER_STATE = 6  # for each state after the first
NORM_PARTITION_PERSISTENCES = (0.3, 0.6)  # of the first two partitions, which ignore time


class MultivariateHmmData:
    """The `HmmData` of a whitened `sample` whose rows are in time order."""

    def __init__(self, sample: WhitenedSample, equal_variance: bool) -> None:
        norms = np.linalg.norm(sample.coordinates, axis=0)
        subsamples = [sample.coordinates[:, rows] for rows in select_subsamples(norms)]
        self.sample = sample
        self.stages = [
            _MultivariateEmissions(coordinates, sample, equal_variance)
            for coordinates in subsamples
        ]
        self._search_coordinates = subsamples[0]
        self._equal_variance = equal_variance

    def standardize_start(
        self, mixture: MultivariateMixture, is_student: bool
    ) -> MultivariateMixtureBatch:
        states = self.sample.standardize_mixture(mixture)
        if self._equal_variance:
            pooled = np.tensordot(states.weights, states.scale_matrices, 1)
            states = states._replace(scale_matrices=pooled + np.zeros_like(states.scale_matrices))
        if states.is_student != is_student:
            states = states.replace_df(NEARLY_NORMAL_DF if is_student else None)
        return states.select_starts(None)

    def generate_starts(self, k: int, is_student: bool) -> HmmBatch[MultivariateMixtureBatch]:
        """Return models whose `k` states are fitted to partitions of the rows."""
        coordinates = self._search_coordinates
        random_count = RANDOM_PARTITIONS_PER_STATE * (k - 1)
        labels = generate_partition_labels(coordinates, k, random_count, np.random.default_rng(0))
        features = steps.QuadraticFeatures(coordinates, np.ones(coordinates.shape[1]))
        statistics = compute_partition_statistics(features, labels, k)
        df = np.full((len(labels), int(is_student)), INITIAL_DF)
        states = steps.run_m_step(statistics, df, self.sample, self._equal_variance)
        persistences = np.full(len(labels), DEFAULT_PERSISTENCE)
        persistences[: len(NORM_PARTITION_PERSISTENCES)] = NORM_PARTITION_PERSISTENCES
        return build_persistent_chains(states, persistences)


class _MultivariateEmissions:
    """The `EmissionModel` of `coordinates` (d, n), which are some or all of those of `sample`."""

    def __init__(
        self, coordinates: FloatArray, sample: WhitenedSample, equal_variance: bool
    ) -> None:
        self.layout = BlockLayout.from_row_count(coordinates.shape[1])
        self.sample = sample
        self.equal_variance = equal_variance
        blocked = self.layout.to_blocks(coordinates).swapaxes(0, 1).reshape(len(coordinates), -1)
        self._features = steps.QuadraticFeatures(blocked, np.ones(blocked.shape[1]))

    def compute_log_densities(self, states: MultivariateMixtureBatch) -> FloatArray:
        densities = steps.FeatureDensities(states, 1.0)
        blocks = [densities.compute_log_densities(block) for _, block in self._features]
        log_densities = np.concatenate(blocks, axis=-1)
        blocked = log_densities.reshape(*log_densities.shape[:2], self.layout.block_length, -1)
        return np.moveaxis(blocked, 2, 0).copy()

    def compute_statistics(
        self, states: MultivariateMixtureBatch, smoothed: FloatArray
    ) -> steps.FeatureStatistics:
        responsibilities = np.moveaxis(smoothed, 0, 2).reshape(*states.weights.shape, -1)
        densities = steps.FeatureDensities(states, 1.0)
        unused_log_likelihood = np.zeros(1)
        block_statistics = (
            densities.compute_statistics(block, responsibilities[..., rows], unused_log_likelihood)
            for rows, block in self._features
        )
        return steps.FeatureStatistics(*sum_records(block_statistics))

    def run_m_step(
        self, states: MultivariateMixtureBatch, smoothed: FloatArray
    ) -> MultivariateMixtureBatch:
        statistics = self.compute_statistics(states, smoothed)
        return steps.run_m_step(statistics, states.df, self.sample, self.equal_variance)

    def build_parameterization(
        self, states: MultivariateMixtureBatch
    ) -> _MultivariateStateParameterization:
        return _MultivariateStateParameterization(self, states)

    def is_nondegenerate(self, states: MultivariateMixtureBatch) -> bool:
        return bool(self._mask_nondegenerate(states).all())

    def rank_starts(
        self, states: MultivariateMixtureBatch, log_likelihoods: FloatArray
    ) -> IntArray:
        return steps.rank_distinct_starts(states, log_likelihoods, self._mask_nondegenerate(states))

    def _mask_nondegenerate(self, states: MultivariateMixtureBatch) -> BoolArray:
        return steps.mask_nondegenerate_starts(
            states, self.sample, self.layout.row_count, self.equal_variance
        )


class _MultivariateStateParameterization(CholeskyParameterization):
    def __init__(self, emissions: _MultivariateEmissions, states: MultivariateMixtureBatch) -> None:
        super().__init__(states, emissions.sample.covariance_floor, emissions.equal_variance)
        self._emissions = emissions

    def compute_state_gradient(
        self, point: FloatArray, states: MultivariateMixtureBatch, smoothed: FloatArray
    ) -> FloatArray:
        statistics = self._emissions.compute_statistics(states, smoothed)
        return self.compute_gradient(point, states, statistics)
