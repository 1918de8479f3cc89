"""Handing over the variables: which model serves a request, and rows through it both ways."""
