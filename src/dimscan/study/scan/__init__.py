"""`dimscan scan`: a β-VAE at each temperature, and what they show together."""
