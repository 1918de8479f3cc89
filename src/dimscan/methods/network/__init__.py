"""Networks, which train in workers."""
