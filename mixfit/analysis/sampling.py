"""Random draws from a saved model."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from mixfit.analysis.model import (
    MixtureModel,
)
from mixfit.arrays import FloatArray, IntArray, iterate_chunks
from mixfit.distributions.hidden_markov import HiddenMarkovModel
from mixfit.distributions.multivariate import AnyMixture, MultivariateMixture
from mixfit.errors import ResultWarning


@dataclass(frozen=True)
class RandomSample:
    """`sample_size` random draws. Iteration generates chunks of values and their hidden states."""

    mixture: AnyMixture
    hidden_markov_model: HiddenMarkovModel[Any] | None
    series_names: tuple[str, ...]
    sample_size: int
    seed_entropy: int | list[int]
    warnings: tuple[ResultWarning, ...] = ()

    def __iter__(self) -> Iterator[tuple[FloatArray, IntArray | None]]:
        rng = np.random.default_rng(self.seed_entropy)
        if self.hidden_markov_model:
            return self.hidden_markov_model.sample_path(self.sample_size, rng)
        return (
            (self.mixture.sample(chunk.stop - chunk.start, rng), None)
            for chunk in iterate_chunks(self.sample_size)
        )


def prepare_sample(model: MixtureModel, n: int, seed: int, name: str | None = None) -> RandomSample:
    """Prepare `n` draws from `model`, for the series `name`."""
    return RandomSample(
        mixture=model.components,
        hidden_markov_model=model.chain,
        # A book's forecast names its positions, but its components are univariate.
        series_names=model.series_names
        if isinstance(model.components, MultivariateMixture)
        else (),
        sample_size=n,
        seed_entropy=derive_seed_entropy(seed, name),
    )


def derive_seed_entropy(seed: int, name: str | None) -> int | list[int]:
    """Mix the series' `name` into `seed`, so that the samples of several series are independent."""
    return seed if name is None else [seed, *name.encode(errors="replace")]
