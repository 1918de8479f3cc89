"""The two families whose decoder is a ridge regression: linear variables, and own columns."""
