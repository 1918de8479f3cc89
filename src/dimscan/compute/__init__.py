"""Where networks are trained: local processes, a GPU or a Dask cluster."""
