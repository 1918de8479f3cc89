"""How far a decoder's outputs are from the data: a loss for each column."""
