"""A kind of column and a method that dimscan does not have, with no change to it."""

import pickle

import numpy as np
import onnxruntime
import pandas as pd
import pytest
from helpers import Recorder, core_fit, networks_with, refused, relative_error, small_fit, split_of
from toy_kind import Absolute, Area, Areas
from toy_method import CubicMethod

import dimscan
from dimscan.cli.results import show_run
from dimscan.columns import transforms
from dimscan.columns.distortion import LOSSES
from dimscan.columns.transforms import Transforms
from dimscan.core.result import Result
from dimscan.methods.network.jobs import Budget
from dimscan.methods.registry import METHODS
from dimscan.run.onnx import graphs
from dimscan.scanning.method import require_theory
from dimscan.store.folder import RunFolder

AREA = Area(column=2, tile=4.0)


@pytest.fixture
def method(monkeypatch):
    monkeypatch.setitem(METHODS, CubicMethod.name, CubicMethod)
    monkeypatch.delitem(METHODS, "linear_encoder")  # which would fit these data as well


@pytest.fixture
def kind(monkeypatch):
    monkeypatch.setattr(transforms, "KINDS", [*transforms.KINDS, Areas])


def arc(rng, rows, names="atbc"):
    t = rng.uniform(-1, 1, rows)
    values = np.column_stack([t**2, t, t**3 - t, 1 - 2 * t**2 + t]) + rng.normal(0, 2e-3, (rows, 4))
    return pd.DataFrame(values * [1, 30, 0.1, 5] + 7, columns=list(names))


@pytest.fixture
def parts(rng):
    """Of an arc, in which `b` is the area of a square whose side is a cubic in `t`."""
    arcs = (arc(rng, rows) for rows in (600, 200, 200))
    return [each.assign(b=AREA.tile * (10 * each.b - 69) ** 2) for each in arcs]


@pytest.fixture
def with_areas(parts, kind):
    return split_of(*parts, transforms=Transforms().with_kinds(Areas((AREA,))))


def assert_delivers_its_curve(result, train, test, ranks):
    """Against each row's distortion, as worked out by hand from the input's units."""

    def sides(rows):
        rows = pd.DataFrame(np.asarray(rows), columns=train.columns)
        return rows.assign(b=np.sqrt(rows.b / AREA.tile))

    def error(rebuilt):
        misses = (sides(test) - rebuilt) / sides(train).std(ddof=0)
        return (2 * misses.b.abs() + (misses.drop(columns="b") ** 2).sum(axis=1)).mean()

    whole = error(sides(train).mean())
    assert result.summary.test_d0 == pytest.approx(whole, 1e-5)
    for rank in ranks:
        codec = result.codec(rank)
        rebuilt = sides(codec.decode(codec.encode(test.to_numpy())))
        assert error(rebuilt) / whole == pytest.approx(result.curve.errors[rank], 1e-3, 1e-6)


def assert_exports(codec, rows):
    files = graphs(codec, list(rows), [f"z{n}" for n in range(codec.rank)], "")
    encoder, decoder = map(onnxruntime.InferenceSession, files.values())
    (codes,) = encoder.run(None, {"features": rows.to_numpy(np.float32)})
    np.testing.assert_allclose(codes, codec.encode(rows.to_numpy()), 1e-3, 1e-3)
    (rebuilt,) = decoder.run(None, {"codes": codes})
    np.testing.assert_allclose(rebuilt, codec.decode(codes), 1e-4, 1e-3)


def test_a_new_kind_is_transformed_and_scored_in_its_own_way(with_areas, parts):
    result = core_fit(with_areas)
    assert result.summary.distortion.losses == ["absolute", "squared"]
    assert result.basis.scaler.names(list("atbc")) == ["a", "t", "side of b", "c"]
    assert result.summary.pca.count(0.05) == 3
    assert_delivers_its_curve(result, parts[0], parts[2], range(1, 5))
    for rank in (1, 4):
        assert_exports(result.codec(rank), parts[2])


@pytest.mark.usefixtures("method")
def test_both_come_back_from_a_run_folder(with_areas, parts, tmp_path, monkeypatch):
    first = core_fit(with_areas, RunFolder(tmp_path))
    assert first.model_name(1) == "cubic1"

    stored = Result(RunFolder(tmp_path), first.summary, METHODS.values())
    assert stored.basis.scaler.transforms.find(Areas).items == (AREA,)
    assert stored.basis.distortion.loss == Absolute(2.0)
    assert_delivers_its_curve(stored, parts[0], parts[2], range(1, 5))
    assert_exports(stored.codec(1), parts[2])

    monkeypatch.setattr(CubicMethod, "train", None)  # so its models can only be read
    again = core_fit(with_areas, RunFolder(tmp_path))
    np.testing.assert_array_equal(again.curve.errors, first.curve.errors)


@pytest.mark.usefixtures("method")
def test_without_them_a_run_is_refused_and_not_misread(with_areas, tmp_path, monkeypatch):
    summary = core_fit(with_areas, RunFolder(tmp_path)).summary
    for registry, name, what in (
        (METHODS, "cubic", "method"),
        (LOSSES, "absolute", "loss"),
        (transforms.KINDS, "areas", "kind of column"),
    ):
        if registry is transforms.KINDS:
            registry.remove(Areas)
        else:
            monkeypatch.delitem(registry, name)
        with refused(f'{what} "{name}".*Upgrade dimscan'):
            Result(RunFolder(tmp_path), summary, METHODS.values()).codec(1)


def test_a_scan_has_no_theory_for_a_new_loss(with_areas):
    with refused(r"scored by mean absolute error.*Use dimscan fit"):
        require_theory(with_areas.basis)


@pytest.mark.slow
def test_networks_train_under_a_new_loss(with_areas, parts, monkeypatch):
    monkeypatch.setitem(METHODS, "network", networks_with(Budget(1600, 1, 800, ())))
    result = core_fit(with_areas, effort="quick", tolerance=0.05)
    assert result.model_name(1).startswith("network")
    assert result.curve.errors[1] < result.summary.pca.errors[1] / 4
    assert_delivers_its_curve(result, parts[0], parts[2], (1, 2))
    assert_exports(result.codec(1), parts[2])


@pytest.mark.usefixtures("method", "untrained")
def test_a_new_method_goes_through_the_verbs_and_the_report(rng, tmp_path, capsys, monkeypatch):
    train, checked, test = (arc(rng, rows) for rows in (300, 200, 200))
    dimscan.fit(train, tmp_path / "run", validation=checked, test=test, progress=Recorder())
    run = dimscan.load(tmp_path / "run")
    assert run.summary["chosen"]["best"][1] == run.summary["chosen"]["cubic"][1] == "cubic1"
    assert [run.effective_dimension("5%", name) for name in ("cubic", "best", "pca")] == [1, 1, 2]
    assert run.summary["effective_dimension"][0]["intervals"]["cubic"] == [1, 1]

    run.encode_to(test, tmp_path / "codes.parquet", rank=1)
    rebuilt, error = run.decode(tmp_path / "codes.parquet"), run.summary["curves"]["best"][1]
    assert relative_error(run, test.to_numpy(), rebuilt.to_numpy()) == pytest.approx(error, 1e-3)
    found = run.explain(rank=1)
    assert found.variables["utility"].sum() == pytest.approx(1 - error, 0.02)
    assert found.features["rms_error"]["b"] < 1e-3

    show_run(run, "run")
    page = (run.path / "report.html").read_text().partition("<script>")[0]
    for text in (page, capsys.readouterr().out):
        assert "Cubic in a column" in text
    assert "Cubic in a column" in [line.get_label() for line in run.plot_curve().axes[0].lines]
    assert "cubic" in run.observables.family
    decoder = onnxruntime.InferenceSession(run.export(tmp_path / "onnx", rank=1)[1])
    codes = run.encode(test, rank=1).to_numpy(np.float32)
    np.testing.assert_allclose(decoder.run(None, {"codes": codes})[0], run.decode(codes), 1e-4)

    monkeypatch.delitem(METHODS, "cubic")
    with refused(r'method "cubic".*Upgrade dimscan'):
        dimscan.load(run.path).encode(test, rank=1)


@pytest.mark.usefixtures("method", "untrained")
def test_the_same_method_predicts_and_takes_folds_and_repeats(rng, tmp_path):
    table = arc(rng, 600, "ytwx").assign(x=rng.normal(size=600))
    run = small_fit(table, tmp_path, target=["y", "w"], folds=2, repeats=2)
    assert run.summary["chosen"]["best"][1] == "cubic0"
    assert run.summary["task"]["scores"]["cubic"]["r2"][1] > 0.99
    assert run.summary["task"]["scores"]["linear"]["r2"][1] < 0.6
    np.testing.assert_allclose(run.predict(table)["y_predicted"], table["y"], atol=0.03)
    assert run.explain(rank=1).influence["z1"]["t"] == pytest.approx(1)
    assert "Cubic in a column" in run.report().read_text()


@pytest.mark.usefixtures("method", "untrained")
def test_an_estimator_takes_a_new_method_and_pickles_without_its_classes(rng, monkeypatch):
    table = arc(rng, 1000)
    stored = pickle.dumps(dimscan.EffectiveVariables("5%").fit(table))
    assert b"toy_method" not in stored
    fitted = pickle.loads(stored)
    assert (fitted.n_components_, fitted.summary_["chosen"]["best"][1]) == (1, "cubic1")
    misses = (table - fitted.inverse_transform(fitted.transform(table))) / table.std()
    assert (misses**2).mean(axis=None) < 0.01
    monkeypatch.delitem(METHODS, "cubic")
    with refused(r'method "cubic".*Upgrade dimscan'):
        pickle.loads(stored)
