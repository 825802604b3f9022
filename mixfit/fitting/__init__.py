"""Estimation of k-means clusters, mixtures and hidden Markov models."""
