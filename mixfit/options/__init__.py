"""Validated option records. They import no NumPy, so `--help` can use them."""
