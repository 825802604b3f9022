"""Print a simulated market's daily closes: six assets that fall together in volatile periods."""

import numpy as np

NAMES = ("BANK", "TECH", "SHOP", "POWER", "OIL", "GOLD")
CALM_BETAS = np.array([1.0, 1.2, 0.7, 0.4, 0.6, 0.0])
VOLATILE_BETAS = np.array([1.4, 1.3, 0.8, 0.6, 1.1, -0.2])
SPECIFIC_SDS = np.array([0.008, 0.013, 0.009, 0.007, 0.014, 0.009])
EXIT_PROBABILITIES = (0.008, 0.035)  # daily, from the calm and from the volatile state

rng = np.random.RandomState(2025)  # this generator's stream never changes
prices = np.array([40.0, 150.0, 65.0, 28.0, 72.0, 180.0])
is_volatile = False
print("Date", *NAMES, sep=",")
for day in np.busday_offset("2019-01-01", np.arange(1_566)):
    print(day, *(f"{price:.2f}" for price in prices), sep=",")
    is_volatile ^= rng.rand() < EXIT_PROBABILITIES[is_volatile]
    shock = rng.standard_t(6)
    market = 0.018 * shock - 0.001 if is_volatile else 0.006 * shock + 0.0006
    specific = SPECIFIC_SDS * rng.standard_t(5, len(NAMES)) * (1.2 if is_volatile else 0.7)
    prices *= np.exp((VOLATILE_BETAS if is_volatile else CALM_BETAS) * market + specific)
