"""Options that control a run and do not change its result: workers, outputs and updates."""

from dataclasses import dataclass, field
from datetime import timedelta
from typing import Annotated, Any

from mixfit.errors import OptionError, get_option_name
from mixfit.options.parsers import (
    make_integer_parser,
    parse_duration,
    parse_flag,
    parse_fraction,
    parse_number_or_percentage,
    parse_path,
    parse_probability,
    parse_text,
)
from mixfit.options.plot import DensityOptions
from mixfit.options.record import OptionRecord

MAX_JOBS = 256
STANDARD_STREAM = "-"


def _parse_file_path(value: Any) -> str:
    if (path := parse_path(value)) == STANDARD_STREAM:
        raise ValueError("expected a file, not standard output.")
    return path


def _parse_max_drift(value: Any) -> float:
    if (distance := parse_fraction(value)) < 0:
        raise ValueError("expected a distance between CDFs, from 0 to below 1.")
    return distance


def _parse_max_var(value: Any) -> float:
    if (limit := parse_number_or_percentage(value)) < 0:
        raise ValueError("expected a loss >= 0, such as 25000.")
    return limit


def parse_regime_threshold(value: Any) -> float:
    if (probability := parse_probability(value)) < 0.5:
        raise ValueError("expected a probability from 0.5 to below 1.")
    return probability


@dataclass(frozen=True, kw_only=True)
class ExecutionOptions(OptionRecord):
    jobs: Annotated[int | None, make_integer_parser(1, MAX_JOBS)] = None
    scheduler: Annotated[str | None, parse_text] = None

    def validate_combination(self) -> None:
        if self.jobs is not None and self.scheduler is not None:
            raise OptionError("Pass `--jobs` or `--scheduler`, not both.", parameter="jobs")


@dataclass(frozen=True, kw_only=True)
class UpdateOptions(OptionRecord):
    """Options of an unattended refit."""

    path: Annotated[str | None, _parse_file_path, "update"] = None
    history: Annotated[str | None, _parse_file_path] = None
    max_age: Annotated[timedelta | None, parse_duration] = None
    max_drift: Annotated[float | None, _parse_max_drift] = None
    max_var: Annotated[float | None, _parse_max_var] = None
    alert_regime: Annotated[float | None, parse_regime_threshold] = None
    force: Annotated[bool, parse_flag] = False

    def validate_combination(self) -> None:
        requires_stored_model = {
            "max_drift": self.max_drift is not None,
            "alert_regime": self.alert_regime is not None,
            "force": self.force,
        }
        for keyword, is_set in requires_stored_model.items():
            if is_set and self.path is None:
                message = f"`{get_option_name(keyword)}` requires `--update FILE`."
                raise OptionError(message, parameter=keyword)


@dataclass(frozen=True, kw_only=True)
class OutputOptions(OptionRecord):
    """Where the command writes. "-" is standard output."""

    json: Annotated[str | None, parse_path] = None
    csv: Annotated[str | None, parse_path] = None
    plot: Annotated[str | None, _parse_file_path] = None
    report: Annotated[str | None, parse_path] = None
    quiet: Annotated[bool, parse_flag] = False
    update: UpdateOptions = field(default_factory=UpdateOptions)
    density: DensityOptions = field(default_factory=DensityOptions)

    def validate_combination(self) -> None:
        if self.plot is None and self.report is None:
            for keyword in self.density.set_keywords:
                message = f"`--{keyword}` requires a figure. Add `--plot FILE` or `--report FILE`."
                raise OptionError(message, parameter=keyword)

    @property
    def file_paths(self) -> list[str]:
        """The files to write, other than figures."""
        paths = (self.json, self.csv, self.update.path, self.update.history, self.report)
        return [path for path in paths if path is not None and path != STANDARD_STREAM]
