"""Using a finished run: which model serves a request, and rows through it both ways."""
