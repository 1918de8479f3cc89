"""Finding what would give a confident wrong count."""
