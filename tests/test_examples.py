"""The manual's worked examples, run as they are printed. `make examples` runs these."""

import os
import re
import subprocess
import sys
from pathlib import Path

import anndata
import numpy as np
import pandas as pd
import pytest
import rasterio

import dimscan

pytestmark = pytest.mark.example
ROOT = Path(__file__).parents[1]


def run_page(page, folder, kinds="sh|python", **environment):
    """Every block of shell and Python in turn, in one shell. Returns what they print."""
    blocks = re.findall(rf"^```({kinds})\n(.*?)^```$", (ROOT / page).read_text(), re.S | re.M)
    steps = (code if kind == "sh" else f"python <<'END'\n{code}END\n" for kind, code in blocks)
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    variables = os.environ | {"PATH": path} | environment
    command = ["bash", "-eu", "-c", "".join(steps)]
    return subprocess.check_output(command, cwd=folder, env=variables, text=True)


def test_the_readmes_swap_for_pca_runs(tmp_path):
    assert run_page("README.md", tmp_path, "python") == "(1797, 2)\n"


def test_the_spectra_have_three_causes_and_come_back_with_less_noise(tmp_path):
    run_page("docs/examples/spectra.md", tmp_path)
    run = dimscan.load(tmp_path / "runs/spectra")
    assert (run.effective_dimension("0.1%"), run.effective_dimension("0.1%", "pca")) == (3, 7)
    given, back = (pd.read_csv(tmp_path / name) for name in ("spectra.csv", "denoised.csv"))
    haze = given.haze * (400 / 700) ** 4  # all that there is at this wavelength
    assert np.std(back.nm_700 - haze) < 0.5 * np.std(given.nm_700 - haze)


def test_few_variables_tell_new_digits_apart(tmp_path):
    run_page("docs/examples/prediction.md", tmp_path)
    network, sums = (dimscan.load(tmp_path / "runs" / name) for name in ("digits", "sums"))
    assert network.effective_dimension("5%") < sums.effective_dimension("5%")
    rows = pd.read_csv(tmp_path / "predicted.csv")
    assert (rows.digit == rows.digit_predicted).mean() > 0.93
    weights = pd.read_csv(tmp_path / "sums/weights.csv", index_col=0)
    assert weights.shape == (61, sums.effective_dimension("5%"))


def test_a_mixed_table_has_two_causes_and_comes_back_whole(tmp_path):
    printed = run_page("docs/examples/mixed.md", tmp_path)
    assert "2 variables carry what the columns share" in printed
    given, filled, codes = (
        pd.read_csv(tmp_path / f"{name}.csv", keep_default_na=False, na_values=[""])
        for name in ("plots", "filled", "codes")
    )
    assert codes.dropna().shape == (2000, 2)
    assert filled.notna().all(axis=None)
    assert set(filled.cover) == {"None", "grass", "wood"}
    assert (filled == given).to_numpy().sum() == given.count().sum()


def test_raw_counts_reach_obsm_free_of_their_depth(tmp_path):
    run_page("docs/examples/counts.md", tmp_path)
    cells = anndata.read_h5ad(tmp_path / "coded.h5ad")
    assert cells.obsm["X_dimscan"].shape == (1500, 2)
    depths = np.log(cells.X.sum(axis=1).A1)
    assert np.abs(np.corrcoef(depths, cells.obsm["X_dimscan"].T)[0, 1:]).max() < 0.15


def test_fruit_move_to_one_lab_and_a_shaft_gets_an_angle(tmp_path):
    printed = " ".join(run_page("docs/naming.md", tmp_path).split())
    for shown in re.findall(
        r"^```text\n(.*?)\n```$", (ROOT / "docs/naming.md").read_text(), re.S | re.M
    ):
        assert shown in printed
    measured, moved = (pd.read_csv(tmp_path / n) for n in ("fruit.csv", "as_in_lab_A.csv"))
    labs, bands = measured["lab"].to_numpy()[:, None], np.linspace(0, 1, 20)
    gains, offsets = (
        np.select([labs == "B", labs == "C"], *x) for x in (([1.3, 0.8], 1), ([1, 2], 0))
    )
    in_a = (measured.filter(like="band") - offsets * 0.5 * bands) / gains
    after, before = (np.var((x.filter(like="band") - in_a).to_numpy()) for x in (moved, measured))
    assert after < 0.1 * before
    assert list(pd.read_csv(tmp_path / "angles.csv")) == ["a1", "w1"]


def test_worldclim_needs_about_half_of_pcas_variables(real_data, tmp_path):
    run_page("docs/examples/rasters.md", tmp_path, DIMSCAN_DATA=str(real_data("worldclim").parent))
    run = dimscan.load(tmp_path / "runs/climate")
    assert run.effective_dimension("1%") <= 5 < run.effective_dimension("1%", "pca")
    with rasterio.open(tmp_path / "climate_codes.tif") as raster:
        assert raster.count == run.effective_dimension("1%") + 1
        assert np.isfinite(raster.read(1)).sum() == 808_053
    with rasterio.open(tmp_path / "kept.tif") as raster:
        assert raster.count == run.effective_dimension("1%", "columns") < 9
    with rasterio.open(tmp_path / "warmer.tif") as raster:
        novelty = raster.read(raster.descriptions.index("novelty") + 1, masked=True)
    assert 0.3 < (novelty > 1).mean() < 0.7
