"""Print simulated European option quotes on crude oil, priced by Merton's jump diffusion.

Only the date and the spot are real: they are the last row of wti.csv.
"""

import math
from datetime import date
from statistics import NormalDist

import numpy as np

QUOTE_DATE = date(2019, 1, 3)
SPOT = 46.92
RATE = 0.025
VOLATILITY = 0.36
JUMPS_PER_YEAR = 4.0
JUMP_MEAN = -0.10
JUMP_SD = 0.12
EXPIRIES = (date(2019, 2, 15), date(2019, 4, 18), date(2019, 6, 21))


def price_call(strike: float, years: float) -> float:
    compensator = JUMPS_PER_YEAR * math.expm1(JUMP_MEAN + JUMP_SD**2 / 2)
    mean_count = JUMPS_PER_YEAR * years
    value = 0.0
    for count in range(30):
        probability = math.exp(-mean_count) * mean_count**count / math.factorial(count)
        growth = (RATE - compensator) * years + count * (JUMP_MEAN + JUMP_SD**2 / 2)
        forward = SPOT * math.exp(growth)
        sd = math.sqrt(VOLATILITY**2 * years + count * JUMP_SD**2)
        d1 = math.log(forward / strike) / sd + sd / 2
        value += probability * (forward * NormalDist().cdf(d1) - strike * NormalDist().cdf(d1 - sd))
    return math.exp(-RATE * years) * value


def format_quote(value: float, rng: np.random.RandomState) -> str:
    spread = 0.02 + 0.015 * value
    bid = value - spread * rng.uniform(0.2, 0.8)
    return f"{max(math.floor(100 * bid), 0) / 100:.2f},{math.ceil(100 * (bid + spread)) / 100:.2f}"


rng = np.random.RandomState(2019)  # this generator's stream never changes
print("Simulated option quotes: not market data")
print("date,spot,expiry,strike,call_bid,call_ask,put_bid,put_ask")
for expiry in EXPIRIES:
    years = (expiry - QUOTE_DATE).days / 365
    for strike in range(24, 77):
        call = price_call(strike, years)
        put = call - SPOT + strike * math.exp(-RATE * years)
        quotes = f"{format_quote(call, rng)},{format_quote(put, rng)}"
        print(f"{QUOTE_DATE},{SPOT},{expiry},{strike},{quotes}")
