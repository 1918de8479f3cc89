"""Files and arrays to one `Dataset`, and from there to scaled, split rows."""
