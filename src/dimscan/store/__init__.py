"""The run folder. It holds JSON, safetensors and NetCDF, so opening one never executes code."""
