"""Position files, as brokers and funds export them.

`sections` splits a file into tables, `headings` and `columns` find what each column holds,
`tables` selects the tables of positions, and `rows` turns their rows into holdings. `read` runs
these stages.
"""
