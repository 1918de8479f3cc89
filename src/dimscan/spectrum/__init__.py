"""The mathematics of spectra and curves, in NumPy and float64."""
