"""A family and a loss that dimscan does not have, through every verb, with no change to it."""

import json
import pickle
from dataclasses import dataclass

import numpy as np
import onnxruntime
import pandas as pd
import pytest
from helpers import Recorder, networks_with, refused, small_fit

import dimscan
from dimscan.cli.results import show_run
from dimscan.columns.distortion import LOSSES, ColumnLoss, Group
from dimscan.core.method import InProcessMethod, Job
from dimscan.methods.network.jobs import Budget
from dimscan.methods.registry import METHODS
from dimscan.models.base import Model, Pair


@dataclass(frozen=True)
class Cubic(Pair):
    """One variable, which is an input, and a cubic in it for each output."""

    column: int
    coefficients: np.ndarray

    def encode(self, inputs, rank):
        return inputs[:, [self.column]]

    def decode(self, codes):
        return codes ** np.arange(4) @ self.coefficients

    def to_arrays(self):
        return {"column": np.array(self.column), "coefficients": self.coefficients}


class CubicMethod(InProcessMethod):
    name, label = "cubic", "Cubic in a column"

    def rounds(self):
        yield [Job(f"cubic{column}", [1]) for column in range(self.problem.inputs)]

    def train(self, job):
        column, values = int(job.name.removeprefix("cubic")), self.problem.parts.train.values
        powers = values[:, [column]] ** np.arange(4)
        return Model.of(Cubic(column, np.linalg.lstsq(powers, self.problem.observed(values))[0]))

    @classmethod
    def load(cls, stored, basis):
        return Model.of(Cubic(int(stored.weights["column"]), stored.weights["coefficients"]))


@dataclass(frozen=True)
class Absolute(ColumnLoss):
    """For the columns whose names end in "_abs"."""

    kind, error_name, total_name = "absolute", "mean absolute error", "absolute deviation"
    weight: float

    @classmethod
    def claim(cls, names, observed):
        own = tuple(place for place, name in enumerate(names) if name.endswith("_abs"))
        return Group(cls(2.0), own) if own else None

    def deviance(self, observed, outputs, backend):
        return self.weight * backend.xp.abs(observed - outputs)


@pytest.fixture
def family(monkeypatch):
    monkeypatch.setitem(METHODS, CubicMethod.name, CubicMethod)
    monkeypatch.delitem(METHODS, "linear_encoder")  # which would fit these data as well


@pytest.fixture
def loss(monkeypatch):
    monkeypatch.setitem(LOSSES, Absolute.kind, Absolute)


def arc(rng, rows, names=("a", "t", "b_abs", "c")):
    t = rng.uniform(-1, 1, rows)
    values = np.column_stack([t**2, t, t**3 - t, 1 - 2 * t**2 + t]) + rng.normal(0, 2e-3, (rows, 4))
    return pd.DataFrame(values * [1, 30, 0.1, 5] + 7, columns=list(names))


def by_hand(train, rows, rebuilt):
    """Each row's distortion, from the input's units."""
    misses = ((rows - rebuilt) / train.std(ddof=0)).to_numpy()
    return np.where(rows.columns.str.endswith("_abs"), 2 * np.abs(misses), misses**2).sum(axis=1)


def assert_delivers_its_curve(run, train, test, ranks):
    whole = by_hand(train, test, train.mean()).mean()
    assert run.summary["test_d0"] == pytest.approx(whole, 1e-5)
    for rank in ranks:
        codes = run.encode(test, rank=rank, errors=True, progress=Recorder())
        errors = by_hand(train, test, run.decode(codes, progress=Recorder())[test.columns]) / whole
        assert errors.mean() == pytest.approx(run.summary["curves"]["best"][rank], 1e-3, 1e-7)
        np.testing.assert_allclose(codes.iloc[:, -1], errors, 1e-3, 1e-6)


@pytest.mark.usefixtures("family", "loss", "untrained")
def test_a_new_family_and_a_new_loss_go_through_fit_encode_decode_and_the_report(
    rng, tmp_path, capsys
):
    train, checked, test = (arc(rng, rows) for rows in (300, 200, 200))
    dimscan.fit(train, tmp_path / "run", validation=checked, test=test, progress=Recorder())
    run = dimscan.load(tmp_path / "run")
    assert run.summary["chosen"]["best"][1] == run.summary["chosen"]["cubic"][1] == "cubic1"
    assert run.summary["distortion"]["losses"] == ["absolute", "squared"]
    assert [run.effective_dimension("5%", name) for name in ("cubic", "best", "pca")] == [1, 1, 3]
    assert run.summary["effective_dimension"][0]["intervals"]["cubic"] == [1, 1]
    assert_delivers_its_curve(run, train, test, range(1, 5))

    run.encode_to(test, tmp_path / "codes.parquet", rank=1)
    np.testing.assert_allclose(run.decode(tmp_path / "codes.parquet")["t"], test["t"], 1e-4, 1e-4)
    found = run.explain(rank=1)
    assert found.variables["utility"].sum() == pytest.approx(
        1 - run.summary["curves"]["best"][1], 0.02
    )
    assert found.features["rms_error"]["b_abs"] < 1e-3

    show_run(run, "run")
    page = (run.path / "report.html").read_text().partition("<script>")[0]
    for text in (page, capsys.readouterr().out):
        assert "Cubic in a column" in text
        assert "variance" not in text.replace("unit variance", "")
    assert "mean absolute error" in page
    assert "Cubic in a column" in [line.get_label() for line in run.plot_curve().axes[0].lines]
    assert "cubic" in run.observables.family
    decoder = onnxruntime.InferenceSession(run.export(tmp_path / "onnx", rank=1)[1])
    codes = run.encode(test, rank=1).to_numpy(np.float32)
    np.testing.assert_allclose(decoder.run(None, {"codes": codes})[0], run.decode(codes), 1e-4)


@pytest.mark.usefixtures("family", "untrained")
def test_the_same_family_predicts_and_takes_folds_and_repeats(rng, tmp_path):
    table = arc(rng, 600, "ytwx").assign(x=rng.normal(size=600))
    run = small_fit(table, tmp_path, target=["y", "w"], folds=2, repeats=2)
    assert run.summary["chosen"]["best"][1] == "cubic0"
    assert run.summary["task"]["scores"]["cubic"]["r2"][1] > 0.99
    assert run.summary["task"]["scores"]["linear"]["r2"][1] < 0.6
    np.testing.assert_allclose(run.predict(table)["y_predicted"], table["y"], atol=0.03)
    assert run.explain(rank=1).influence["z1"]["t"] == pytest.approx(1)
    assert "Cubic in a column" in run.report().read_text()


@pytest.mark.usefixtures("family", "loss", "untrained")
def test_an_estimator_takes_both_and_pickles(rng):
    table = arc(rng, 1000)
    fitted = pickle.loads(pickle.dumps(dimscan.EffectiveVariables("5%").fit(table)))
    assert (fitted.n_components_, fitted.summary_["chosen"]["best"][1]) == (1, "cubic1")
    assert by_hand(table, table, fitted.inverse_transform(fitted.transform(table))).mean() < 0.1


@pytest.mark.usefixtures("loss")
@pytest.mark.slow
def test_networks_train_under_a_new_loss(rng, tmp_path, monkeypatch):
    monkeypatch.setitem(METHODS, "network", networks_with(Budget(1600, 1, 800, ())))
    train, checked, test = (arc(rng, rows) for rows in (600, 200, 200))
    run = small_fit(train, tmp_path / "run", validation=checked, test=test, tolerance=0.05)
    assert (run.effective_dimension("5%"), run.effective_dimension("5%", "pca")) == (1, 3)
    assert_delivers_its_curve(run, train, test, (1, 2))
    encoder, decoder = map(onnxruntime.InferenceSession, run.export(tmp_path / "onnx", rank=1))
    (codes,) = encoder.run(None, {"features": test.to_numpy(np.float32)})
    np.testing.assert_allclose(
        decoder.run(None, {"codes": codes})[0], run.decode(codes), 1e-4, 1e-3
    )


@pytest.mark.usefixtures("family", "loss", "untrained")
def test_without_them_a_run_is_refused_and_not_misread(rng, tmp_path, monkeypatch):
    table = arc(rng, 600)
    run = small_fit(table, tmp_path / "run")
    with refused(r"scored by mean absolute error.*Use dimscan fit"):
        dimscan.scan(table, tmp_path / "scan")
    monkeypatch.delitem(METHODS, "cubic")
    with refused(r'family "cubic".*Upgrade dimscan'):
        run.encode(table, rank=1)
    monkeypatch.delitem(LOSSES, "absolute")
    with refused(r'loss "absolute".*Upgrade dimscan'):
        run.encode(table, rank=3)
    with refused("holds another run"):
        small_fit(table, run.path)
    assert json.loads((run.path / "summary.json").read_text()) == run.summary
