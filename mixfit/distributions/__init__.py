"""Mixtures and hidden Markov models as probability distributions, and scoring under them."""
