"""Presentation of results: views build blocks, which render as terminal text, HTML or figures."""
