"""Fit probability densities to price series.

>>> import mixfit
>>> mixfit.kmeans([1, 2, 3, 10, 11, 12], 2).means
array([ 2., 11.])
"""

from mixfit.errors import MixfitError
from mixfit.version import __version__ as __version__
lazy from mixfit.api.allocate import allocate
lazy from mixfit.api.backtest import backtest
lazy from mixfit.api.compare import compare
lazy from mixfit.api.describe import describe
lazy from mixfit.api.fits import em, gmm, hmm, kmeans
lazy from mixfit.api.forecast import forecast
lazy from mixfit.api.implied import implied
lazy from mixfit.api.pricing import option
lazy from mixfit.api.reading import read
lazy from mixfit.api.saved import load
lazy from mixfit.distributions.mixture import Mixture

__all__ = [
    "MixfitError", "Mixture", "allocate", "backtest", "compare", "describe", "em", "forecast",
    "gmm", "hmm", "implied", "kmeans", "load", "option", "read",
]  # fmt: skip
