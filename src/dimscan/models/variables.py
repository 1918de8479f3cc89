"""A name that estimators pickled by release 51fe2b1 hold. `Codec` converts it as they open."""


class Model:
    """Its fields were those of `NetworkModel`, and `residual_axes` and `residual_scale`."""
