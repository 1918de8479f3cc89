"""Data, tables and measurements of cost that several benchmarks share."""
