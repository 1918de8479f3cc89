"""How good the answers are, on real data and on data whose answer is known."""
