"""Risk measures, their backtests, option values and portfolio optimization."""
