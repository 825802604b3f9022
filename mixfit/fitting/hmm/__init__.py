"""Maximum likelihood hidden Markov models."""
