"""Where networks train: in local processes, on a GPU, or on a Dask cluster."""
