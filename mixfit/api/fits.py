"""kmeans, em, gmm and hmm."""

import os
from collections.abc import Mapping, Sequence
from typing import Any, Literal, Unpack

lazy from numpy.typing import ArrayLike

from mixfit.analysis.model import FittedModel, SavedModel
from mixfit.api.fit_results import HmmResult, KMeansResult, MixtureResult
from mixfit.api.keywords import (
    ExecutionKeywords,
    JointKeywords,
    PathLike,
    TableKeywords,
    WeightKeywords,
    define_public_function,
)
from mixfit.api.models import ModelResult
from mixfit.api.results import CompletedRun
from mixfit.api.run import Values, run_function
from mixfit.distributions.multivariate import AnyMixture
from mixfit.errors import OptionError

type ComponentCounts = int | Sequence[int] | Literal["auto"] | None
type Family = Literal["normal", "t", "auto"] | None


class FitKeywords(TableKeywords, ExecutionKeywords, total=False):
    """
    init, start : result, Mixture or path
        A model to start from. The two names are equivalent.
    max_iter : int
        The maximum number of iterations.
    tol : float
        Stop when less log-likelihood than this is left to gain (default 1e-8) or, in `kmeans`, when
        no center moves by more sds of the data (default 0).
    trace : bool
        Record every iteration in the document.
    rolling : int
        Refit a rolling window of this many values. The result's `windows` holds each fit.
    every : int
        The step between windows. By default, a tenth of `rolling`.
    """

    init: AnyMixture | ModelResult | PathLike | None
    start: AnyMixture | ModelResult | PathLike | None
    max_iter: int | None
    tol: float | None
    trace: bool
    rolling: int | None
    every: int | None


class WeightedFitKeywords(FitKeywords, WeightKeywords, total=False):
    pass


class GmmKeywords(WeightedFitKeywords, JointKeywords, total=False):
    pass


class HmmKeywords(FitKeywords, JointKeywords, total=False):
    pass


@define_public_function(WeightedFitKeywords)
def kmeans(
    values: Values,
    k: int | None = None,
    *,
    centers: ArrayLike | None = None,
    random_start: int | None = None,
    **keywords: Unpack[WeightedFitKeywords],
) -> KMeansResult:
    """Find the partition into `k` clusters with the least inertia.

    Parameters
    ----------
    values : array_like, DataFrame, path or result
        One series.
    k : int, optional
        The number of clusters. By default 3, or that of the initial model.
    centers : array_like, optional
        Run only Lloyd's algorithm, from these centers.
    random_start : int, optional
        Run only Lloyd's algorithm, from `k` rows drawn with this seed.

    Returns
    -------
    KMeansResult
        With `means`, `breaks`, `inertia` and `optimal`.

    Examples
    --------
    >>> mixfit.kmeans([1, 2, 3, 10, 11, 12], 2).means
    array([ 2., 11.])
    """
    options = {**keywords, "k": k, "centers": centers, "random_start": random_start}
    return KMeansResult(_run_fit("kmeans", values, options))


@define_public_function(WeightedFitKeywords)
def em(
    values: Values,
    k: int | None = None,
    *,
    centers: ArrayLike | None = None,
    equal_variance: bool | None = None,
    **keywords: Unpack[WeightedFitKeywords],
) -> MixtureResult:
    """Fit a Gaussian mixture by textbook EM from one start. For the best mixture, use `gmm`.

    Parameters
    ----------
    values : array_like, DataFrame, path or result
        One series. A result also supplies the start.
    k : int, optional
        The number of components. By default 3, or that of the initial model.
    centers : array_like, optional
        The initial means.
    equal_variance : bool, optional
        Give all components one variance. By default False, or as in the initial model.

    Returns
    -------
    MixtureResult
        With `weights`, `means`, `sds`, `log_likelihood` and `trace`.

    Examples
    --------
    >>> clusters = mixfit.kmeans([1, 2, 3, 10, 11, 12], 2)
    >>> mixfit.em(clusters).converged
    True
    """
    options = {**keywords, "k": k, "centers": centers, "equal_variance": equal_variance}
    return MixtureResult(_run_fit("em", values, options))


@define_public_function(GmmKeywords)
def gmm(
    values: Values,
    k: ComponentCounts = None,
    *,
    family: Family = None,
    equal_variance: bool | None = None,
    errors: bool = False,
    bootstrap: int | None = None,
    seed: int = 0,
    **keywords: Unpack[GmmKeywords],
) -> MixtureResult:
    """Fit the maximum likelihood mixture, by a search from many starts.

    Parameters
    ----------
    values : array_like, DataFrame, path or result
        One series, or several columns to fit jointly.
    k : int, sequence of int or "auto", optional
        The number of components, or the numbers to select from by BIC. "auto" adds components
        while BIC improves, up to 20. By default 3, or that of the initial model.
    family : {"normal", "t", "auto"}, optional
        The distribution of the components; "auto" selects by BIC. By default "normal".
    equal_variance : bool, optional
        Give all components one variance. By default False, or as in the initial model.
    errors : bool, default False
        Add standard errors that allow for serial dependence.
    bootstrap : int, optional
        The number of draws in a likelihood-ratio test of each k against k + 1.
    seed : int, default 0
        The seed of the bootstrap. The search itself is deterministic.

    Returns
    -------
    MixtureResult
        With `weights`, `means`, `sds`, `mixture`, `log_likelihood`, `bic` and `selection`.

    Examples
    --------
    >>> prices = mixfit.read("sample_data/wti.csv")
    >>> mixfit.gmm(prices, 2, transform="log-return").sds.round(3)
    array([0.017, 0.052])
    """
    options = {
        **keywords,
        "k": k,
        "family": family,
        "equal_variance": equal_variance,
        "errors": errors,
        "bootstrap": bootstrap,
        "seed": seed,
    }
    return MixtureResult(_run_fit("gmm", values, options))


@define_public_function(HmmKeywords)
def hmm(
    values: Values,
    k: ComponentCounts = None,
    *,
    family: Family = None,
    equal_variance: bool | None = None,
    bootstrap: int | None = None,
    seed: int = 0,
    **keywords: Unpack[HmmKeywords],
) -> HmmResult:
    """Fit the maximum likelihood hidden Markov (regime-switching) model.

    Parameters
    ----------
    values : array_like, DataFrame, path or result
        One series, or several columns to fit jointly.
    k : int, sequence of int or "auto", optional
        The number of states, or the numbers to select from by BIC. "auto" adds states while BIC
        improves, up to 6. By default 3, or that of the initial model.
    family : {"normal", "t", "auto"}, optional
        The distribution in each state. By default "auto", which selects by BIC.
    equal_variance : bool, optional
        Give all states one variance. By default False, or as in the initial model.
    bootstrap : int, optional
        The number of draws in a likelihood-ratio test of each k against k + 1.
    seed : int, default 0
        The seed of the bootstrap. The search itself is deterministic.

    Returns
    -------
    HmmResult
        With `names`, `transition`, `durations` and `current`, and all that `gmm` returns.

    Examples
    --------
    >>> prices = mixfit.read("sample_data/wti.csv")
    >>> mixfit.hmm(prices, 2, transform="log-return").names
    ['calm', 'wild']
    """
    options = {
        **keywords,
        "k": k,
        "family": family,
        "equal_variance": equal_variance,
        "bootstrap": bootstrap,
        "seed": seed,
    }
    return HmmResult(_run_fit("hmm", values, options))


def _run_fit(name: str, values: Values, keywords: Mapping[str, Any]) -> CompletedRun:
    start = keywords.get("start")
    init = keywords.get("init")
    if start is not None and init is not None:
        raise OptionError("Pass start or init, not both.", parameter="start")
    return run_function(name, values, keywords, _to_initial_model(init if start is None else start))


def _to_initial_model(start: Any) -> str | SavedModel | None:
    if start is None:
        return None
    if isinstance(start, str | os.PathLike):
        return os.fspath(start)
    if isinstance(start, ModelResult):
        return start._model
    if not isinstance(start, AnyMixture):
        raise OptionError(
            f"Invalid start {type(start).__name__}: expected a result, a Mixture or a path.",
            parameter="start",
        )
    return FittedModel(method=None, components=start, label="the start", has_transform=False)
