"""Blocks of rows to each kind of output."""
