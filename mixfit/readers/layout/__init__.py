"""Detect the delimiter, the header, the columns and the formats from the head of a table."""
