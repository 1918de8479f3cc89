"""Small helpers that know nothing of dimscan's subject."""
