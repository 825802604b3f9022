"""Figures. These modules import matplotlib, so views import them lazily."""
