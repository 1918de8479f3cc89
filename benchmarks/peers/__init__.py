"""Other ways to reduce and rebuild rows, for the corpus."""
