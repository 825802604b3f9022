"""Volatility forecasting, Monte Carlo simulation and walk-forward evaluation."""
