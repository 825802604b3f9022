"""Executors: the current process, a process pool or a Dask cluster."""
