"""--column-weight, for blocks of columns and for the areas of grid cells."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from helpers import Recorder, instant, refused

import dimscan


@pytest.fixture
def spectra(rng):
    """Thirty copies of one cause, and three of another."""
    causes = rng.normal(size=(300, 2))[:, [0] * 30 + [1] * 3]
    names = [*(f"nm{n}" for n in range(30)), "a", "b", "c"]
    return pd.DataFrame(causes + 0.01 * rng.normal(size=causes.shape), columns=names)


def test_a_block_that_counts_once_no_longer_drowns_the_other_columns(spectra, tmp_path):
    run = instant(spectra, tmp_path / "block", encoder="pca", column_weight="nm*")
    assert run.summary["total_variance"] == pytest.approx(4, 1e-4)
    assert run.summary["curves"]["pca"][1] == pytest.approx(1 / 4, abs=0.1)
    codes = run.encode(spectra, rank=2, progress=Recorder())
    assert abs(codes.pc1.corr(spectra.a)) > 0.98
    np.testing.assert_allclose(run.decode(codes, progress=Recorder()), spectra, atol=0.1)
    assert run.explain(rank=2).features.rms_error.between(0.004, 0.02).all()
    with refused("holds another run"):
        instant(spectra, tmp_path / "block", encoder="pca", column_weight={"a": 2})


def test_a_category_takes_a_weight_too(spectra, tmp_path):
    table = spectra[["a", "nm0"]].assign(sign=spectra.b > 0)
    run = instant(table, tmp_path, encoder="pca", categories="auto", column_weight={"sign": 5})
    assert run.summary["total_variance"] == pytest.approx(7, 1e-4)


def test_area_weights_are_offered_and_give_the_usual_eofs(rng, tmp_path):
    latitudes, values = np.array([0.0, 40, 80]), rng.normal(size=(60, 3, 4))
    coordinates = {"time": np.arange(60), "lat": latitudes, "lon": np.arange(4.0)}
    cube = xr.DataArray(values, coordinates, name="sst").transpose("time", "lon", "lat")
    options = {"sample_dims": "time", "scale": "center"}
    assert any(
        each.endswith('column_weight="area".')
        for each in dimscan.inspect(cube, **options)["warnings"]
    )
    run = instant(cube[:40], tmp_path, encoder="pca", column_weight="area", **options)
    weighted = (values[:40] * np.sqrt(np.cos(np.radians(latitudes)))[:, None]).reshape(40, -1)
    first = np.linalg.svd(weighted - weighted.mean(axis=0))[0][:, 0]
    codes = run.encode(cube[:40], rank=1, progress=Recorder())
    assert abs(np.corrcoef(codes.pc1, first)[0, 1]) > 0.9999


@pytest.mark.parametrize(
    ("weight", "message"),
    [
        ("a=0", "use --exclude"),
        ("a=x", 'cannot be "x"'),
        ("d=2", 'no column "d"'),
        ("area", "no areas"),
    ],
)
def test_bad_weights_are_refused(spectra, weight, message):
    with refused(message):
        dimscan.inspect(spectra, column_weight=weight)
