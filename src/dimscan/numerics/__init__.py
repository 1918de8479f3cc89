"""General mathematics on arrays, which knows nothing of dimscan's models."""
