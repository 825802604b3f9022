"""Parse the body of a table, and select, order and validate the rows of each series."""
