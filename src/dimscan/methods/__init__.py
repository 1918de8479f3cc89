"""The classes of model that a fit tries."""
