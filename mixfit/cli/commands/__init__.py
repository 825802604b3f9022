"""The options and help text of each command."""
