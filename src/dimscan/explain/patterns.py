"""What each variable does to the features, on their own grid or axis."""

from contextlib import suppress

import numpy as np
import xarray as xr

from dimscan.errors import InputError
from dimscan.explain.explained_model import ExplainedModel
from dimscan.io.netcdf.layout import VARIABLE, CubeLayout, dated
from dimscan.models.angles import on_circles
from dimscan.numerics.arrays import FloatArray, shares_of
from dimscan.numerics.rows import Parts


def patterns_of(explained: ExplainedModel) -> xr.DataArray | xr.Dataset:
    names, slopes = _slopes(explained)
    basis, transforms = explained.result.basis, explained.codec.scaler.transforms
    angles = explained.names[: explained.codec.model.encoder.angles]
    variables = [f"{wave}({name})" for wave in ("cos", "sin") for name in angles]
    variables += explained.names[len(angles) :]
    layout = CubeLayout.from_text(basis.layout) if basis.layout else None
    if not (layout and layout.sizes) or transforms.added:  # a cell has no room for several levels
        axis = "feature", np.array(names)
        with suppress(ValueError):
            if np.ptp(np.sign(np.diff(numbers := np.array(names, np.float64)))) == 0:  # in order
                axis = "wavelength", numbers
        return xr.DataArray(slopes, [(VARIABLE, variables), axis], name="pattern")
    found = xr.Dataset(coords={n: dated(x) for n, x in layout.coordinates.variables.items()})
    for name, places in layout.places(names).items():
        attrs = {k: x for k, x in layout.variables[name]["attrs"].items() if k != "standard_name"}
        attrs |= {"units": "share"} if transforms.is_relative else {}
        values = np.where(places < 0, np.nan, slopes[:, places])
        found[name] = ("", *layout.feature_dims(name)), values, attrs
    if VARIABLE in {*found.dims, *found.variables}:
        found = found.rename({VARIABLE: f"{VARIABLE}_input"})
    found = found.rename({"": VARIABLE}).assign_coords({VARIABLE: variables})
    return found if len(found) > 1 else next(iter(found.values()))


def _slopes(explained: ExplainedModel) -> tuple[list[str], FloatArray]:
    """Names, and (rank, names): the regression on all variables at once, each of variance 1.

    It is of the rebuilt rows, so that PCA gives its loadings on any sample. A target's variables
    rebuild none, so theirs is of the rows themselves (Haufe et al. 2014). The effect of any given
    columns is taken from both sides.
    """
    codec, excerpt, scaler = explained.codec, explained.excerpt, explained.codec.scaler
    summary, transforms = explained.summary, scaler.transforms
    features = summary.input_features
    if codec.kept_features is not None and set(codec.kept_features) & set(transforms.added):
        raise InputError.of(
            "One of these variables is a category or an angle, which has no standard deviation and "
            "so no pattern. Give another {--encoder}."
        )
    ends = np.cumsum([summary.rows[part] for part in Parts._fields])
    is_learnt = ends <= summary.trained_rows["delivered"]
    rows = excerpt.typical[is_learnt[excerpt.parts[excerpt.typical]]]
    observed, weights = excerpt.rows(rows, slice(scaler.varying.sum()))
    scaled = explained.left(observed if codec.targets else explained.rebuilt(rows), rows)
    # A category or an angle stays as its several columns. Any other feature has its own units.
    values, names = np.zeros((len(rows), len(scaler.mean))), np.array(transforms.names(features))
    values[:, scaler.varying] = scaled * scaler.scale[scaler.varying] / scaler.units
    plain = np.setdiff1d(range(len(features)), transforms.added)
    values[:, plain], names[plain] = scaler.undo(scaled)[:, plain], np.array(features)[plain]
    order = np.argsort([*range(len(features)), *transforms.added], kind="stable")
    roots, codes = np.sqrt(weights)[:, None], explained.adjusted.codes[rows, : codec.rank]
    angles, others = np.hsplit(codes.astype(np.float64), [codec.model.encoder.angles])
    codes = np.hstack([on_circles(np.radians(angles)), others])
    codes = roots * (codes - weights @ codes)
    inverse = np.linalg.pinv(shares_of(codes, np.linalg.norm(codes, axis=0)))
    return names[order].tolist(), inverse @ (roots * (values - values[0]))[:, order]
