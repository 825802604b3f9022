"""Other libraries, called as their users call them."""

import os
import shutil
import subprocess
import sys
import tempfile
import warnings
from functools import cache
from pathlib import Path

import numpy as np
from sklearn.mixture import GaussianMixture
lazy from hmmlearn.hmm import GaussianHMM

from benchmarks.measure import Measurement, report_missing_peer
from mixfit.distributions.hidden_markov import compute_stationary_distribution

HMMLEARN_START_COUNT = 5
MCLUST_SCRIPT = """
suppressMessages(library(mclust))
arguments <- commandArgs(TRUE)
x <- readBin(arguments[1], "double", file.size(arguments[1]) / 8)
set.seed(0)
k <- as.integer(arguments[2])
timing <- system.time(value <- %s)
cat(timing[["elapsed"]], sum(gc()[, 6]), if (is.null(value)) "-inf" else format(value, digits = 15))
"""
MCLUST_DEFAULT_FIT = 'Mclust(x, k, "V", verbose = FALSE)$loglik'
MCLUST_CONVERGED_FIT = 'Mclust(x, k, "V", control = emControl(tol = 1e-9), verbose = FALSE)$loglik'
MLPACK_SCRIPT = """
import sys, timeit
import mlpack, numpy as np
x = np.fromfile(sys.argv[1])[:, None]
models = []
def fit_model():
    output = mlpack.gmm_train(input_=x, gaussians=int(sys.argv[2]), seed=1, copy_all_inputs=True)
    models.append(output["output_model"])
seconds = min(timeit.repeat(fit_model, number=1, repeat=3))
densities = mlpack.gmm_probability(input_=x, input_model=models[0])["output"]
print(seconds, np.log(densities).sum())
"""


def fit_sklearn(values: np.ndarray, k: int, **options: object) -> GaussianMixture:
    """Fit scikit-learn's mixture of `k` components with its defaults, except for `options`."""
    model = GaussianMixture(k, **{"random_state": 0} | options)
    with warnings.catch_warnings(action="ignore"):
        return model.fit(values.reshape(len(values), -1))


def fit_sklearn_to_convergence(values: np.ndarray, k: int, **options: object) -> GaussianMixture:
    """Like `fit_sklearn`, with a tight tolerance and a variance floor relative to `values`."""
    variance_floor = 1e-8 * values.var(axis=0).min()
    return fit_sklearn(values, k, tol=1e-8, reg_covar=variance_floor, max_iter=100_000, **options)


def compute_log_likelihood(model: GaussianMixture, values: np.ndarray) -> float:
    """Return the total log-likelihood of `values` under scikit-learn's `model`."""
    return float(model.score(values.reshape(len(values), -1)) * len(values))


def fit_hmmlearn(values: np.ndarray, k: int, tol: float) -> float:
    """Return the best log-likelihood of five hmmlearn starts with `k` states and tolerance `tol`.

    Each is scored from its stationary distribution, as mixfit's fit is. The default limit of ten
    iterations never reaches convergence, so it is always raised.
    """
    x = values.reshape(len(values), -1)
    sds = x.std(axis=0)
    covariance_type = "full" if sds.size > 1 else "diag"
    log_likelihoods = []
    for seed in range(HMMLEARN_START_COUNT):
        model = GaussianHMM(
            k, covariance_type, n_iter=10_000, tol=tol, implementation="scaling", random_state=seed
        )
        model.fit(x / sds)
        model.startprob_ = compute_stationary_distribution(np.maximum(model.transmat_, 1e-30))
        log_likelihoods.append(model.score(x / sds) - len(x) * np.log(sds).sum())
    return float(max(log_likelihoods))


@cache
def check_mclust_installed() -> bool:
    """Return whether R has mclust. If not, print once that it is skipped."""
    command = ["Rscript", "-e", "library(mclust)"]
    if shutil.which("Rscript") and subprocess.run(command, capture_output=True).returncode == 0:
        return True
    report_missing_peer("R's mclust")
    return False


def measure_mclust(values: np.ndarray, k: int, expression: str = MCLUST_DEFAULT_FIT) -> Measurement:
    """Measure the R `expression` of `x` (the `values`) and `k`, without R's start-up time."""
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "values")
        values.tofile(path)
        command = ["Rscript", "-e", MCLUST_SCRIPT % expression, str(path), str(k)]
        seconds, megabytes, result = map(float, subprocess.check_output(command).split())
    return Measurement(seconds=seconds, megabytes=megabytes, result=result)


def get_mlpack_python() -> str:
    """Return the interpreter for mlpack, which has no wheel for the latest Python."""
    return os.environ.get("MIXFIT_MLPACK_PYTHON", sys.executable)


@cache
def check_mlpack_installed() -> bool:
    """Return whether `get_mlpack_python` has mlpack. If not, print once that it is skipped."""
    command = [get_mlpack_python(), "-I", "-c", "import mlpack"]
    if shutil.which(command[0]) and subprocess.run(command, capture_output=True).returncode == 0:
        return True
    report_missing_peer("mlpack", "it (MIXFIT_MLPACK_PYTHON names an interpreter that has it)")
    return False


def measure_mlpack(values: np.ndarray, k: int) -> Measurement:
    """Measure `gmm_train` with its defaults, without start-up. The result is a log-likelihood."""
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "values")
        values.tofile(path)
        command = [get_mlpack_python(), "-I", "-c", MLPACK_SCRIPT, str(path), str(k)]
        seconds, log_likelihood = map(float, subprocess.check_output(command).split()[-2:])
    return Measurement(seconds=seconds, megabytes=0.0, result=log_likelihood)
