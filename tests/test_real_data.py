"""Published data sets, where $DIMSCAN_DATA has them."""

import h5py
import numpy as np
import pytest
from helpers import Recorder

import dimscan
from dimscan.data.dataset import Selection
from dimscan.data.prepare import prepare
from dimscan.data.read import read


@pytest.fixture(scope="module")
def worldclim_run(real_data, tmp_path_factory):
    folder = tmp_path_factory.mktemp("worldclim") / "run"
    options = {"points": 2, "t_max": 1e-2, "t_min": 1e-4, "steps": 5000}
    return dimscan.scan(real_data("worldclim"), folder, **options)


def test_worldclim_is_split_as_in_the_paper(worldclim_run):
    summary = worldclim_run.summary
    assert sum(summary["rows"].values()) == 808_053
    assert 500_000 <= summary["rows"]["train"] < 505_000
    assert summary["features"] == [f"wc2.1_10m_bio_{number}" for number in range(1, 20)]
    assert summary["total_variance"] == pytest.approx(19)


def test_pca_on_worldclim_gives_the_papers_row(worldclim_run):
    row = [entry["pca"] for entry in worldclim_run.summary["effective_dimension"]]
    assert row in ([6, 9, 10, 12, 15, 17], [6, 9, 10, 12, 16, 17])  # 0.01% is a close call


def test_two_short_fits_already_beat_pca_on_worldclim(worldclim_run):
    for tolerance in ("5%", "0.1%"):
        vae, pca = (worldclim_run.effective_dimension(tolerance, c) for c in ("vae", "pca"))
        assert vae < pca


def test_tecators_duplicates_are_noticed(real_data):
    prepared = prepare(read(real_data("tecator_meats.csv"), Selection()), 0, standardise=True)
    assert len(prepared.input_features) == 103
    assert prepared.warnings[0].startswith("22 rows repeat another")


def test_penguins_keep_their_measurements_and_list_the_rest(real_data):
    dataset = read(real_data("penguins_raw.csv"), Selection())
    assert {"Culmen Length (mm)", "Body Mass (g)"} < set(dataset.features)
    assert dataset.dropped_columns["Species"] == dataset.dropped_columns["Date Egg"] == "text"
    assert len(dataset.values) + dataset.dropped_rows == 344


@pytest.mark.parametrize("name", ["tecator_meats.csv", "10x_pbmc68k_reduced.h5ad"])
def test_small_real_data_are_not_overfitted(real_data, tmp_path, name):
    if name.endswith(".csv"):
        values = np.loadtxt(real_data(name), delimiter=",", skiprows=1)[:, :100]
    else:
        with h5py.File(real_data(name)) as file:
            values = file["X"][:]
    run = dimscan.fit(values, tmp_path / "run", effort="quick", progress=Recorder())
    best, pca = (np.array(run.summary["curves"][curve]) for curve in ("best", "pca"))
    assert np.all(best <= 1.05 * pca)
    assert any("PCA" in finding for finding in run.summary["findings"])
