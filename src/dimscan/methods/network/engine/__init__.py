"""Training in JAX. Only worker processes import this."""
