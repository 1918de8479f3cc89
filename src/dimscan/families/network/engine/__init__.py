"""Networks, their objective, their training and their measurement, in JAX and float32."""
