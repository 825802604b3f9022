"""Series and panels: preparation, calendars, joins and data checks. No file access."""
