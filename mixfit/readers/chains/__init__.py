"""Option chains, from files and DataFrames, to one row for each contract."""
