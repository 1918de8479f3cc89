"""Which models to train, where to train them, and what they show."""
