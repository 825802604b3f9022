"""Walk-forward backtests of the default forecaster on held-out series, against `arch`."""

from typing import NamedTuple

import numpy as np
import pandas as pd
lazy from arch import arch_model

import mixfit
from benchmarks.measure import (
    format_duration,
    format_speedup,
    map_in_parallel,
    measure_call,
    print_table,
)
from benchmarks.real_data import BenchmarkSeries, load_held_out_returns, load_held_out_series

WINDOW_SIZE = 1000
REFIT_INTERVAL = 60
LEVEL = 0.99
BLOCK_SIZE = 60  # dates; several times the overlap of ten-row forecasts
BOOTSTRAP_DRAWS = 2000
GARCH_POWERS = {"GJR": 2.0, "TARCH": 1.0}
GAIN_TARGETS = {"Stocks": "+15", "Funds": "+10", "FX": "+50", "Coins": "+25", "Hourly bars": "+25"}


class PeerForecasts(NamedTuple):
    log_densities: np.ndarray
    quantiles: np.ndarray


def backtest_arch(returns: np.ndarray, power: float) -> PeerForecasts:
    """Walk a threshold GARCH of the given `power`, with skewed t errors, through `returns`."""
    log_densities = []
    quantiles = []
    last_converged_parameters = None
    for origin in range(WINDOW_SIZE, returns.size, REFIT_INTERVAL):
        scale = returns[origin - WINDOW_SIZE : origin].std()  # arch needs a variance near 1
        scaled = returns[origin - WINDOW_SIZE : origin + REFIT_INTERVAL] / scale
        model = arch_model(scaled, p=1, o=1, q=1, power=power, dist="skewt", rescale=False)
        fit = model.fit(last_obs=WINDOW_SIZE, disp="off", show_warning=False)
        if not fit.convergence_flag:
            last_converged_parameters = fit.params
        elif last_converged_parameters is not None:  # a user would discard a failed fit
            fit = model.fix(last_converged_parameters, last_obs=WINDOW_SIZE)
        mean = fit.params.iloc[0]
        shape = fit.params.to_numpy()[-2:]
        variance = fit.forecast(start=WINDOW_SIZE - 1).variance.to_numpy()[:-1, 0]
        errors = model.distribution
        residuals = scaled[WINDOW_SIZE:] - mean
        log_density = errors.loglikelihood(shape, residuals, variance, individual=True)
        log_densities.append(log_density - np.log(scale))
        quantiles.append(scale * (mean + np.sqrt(variance) * errors.ppf(1 - LEVEL, shape)))
    return PeerForecasts(np.concatenate(log_densities), np.concatenate(quantiles))


def compare_forecasts(prices: BenchmarkSeries) -> pd.DataFrame:
    """Return the log-score gains and PIT values for each forecast row of `prices`."""
    # Some files have unadjusted splits, which would distort the peer as well.
    options = {"level": LEVEL, "outliers": "drop"}
    data = prices.path or prices.closes.to_numpy()
    backtest = mixfit.backtest(data, **options)
    daily = backtest.daily
    close_only = mixfit.backtest(data, close_only=True, **options).daily
    ten_rows = mixfit.backtest(data, horizon=10, **options).daily
    returns = backtest._result.data.values
    peer = max(
        (backtest_arch(returns, power) for power in GARCH_POWERS.values()),
        key=lambda forecasts: forecasts.log_densities.mean(),
    )
    log_densities = daily["mixfit_log_density"].to_numpy()
    columns = {
        "gain": log_densities - peer.log_densities,
        "close_only_gain": close_only["mixfit_log_density"].to_numpy() - peer.log_densities,
        "log_density": log_densities,
        "is_peer_breach": returns[WINDOW_SIZE:] < peer.quantiles,
        "pit": daily["mixfit_pit"].to_numpy(),
        "ten_row_pit": ten_rows["mixfit_pit"].reindex(daily.index).to_numpy(),
    }
    if prices.group == "Hourly bars":
        intervals = pd.Series(daily.index).diff()
        columns["is_opening"] = (intervals > 3 * intervals.median()).to_numpy()
    return pd.DataFrame(columns, daily.index).assign(series=prices.name, group=prices.group)


def estimate_breach_rate(is_breach: pd.Series) -> tuple[float, float]:
    """Return the mean of `is_breach`, indexed by date, and its standard error.

    The error is from a circular block bootstrap over dates. All the forecasts of a date are drawn
    together, which allows for overlapping horizons and for correlated series.
    """
    counts = is_breach.groupby(level=0).agg(["sum", "size"]).to_numpy()
    date_count = len(counts)
    block_totals = sum(np.roll(counts, -offset, axis=0) for offset in range(BLOCK_SIZE))
    block_count = -(-date_count // BLOCK_SIZE)
    starts = np.random.default_rng(0).integers(date_count, size=(BOOTSTRAP_DRAWS, block_count))
    breaches, forecasts = block_totals[starts].sum(axis=1).T
    return float(is_breach.mean()), float(np.std(breaches / forecasts))


def format_breach_rate(is_breach: pd.Series) -> str:
    rate, standard_error = estimate_breach_rate(is_breach)
    return f"{rate:.2%} ± {100 * standard_error:.2f}"


def format_breach_rates(percentiles: pd.Series) -> str:
    """Format the VaR breach rates of a long and a short position."""
    observed = percentiles.dropna()
    return f"{(observed < 1 - LEVEL).mean():.2%}, {(observed > LEVEL).mean():.2%}"


def summarize_group(group: str, rows: pd.DataFrame) -> dict[str, object]:
    gains = 1000 * rows.groupby("series")[["gain", "close_only_gain"]].mean()
    ten_row_pit = rows["ten_row_pit"].dropna()
    return {
        "Group": group,
        "Series": len(gains),
        "Gain": f"{gains['gain'].mean():+.1f}",
        "Goal": GAIN_TARGETS.get(group, ""),
        "Range": f"{gains['gain'].min():+.1f} to {gains['gain'].max():+.1f}",
        "From closes": f"{gains['close_only_gain'].mean():+.1f}",
        "Breaches: long, short": format_breach_rates(rows["pit"]),
        "The peer, long": f"{rows['is_peer_breach'].mean():.2%}",
        "At 10 rows, long": format_breach_rate(ten_row_pit < 1 - LEVEL),
        "At 10 rows, short": format_breach_rate(ten_row_pit > LEVEL),
        "Worst row": f"{rows['log_density'].min():.0f}",
    }


def report_speed() -> None:
    name, returns = next(iter(load_held_out_returns(5000).items()))
    mixfit_cost = measure_call(lambda: mixfit.backtest(returns, holds="log-returns"))
    arch_cost = measure_call(lambda: backtest_arch(returns, GARCH_POWERS["GJR"]))
    durations = [format_duration(mixfit_cost.seconds), format_duration(arch_cost.seconds)]
    print_table(
        "A backtest of 5,000 rows (goal: 2x)",
        ["Series", "mixfit, four models", "arch, GJR", "Ratio"],
        [[name, *durations, format_speedup(mixfit_cost, arch_cost)]],
    )


def main(quick: bool = False) -> None:
    rows = pd.concat(
        map_in_parallel(compare_forecasts, load_held_out_series()[:: 5 if quick else 1])
    )
    summaries = [
        summarize_group(str(group), group_rows)
        for group, group_rows in rows.groupby("group", sort=False)
    ]
    print_table(
        "Gain in log score, in thousandths of a nat a row, and breaches of 99% VaR",
        list(summaries[0]),
        [list(summary.values()) for summary in summaries],
    )
    if "is_opening" in rows:
        bar_groups = rows.dropna(subset="is_opening").groupby("is_opening")["pit"]
        print_table(
            "Hourly bars",
            ["Bars", "Rows", "Breaches: long, short"],
            [
                ["Opening" if is_opening else "Others", len(pit), format_breach_rates(pit)]
                for is_opening, pit in bar_groups
            ],
        )
    report_speed()
