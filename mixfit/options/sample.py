"""Options of the sample command."""

from dataclasses import dataclass
from typing import Annotated

from mixfit.errors import OptionError
from mixfit.limits import MAX_DRAWS
from mixfit.options.forecast import DriftOption, HorizonOption, parse_drift, parse_horizon
from mixfit.options.parsers import make_integer_parser, parse_seed
from mixfit.options.record import OptionRecord

DEFAULT_DRAW_COUNT = 1_000


@dataclass(frozen=True, kw_only=True)
class SampleOptions(OptionRecord):
    """`n` draws, or `paths` price paths. `horizon` and `drift` default to a piped forecast's."""

    n: Annotated[int | None, make_integer_parser(1, MAX_DRAWS)] = None
    paths: Annotated[int | None, make_integer_parser(1, MAX_DRAWS)] = None
    horizon: Annotated[HorizonOption | None, parse_horizon] = None
    drift: Annotated[DriftOption, parse_drift] = None
    seed: Annotated[int, parse_seed] = 0

    def validate_combination(self) -> None:
        if self.paths is not None and self.n is not None:
            raise OptionError(
                "Pass `-n` for draws or `--paths` for paths, not both.", parameter="n"
            )
        for keyword, value in (("horizon", self.horizon), ("drift", self.drift)):
            if value is not None and self.paths is None:
                raise OptionError(f"`--{keyword}` requires `--paths N`.", parameter=keyword)
