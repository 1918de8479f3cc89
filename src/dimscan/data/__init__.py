"""From an opened input to scaled, split rows."""
