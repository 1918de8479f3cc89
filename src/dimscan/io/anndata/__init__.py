"""AnnData objects and their .h5ad files."""
