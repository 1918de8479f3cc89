"""The mathematics of spectra, curves and intervals, in NumPy and float64."""
