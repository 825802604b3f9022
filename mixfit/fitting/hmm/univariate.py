"""The emission model and the starts of a hidden Markov model of one series."""

import math

import numpy as np

from mixfit.arrays import FloatArray, IntArray, sum_records
from mixfit.distributions.batch import (
    INITIAL_DF,
    NEARLY_NORMAL_DF,
    FitConstraints,
    MixtureBatch,
    concatenate_batches,
)
from mixfit.distributions.families import StudentTFamily
from mixfit.distributions.forward_backward import BlockLayout
from mixfit.distributions.mixture import Mixture
from mixfit.fitting.degeneracy import is_nondegenerate
from mixfit.fitting.hmm.search import (
    DEFAULT_PERSISTENCE,
    MIN_SCALING_WEIGHT,
    HmmBatch,
    build_persistent_chains,
    select_subsamples,
)
from mixfit.fitting.optimizers.degrees_of_freedom import DfParameterization
from mixfit.fitting.optimizers.multistart import COARSE_TOLERANCE
from mixfit.fitting.optimizers.partitions import (
    QuantilePartition,
    build_volatility_partitions,
    compute_moving_sum,
    compute_upper_tail_quantiles,
)
from mixfit.fitting.standardization import StandardizedSample
from mixfit.fitting.univariate import steps
from mixfit.fitting.univariate.ranking import rank_candidates
from mixfit.fitting.univariate.search import iterate_sample_beams
from mixfit.limits import MAX_K

BEST_MIXTURE_PERSISTENCES = (0.0, 0.6)  # of two extra starts from the best static mixture
MIN_RELATIVE_EXCESS_VARIANCE = 1e-4  # above the floor; the gradient vanishes exactly on it


class UnivariateHmmData:
    """The `HmmData` of `values` in time order, standardized as their sorted `sample` is."""

    def __init__(
        self, values: FloatArray, sample: StandardizedSample, equal_variance: bool
    ) -> None:
        standardized = sample.standardize_values(values)
        subsamples = [standardized[rows] for rows in select_subsamples(standardized)]
        self.sample = sample
        self._constraints = sample.get_constraints(equal_variance)
        self.stages = [
            _UnivariateEmissions(subsample, self._constraints._replace(sample_size=subsample.size))
            for subsample in subsamples
        ]
        self._search_values = subsamples[0]
        self._static_beams = iterate_sample_beams(
            sample, MAX_K["hmm"], is_student=False, equal_variance=equal_variance
        )
        self._static_mixtures: list[MixtureBatch] = []  # the best for k = 1, 2, ...

    def standardize_start(self, mixture: Mixture, is_student: bool) -> MixtureBatch:
        states = self._constraints.constrain_parameters(self.sample.standardize_mixture(mixture))
        if states.is_student != is_student:
            states = states.replace_df(NEARLY_NORMAL_DF if is_student else None)
        return states.select_mixtures(None)

    def generate_starts(self, k: int, is_student: bool) -> HmmBatch[MixtureBatch]:
        """Return models of `k` states from the best static mixtures and from row partitions."""
        values = self._search_values
        while len(self._static_mixtures) < k:
            self._static_mixtures.append(next(self._static_beams).mixtures)
        mixtures = self._static_mixtures[k - 1]
        even_quantiles = np.linspace(0, 1, k + 1)
        local_level = compute_moving_sum(values, 25)
        partitions = [
            QuantilePartition(values, even_quantiles),
            QuantilePartition(compute_moving_sum(values, 5), even_quantiles),
            QuantilePartition(local_level, even_quantiles**2),
            QuantilePartition(local_level, compute_upper_tail_quantiles(k, 2)),
            *build_volatility_partitions(np.abs(values), k),  # the values are median-centered
        ]
        extra_count = len(BEST_MIXTURE_PERSISTENCES)
        states = concatenate_batches(
            [
                mixtures.select_mixtures([0] * extra_count),
                mixtures,
                *(_fit_partition(values, partition) for partition in partitions),
            ]
        )
        if is_student:
            scales = states.scales * math.sqrt(1 - 2 / INITIAL_DF)  # preserves each variance
            states = states._replace(scales=scales).replace_df(INITIAL_DF)
        persistences = np.full(len(states.weights), DEFAULT_PERSISTENCE)
        persistences[:extra_count] = BEST_MIXTURE_PERSISTENCES
        return build_persistent_chains(self._constraints.constrain_parameters(states), persistences)


def _fit_partition(values: FloatArray, partition: QuantilePartition) -> MixtureBatch:
    """Return a batch of one mixture, with a normal component for each group of `partition`."""
    groups = [values[rows] for rows in partition.split_rows()]
    moments = [(group.size / values.size, group.mean(), group.std()) for group in groups]
    weights, means, sds = np.array(moments).T[:, None]
    return MixtureBatch.from_normal_parameters(weights, means, sds)


class _UnivariateEmissions:
    """The `EmissionModel` of standardized `values`, under `constraints`."""

    def __init__(self, values: FloatArray, constraints: FitConstraints) -> None:
        self.layout = BlockLayout.from_row_count(values.size)
        self.constraints = constraints
        self._blocked_values = self.layout.to_blocks(values)[:, None]

    def compute_log_densities(self, states: MixtureBatch) -> FloatArray:
        layout = self.layout
        log_densities = np.empty((layout.block_length, *states.means.shape, layout.block_count))
        for rows in layout.split_block_rows(states.means.size):
            _, half_squares = steps.compute_standardized_residuals(
                self._blocked_values[rows], states
            )
            log_densities[rows] = steps.compute_component_log_densities(half_squares, states, 1.0)
        return log_densities

    def compute_statistics(
        self, states: MixtureBatch, smoothed: FloatArray, with_df_gradient: bool = False
    ) -> steps.SufficientStatistics:
        """Return the sufficient statistics of `states`, weighted by `smoothed`.

        If `with_df_gradient`, their `log_likelihood` field holds the gradient in log df.
        """

        def sum_rows(rows: slice) -> list[FloatArray]:
            residuals, half_squares = steps.compute_standardized_residuals(
                self._blocked_values[rows], states
            )
            log_df_gradient = np.zeros(1)
            if with_df_gradient:
                df_scores = StudentTFamily(states.df[..., None]).compute_df_scores(half_squares)
                log_df_gradient += np.vecdot(smoothed[rows], df_scores).sum()
            statistics = steps.compute_sufficient_statistics(
                log_df_gradient, smoothed[rows], residuals, half_squares, states
            )
            return [field.sum(axis=0) for field in statistics]

        return steps.SufficientStatistics(
            *sum_records(map(sum_rows, self.layout.split_block_rows(states.means.size)))
        )

    def run_m_step(self, states: MixtureBatch, smoothed: FloatArray) -> MixtureBatch:
        return steps.run_m_step(states, self.compute_statistics(states, smoothed), self.constraints)

    def build_parameterization(self, states: MixtureBatch) -> _UnivariateStateParameterization:
        return _UnivariateStateParameterization(self, states)

    def is_nondegenerate(self, states: MixtureBatch) -> bool:
        return bool(is_nondegenerate(states, self.constraints).all())

    def rank_starts(self, states: MixtureBatch, log_likelihoods: FloatArray) -> IntArray:
        ranking = rank_candidates(
            states.select_mixtures(None), log_likelihoods[None], self.constraints, COARSE_TOLERANCE
        )
        return ranking.order[0, : ranking.distinct_counts[0]]


class _UnivariateStateParameterization:
    """Coordinates centered on `states`, a batch of one: the means, excess scales, and then df.

    A squared scale is the squared floor plus a squared excess, so the floor is an interior point.
    """

    def __init__(self, emissions: _UnivariateEmissions, states: MixtureBatch) -> None:
        self._emissions = emissions
        self._constraints = emissions.constraints
        self._states = states
        weights, means, scales, df = states.select_mixtures(0)
        excess_variances = scales**2 - self._constraints.min_sd**2
        excesses = np.sqrt(np.maximum(excess_variances, MIN_RELATIVE_EXCESS_VARIANCE * scales**2))
        mean_units = scales / np.sqrt(np.maximum(weights, MIN_SCALING_WEIGHT))
        excess_units: FloatArray = mean_units
        if self._constraints.equal_variance:
            excesses = excesses[:1]
            excess_units = scales[:1]
        self._origin = np.append(means, excesses)
        self._units = np.append(mean_units, excess_units / math.sqrt(2))
        self._df = DfParameterization(df)
        self.dimension = self._origin.size + self._df.dimension

    def build_model(self, point: FloatArray) -> MixtureBatch:
        means, excesses = self._unpack_point(point)
        scales = np.broadcast_to(np.hypot(excesses, self._constraints.min_sd), means.shape)
        return MixtureBatch(
            weights=self._states.weights,
            means=means[None],
            scales=scales[None],
            df=self._df.compute_df(point)[None],
        )

    def compute_state_gradient(
        self, point: FloatArray, states: MixtureBatch, smoothed: FloatArray
    ) -> FloatArray:
        statistics = self._emissions.compute_statistics(states, smoothed, states.is_student)
        _, excesses = self._unpack_point(point)
        excess_gradient = (
            (statistics.squared_z_sums - statistics.component_counts) * excesses / states.scales**2
        )
        if self._constraints.equal_variance:
            excess_gradient = excess_gradient.sum(keepdims=True)
        gradient = self._units * np.append(statistics.z_sums / states.scales, excess_gradient)
        return np.append(gradient, self._df.compute_gradient(point, statistics.log_likelihood))

    def _unpack_point(self, point: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Return the means and the excess scales at `point`."""
        parameters = self._origin + self._units * point[: self._origin.size]
        return parameters[: self._states.k], parameters[self._states.k :]
