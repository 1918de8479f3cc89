"""What differs on Windows and on Macs, as far as it can be brought about on Linux."""

import platform
import sys
from types import SimpleNamespace

import netCDF4
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import typer
import xarray as xr
from helpers import Recorder, instant, refused, shown, write_raster

from dimscan import InputError
from dimscan.cli import app
from dimscan.io.netcdf import files
from dimscan.io.table.text import _plain
from dimscan.workers import devices

QUIET = {"progress": Recorder()}


def test_patterns_of_columns_are_not_expanded_but_those_of_inputs_are(
    rng, tmp_path, monkeypatch, capsys
):
    monkeypatch.chdir(tmp_path)
    for name in ("rain", "heat", "soil_ph"):
        write_raster(tmp_path / f"{name}.tif", rng.normal(size=(6, 10)))
    monkeypatch.setenv("PATTERN", "soil_*")
    monkeypatch.setattr(app, "sys", SimpleNamespace(**vars(sys) | {"platform": "win32"}))
    app.sys.argv = ["dimscan", "inspect", "*.tif", "--exclude", "$PATTERN"]
    assert app._arguments() == ["inspect", "*.tif", "--exclude", "soil_*"]
    out = shown(capsys).out  # Typer expands only the arguments that it finds for itself
    assert "60 rows of 2 features" in out
    assert "--exclude: soil_ph" in out


@pytest.mark.parametrize(
    ("system", "advice"), [("linux", "jax[cuda12]"), ("win32", "WSL2"), ("darwin", "a Mac's GPU")]
)
def test_advice_on_a_gpu_suits_the_platform(monkeypatch, system, advice):
    monkeypatch.setattr(devices, "sys", SimpleNamespace(platform=system))
    monkeypatch.setattr(devices, "_has_gpu", lambda: False)
    with pytest.raises(InputError) as refused:
        devices.uses_gpu("gpu")
    assert advice in str(refused.value)
    assert ("pip install" in str(refused.value)) == (system == "linux")


def test_an_intel_mac_is_not_told_to_install_jax(monkeypatch):
    monkeypatch.setattr(devices, "sys", SimpleNamespace(platform="darwin"))
    monkeypatch.setattr(platform, "machine", lambda: "x86_64")
    monkeypatch.setitem(sys.modules, "jax", None)
    with refused(r"no version for an Intel Mac.*--effort instant works"):
        devices.require_jax()


@pytest.mark.parametrize("form", ["NETCDF4", "NETCDF3_CLASSIC"])
def test_netcdf_is_given_no_path_beyond_ascii_on_windows(rng, tmp_path, monkeypatch, form):
    (folder := tmp_path / "Plön").mkdir()
    content = xr.Dataset({name: ("row", rng.normal(size=40)) for name in "ab"})
    content.to_netcdf(given := folder / "données.nc", format=form)

    def as_on_windows(path, *arguments, **options):
        if not str(path).isascii():
            raise PermissionError(path)
        return netCDF4.Dataset(path, *arguments, **options)

    monkeypatch.setattr(files, "netCDF4", SimpleNamespace(Dataset=as_on_windows))
    monkeypatch.setattr(files, "sys", SimpleNamespace(platform="win32"))
    run = instant(given, folder / "run", encoder="pca")
    run.encode_to(given, folder / "codés.nc", rank=2, **QUIET)
    np.testing.assert_allclose(
        run.decode(folder / "codés.nc", **QUIET)["a"], content["a"], atol=1e-5
    )


@pytest.mark.parametrize(
    ("zone", "endings"),
    [("UTC", ["Z", "Z"]), ("Europe/Oslo", ["+0100", "+0200"]), ("-03:30", ["-0330", "-0330"])],
)
def test_zoned_times_are_written_with_their_offsets(zone, endings):
    clock = ["2020-01-01 12:00:00", "2020-07-01 12:00:00.250000000"]
    times = pd.to_datetime([*clock, None], format="ISO8601").as_unit("ns").tz_localize(zone)
    cells = pa.array(times).cast(pa.timestamp("ns", zone))
    assert _plain(cells).to_pylist() == [*map("".join, zip(clock, endings, strict=True)), None]


def test_no_help_shows_a_type_of_python(capsys):
    for command in ("", *typer.main.get_command(app.app).commands):
        text = shown(capsys, *command.split(), "--help").out
        assert "<bool>" not in text
        assert "<list" not in text
