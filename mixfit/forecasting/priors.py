"""Empirical Bayes priors of the default forecaster, from `python -m benchmarks priors`."""

import numpy as np

from mixfit.distributions.batch import MixtureBatch

# Normal priors of the coefficients, in the order of `volatility.COEFFICIENT_NAMES`.
# fmt: off
WITH_RANGE_MEANS = np.array([
    0.075, 1.0, 0.018, 0.067, 0.169, -0.181, 0.251, 0.212, 0.241, -0.25, 0.086, -0.194, 0.112,
    0.119, 0.132, 0.589, -0.667, 0.189, 0.065, 0.05, -0.149, 0.133,
])
CLOSE_ONLY_MEANS = np.array([
    0.044, 0.95, 0.014, 0.131, 0.25, -0.386, 0.045, -0.269, 0.521, -0.25, 0.0, 0.0, 0.0, 0.0, 0.122,
    2.187, -0.297, 0.0, 0.028, 0.08, -0.243, 0.143,
])
COEFFICIENT_SDS = np.array([
    1.0, 0.08, 0.0, 0.127, 0.076, 0.104, 0.0, 0.0, 0.133, 0.0, 0.032, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0,
    0.0, 0.0, 0.007, 0.0, 0.0,
])
# The slopes of `exogenous.build_index_design` for VIX and a typical stock.
INDEX_SLOPES = np.array([
    0.142, -0.281, 0.398, 0.169, -1.532, -0.073, -0.041, -0.194, 0.097, -0.873, 2.567, 0.028,
    -0.141,
])
# fmt: on

# Weights, means and sds. The rows are stocks, index funds, currencies, and coins with hourly bars.
INNOVATION_MIXTURES = MixtureBatch.from_normal_parameters(
    np.array(
        [
            [0.3815, 0.5219, 0.091, 0.0056],
            [0.407, 0.4943, 0.0903, 0.0084],
            [0.384, 0.5105, 0.0993, 0.0063],
            [0.4022, 0.4861, 0.1046, 0.007],
        ]
    ),
    np.array(
        [
            [0.1794, -0.0113, -0.3008, -1.0799],
            [0.3455, -0.0362, -0.5824, -1.4896],
            [0.0633, -0.0116, -0.0966, -0.4297],
            [0.0555, 0.0009, -0.12, -1.5868],
        ]
    ),
    np.array(
        [
            [0.8187, 1.214, 2.0488, 5.2446],
            [0.8017, 1.2405, 1.7841, 3.3716],
            [0.732, 1.2472, 2.1689, 5.7712],
            [0.7274, 1.177, 2.6302, 7.1897],
        ]
    ),
)
