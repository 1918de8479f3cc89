"""`dimscan fit`: each family's models, and what they show together."""
