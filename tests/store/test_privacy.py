"""A run holds no more than it needs, and no model gives back a training row."""

import pickle

import anndata
import numpy as np
import pandas as pd
import pytest
from helpers import Recorder, instant, refused, small_fit
from hypothesis import given
from hypothesis import strategies as st
from safetensors.numpy import load_file
from scipy.spatial.distance import cdist

import dimscan
from dimscan import EffectiveRegressor, EffectiveVariables
from dimscan.columns.scaling import extremes, shareable_range
from dimscan.numerics.neighbours import local_means
from dimscan.store.folder import RunFolder

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


@pytest.fixture
def patients(rng):
    table = pd.DataFrame(rng.normal(size=(90, 4))).add_prefix("v")
    table.loc[7] *= 1e4  # so that a warning names a row
    return table.assign(
        patient_name=[f"SECRET name {n}" for n in range(90)],
        notes=[f"SECRET note {n % 40}" for n in range(90)],
        ward_id=[f"SECRET ward {n % 3}" for n in range(90)],
        sex=["SECRET once", *["female", "male"] * 44, "male"],
    )


def stored_in(folder):
    return b"".join(path.read_bytes() for path in folder.rglob("*") if path.is_file())


def stored_columns(run):
    return [each.name for each in RunFolder(run.path).read_excerpt().labels.columns]


def test_no_identifier_or_free_text_is_stored_and_a_few_classes_are(patients, tmp_path):
    path, heard = tmp_path / "a.csv", Recorder()
    path.write_text(f"# Seen by SECRET doctor\n{patients.to_csv(index=False)}")
    run = instant(path, tmp_path / "run", report=True, progress=heard)
    run.explain().write(run.path / "explain")
    assert b"SECRET" not in stored_in(run.path)
    assert (stored_columns(run), run.summary["outlier_rows"]) == (["sex"], ["row 10"])
    assert run.plot_scatter("sex").legends
    assert any("SECRET doctor" in each for each in heard.warnings)
    assert "report.html hold a sample of your rows" in heard.notices[-1]


def test_an_excluded_column_is_never_stored(patients, tmp_path):
    table = patients.assign(income=np.arange(90) % 7 + 123456.5)
    run = small_fit(table, tmp_path / "run", exclude=["s*", "income"])
    assert stored_columns(run) == []
    table = patients.assign(income=np.geomspace(1e3, 1e5, 90))
    assert stored_columns(small_fit(table, tmp_path / "other", columns="v*")) == ["sex"]
    with refused(r"both --label.*--exclude"):
        small_fit(table, tmp_path / "both", exclude="s*", label="sex")


@pytest.mark.parametrize("word", ["arm[week=1]", "arm*", "arm"])
def test_every_way_of_excluding_a_column_keeps_it_out_of_the_run(patients, word, tmp_path):
    table = patients.rename(columns={"sex": "arm[week=1]"})
    assert stored_columns(small_fit(table, tmp_path, exclude=word)) == []


def test_a_label_is_stored_and_is_no_feature_and_can_be_added_or_taken_back(patients, tmp_path):
    run = small_fit(patients, tmp_path / "run", label=["patient_name", "v3"])
    assert run.summary["features"] == ["v0", "v1", "v2"]
    assert run.summary["outlier_rows"] == ['row 8 (patient_name "SECRET name 7")']
    assert run.explain(rank=1).worst_rows.patient_name.str.startswith("SECRET name").all()
    assert b"SECRET note" not in stored_in(run.path)
    small_fit(patients, run.path, label="v3")
    assert b"SECRET" not in stored_in(run.path)
    model = EffectiveVariables(effort="instant", label=list(patients)[3:]).fit(patients)
    assert model.transform(patients).shape == (90, 3)


def test_the_names_of_cells_samples_and_joined_targets_are_not_stored(patients, tmp_path):
    values, names = patients.filter(regex=r"^v\d"), patients.patient_name
    cells = anndata.AnnData(values.to_numpy(), obs=patients[["sex", "notes"]].set_index(names))
    values.set_index(names).T.rename_axis("gene").to_csv(turned := tmp_path / "turned.csv")
    targets = patients[["patient_name", "v0"]].rename(columns={"v0": "y"})
    targets[:80].to_csv(joined := tmp_path / "y.csv", index=False)
    for number, (data, options) in enumerate(
        [
            (cells, {}),
            (values.set_index(names), {}),
            (values.set_index(names).to_xarray(), {}),
            (turned, {"transpose": True}),
            (patients, {"target_file": joined}),
        ]
    ):
        run = small_fit(data, tmp_path / f"run{number}", **options)
        assert b"SECRET" not in stored_in(run.path), options
    assert stored_columns(small_fit(cells, tmp_path / "bare", exclude="sex")) == []


def arrays_in(thing, seen):
    """Every array that a pickle holds."""
    if id(thing) in seen:
        return
    seen[id(thing)] = thing
    if isinstance(thing, np.ndarray):
        yield thing
    elif isinstance(thing, dict | list | tuple) or hasattr(thing, "__dict__"):
        parts = thing if isinstance(thing, list | tuple) else getattr(thing, "__dict__", thing)
        for part in parts.values() if isinstance(parts, dict) else parts:
            yield from arrays_in(part, seen)


def nearest_to_a_row(arrays, values, scaled):
    """Over every stored vector that is as long as a row, in the input's units or scaled."""
    own = [x for x in arrays if x.dtype.kind == "f" and x.size and values.shape[1] in x.shape[-1:]]
    vectors = np.vstack([each.reshape(-1, values.shape[1]) for each in own])
    return cdist(vectors, np.vstack([values, scaled])).min()


@pytest.fixture
def one_row_above_all(rng):
    """With copies, whose mean would be the row itself."""
    values = np.repeat(rng.normal(size=(200, 5)), 3, axis=0)
    values[0] = values.max(axis=0) + rng.uniform(0.2, 0.5, 5)
    return values


def test_no_model_file_gives_back_a_row(one_row_above_all, tmp_path):
    values, run = one_row_above_all, instant(one_row_above_all, tmp_path)
    basis = load_file(run.path / "basis.safetensors")
    scaled = (values - basis["mean"]) / basis["scale"]
    assert nearest_to_a_row(basis.values(), values, scaled) > 0.01
    for path in run.path.glob("fits/columns0[2-5]*"):
        stored = {name.removeprefix("weights/"): x for name, x in load_file(path).items()}
        cells = stored["centres"] @ np.linalg.inv(stored["metric"])
        assert cdist(cells, scaled[:, stored["features"][: cells.shape[1]]]).min() > 1e-3
    assert len(stored["centres"]) > 100


@pytest.mark.parametrize("kind", [EffectiveVariables, EffectiveRegressor])
def test_no_pickle_gives_back_a_row(kind, one_row_above_all):
    values = one_row_above_all
    model = pickle.loads(pickle.dumps(kind(effort="instant").fit(values, np.sin(2 * values[:, 0]))))
    arrays = list(arrays_in(model, {}))
    assert nearest_to_a_row(arrays, values, model._codec.scaler.apply(values)) > 0.01
    assert (model.novelty(values + 9).novelty > 1).all()


@given(st.integers(0, 2**32 - 1), st.integers(3, 40), st.integers(1, 60))
def test_each_centre_is_the_mean_of_three_rows_or_more_and_shares_none(seed, rows, seeds):
    """Beside a column for each row, a centre shows the weight that it gives each."""
    rng = np.random.default_rng(seed)
    values = np.hstack([rng.normal(size=(rows, 2)), np.eye(rows)])
    copied = np.vstack([values, values[: rows // 2]])
    weights = local_means(rng.choice(values, seeds), copied, np.eye(rows + 2)[:2])[:, 2:]
    np.testing.assert_allclose(weights.sum(axis=1), 1)
    assert weights.max() <= 1 / 3
    assert (np.count_nonzero(weights, axis=0) == 1).all()


@given(st.integers(0, 2**32 - 1), st.integers(-6, 6), st.booleans())
def test_a_range_holds_every_row_and_keeps_each_sign(seed, power, is_one_factor):
    rng = np.random.default_rng(seed)
    values = rng.lognormal(size=(50, 1 if is_one_factor else 4)) * rng.normal(size=4) * 10.0**power
    found, exact = shareable_range(values), extremes(values)
    slack = 1e-8 * np.ptp(exact, axis=0)
    assert ((found[0] <= exact[0] + slack) & (found[1] >= exact[1] - slack)).all()
    assert (np.sign(found) == np.sign(exact)).all()
    assert (np.abs(found - exact) <= np.ptp(exact, axis=0) / 10).all()


def test_a_run_without_its_rows_still_encodes_and_decodes(rng, tmp_path):
    run = small_fit(values := rng.normal(size=(60, 3)), tmp_path)
    (tmp_path / "excerpt.safetensors").unlink()
    back = dimscan.load(tmp_path).decode(run.encode(values, rank=3))
    np.testing.assert_allclose(back, values, atol=1e-4)
