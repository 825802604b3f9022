"""Options of the commands that apply a saved model: `eval` and `score`."""

from dataclasses import dataclass
from typing import Annotated

from mixfit.errors import OptionError, get_option_name
from mixfit.options.parsers import (
    make_list_parser,
    parse_count,
    parse_flag,
    parse_number,
    parse_probability,
)
from mixfit.options.record import OptionRecord
from mixfit.options.run import parse_regime_threshold


@dataclass(frozen=True, kw_only=True)
class EvaluationOptions(OptionRecord):
    at: Annotated[tuple[float, ...], make_list_parser(parse_number)] = ()
    probabilities: Annotated[
        tuple[float, ...], make_list_parser(parse_probability), "quantile"
    ] = ()


@dataclass(frozen=True, kw_only=True)
class ScoreOptions(OptionRecord):
    smoothed: Annotated[bool, parse_flag] = False
    hysteresis: Annotated[float | None, parse_regime_threshold] = None
    walk_forward: Annotated[bool, parse_flag] = False
    window: Annotated[int | None, parse_count] = None
    refit: Annotated[int | None, parse_count] = None
    close_only: Annotated[bool, parse_flag] = False

    def validate_combination(self) -> None:
        if self.walk_forward and self.smoothed:
            raise OptionError(
                "`--smoothed` uses later rows, and `--walk-forward` only earlier ones. Omit one.",
                parameter="smoothed",
            )
        for keyword in ("window", "refit", "close_only"):
            if getattr(self, keyword) and not self.walk_forward:
                message = f"`{get_option_name(keyword)}` requires `--walk-forward`."
                raise OptionError(message, parameter=keyword)
