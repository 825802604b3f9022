"""The exchange rates that convert a panel to a base currency."""

from collections import deque
from collections.abc import Mapping
from typing import NamedTuple

from mixfit.data.series import RawSeries
from mixfit.errors import MixfitError


class RateLeg(NamedTuple):
    """One quoted exchange rate, used as it is (`exponent` 1) or inverted (-1)."""

    raw: RawSeries
    exponent: int


class CurrencyConversion(NamedTuple):
    """The value of a currency in `base` is the product of its `legs`."""

    base: str
    series_currencies: Mapping[str, str]  # by series name, for those not quoted in `base`
    legs: Mapping[str, tuple[RateLeg, ...]]  # by currency
    listed_currencies: tuple[str, ...] = ()  # those of `legs` that are series of the panel

    def list_series(self, currency: str) -> list[str]:
        """Return the names of the series that are quoted in `currency`."""
        return [name for name, code in self.series_currencies.items() if code == currency]


def find_rate_legs(
    currency: str, base: str, rates: Mapping[tuple[str, str], RawSeries]
) -> tuple[RateLeg, ...]:
    """Return the shortest chain of `rates`, keyed by pair, from `currency` to `base`."""
    chains: dict[str, tuple[RateLeg, ...]] = {currency: ()}
    queue = deque([currency])
    while queue and base not in chains:
        source = queue.popleft()
        for (first, second), raw in rates.items():
            target = second if source == first else first
            if source in (first, second) and target not in chains:
                leg = RateLeg(raw=raw, exponent=1 if source == first else -1)
                chains[target] = (*chains[source], leg)
                queue.append(target)
    if base not in chains:
        raise MixfitError(
            f"No exchange rate converts {currency} to {base}. Add a series named "
            f"{base}{currency} or {currency}{base} to the inputs, or two that form a cross.",
            parameter="base_currency",
        )
    return chains[base]
