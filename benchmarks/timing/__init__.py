"""The parts of benchmarks/speed.py, and the peers that they time."""
