"""Every component of a large model can be identified in every figure."""

import re
from itertools import combinations

import numpy as np
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.colors import to_hex, to_rgb
from matplotlib.legend import Legend

import mixfit
from mixfit.report.figures.style import PALETTE

COMPONENT_COUNT = 20
SRGB_TO_XYZ = np.array(
    [[0.4124, 0.3576, 0.1805], [0.2126, 0.7152, 0.0722], [0.0193, 0.1192, 0.9505]]
)


def convert_to_cielab(color):
    rgb = np.array(to_rgb(color))
    linear_rgb = np.where(rgb > 0.04045, ((rgb + 0.055) / 1.055) ** 2.4, rgb / 12.92)
    xyz = SRGB_TO_XYZ @ linear_rgb / SRGB_TO_XYZ.sum(axis=1)
    x, y, z = np.where(xyz > 0.008856, np.cbrt(xyz), 7.787 * xyz + 16 / 116)
    return np.array([116 * y - 16, 500 * (x - y), 200 * (y - z)])


def get_component_colors(legend):
    """Return the color of each entry of `legend` that names a component, by its number."""
    colors = {}
    for text, handle in zip(legend.get_texts(), legend.legend_handles, strict=True):
        if match := re.match(r"(?:regime )?(\d+)(?::|$)", text.get_text()):
            color = handle.get_color() if hasattr(handle, "get_color") else handle.get_facecolor()
            colors[int(match[1])] = to_hex(color)
    return colors


def assert_legends_identify_components(figure, k):
    FigureCanvasAgg(figure).draw()
    legends = [legend for legend in figure.findobj(Legend) if get_component_colors(legend)]
    assert legends
    for legend in legends:
        colors = get_component_colors(legend)
        assert list(colors) == list(range(1, k + 1))
        assert len(set(colors.values())) == k
        assert all(figure.bbox.contains(*point) for point in legend.get_window_extent().corners())


def test_palette_colors_are_perceptually_distinct():
    colors = [convert_to_cielab(color) for color in PALETTE]
    assert len(colors) >= COMPONENT_COUNT
    assert min(np.linalg.norm(first - second) for first, second in combinations(colors, 2)) > 20


@pytest.mark.parametrize(
    ("method", "kind"),
    [("kmeans", "fit"), *(("em", kind) for kind in ("fit", "regimes", "report", "zones"))],
)
def test_legend_identifies_each_of_twenty_components(method, kind):
    rng = np.random.default_rng(0)
    values = rng.normal(10_000 * np.arange(1, COMPONENT_COUNT + 1).repeat(30), 1_000)
    figure = getattr(mixfit, method)(values, COMPONENT_COUNT).plot(kind)
    assert_legends_identify_components(figure, COMPONENT_COUNT)


def test_joint_figure_has_legend_entry_and_matrix_for_each_component():
    k = 7
    centers = 20 * np.arange(k).repeat(40)
    values = np.random.default_rng(0).normal(np.column_stack([centers, -centers]))
    figure = mixfit.gmm(values, k).plot()
    assert_legends_identify_components(figure, k)
    assert sum(len(axes.images) for axes in figure.axes) == k
