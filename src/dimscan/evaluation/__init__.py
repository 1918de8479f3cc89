"""How good a model is, and which one leads at each rank."""
