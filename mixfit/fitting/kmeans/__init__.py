"""Univariate k-means: the exact optimum and Lloyd's algorithm."""
