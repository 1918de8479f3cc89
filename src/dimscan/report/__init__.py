"""Figures, drawn from a run's stored results alone."""
