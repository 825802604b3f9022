"""Benchmarks of mixfit against other libraries and revisions. Run `python -m benchmarks`."""
