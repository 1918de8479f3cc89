"""Published data sets, where $DIMSCAN_DATA has them."""

import anndata
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from helpers import Recorder, instant, small_fit

import dimscan
from dimscan.intake.prepare import prepare
from dimscan.intake.read import read
from dimscan.read_options import ReadOptions


@pytest.fixture(scope="module")
def worldclim_run(real_data, tmp_path_factory):
    return instant(real_data("worldclim"), tmp_path_factory.mktemp("worldclim"))


def test_worldclim_is_split_as_in_the_paper(worldclim_run):
    summary = worldclim_run.summary
    assert sum(summary["rows"].values()) == 808_053
    assert 500_000 <= summary["rows"]["train"] < 505_000
    assert summary["features"] == [f"wc2.1_10m_bio_{number}" for number in range(1, 20)]
    assert summary["total_variance"] == pytest.approx(19)


def test_pca_on_worldclim_gives_the_papers_row(worldclim_run):
    row = [entry["pca"] for entry in worldclim_run.summary["effective_dimension"]]
    assert row in ([6, 9, 10, 12, 15, 17], [6, 9, 10, 12, 16, 17])  # 0.01% is a close call


def test_linear_variables_and_own_columns_beat_pca_on_worldclim(worldclim_run):
    row = worldclim_run.summary["effective_dimension"][1]
    assert row["linear_encoder"] < row["columns"] < row["pca"]


@pytest.mark.slow
def test_two_short_fits_of_a_scan_already_beat_pca_on_worldclim(real_data, tmp_path):
    options = {"points": 2, "t_max": 1e-2, "t_min": 1e-4, "steps": 3000, "report": False}
    run = dimscan.scan(real_data("worldclim"), tmp_path, **options)
    for tolerance in ("5%", "0.1%"):
        assert run.effective_dimension(tolerance, "vae") < run.effective_dimension(tolerance, "pca")


def test_the_report_on_worldclim_is_small_even_with_every_variable(worldclim_run):
    report = worldclim_run.report(rank=19)
    assert '"title":"z1","frame"' in report.read_text()
    assert report.stat().st_size < 8e6


def test_worldclim_raises_no_alarm(worldclim_run):
    assert worldclim_run.summary["warnings"] == []


@pytest.mark.parametrize(
    ("name", "left_out", "split", "fill"),
    [
        ("corpus/ames_housing.csv", {"Order", "PID"}, "random rows", None),
        ("files/test_psm3_tmy-2017.csv", {"Year", "Month", "Day", "Hour"}, "blocks of time", None),
        ("files/703165TY.csv", set(), "blocks of time", -9900),
        ("files/midc_raw_20181018.txt", {"Year", "DOY"}, "random rows", -7999),
    ],
)
def test_labels_and_fill_values_are_found_in_real_files(real_data, name, left_out, split, fill):
    found = dimscan.inspect(real_data(name))
    assert left_out <= set(found["dropped_columns"])
    assert found["split"]["method"].endswith(split)
    assert not any("would be refused" in each for each in found["warnings"])
    assert found["transforms"].get("fill_values", [None])[0] == fill


def test_tecators_duplicates_are_noticed(real_data):
    prepared = prepare(read(real_data("tecator_meats.csv"), ReadOptions()), 0, standardise=True)
    assert len(prepared.data.basis.input_features) == 103
    assert prepared.provenance.warnings[0].startswith("22 rows repeat another")


def test_penguins_keep_their_measurements_and_list_the_rest(real_data):
    found = dimscan.inspect(real_data("penguins_raw.csv"))
    expected = pd.read_csv(real_data("penguins_raw.csv")).select_dtypes("float").dropna(how="all")
    assert (found["features"], found["rows"]) == (list(expected), len(expected))
    np.testing.assert_allclose(found["std"], expected.std(ddof=0))
    reasons = [found["dropped_columns"][name] for name in ("Species", "Date Egg", "Sample Number")]
    assert reasons == ["text", "date", "identifier"]


@pytest.mark.parametrize(
    ("name", "exclude"),
    [("tecator_meats.csv", ["water", "fat", "protein"]), ("10x_pbmc68k_reduced.h5ad", [])],
)
@pytest.mark.slow
def test_small_real_data_are_not_overfitted_and_come_back(real_data, tmp_path, name, exclude):
    path = real_data(name)
    run = dimscan.fit(path, tmp_path / "run", effort="quick", exclude=exclude, progress=Recorder())
    best, pca = (np.array(run.summary["curves"][curve]) for curve in ("best", "pca"))
    assert np.all(best <= 1.05 * pca)
    if exclude:
        assert [run.effective_dimension(each) for each in ("5%", "1%")] == [1, 2]  # as PCA's
    else:  # the cells are mostly noise, so their answer is the signal count
        assert 2 <= run.effective_dimension("auto") <= run.effective_dimension("auto", "pca") < 20

    codes, back = tmp_path / f"z{path.suffix}", tmp_path / f"back{path.suffix}"
    rows = run.encode_to(path, codes, rank=5, progress=Recorder())
    run.decode_to(codes, back, progress=Recorder())
    if exclude:
        pd.testing.assert_frame_equal(pd.read_csv(back)[exclude], pd.read_csv(path)[exclude])
    else:
        cells = anndata.read_h5ad(codes)
        assert cells.obsm["X_dimscan"].shape == (rows, 5)
        assert cells.obs["bulk_labels"].nunique() == 10
        assert anndata.read_h5ad(back).var_names.equals(cells.var_names)


def test_sea_surface_temperatures_come_back_with_their_land_and_bounds(real_data, tmp_path):
    path = real_data("sst_ndjfm_anom.nc")
    run = small_fit(path, tmp_path / "run", sample_dims="time")
    run.encode_to(path, tmp_path / "z.nc", rank=30, progress=Recorder())
    run.decode_to(tmp_path / "z.nc", tmp_path / "back.nc")
    given, back = (xr.load_dataset(p, decode_coords="all") for p in (path, tmp_path / "back.nc"))
    xr.testing.assert_equal(back.sst.isnull(), given.sst.isnull())
    xr.testing.assert_equal(back.drop_vars("sst"), given.drop_vars("sst"))
    assert ((back.sst - given.sst) ** 2).mean() < 0.1 * given.sst.var("time").mean()


def test_an_envi_image_is_read_past_its_offset_and_named_by_wavelength(real_data):
    header = real_data("files/4_noimage_agg256.hdr")
    bands = np.fromfile(header.with_suffix(".dat"), "<f4", offset=1020).reshape(9, 64)
    found = dimscan.inspect(header)
    assert (found["rows"], found["features"][0]) == (64, "1990.17823")
    np.testing.assert_allclose(found["mean"], bands.mean(axis=1), rtol=1e-5)


def test_a_table_of_taxa_is_stopped_or_turned(real_data):
    path = real_data("files/feature-table.tsv")
    with pytest.raises(dimscan.InputError, match="transpose=True"):
        dimscan.inspect(path)
    table = pd.read_csv(path, sep="\t", skiprows=1, index_col=0)
    found = dimscan.inspect(path, transpose=True)
    assert found["rows"] == table.shape[1]
    np.testing.assert_allclose(found["mean"], table.loc[found["features"]].mean(axis=1))


@pytest.mark.parametrize("rows", [25, 100])
def test_no_real_sample_or_feature_is_taken_for_an_axis_or_a_total(real_data, rows):
    for path in real_data("corpus").glob("*.npz"):
        data = np.load(path)
        table = pd.DataFrame(data["X"][:rows, :500]).add_prefix("f").add_prefix("s", axis=0)
        for turned in (None, True):
            options = ReadOptions(counts=bool(data["scale"] == "counts"), transpose=turned)
            found = read(table.T if turned else table, options)
            assert found.features == tuple(table), path.name
            assert set(found.dropped_columns.values()) == {"identifier"}, path.name
