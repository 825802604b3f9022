"""Results that are distributions."""

from typing import Any, Unpack

import numpy as np
lazy import pandas as pd

from mixfit.analysis.model import AnalysisInput, MixtureModel, SavedModel
from mixfit.api.keywords import ExecutionKeywords, TableKeywords, define_public_function
from mixfit.api.results import CompletedRun, Result, build_indexed_frame
from mixfit.api.run import Values, run_function
from mixfit.arrays import FloatArray
lazy from mixfit.distributions.hidden_markov import HiddenMarkovModel
lazy from mixfit.report.views.sample import iter_sample_columns
lazy from mixfit.report.views.scores import build_score_attributes, build_score_columns


class ScoreKeywords(TableKeywords, ExecutionKeywords, total=False):
    pass


class ModelResult(Result):
    """A distribution. Pass it to `forecast`, `option`, `allocate` or another fit, as in a pipe."""

    @property
    def mixture(self) -> Any:
        """The distribution: `pdf` and `sample`, and for one series `cdf` and `quantile`."""
        return self._model.require_distribution().components

    @property
    def k(self) -> int:
        """The number of components."""
        return int(self.mixture.k)

    @property
    def weights(self) -> FloatArray:
        """The weight of each component, with shape (k,)."""
        return np.asarray(self.mixture.weights)

    @property
    def means(self) -> FloatArray:
        """The component means, with shape (k,), or (k, series) in a joint model."""
        return np.asarray(self.mixture.means)

    @property
    def sds(self) -> FloatArray:
        """The component standard deviations, with the shape of `means`."""
        return np.asarray(self.mixture.sds)

    @property
    def covariances(self) -> FloatArray:
        """The component covariance matrices, with shape (k, series, series)."""
        sds = self.sds
        return sds[:, None, None] ** 2 if sds.ndim == 1 else np.asarray(self.mixture.covariances)

    @property
    def family(self) -> str:
        """The distribution of the components: "normal" or "t"."""
        return str(self.mixture.family)

    @define_public_function(ScoreKeywords)
    def score(
        self,
        data: Values | None = None,
        *,
        smoothed: bool = False,
        hysteresis: float | None = None,
        walk_forward: bool = False,
        window: int | None = None,
        refit: int | None = None,
        close_only: bool = False,
        **keywords: Unpack[ScoreKeywords],
    ) -> pd.DataFrame:
        """Compute the log density, percentile and regime of each row.

        Parameters
        ----------
        data : array_like, DataFrame or path, optional
            The values to score, with the model's transform. By default, the model's own data.
        smoothed : bool, default False
            Condition each hidden state on later rows too. By default, states are filtered.
        hysteresis : float, optional
            Change `regime` only when another state's probability reaches this, from 0.5 to 1.
        walk_forward : bool, default False
            Score each row with a refit of this model's method, k and family to earlier rows only.
            The rows of the first window are omitted.
        window : int, default 1000
            The number of values in each refit.
        refit : int, default 60
            The number of rows between refits.
        close_only : bool, default False
            Do not use the high and low in walk-forward regimes.

        Returns
        -------
        DataFrame
            The columns of `mixfit score`, on the index of the data. Its `attrs` hold the summary:
            `switches_per_year`, `separation`, and the durations and risks in `regimes`.

        Examples
        --------
        >>> fit = mixfit.gmm([1, 2, 3, 10, 11, 12], 2)
        >>> fit.score([2.5, 9.0])["regime"].tolist()
        [1, 2]
        """
        options = {
            "smoothed": smoothed,
            "hysteresis": hysteresis,
            "walk_forward": walk_forward,
            "window": window,
            "refit": refit,
            "close_only": close_only,
        }
        run = self._apply_command("score", data, {**keywords, **options})
        (scores,) = run.results
        frame = build_indexed_frame(
            build_score_columns(scores), scores.data, scores.rows, run.input_index
        )
        frame.attrs.update(build_score_attributes(scores))
        return frame

    @define_public_function(TableKeywords)
    def sample(
        self,
        n: int | None = None,
        seed: int = 0,
        *,
        paths: int | None = None,
        horizon: int | str | None = None,
        drift: float | str | None = None,
        data: Values | None = None,
        **keywords: Unpack[TableKeywords],
    ) -> pd.DataFrame:
        """Draw independent values, one sequence of a hidden Markov model, or price paths.

        Parameters
        ----------
        n : int, default 1000
            The number of draws.
        seed : int, default 0
            The seed of the random generator.
        paths : int, optional
            Simulate this many price paths from the last row instead, as `forecast` does.
        horizon : int or str, optional
            The length of a path: periods, or a time such as "30d". By default, the forecast's.
        drift : float or "fitted", optional
            The annual drift of the paths. By default, as in the forecast.
        data : array_like, DataFrame or path, optional
            The values that the paths continue. By default, the model's own data.

        Returns
        -------
        DataFrame
            The columns of `mixfit sample`.

        Examples
        --------
        >>> mixfit.forecast("sample_data/wti.csv").sample(paths=100, horizon=5).columns.tolist()
        ['path', 'step', 'date', 'price']
        """
        options = {"n": n, "seed": seed, "paths": paths, "horizon": horizon, "drift": drift}
        (draws,) = self._apply_command("sample", data, {**keywords, **options}).results
        return pd.concat(
            [pd.DataFrame(chunk) for chunk in iter_sample_columns(draws)], ignore_index=True
        )

    @property
    def _model(self) -> SavedModel:
        return self._result if isinstance(self._result, SavedModel) else self._result.model

    def _to_analysis_input(self) -> AnalysisInput:
        return self._run.analysis_input._replace(model=self._model, is_data_explicit=False)

    def _apply_command(
        self, name: str, data: Values | None, keywords: dict[str, Any]
    ) -> CompletedRun:
        """Run the command `name` with this model, on `data` or else on its own data."""
        if data is None:
            return run_function(name, self, keywords)
        return run_function(name, data, keywords, self._model)


class HiddenStateResult(ModelResult):
    """A distribution with hidden Markov states."""

    @property
    def names(self) -> list[str]:
        """The names of the states, from calm to wild or from low to high."""
        return list(self._model.require_distribution().state_names)

    @property
    def transition(self) -> FloatArray:
        """The probability of moving from the row's state to the column's, with shape (k, k)."""
        return self._chain.transition

    @property
    def current(self) -> FloatArray:
        """The filtered probability of each state at the last row, with shape (k,)."""
        return np.asarray(self._chain.filtered_probabilities)

    @property
    def _chain(self) -> HiddenMarkovModel[Any]:
        model = self._model
        if not isinstance(model, MixtureModel) or model.chain is None:
            raise AttributeError("This model has no hidden states.")
        return model.chain
