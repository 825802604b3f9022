"""A scikit-learn `GaussianMixture` with a global search. Requires the `sklearn` extra."""

import warnings
from collections.abc import Iterator
from copy import copy
from itertools import combinations
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from mixfit.arrays import FloatArray, IntArray
from mixfit.distributions.multivariate import MultivariateMixture
from mixfit.errors import MixfitError, WarningCode
from mixfit.fitting.diagnostics import compute_outlier_bounds
from mixfit.fitting.multivariate.gmm import MultivariateMixtureSearch
from mixfit.fitting.multivariate.whitening import whiten_values
from mixfit.fitting.results import OptimizerSettings
from mixfit.fitting.standardization import standardize_sample
from mixfit.fitting.univariate.gmm import fit_best_mixtures
from mixfit.limits import MAX_JOINT_K, MAX_K

try:
    from sklearn import mixture as sklearn_mixture
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.utils.validation import check_random_state, validate_data
except ImportError:
    raise ImportError(
        "mixfit.estimator needs mixfit's 'sklearn' extra. "
        "Install it with: python -m pip install scikit-learn"
    ) from None

# scikit-learn's defaults. They apply to its own starts when the parameters are None.
SKLEARN_TOL = 1e-3
SKLEARN_MAX_ITER = 100
SKLEARN_REG_COVAR = 1e-6
# For the final EM run, when the parameters are None.
FINAL_TOL = 1e-8  # nats per sample
FINAL_MAX_ITER = 10_000
# One k-means start can miss a small distant cluster, and more are cheap on a small input.
MAX_SMALL_INPUT_VALUES = 50_000
SMALL_INPUT_START_COUNT = 10
COLLAPSED_VARIANCE_RATIO = 1.01  # to reg_covar
MIN_ISOLATED_DISTANCE = 6.0  # sds beyond the typical Mahalanobis distance of another component
DUPLICATE_RELATIVE_TOLERANCE = 1e-6

_FITTED_ATTRIBUTES = (
    "weights_",
    "means_",
    "covariances_",
    "precisions_",
    "precisions_cholesky_",
    "converged_",
    "n_iter_",
    "lower_bound_",
    "lower_bounds_",
)
_SKLEARN_CONSTRAINTS = sklearn_mixture.GaussianMixture._parameter_constraints

type _SklearnMixture = sklearn_mixture.GaussianMixture


class EstimatorWarning(UserWarning):
    """A problem with the data or the fitted components. `code` is a mixfit warning code."""

    def __init__(self, message: str, code: str = "") -> None:
        super().__init__(message)
        self.code = code


class GaussianMixture(sklearn_mixture.GaussianMixture):  # type: ignore[misc]
    """`sklearn.mixture.GaussianMixture`, initialized by mixfit's global search as well.

    EM runs from the best mixture of the search and from scikit-learn's own starts, and the highest
    likelihood is kept. Initial values or a warm start replace the search. The fitted attributes
    and the methods other than fitting are scikit-learn's.

    Parameters
    ----------
    n_components : int, default=1
        The number of components.
    covariance_type : {"full", "tied", "diag", "spherical"}, default="full"
        The structure of the covariance matrices.
    tol : float, optional
        Each EM run stops when the mean log-likelihood changes by less than this. By default it is
        1e-3 for scikit-learn's starts and 1e-8 for the final run.
    reg_covar : float, optional
        Added to the diagonal of each covariance. By default it is 1e-6, times the smallest
        variance of a feature if that is below 1, so that it is negligible in any units.
    max_iter : int, optional
        The iteration limit of each EM run. By default it is 100 for scikit-learn's starts and
        10,000 for the final run. With 0, the result is scikit-learn's initialization.
    n_init : int, default=1
        The number of scikit-learn starts. An input of up to 50,000 values gets at least 10.
    init_params : {"kmeans", "k-means++", "random", "random_from_data"}, default="kmeans"
        How those starts are generated.
    weights_init : array-like of shape (n_components,), optional
        Initial weights.
    means_init : array-like of shape (n_components, n_features), optional
        Initial means. The fitted components keep their order.
    precisions_init : array-like, optional
        Initial inverse covariances, in the shape of `precisions_`.
    random_state : int or RandomState, optional
        Seeds scikit-learn's starts and `sample`. By default, fitting uses the seed 0.
    warm_start : bool, default=False
        Continue from the previous fit, if there is one.
    verbose : int, default=0
        Print the progress of each EM run.
    verbose_interval : int, default=10
        The number of iterations between progress lines.

    Examples
    --------
    >>> GaussianMixture(2).fit([[1], [2], [3], [10], [11], [12]]).means_.round(6).tolist()
    [[2.0], [11.0]]
    """

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = _SKLEARN_CONSTRAINTS | {
        name: [*_SKLEARN_CONSTRAINTS[name], None] for name in ("tol", "reg_covar", "max_iter")
    }

    def __init__(
        self,
        n_components: int = 1,
        *,
        covariance_type: str = "full",
        tol: float | None = None,
        reg_covar: float | None = None,
        max_iter: int | None = None,
        n_init: int = 1,
        init_params: str = "kmeans",
        weights_init: ArrayLike | None = None,
        means_init: ArrayLike | None = None,
        precisions_init: ArrayLike | None = None,
        random_state: int | np.random.RandomState | None = None,
        warm_start: bool = False,
        verbose: int = 0,
        verbose_interval: int = 10,
    ) -> None:
        super().__init__(
            n_components=n_components,
            covariance_type=covariance_type,
            tol=tol,
            reg_covar=reg_covar,
            max_iter=max_iter,
            n_init=n_init,
            init_params=init_params,
            weights_init=weights_init,
            means_init=means_init,
            precisions_init=precisions_init,
            random_state=random_state,
            warm_start=warm_start,
            verbose=verbose,
            verbose_interval=verbose_interval,
        )

    def fit(self, X: ArrayLike, y: Any = None) -> Self:
        """Estimate the parameters from `X`, of shape (n_samples, n_features). `y` is ignored."""
        self._validate_params()
        is_warm_start = self.warm_start and hasattr(self, "converged_")
        values = validate_data(
            self, X, dtype=np.float64, ensure_min_samples=2, reset=not is_warm_start
        )
        reg_covar = _compute_reg_covar(values) if self.reg_covar is None else self.reg_covar
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            try:
                result = self._maximize_likelihood(values, reg_covar, is_warm_start)
            except ValueError:
                # The default can vanish in rounding beside collinear features of a larger scale.
                if self.reg_covar is not None or reg_covar == SKLEARN_REG_COVAR:
                    raise
                result = self._maximize_likelihood(values, SKLEARN_REG_COVAR, is_warm_start)
        _copy_fitted_attributes(result, self)
        if not result.converged_ and result.max_iter > 0:
            message = (
                f"EM did not converge to tol={result.tol:g} in max_iter={result.max_iter} "
                "iterations. Increase max_iter or tol."
            )
            warnings.warn(message, ConvergenceWarning, stacklevel=2)
        for warning in _generate_warnings(result, values):
            warnings.warn(warning, stacklevel=2)
        return self

    def fit_predict(self, X: ArrayLike, y: Any = None) -> IntArray:
        """Fit to `X`, and return the most likely component of each sample. `y` is ignored."""
        return np.asarray(self.fit(X).predict(X))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.array_api_support = False
        return tags

    def _maximize_likelihood(
        self, values: FloatArray, reg_covar: float, is_warm_start: bool
    ) -> _SklearnMixture:
        if is_warm_start:
            self._validate_warm_start(values.shape[1])
            em = self._build_em(reg_covar, warm_start=True)
            _copy_fitted_attributes(self, em)
            return em.fit(values)
        initial_values = (self.weights_init, self.means_init, self.precisions_init)
        if self.max_iter == 0 or any(value is not None for value in initial_values):
            return self._build_em(reg_covar).fit(values)

        baseline, *extra_fits = self._fit_sklearn_starts(values, reg_covar)
        candidates = []
        start = _search_mixture(values, self.n_components, self.covariance_type == "tied")
        if start is not None:
            em = self._build_em(reg_covar, warm_start=True)
            _set_initial_mixture(em, start)
            candidates.append(em.fit(values))

        def score_fit(em: _SklearnMixture) -> float:
            return float(em.score(values))

        coarse_fits = [baseline, *(em for em in extra_fits if not _has_spurious_component(em))]
        coarse = max(coarse_fits, key=score_fit) if extra_fits else baseline
        coarse_score = score_fit(coarse)
        # The search is global only for full and tied covariances.
        is_global = candidates and self.covariance_type in ("full", "tied")
        if not is_global or score_fit(candidates[0]) < coarse_score:
            refined = self._build_em(reg_covar, warm_start=True)
            _copy_fitted_attributes(coarse, refined)
            refined.fit(values)
            has_collapsed = _has_spurious_component(refined) and not _has_spurious_component(coarse)
            # With a large reg_covar, EM is not monotonic.
            has_decreased = coarse.converged_ and score_fit(refined) < coarse_score - FINAL_TOL
            candidates.append(coarse if has_collapsed or has_decreased else refined)
        best = max(candidates, key=score_fit)
        _sort_components(best)
        return best

    def _fit_sklearn_starts(self, values: FloatArray, reg_covar: float) -> list[_SklearnMixture]:
        """Return scikit-learn's own result, followed by the fits of any additional starts."""
        parameters = {
            "tol": SKLEARN_TOL if self.tol is None else self.tol,
            "max_iter": self.max_iter or SKLEARN_MAX_ITER,
            "random_state": check_random_state(self.random_state or 0),
        }
        start_counts = [self.n_init]
        if self.n_components > 1 and values.size <= MAX_SMALL_INPUT_VALUES:
            start_counts += [1] * (SMALL_INPUT_START_COUNT - self.n_init)
        return [
            self._build_em(reg_covar, n_init=start_count, **parameters).fit(values)
            for start_count in start_counts
        ]

    def _build_em(self, reg_covar: float, **overrides: Any) -> _SklearnMixture:
        """Return scikit-learn's estimator with these parameters, and no None among them."""
        defaults = {"tol": FINAL_TOL, "max_iter": FINAL_MAX_ITER, "random_state": 0}
        parameters = {
            name: value
            for name, value in self.get_params(deep=False).items()
            if value is not None and name in _SKLEARN_CONSTRAINTS
        }
        parameters |= {"reg_covar": reg_covar, "warm_start": False} | overrides
        return sklearn_mixture.GaussianMixture(**(defaults | parameters))

    def _validate_warm_start(self, feature_count: int) -> None:
        k = self.n_components
        expected_shape = {
            "full": (k, feature_count, feature_count),
            "tied": (feature_count, feature_count),
            "diag": (k, feature_count),
            "spherical": (k,),
        }[self.covariance_type]
        if len(self.weights_) != k or self.covariances_.shape != expected_shape:
            raise ValueError(
                f"warm_start=True cannot continue with n_components={k} and covariance_type="
                f"{self.covariance_type!r}: the previous fit has {len(self.weights_)} components "
                f"and covariances_ of shape {self.covariances_.shape}. Set warm_start=False."
            )


def _compute_reg_covar(values: FloatArray) -> float:
    """Return the default regularization for the features of `values` that are not constant."""
    variances = values.var(axis=0)[np.ptp(values, axis=0) > 0]
    return SKLEARN_REG_COVAR * float(variances.min(initial=1.0))


def _search_mixture(values: FloatArray, k: int, is_tied: bool) -> MultivariateMixture | None:
    """Return the best non-degenerate mixture of `values`, or None if no search applies."""
    is_univariate = values.shape[1] == 1
    if not 1 < k <= (MAX_K["gmm"] if is_univariate else MAX_JOINT_K):
        return None
    settings = OptimizerSettings(equal_variance=is_tied)
    try:
        if not is_univariate:
            (joint_fit,) = MultivariateMixtureSearch(whiten_values(values), settings).fit_mixtures(
                [k]
            )
            return joint_fit.mixture
        ((fit,),) = fit_best_mixtures([standardize_sample(values[:, 0], k)], [k], settings)
    except MixfitError:  # constant data, too few distinct values, or too many features
        return None
    mixture = fit.mixture
    return MultivariateMixture(
        mixture.weights, mixture.means[:, None], mixture.sds[:, None, None] ** 2
    )


def _set_initial_mixture(em: _SklearnMixture, start: MultivariateMixture) -> None:
    """Make `start`, projected to the covariance type of `em`, the state of its warm start."""
    covariances = start.covariances
    variances = np.diagonal(covariances, axis1=1, axis2=2)
    if em.covariance_type == "diag":
        em.precisions_cholesky_ = 1 / np.sqrt(variances)
    elif em.covariance_type == "spherical":
        em.precisions_cholesky_ = 1 / np.sqrt(variances.mean(axis=1))
    else:
        factors = np.linalg.inv(np.linalg.cholesky(covariances)).mT
        em.precisions_cholesky_ = factors[0] if em.covariance_type == "tied" else factors
    em.weights_ = start.weights
    em.means_ = start.means
    em.converged_ = False
    em.lower_bound_ = -np.inf


def _copy_fitted_attributes(source: _SklearnMixture, target: _SklearnMixture) -> None:
    for name in _FITTED_ATTRIBUTES:
        setattr(target, name, copy(getattr(source, name)))


def _sort_components(em: _SklearnMixture) -> None:
    """Order the components of `em` by the mean of the first feature."""
    order = np.argsort(em.means_[:, 0], kind="stable")
    names = ["weights_", "means_"]
    if em.covariance_type != "tied":
        names += ["covariances_", "precisions_", "precisions_cholesky_"]
    for name in names:
        setattr(em, name, getattr(em, name)[order])


def _expand_covariances(em: _SklearnMixture) -> FloatArray:
    """Return the covariances of `em` with shape (n_components, n_features, n_features)."""
    k, feature_count = em.means_.shape
    if em.covariance_type in ("full", "tied"):
        return np.broadcast_to(em.covariances_, (k, feature_count, feature_count))
    return np.asarray(em.covariances_.reshape(k, -1, 1) * np.eye(feature_count))


def _find_collapsed_components(em: _SklearnMixture) -> IntArray:
    """Return the components of `em` whose variance in some direction is only the regularization."""
    min_variances = np.linalg.eigvalsh(_expand_covariances(em))[:, 0]
    return np.flatnonzero(min_variances <= COLLAPSED_VARIANCE_RATIO * em.reg_covar)


def _has_spurious_component(em: _SklearnMixture) -> bool:
    """Return whether `em` has collapsed onto samples that another component could have produced."""
    collapsed = _find_collapsed_components(em)
    offsets = em.means_[collapsed, None] - em.means_  # (collapsed, n_components, n_features)
    precisions = np.linalg.pinv(_expand_covariances(em), hermitian=True)
    squared_distances = np.vecdot(offsets, np.matvec(precisions, offsets))
    squared_distances[np.arange(collapsed.size), collapsed] = np.inf
    threshold = np.sqrt(em.means_.shape[1] - 1) + MIN_ISOLATED_DISTANCE
    return bool((squared_distances < threshold**2).any())


def _generate_warnings(em: _SklearnMixture, values: FloatArray) -> Iterator[EstimatorWarning]:
    """Yield warnings about `values` and about the components of the fitted `em`."""
    for feature, column in enumerate(values.T):
        lower_bound, upper_bound = compute_outlier_bounds(column)
        outliers = np.flatnonzero((column < lower_bound) | (column > upper_bound))
        if outliers.size:
            yield EstimatorWarning(
                f"X[{outliers[0]}, {feature}] = {column[outliers[0]]:.10g} is far from the other "
                f"values of its feature (outlier count: {outliers.size:,}). An outlier can occupy "
                "a component by itself. If it is an error, correct or remove it.",
                code=WarningCode.OUTLIER,
            )
            break
    collapsed = _find_collapsed_components(em)
    if collapsed.size and em.max_iter > 0:
        yield EstimatorWarning(
            f"Components {collapsed.tolist()} have almost no variance in some direction beyond "
            f"reg_covar={em.reg_covar:g}, which therefore determines their density. Their samples "
            "are too few, repeated or collinear, or reg_covar is too large for the units of X.",
            code=WarningCode.SD_AT_FLOOR,
        )
    covariances = _expand_covariances(em)
    sds = np.sqrt(np.diagonal(covariances, axis1=1, axis2=2))
    for first, second in combinations(range(em.n_components), 2):
        mean_gaps = (em.means_[first] - em.means_[second]) / sds[first]
        covariance_gaps = (
            (covariances[first] - covariances[second]) / sds[first] / sds[first, :, None]
        )
        if max(abs(mean_gaps).max(), abs(covariance_gaps).max()) < DUPLICATE_RELATIVE_TOLERANCE:
            yield EstimatorWarning(
                f"Components {first} and {second} are identical. The data does not support "
                f"n_components={em.n_components}: use fewer.",
                code=WarningCode.DUPLICATE_COMPONENTS,
            )
            break
