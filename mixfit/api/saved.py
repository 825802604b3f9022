"""`load`, and its result."""

import os
from typing import Any

lazy from matplotlib.figure import Figure

from mixfit.analysis.model import AllocationModel, AnalysisInput
from mixfit.api.forecast import ForecastResult
from mixfit.api.implied import ImpliedResult
from mixfit.api.keywords import PathLike, define_public_function
from mixfit.api.models import HiddenStateResult
from mixfit.api.results import CompletedRun
from mixfit.api.run import Values
from mixfit.errors import MixfitError
from mixfit.options.plot import DensityOptions
from mixfit.readers.files.source import open_source
from mixfit.serialization.models import read_models
lazy from mixfit.report.figure_rendering import draw_styled_figure
lazy from mixfit.report.views.applied import MODEL_VIEW

MAX_LISTED_NAMES = 12


class LoadedResult(HiddenStateResult, ForecastResult, ImpliedResult):
    """A saved document, with the attributes that its kind of result has."""

    @property
    def weights(self) -> Any:
        """The weight of each component or, in an allocation, of each series."""
        if isinstance(self._model, AllocationModel):
            return self._get_table("weights", "series")["weight"]
        return super().weights

    @define_public_function()
    def plot(
        self,
        kind: str | None = None,
        data: Values | None = None,
        *,
        bins: int | None = None,
        band: int | None = None,
    ) -> Figure:
        """Draw the model, as `mixfit plot` does.

        Parameters
        ----------
        kind : str, optional
            A kind of `mixfit plot`, such as "regimes".
        data : array_like, DataFrame or path, optional
            The values to draw it against. By default, the model's own data.
        bins : int, optional
            The number of histogram bins. By default, enough to resolve the narrowest component.
        band : int, optional
            The number of bootstrap draws, such as 200, for a 95% confidence band of the density.

        Returns
        -------
        matplotlib.figure.Figure
        """
        density = DensityOptions(bins=bins, band=band)
        run = self._apply_command("plot", data, {"kind": kind})
        return draw_styled_figure(run.view.bind_figure(run.results, density=density))


@define_public_function()
def load(path: PathLike, series: str | int | None = None) -> LoadedResult:
    """Open a document that a command or `save` wrote, in this or an earlier release.

    Parameters
    ----------
    path : str or os.PathLike
        A JSON or JSON Lines file.
    series : str or int, optional
        The name or the position of the document, if the file holds several.

    Returns
    -------
    LoadedResult

    Examples
    --------
    >>> mixfit.gmm([1, 2, 3, 10, 11, 12], 2).save("model.json")
    >>> mixfit.load("model.json").means.round(6)
    array([ 2., 11.])
    """
    with open_source(os.fspath(path)) as source:
        models = read_models(source)
    selected = [
        model
        for index, model in enumerate(models)
        if series is None or series in (model.name, index, index - len(models))
    ]
    if len(selected) != 1:
        names = list(dict.fromkeys(repr(model.name) for model in models if model.name))
        by_name = f" or as one of {', '.join(names[:MAX_LISTED_NAMES])}" if names else ""
        raise MixfitError(
            f"{path} holds {len(models):,} documents. Select one with series=, by its "
            f"position{by_name}.",
            parameter="series",
        )
    analysis_input = AnalysisInput(None, selected[0])
    return LoadedResult(
        CompletedRun(view=MODEL_VIEW, results=selected, analysis_input=analysis_input)
    )
