"""Options of the plot command, and of every figure of a density over a histogram."""

from dataclasses import dataclass
from typing import Annotated

from mixfit.errors import MixfitError
from mixfit.options.parsers import make_choice_parser, make_integer_parser
from mixfit.options.record import OptionRecord

PLOT_KINDS = ("density", "qq", "regimes", "report", "zones", "trace", "selection", "fan")
MIN_BINS = 2
MAX_BINS = 2_000  # more than a figure has pixels
MIN_BAND_DRAWS = 20  # with fewer, the width of the band is uncertain by over 15%
MAX_BAND_DRAWS = 5_000


@dataclass(frozen=True, kw_only=True)
class PlotOptions(OptionRecord):
    kind: Annotated[str | None, make_choice_parser(PLOT_KINDS)] = None


@dataclass(frozen=True, kw_only=True)
class DensityOptions(OptionRecord):
    """The number of histogram bins, and of bootstrap draws for a confidence band."""

    bins: Annotated[int | None, make_integer_parser(MIN_BINS, MAX_BINS)] = None
    band: Annotated[int | None, make_integer_parser(MIN_BAND_DRAWS, MAX_BAND_DRAWS)] = None

    @property
    def set_keywords(self) -> list[str]:
        return [keyword for keyword, value in self.iter_keywords() if value is not None]

    def check_unset(self, reason: str, supported: tuple[str, ...] = ()) -> None:
        """Raise, with `reason`, if any option other than the `supported` keywords is set."""
        for keyword in self.set_keywords:
            if keyword not in supported:
                message = f"`--{keyword}` does not apply: {reason}. Omit it."
                raise MixfitError(message, parameter=keyword)


DEFAULT_DENSITY_OPTIONS = DensityOptions()
