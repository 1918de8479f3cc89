"""An estimator and a run share one core, so they give the same answers."""

import io
import pickle
import subprocess
import sys
from typing import NamedTuple

import golden_cases as cases
import numpy as np
import pandas as pd
import pytest
from helpers import Recorder, instant, refused

from dimscan import EffectiveClassifier, EffectiveRegressor, EffectiveVariables

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
SEED, TOLERANCE = 3, 0.1
CLOSE = {"rtol": 1e-4, "atol": 1e-5}  # a run's predictors compute in float32


class Case(NamedTuple):
    columns: list
    options: dict = {}  # noqa: RUF012 - never changed
    kind: type = EffectiveVariables
    target: object = None


CASES = {
    "numbers": Case(cases.NUMBERS),
    "holes": Case(cases.GAPPY, {"missing": "keep"}),
    "categories": Case(cases.MIXED, {"categories": cases.MIXED[3:]}),
    "counts": Case(cases.TAXA, {"counts": True}),
    "regression": Case(cases.NUMBERS, kind=EffectiveRegressor, target=cases.TARGETS),
    "classification": Case(cases.NUMBERS, kind=EffectiveClassifier, target="zone"),
}


@pytest.fixture(scope="module", params=CASES)
def fitted(request, tmp_path_factory):
    """An estimator, a run with the same seed, and new rows."""
    (columns, options, kind, target), table = CASES[request.param], cases.generated(560)
    train, options = table[:500], options | {"tolerance": TOLERANCE}
    estimator = kind(effort="instant", random_state=SEED, **options)
    estimator.fit(train[columns], target and train[target])
    folder, aim = tmp_path_factory.mktemp(request.param), {"target": target} if target else {}
    run = instant(train, folder, seed=SEED, columns=columns, **options, **aim)
    return estimator, run, table[500:][columns]


@pytest.fixture(params=["fresh", "pickled"])
def trio(request, fitted):
    estimator, run, new = fitted
    return (
        pickle.loads(pickle.dumps(estimator)) if request.param == "pickled" else estimator,
        run,
        new,
    )


def with_a_hole_in_most_rows(rows):
    return rows.mask(np.arange(len(rows))[:, None] % 7 == np.arange(rows.shape[1]))


def test_the_count_and_the_curves_are_the_runs(trio):
    estimator, run, _ = trio
    assert estimator.n_components_ == run.effective_dimension(TOLERANCE) > 0
    measured = estimator.n_components_ + 1
    for key in ("curves", "chosen"):
        assert estimator.summary_[key]["best"][:measured] == run.summary[key]["best"][:measured]
    assert estimator.summary_["curves"]["pca"] == run.summary["curves"]["pca"]
    assert estimator.summary_.keys() == run.summary.keys()
    assert estimator.summary_["effective_dimension"][0]["columns"] is None


@pytest.mark.parametrize("change", [pd.DataFrame.copy, with_a_hole_in_most_rows])
def test_codes_and_novelty_are_the_runs(trio, change):
    estimator, run, new = trio
    rows, rank = change(new), estimator.n_components_
    wanted = run.encode(rows, rank=rank, novelty=True, missing="keep", progress=Recorder())
    codes, novelty = estimator.transform(rows), estimator.novelty(rows)
    assert np.isfinite(codes).all()
    np.testing.assert_allclose(codes, wanted[estimator.get_feature_names_out()], **CLOSE)
    np.testing.assert_allclose(novelty["novelty"], wanted["novelty"], **CLOSE)
    assert list(novelty["most_novel"]) == list(wanted["most_novel"])


def test_rows_with_holes_are_rebuilt_or_predicted_as_the_run_does(trio):
    estimator, run, new = trio
    rows, own = with_a_hole_in_most_rows(new), {"missing": "keep", "progress": Recorder()}
    own["rank"] = estimator.n_components_
    if isinstance(estimator, EffectiveVariables):
        found = pd.DataFrame(estimator.inverse_transform(estimator.transform(rows)))
        wanted = run.decode(run.encode(rows, **own), progress=Recorder())
        np.testing.assert_array_equal(cases.labels(found), cases.labels(wanted))
    else:
        found = pd.DataFrame(getattr(estimator, "predict_proba", estimator.predict)(rows))
        wanted = run.predict(rows, **own)
    np.testing.assert_allclose(cases.numbers(found), cases.numbers(wanted), **CLOSE)


def test_a_pickle_names_nothing_of_dimscan_but_the_estimator(fitted):
    estimator, named = fitted[0], set()

    class Watchful(pickle.Unpickler):
        def find_class(self, module, name):
            named.add(f"{module}.{name}")
            return super().find_class(module, name)

    Watchful(io.BytesIO(pickle.dumps(estimator))).load()
    others = {name for name in named if not name.startswith("numpy.")}
    assert others == {f"dimscan.{type(estimator).__name__}"}


def test_a_pickle_from_a_later_release_is_refused(rng, monkeypatch):
    estimator = EffectiveVariables(effort="instant").fit(rng.normal(size=(15, 3)))
    state = estimator.__getstate__()
    state["_fitted_model"]["version"] += 1
    with monkeypatch.context() as patch:
        patch.setattr(EffectiveVariables, "__getstate__", lambda _: state)
        stored = pickle.dumps(estimator)
    with refused("A later dimscan pickled this estimator. Upgrade dimscan"):
        pickle.loads(stored)


WATCHED_FITS = """
import os, sys
import numpy as np
from dimscan import EffectiveRegressor, EffectiveVariables

def watch(event, arguments):
    writes = event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR | os.O_CREAT)
    if writes or event in ("os.mkdir", "tempfile.mkdtemp"):
        print(arguments[0])

sys.addaudithook(watch)
values = np.random.default_rng(0).normal(size=(300, 2)) @ np.arange(8.0).reshape(2, 4)
values[::9, 1] = np.nan
for estimator in (EffectiveVariables(effort="instant"), EffectiveRegressor(effort="instant")):
    estimator.fit(values, np.sin(values[:, 0])).novelty(values)
open("control", "w").close()
"""


def test_a_fit_opens_no_file_for_writing(tmp_path):
    command = [sys.executable, "-B", "-c", WATCHED_FITS]  # -B, or Python would store bytecode
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, done.stdout.splitlines()) == (0, ["control"]), done.stderr
