"""The verbs, and what can be asked of a finished run."""
