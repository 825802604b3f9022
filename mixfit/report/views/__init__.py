"""One `View` for each result type: its blocks, summary row, JSON document, CSV and figures.

Each view wraps its drawing functions, because naming a lazy import in a module-level `View` would
import matplotlib.
"""
