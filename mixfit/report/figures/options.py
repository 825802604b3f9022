"""The figure of the option command: volatility smiles."""

from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from mixfit.analysis.implied_model import ImpliedModel
from mixfit.analysis.option import OptionAnalysis
from mixfit.report.figures import style
from mixfit.report.figures.style import GRAY, get_color


def draw_smiles(results: Sequence[OptionAnalysis]) -> Figure:
    """Draw implied volatility against strike for each expiry in `results`."""
    title = "Implied volatility of the model values (not market quotes)"
    if isinstance(results[0].basis, ImpliedModel):
        title = "Implied volatility of the density fitted to market quotes"
    figure = style.create_data_figure(title, results[0].provenance)
    axes = figure.subplots()
    for index, result in enumerate(results):
        color = get_color(index)
        axes.plot(*result.compute_smile(), color=color, label=result.expiry_label)
        options = result.valuation.options
        axes.plot(
            [option.strike for option in options],
            np.array([option.implied_vol for option in options], float),
            "o",
            color=color,
            label="requested strikes" if index == 0 else None,
        )
    axes.axvline(results[0].valuation.forward, color=GRAY, linestyle=":", label="forward")
    # The margin keeps rounding noise in a flat smile from filling the axes.
    low, high = axes.get_ylim()
    axes.set_ylim(low - 0.01 * high, 1.01 * high)
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    style.set_axis_labels(axes, "strike", "annualized implied volatility")
    style.set_number_ticks(axes, "x")
    style.add_legend(axes, loc="best")
    return figure
