"""Drawing of figures in mixfit's style, and their rendering to PNG, SVG or PDF bytes."""

import io
import os
import sys
import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any
lazy import logging
lazy from importlib import import_module

lazy import matplotlib.style
lazy from matplotlib.figure import Figure

# The metadata has no dates, so that the same input gives the same bytes.
_METADATA_BY_FORMAT: dict[str, dict[str, None]] = {
    "png": {},
    "svg": {"Date": None},
    "pdf": {"CreationDate": None},
}
_RC_PARAMS: dict[Any, Any] = {
    "axes.formatter.limits": (-5, 10),
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.titlelocation": "left",
    "axes.titlesize": 10.5,
    "date.converter": "concise",
    "font.size": 9.5,
    "legend.frameon": False,
    "savefig.dpi": 130,
    "svg.hashsalt": "mixfit",
}
# matplotlib's settings are global, and a Dask worker draws on several threads.
_MATPLOTLIB_LOCK = threading.RLock()


def get_image_format(path: str) -> str | None:
    """Return the image format that the suffix of `path` names, or None if it is unsupported."""
    suffix = Path(path).suffix.lower().removeprefix(".")
    return suffix if suffix in _METADATA_BY_FORMAT else None


def draw_styled_figure(draw_figure: Callable[[], Figure]) -> Figure:
    """Call `draw_figure` under mixfit's style and return its figure."""
    with _use_style():
        return draw_figure()


def render_figure(draw_figure: Callable[[], Figure], image_format: str = "png") -> bytes:
    """Call `draw_figure` under mixfit's style and return the file content in `image_format`."""
    buffer = io.BytesIO()
    metadata = _METADATA_BY_FORMAT[image_format]
    with _use_style():
        draw_figure().savefig(buffer, format=image_format, metadata=metadata)
    return buffer.getvalue()


@contextmanager
def _use_style() -> Iterator[None]:
    # Without a home directory matplotlib logs a harmless warning, which cron would send as mail.
    logging.getLogger("matplotlib").setLevel(logging.ERROR)
    with _MATPLOTLIB_LOCK:
        _load_matplotlib()
        # "default" overrides any matplotlibrc. Styles never change the backend.
        with (
            matplotlib.style.context(["default", _RC_PARAMS]),
            warnings.catch_warnings(action="ignore"),
        ):
            yield


def _load_matplotlib() -> None:
    """Import matplotlib even if MPLBACKEND names a backend that is not installed.

    Jupyter exports a backend that only its own environment has, and matplotlib validates it on
    import. Saving a figure needs no backend, but a valid one is still set for the caller's pyplot.
    """
    if "matplotlib" in sys.modules or not os.environ.get("MPLBACKEND"):
        return
    backend = os.environ.pop("MPLBACKEND")
    try:
        module = import_module("matplotlib")
    finally:
        os.environ["MPLBACKEND"] = backend
    with suppress(ValueError):
        module.rcParams["backend"] = backend
