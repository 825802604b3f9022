"""The martingale correction: a model's spread and shape, with no expected gain in the price.

It is applied on every row. One shift at the horizon would be wrong: the expected price of a
volatile asset is dominated by a few extreme paths, and offsetting them would lower all the others.
"""

import numpy as np
lazy from scipy.optimize import brentq
lazy from scipy.special import logsumexp

from mixfit.arrays import FloatArray
from mixfit.distributions.mixture import Mixture
from mixfit.errors import MixfitError
from mixfit.forecasting.horizon import HorizonDistribution, PathSimulator
from mixfit.forecasting.predictor import Predictor


def compute_martingale_distribution(
    predictor: Predictor, horizon: int, seed: int, last_row_fraction: float = 1.0
) -> HorizonDistribution:
    """Return the distribution of log(price / forward) after `horizon` rows of `predictor`.

    `predictor` is a model of returns. The exponential of the result has a mean of 1.
    """
    simulator = PathSimulator(
        predictor.to_martingale(), horizon, seed=seed, last_row_fraction=last_row_fraction
    )
    distribution = simulator.predict_total()
    return distribution._replace(mixture=_match_forward(distribution.mixture))


def _match_forward(mixture: Mixture) -> Mixture:
    """Shift the means of `mixture` so that E[exp(x)] = 1, which sampling error violates.

    Each mean moves in proportion to its variance times its expected growth. To first order that
    is the smallest change in Kullback-Leibler divergence, and it falls on the components of the
    upper tail, where the error arises.
    """
    variances = mixture.sds**2
    log_growths = mixture.means + variances / 2
    sensitivities = variances * np.exp(np.maximum(log_growths - log_growths.max(), -20))

    def shift_means(multiplier: float) -> FloatArray:
        return mixture.means + multiplier * sensitivities

    def compute_log_growth(multiplier: float) -> float:
        return float(logsumexp(shift_means(multiplier) + variances / 2, b=mixture.weights))

    # At either end of this bracket, every component is on the same side of the forward.
    half_width = float(np.max((np.abs(log_growths) + 1e-9) / sensitivities)) + 1
    multiplier, status = brentq(
        compute_log_growth,
        -half_width,
        half_width,
        xtol=1e-15,
        maxiter=500,
        full_output=True,
        disp=False,
    )
    if not status.converged:
        raise MixfitError(
            f"The model's component sds, from {mixture.sds.min():.3g} to {mixture.sds.max():.3g}, "
            "are too extreme to value options. Fit it again."
        )
    return mixture.replace_means(shift_means(multiplier))
