"""A multivariate mixture of normal or Student t components."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from mixfit.arrays import FloatArray, IntArray, iterate_chunks, normalize_log_weights
from mixfit.distributions.families import ComponentFamily, get_family
from mixfit.distributions.mixture import Mixture
from mixfit.errors import MixfitError

DISTANCE_CHUNK_ROWS = 4_096  # the work array has k * d numbers for each row


@dataclass(frozen=True, eq=False)
class MultivariateMixture:
    """A mixture of k normal or Student t components in d dimensions, one for each series.

    It has `pdf`, `log_pdf` and `sample`. For a CDF or quantiles, take a marginal or a projection,
    which is a `Mixture`. `len` and `==` behave as for `Mixture`.

    Attributes
    ----------
    weights : ndarray of shape (k,)
    means : ndarray of shape (k, d)
    scale_matrices : ndarray of shape (k, d, d)
        These equal the covariances only for normal components.
    df : float or None
        The degrees of freedom that Student t components share, or None for normal components.
    """

    weights: FloatArray
    means: FloatArray
    scale_matrices: FloatArray
    df: float | None = None

    def __len__(self) -> int:
        return self.k

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, MultivariateMixture):
            return NotImplemented
        return (
            self.df == other.df
            and np.array_equal(self.weights, other.weights)
            and np.array_equal(self.means, other.means)
            and np.array_equal(self.scale_matrices, other.scale_matrices)
        )

    @property
    def k(self) -> int:
        """The number of components."""
        return self.weights.size

    @property
    def dimension(self) -> int:
        """The number of series, d."""
        return int(self.means.shape[1])

    @property
    def component_family(self) -> ComponentFamily:
        """The distribution of a standardized component."""
        return get_family(self.df)

    @property
    def family(self) -> str:
        """The name of the component family: "normal" or "t"."""
        return self.component_family.name

    @property
    def covariances(self) -> FloatArray:
        """The covariance matrix of each component, with shape (k, d, d)."""
        return (
            self.scale_matrices
            if self.df is None
            else self.scale_matrices * self.component_family.variance
        )

    @property
    def sds(self) -> FloatArray:
        """The standard deviation of each series in each component, with shape (k, d)."""
        return np.sqrt(np.diagonal(self.covariances, axis1=1, axis2=2))

    @property
    def correlations(self) -> FloatArray:
        """The correlation matrix of each component, with shape (k, d, d)."""
        return self.covariances / self.sds[:, :, None] / self.sds[:, None, :]

    @property
    def mean(self) -> FloatArray:
        """The mean of the mixture, with shape (d,)."""
        return np.asarray(self.weights @ self.means)

    @property
    def covariance(self) -> FloatArray:
        """The covariance matrix of the mixture, with shape (d, d)."""
        offsets = self.means - self.mean
        within_covariance = np.tensordot(self.weights, self.covariances, 1)
        return np.asarray(within_covariance + offsets.T * self.weights @ offsets)

    def pdf(self, x: ArrayLike) -> FloatArray:
        """Return the probability density at the points `x` (..., d), with shape (...)."""
        return np.exp(self.log_pdf(x))

    def log_pdf(self, x: ArrayLike) -> FloatArray:
        """Return the log of the probability density at the points `x` (..., d), as (...)."""
        points = np.asarray(x, dtype=np.float64)
        if points.shape[-1:] != (self.dimension,):
            raise MixfitError(
                f"Invalid x of shape {points.shape}: expected a last axis of length "
                f"{self.dimension}, with one value for each series.",
                parameter="x",
            )
        log_densities = normalize_log_weights(
            self._compute_log_joint(points.reshape(-1, self.dimension))
        )
        return log_densities.reshape(points.shape[:-1])[()]

    def sample(self, n: int, seed: int | np.random.Generator | None = None) -> FloatArray:
        """Return `n` independent draws (n, d). `seed` is passed to `numpy.random.default_rng`."""
        rng = np.random.default_rng(seed)
        return self.sample_components(
            rng.choice(self.k, size=n, p=self.weights / self.weights.sum()), rng
        )

    def get_marginal(self, column: int) -> Mixture:
        """Return the marginal distribution of the series at index `column`."""
        return self.project_onto(np.eye(self.dimension)[column])

    def project_onto(self, amounts: FloatArray) -> Mixture:
        """Return the distribution of the sum of the series weighted by `amounts` (d,)."""
        scales = np.sqrt(self.scale_matrices @ amounts @ amounts)
        return Mixture.build_unchecked(self.weights, self.means @ amounts, scales, self.df)

    def compute_covariances_with(self, amounts: FloatArray) -> FloatArray:
        """Return each series' covariance with the sum weighted by `amounts`, as (k, d)."""
        return np.asarray(self.covariances @ amounts)

    def compute_squared_distances(self, rows: FloatArray) -> FloatArray:
        """Return the squared Mahalanobis distances of `rows` (n, d), with shape (k, n)."""
        whitening_matrices = np.linalg.inv(self._compute_cholesky_factors()).mT
        squared_distances = np.empty((self.k, len(rows)))
        for chunk in iterate_chunks(len(rows), DISTANCE_CHUNK_ROWS):
            z = (rows[chunk] - self.means[:, None]) @ whitening_matrices
            squared_distances[:, chunk] = np.vecdot(z, z)
        return squared_distances

    def compute_log_densities(self, rows: FloatArray) -> FloatArray:
        """Return each component's unweighted log density at `rows` (n, d), with shape (k, n)."""
        family = self.component_family
        cholesky_diagonals = np.diagonal(self._compute_cholesky_factors(), axis1=1, axis2=2)
        log_densities = family.compute_log_kernel(
            self.compute_squared_distances(rows), self.dimension
        )
        log_densities -= np.log(cholesky_diagonals).sum(axis=1)[:, None]
        log_densities += family.compute_log_normalizer(self.dimension)
        return log_densities

    def compute_component_cdfs(self, rows: FloatArray) -> FloatArray:
        """Return each component's CDF of the Mahalanobis distance at `rows` (n, d), as (k, n)."""
        return self.component_family.compute_distance_cdf(
            self.compute_squared_distances(rows), self.dimension
        )

    def compute_responsibilities(self, rows: FloatArray) -> FloatArray:
        """Return each component's posterior probability given `rows` (n, d), with shape (k, n)."""
        responsibilities = self._compute_log_joint(np.asarray(rows, dtype=np.float64))
        normalize_log_weights(responsibilities)
        return responsibilities

    def sample_components(
        self, component_indices: IntArray, rng: np.random.Generator
    ) -> FloatArray:
        """Return one draw from each of the components at `component_indices` (n,), as (n, d)."""
        rows = self.component_family.sample_vectors(component_indices.size, self.dimension, rng)
        for component, cholesky_factor in enumerate(self._compute_cholesky_factors()):
            is_member = component_indices == component
            rows[is_member] = self.means[component] + rows[is_member] @ cholesky_factor.T
        return rows

    def select_components(self, indices: IntArray) -> Self:
        """Return the components at `indices`, in that order. The weights are not renormalized."""
        return type(self)(
            self.weights[indices], self.means[indices], self.scale_matrices[indices], self.df
        )

    def replace_weights(self, weights: FloatArray) -> Self:
        """Return the same components with other `weights` (k,)."""
        return replace(self, weights=weights)

    def to_normal_mixture(self) -> MultivariateMixture:
        """Return a normal mixture, in which each t component is a run of concentric normals."""
        if self.df is None:
            return self
        nodes = self.component_family.to_scale_mixture()
        covariances = self.scale_matrices[:, None] * np.square(nodes.sds)[:, None, None]
        return MultivariateMixture(
            weights=np.outer(self.weights, nodes.weights).ravel(),
            means=self.means.repeat(nodes.weights.size, axis=0),
            scale_matrices=covariances.reshape(-1, self.dimension, self.dimension),
        )

    def _compute_cholesky_factors(self) -> FloatArray:
        return np.asarray(np.linalg.cholesky(self.scale_matrices), dtype=np.float64)

    def _compute_log_joint(self, rows: FloatArray) -> FloatArray:
        with np.errstate(divide="ignore"):
            return self.compute_log_densities(rows) + np.log(self.weights)[:, None]


AnyMixture = Mixture | MultivariateMixture  # a runtime union, for use with isinstance
