"""Rasters: any that GDAL reads, and GeoTIFFs to write."""
