"""Maximum likelihood estimation of univariate mixtures."""
