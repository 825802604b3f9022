"""Input files to rows in time order.

`read` runs the stages `files`, `layout`, `cells` and `rows` on a table of prices. `cell_rows`
returns any small table as rows of text cells.
"""
