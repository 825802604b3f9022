"""Convex portfolio optimization under a Gaussian mixture of simple returns."""
