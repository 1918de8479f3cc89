"""Data to try dimscan on: downloaded, or generated."""
