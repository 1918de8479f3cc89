"""Variables under a kernel decoder, which has a closed form."""
