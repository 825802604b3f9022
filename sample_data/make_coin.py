"""Print a simulated coin's daily closes: three price regimes, and days to move between them."""

import numpy as np

LEVELS = np.array([20_000.0, 45_000.0, 90_000.0])
PERIODS = [(0, 260), (1, 300), (0, 220), (1, 340), (2, 240), (1, 160), (2, 306)]  # regime, days

rng = np.random.RandomState(2024)  # this generator's stream never changes
targets = np.log(np.concatenate([np.full(days, LEVELS[regime]) for regime, days in PERIODS]))
log_price = targets[0]
day = np.datetime64("2020-01-01")
print("Date,Close")
for target in targets:
    log_price += 0.04 * (target - log_price) + 0.024 * rng.standard_t(5)
    print(f"{day},{np.exp(log_price):.2f}")
    day += np.timedelta64(1, "D")
