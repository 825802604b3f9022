"""Parsers from cells to numbers and dates."""
