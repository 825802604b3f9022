"""The Cholesky solver of the Newton systems in portfolio optimization."""

from collections.abc import Callable

import numpy as np
lazy from scipy.linalg.lapack import dpotrf, dpotrs

from mixfit.arrays import FloatArray
from mixfit.errors import MixfitError

# Relative increases of the diagonal, tried in order. Collinear series make a Hessian singular.
DIAGONAL_JITTERS = (1e-13, 1e-10, 1e-7, 1e-4, 1e-1)

type LinearSolver = Callable[[FloatArray], FloatArray]


def factorize_hessian(hessian: FloatArray, added_diagonal: FloatArray) -> LinearSolver:
    """Return a function that solves ``(hessian + diag(added_diagonal)) @ x = b`` for x.

    `hessian` is positive semidefinite, and its diagonal is overwritten.
    """
    diagonal = np.abs(hessian.diagonal()) + added_diagonal
    for jitter in DIAGONAL_JITTERS:
        np.fill_diagonal(hessian, diagonal * (1 + jitter))
        # The transpose is the same matrix in the column-major order of LAPACK.
        factor, status = dpotrf(np.asarray(hessian.T, np.float64), lower=True, clean=False)
        if status == 0:
            break
    else:
        raise MixfitError(
            "The Hessian of the portfolio objective is not positive definite. Remove duplicate "
            "series, or narrow `--min-weight` and `--max-weight`."
        )

    def solve_system(right_hand_side: FloatArray) -> FloatArray:
        solution, _ = dpotrs(factor, np.asarray(right_hand_side, np.float64), lower=True)
        return np.asarray(solution)

    return solve_system
