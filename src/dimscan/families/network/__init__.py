"""Variational autoencoders and bottleneck predictors: which to train, and how."""
