"""The other programs and methods that dimscan is compared with."""
