"""The risk-neutral density in option quotes: parity, arbitrage screening and the fit."""
