"""NetCDF files and xarray objects."""
