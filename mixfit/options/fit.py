"""Options of `kmeans`, `em`, `gmm` and `hmm`."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import KW_ONLY, dataclass
from itertools import islice
from typing import Annotated, Any

from mixfit.errors import MixfitError, OptionError
from mixfit.limits import (
    AUTO_JOINT_K,
    AUTO_K,
    DEFAULT_K,
    FAMILIES,
    MAX_BOOTSTRAP,
    MAX_JOINT_K,
    MAX_K,
)
from mixfit.options.parsers import (
    make_choice_parser,
    make_integer_parser,
    make_list_parser,
    parse_count,
    parse_flag,
    parse_nonnegative,
    parse_number,
    parse_seed,
)
from mixfit.options.record import OptionRecord, make_invalid_value_error

MAX_ITERATIONS = 1_000_000

type ComponentCounts = int | Sequence[int] | str


def _describe_expected_k(method: str) -> str:
    if method in AUTO_K:
        return f"expected an integer from 1 to {MAX_K[method]}, a range such as `-k 2-6`, or auto."
    return f"expected an integer from 1 to {MAX_K[method]}."


def _parse_component_counts(value: Any) -> ComponentCounts:
    """Accept an integer, integers, "A-B" or "auto". `FitOptions` checks the bounds."""
    if isinstance(value, str):
        if value.lower() == "auto":
            return "auto"
        if bounds := re.fullmatch(r"([0-9]{1,6})-([0-9]{1,6})", value):
            return range(int(bounds[1]), int(bounds[2]) + 1)
    elif isinstance(value, range):
        return value
    elif isinstance(value, Iterable) and getattr(value, "ndim", None) != 0:
        return tuple(map(parse_count, islice(value, max(MAX_K.values()) + 1)))
    return parse_count(value)


@dataclass(frozen=True)
class FitOptions(OptionRecord):
    """None leaves a choice to the initial model, or else to the default of `method`."""

    method: str
    _: KW_ONLY
    k: Annotated[ComponentCounts | None, _parse_component_counts] = None
    family: Annotated[str | None, make_choice_parser(FAMILIES)] = None
    equal_variance: Annotated[bool | None, parse_flag] = None
    centers: Annotated[tuple[float, ...] | None, make_list_parser(parse_number)] = None
    random_start: Annotated[int | None, parse_seed] = None
    max_iter: Annotated[int | None, make_integer_parser(1, MAX_ITERATIONS)] = None
    tol: Annotated[float | None, parse_nonnegative] = None
    errors: Annotated[bool, parse_flag] = False
    bootstrap: Annotated[int | None, make_integer_parser(1, MAX_BOOTSTRAP)] = None
    seed: Annotated[int, parse_seed] = 0
    trace: Annotated[bool, parse_flag] = False
    rolling: Annotated[int | None, parse_count] = None
    every: Annotated[int | None, parse_count] = None

    def validate_combination(self) -> None:
        self._check_component_counts()
        if self.centers is not None:
            self._check_centers(self.centers)
        if self.seed and self.bootstrap is None:
            message = "`--seed` requires `--bootstrap`: the search itself is deterministic."
            raise OptionError(message, parameter="seed")
        if self.bootstrap is not None:
            counts = self.get_component_counts(is_joint=False)
            if not any(k + 1 in counts for k in counts):
                message = "`--bootstrap` tests k against k + 1, so pass a range, such as `-k 1-3`."
                raise OptionError(message, parameter="bootstrap")
        if self.every is not None and self.rolling is None:
            raise OptionError("`--every` requires `--rolling`.", parameter="every")

    def _check_component_counts(self) -> None:
        max_k = MAX_K[self.method]
        if self.k is None:
            return
        if isinstance(self.k, int):
            is_valid = self.k <= max_k
        elif self.method not in AUTO_K:
            is_valid = False
        elif isinstance(self.k, str):
            is_valid = True
        else:
            is_valid = bool(self.k) and all(1 <= k <= max_k for k in self.k)
        if not is_valid:
            value = f"{self.k.start}-{self.k.stop - 1}" if isinstance(self.k, range) else self.k
            raise make_invalid_value_error("k", value, _describe_expected_k(self.method))

    def _check_centers(self, centers: tuple[float, ...]) -> None:
        if self.random_start is not None:
            message = "Pass `--centers` or `--random-start`, not both."
            raise OptionError(message, parameter="random_start")
        if self.k not in (None, len(centers)):
            message = (
                f"`-k {self.k}` conflicts with `--centers`, which lists {len(centers)}. Omit k."
            )
            raise OptionError(message, parameter="k")

    @property
    def is_k_selected_by_bic(self) -> bool:
        """Whether the number of components is selected by BIC."""
        return isinstance(self.k, str | range | tuple)

    def get_component_counts(self, is_joint: bool, default_k: int = DEFAULT_K) -> tuple[int, ...]:
        """Return the values of k to fit, ascending. `default_k` applies if no option sets k."""
        if isinstance(self.k, str):
            return tuple(AUTO_JOINT_K if is_joint else AUTO_K[self.method])
        if self.k is None:
            counts = [default_k if self.centers is None else len(self.centers)]
        else:
            counts = [self.k] if isinstance(self.k, int) else sorted(set(self.k))
        max_k = MAX_JOINT_K if is_joint else MAX_K[self.method]
        if not 1 <= counts[-1] <= max_k:
            message = f"Invalid `-k {counts[-1]}` for this model: expected k from 1 to {max_k}."
            raise MixfitError(message, parameter="k")
        return tuple(counts)
