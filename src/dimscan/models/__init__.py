"""Trained models at work, in NumPy: what `encode` runs is what a fit measured."""
