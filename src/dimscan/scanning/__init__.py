"""The paper's grid of β-VAEs, as a method, with its shards and its diagnostics."""
