"""Each variable's pattern, against loadings and planted effects."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from helpers import instant, planted, refused
from safetensors.numpy import load_file

import dimscan

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

RELEASED = sorted(Path(__file__).parents[1].glob("golden/*/*/summary.json"))


def assert_along(pattern, effect, tolerance):
    """A variable's sign is arbitrary."""
    sign = np.sign(np.nansum(np.asarray(pattern) * effect))
    np.testing.assert_allclose(sign * pattern, effect, atol=tolerance)


def test_a_components_pattern_is_its_loading_times_its_spread_times_the_scale(rng, tmp_path):
    values = planted(rng, 120, [9, 3, 1, 0.3, 0.1]) * [1, 10, 100, 1000, 0.01] + 50
    run = instant(pd.DataFrame(values, columns=list("abcde")), tmp_path, encoder="pca")
    basis, found = load_file(tmp_path / "basis.safetensors"), run.patterns(rank=3)
    spreads = np.sqrt(5 * basis["pca_weights"][:3, None])
    np.testing.assert_allclose(found, spreads * basis["pca_axes"][:3] * basis["scale"], rtol=1e-4)
    assert found.dims == ("variable", "feature")
    assert found.feature.values.tolist() == list("abcde")


@pytest.fixture
def cause(rng):
    return np.linspace(-1, 1, 200)[rng.permutation(200)] * np.sqrt(3)  # of variance 1


def test_a_fields_patterns_lie_on_its_grid(rng, cause, tmp_path):
    effect = rng.normal(size=(4, 5))
    effect[0, 0], effect[3, 4] = np.nan, 0  # land, and ice
    coords = {"lat": ("lat", [30, 20, 10, 0], {"units": "degrees_north"}), "lon": np.arange(5)}
    sst = ("lat", "time", "lon"), cause[:, None] * effect[:, None] + 280, {"units": "K"}
    wind = ("time", "variable"), cause[:, None] * [2, -3]
    data = xr.Dataset({"sst": sst, "wind": wind}, coords)
    options = {"sample_dims": "time", "exclude": "sst[lat=20 lon=1]", "encoder": "pca"}
    both = instant(data, tmp_path / "both", **options).patterns(rank=1)
    assert both.wind.dims == ("variable", "variable_input")
    assert_along(both.wind[0], [2, -3], 0.2)
    found = instant(data[["sst"]], tmp_path / "one", **options).patterns(rank=1)
    assert found.dims == ("variable", "lat", "lon")
    assert (found.units, found.lat.units, found.lat.values[0]) == ("K", "degrees_north", 30)
    effect[1, 1] = np.nan
    assert_along(found[0], effect, 0.2)


def test_images_keep_their_shape_and_spectra_their_wavelengths(rng, cause, tmp_path):
    effect = rng.normal(size=(3, 4))
    images = instant(cause[:, None, None] * effect, tmp_path / "images", sample_dims=0)
    assert_along(images.patterns(rank=1, encoder="pca")[0], effect, 0.2)
    spectra = pd.DataFrame(np.outer(cause, effect), columns=map(str, 900.5 - np.arange(12)))
    found = instant(spectra, tmp_path / "spectra").patterns(rank=1, encoder="columns")
    np.testing.assert_array_equal(found.wavelength, 900.5 - np.arange(12))
    assert_along(found[0], effect.ravel(), 0.2)


def test_each_kind_of_feature_has_a_slope_in_its_own_terms(cause, tmp_path):
    angle, side = 20 * cause % 360, np.where(cause > 0, "high", "low")
    table = pd.DataFrame({"side": side, "angle": angle, "mass": np.exp(cause / 2), "x": cause})
    kinds = {"categories": "side", "periodic": "angle", "log": "mass"}
    seen = {
        "side=high": cause > 0,
        "side=low": cause <= 0,
        "cos(angle)": np.cos(np.radians(angle)),
        "sin(angle)": np.sin(np.radians(angle)),
        "mass": table.mass,
        "x": cause,
    }
    slopes = [np.polyfit(cause, 1.0 * each, 1)[0] for each in seen.values()]
    for name, options in (("rebuilt", {"keep": "x"}), ("predicted", {"target": 3 * cause})):
        run = instant(table, tmp_path / name, **kinds, **options)
        found = run.patterns(rank=1, encoder="columns" if name == "rebuilt" else "linear")
        assert found.feature.values.tolist() == list(seen)
        assert_along(found[0], slopes, 0.06)
    run = instant(table, tmp_path / "side", **kinds, keep="side")
    with refused("category or an angle.*--encoder"):
        run.patterns(rank=1, encoder="columns")


def test_counts_have_slopes_in_their_shares(rng, cause, tmp_path):
    effect = np.array([0.04, -0.04, 0.02, -0.02, 0])
    counts = rng.poisson(rng.uniform(2e4, 2e5, (200, 1)) * (0.2 + np.outer(cause, effect)))
    assert_along(instant(counts, tmp_path, counts=True).patterns(rank=1)[0], effect, 0.005)


@pytest.mark.parametrize("summary", RELEASED, ids=lambda path: "-".join(path.parts[-3:-1]))
def test_a_released_run_has_patterns(summary):
    found = dimscan.load(summary.parent).patterns(rank=1)
    assert found.sizes["variable"] == 1
    assert np.abs(found).sum() > 0
