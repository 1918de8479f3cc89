"""The parts of `timings.py`. Each has a `measure` that gives a value for every round."""
