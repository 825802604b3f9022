"""Maximum likelihood mixtures of several series."""
