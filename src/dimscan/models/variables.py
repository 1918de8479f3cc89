"""A name that estimators pickled by release 0.1.0 hold. `Codec` converts it as they open."""


class Model:
    """Its fields were those of `NetworkModel`, and `residual_axes` and `residual_scale`."""
