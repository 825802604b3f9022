"""The forecast from history for the expiry of an option chain."""

import math

import numpy as np

from mixfit.analysis.forecast import forecast_series_batch
from mixfit.analysis.implied_model import ExpiryTerms
from mixfit.analysis.model import AnalysisInput
from mixfit.distributions.mixture import Mixture
from mixfit.errors import MixfitError, ResultWarning, WarningCode
from mixfit.options.forecast import ForecastOptions

MAX_HISTORY_LAG_DAYS = 7
MAX_SPOT_MISMATCH = 0.05  # between the logs of the last price and the spot


def forecast_log_price(
    history: AnalysisInput, terms: ExpiryTerms
) -> tuple[Mixture, list[ResultWarning]]:
    """Forecast the log price at expiry by the defaults of `forecast`, as a normal mixture.

    The forecast return starts from the chain's spot; without one, from the last price of `history`.
    """
    provenance = history.provenance
    if history.is_joint or provenance.last_date is None or not provenance.transform.is_relative:
        raise MixfitError("expected the dated prices of one series.", parameter="prices")
    last_day = np.datetime64(provenance.last_date).astype("datetime64[D]")
    lag_days = int((np.datetime64(terms.quote_date) - last_day).astype(np.int64))
    if not 0 <= lag_days <= MAX_HISTORY_LAG_DAYS:
        raise MixfitError(
            f"the history ends on {last_day}, and the quotes are of {terms.quote_date}. Pass "
            "prices up to that date.",
            parameter="prices",
        )
    day_count = int((np.datetime64(terms.expiry) - last_day).astype(np.int64))
    (forecasts,) = forecast_series_batch(
        [history], ForecastOptions(horizons=(f"{day_count or 1}d",))
    )
    if isinstance(forecasts, MixfitError):
        raise forecasts
    (forecast,) = forecasts
    if not forecast.total_transform.is_log:
        raise MixfitError("expected prices, or a model of log returns.", parameter="prices")
    warnings = [
        ResultWarning(code, f"In `--prices`: {message}") for code, message in forecast.warnings
    ]
    last_price = provenance.last_price
    start = terms.reference_price
    if last_price:
        # Without a spot, carry also separates the last price from the forward.
        tolerance = MAX_SPOT_MISMATCH * (1 if terms.spot else 1 + terms.years)
        if abs(math.log(last_price / start)) > tolerance:
            message = (
                f"The last price of `--prices` is {last_price:,.6g}, unlike the chain's spot. "
                "Its forecast returns are applied to that spot, or to the forward."
            )
            warnings.append(ResultWarning(WarningCode.OTHER_DATA, message))
        elif terms.spot is None:
            start = last_price
    return forecast.mixture.to_normal_mixture().apply_affine_transform(math.log(start), 1), warnings
