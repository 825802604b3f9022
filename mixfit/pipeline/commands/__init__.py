"""Each command's options, data requirements, analysis and view.

Analyses and views are imported lazily, because imports are most of a small run.
"""
