"""What a release stored opens whole, and gives what it gave then."""

import json
import pickle
import shutil
from dataclasses import asdict, dataclass
from pathlib import Path

import golden_cases as cases
import numpy as np
import onnxruntime
import pytest
from helpers import Recorder, files_in, refused

import dimscan
from dimscan.numerics.arrays import plain
from dimscan.settings import SETTINGS, FitSettings
from dimscan.store.lock import locked
from dimscan.wording import is_exact

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

# Networks compute in float32, whose sums round differently from one processor to the next.
CLOSE = {"rtol": 1e-3, "atol": 1e-4}
# The first releases measured the utilities and couplings of counts in a way that could blow up.
OF_COUNTS = {"variables": np.s_[:, 1:], "couplings": np.s_[:0]}
GOLDEN = Path(__file__).parents[1] / "golden"


@pytest.fixture(params=cases.RELEASES)
def release(request):
    return GOLDEN / request.param


def for_each(field):
    """Every release, with each of its runs or estimators."""
    pairs = [
        (GOLDEN / r, name) for r, own in cases.RELEASES.items() for name in getattr(own, field)
    ]
    ids = [f"{release.name}-{name}" for release, name in pairs]
    return pytest.mark.parametrize(("release", "name"), pairs, ids=ids)


def command_of(release, name):
    return cases.RELEASES[release.name].runs[name]


def copied(release, name, tmp_path):
    return shutil.copytree(release / name, tmp_path / name)


def assert_as_expected(found, release, name):
    with np.load(release / f"{name}.expected.npz") as expected:
        assert set(found) == set(expected)
        for key, values in found.items():
            part = OF_COUNTS.get(key.rpartition("/")[2], ...) if name == "counts" else ...
            np.testing.assert_allclose(values[part], expected[key][part], **CLOSE, err_msg=key)


def assert_holds(found, stored, where="summary"):
    """Every stored key, with its value to rounding. Later releases may add keys."""
    if where.endswith("worst_feature") and stored and is_exact(stored["error"]):
        assert is_exact(found["error"]), where  # rounding alone then decides which is named
    elif isinstance(stored, dict):
        for key, value in stored.items():
            assert_holds(found[key], value, f"{where}.{key}")
    elif isinstance(stored, list):
        assert len(found) == len(stored), where
        for place, pair in enumerate(zip(found, stored, strict=True)):
            assert_holds(*pair, f"{where}[{place}]")
    elif isinstance(stored, float):
        assert found == pytest.approx(stored, rel=1e-3, abs=1e-6), where
    else:
        assert found == stored, where


def without_noise_verdict(summary):
    """The first release judged that by another rule, which was often wrong."""
    findings = [each for each in summary.get("findings", ()) if "noise" not in each]
    diagnostics = summary["diagnostics"] | {"noise_after": None}
    return summary | {"findings": findings, "diagnostics": diagnostics}


@for_each("runs")
def test_a_run_encodes_decodes_predicts_and_explains_as_it_did(release, name, tmp_path):
    folder = copied(release, name, tmp_path)
    before = {path: path.read_bytes() for path in folder.rglob("*.*")}
    assert_as_expected(
        cases.run_outputs(dimscan.load(folder), cases.table_in(release)), release, name
    )
    assert {path: path.read_bytes() for path in folder.rglob("*.*")} == before


@for_each("runs")
def test_a_run_gives_a_report_and_portable_models(release, name, tmp_path):
    run = dimscan.load(copied(release, name, tmp_path))
    page = run.report(rank=2).read_text()
    assert "What the 2 variables mean" in page
    assert run.summary["fingerprint"] in page
    if run.summary["transforms"].get("categories"):
        return  # the graphs take numbers for levels, which test_categories.py covers

    rows = cases.table_in(release)[run.summary["input_features"]][: cases.NEW_ROWS]
    whole = rows.notna().all(axis=1).to_numpy()
    with np.load(release / f"{name}.expected.npz") as expected:
        for rank in range(1, len(run.summary["curves"]["best"])):
            files = run.export(tmp_path / f"onnx{rank}", rank=rank)
            encoder, decoder = map(onnxruntime.InferenceSession, files)
            (codes,) = encoder.run(None, {"features": rows[whole].to_numpy(np.float32)})
            (decoded,) = decoder.run(None, {"codes": codes})
            # The graphs take float32, and a late variable is a small residual at unit variance.
            wanted = (expected[f"z{rank}/{key}"][whole] for key in ("codes", "decoded"))
            np.testing.assert_allclose(codes, next(wanted), rtol=1e-3, atol=2e-3)
            np.testing.assert_allclose(decoded, next(wanted), **CLOSE)


@for_each("runs")
def test_a_run_encodes_and_fills_incomplete_rows(release, name):
    run = dimscan.load(release / name)
    whole = cases.table_in(release)[run.summary["input_features"]]
    if "b" not in whole or run.summary["transforms"].get("categories"):
        pytest.skip("the reference is a regression of b on other numbers")
    gappy = whole.assign(b=whole.b.mask(whole.index % 3 == 0))
    assert run.encode(gappy, rank=2, missing="keep").notna().all(axis=None)
    missed = run.impute(gappy) - whole
    assert (missed.drop(columns="b") == 0).all(axis=None)
    by_regression = 1 / np.linalg.pinv(whole.cov())[(at := list(whole).index("b")), at]
    assert (missed.b[gappy.b.isna()] ** 2).mean() < 1.2 * by_regression


def test_files_of_codes_find_their_own_decoder_and_no_other(release):
    files = sorted(release.glob("codes_*"))
    other = dimscan.load(GOLDEN / "51fe2b1/fit_all_tolerances")
    assert files
    for path in files:
        _, name, rank = path.stem.split("_")
        decoded = dimscan.load(release / name).decode(path)
        with np.load(release / f"{name}.expected.npz") as expected:
            wanted = expected[f"z{rank}/decoded"]
        np.testing.assert_allclose(cases.numbers(decoded)[:, -wanted.shape[1] :], wanted, **CLOSE)
        if path.suffix in (".parquet", ".xlsx"):  # the others had no record of their model
            assert decoded["site"][0] == "s000"
            with refused("was not made by the model"):
                other.decode(path)


def test_codes_from_before_a_higher_effort_keep_their_decoder():
    release = GOLDEN / "894beb7"
    decoded = dimscan.load(release / "raised").decode(release / "superseded.parquet")
    assert_as_expected({"decoded": cases.numbers(decoded)}, release, "superseded")


@for_each("estimators")
def test_a_pickled_estimator_gives_what_it_did_and_pickles_again(release, name):
    estimator = pickle.loads((release / f"{name}.pickle").read_bytes())
    for each in (estimator, pickle.loads(pickle.dumps(estimator))):
        found = cases.estimator_outputs(each, cases.table_in(release), release.name != "51fe2b1")
        assert_as_expected(found, release, name)


@for_each("runs")
def test_repeating_a_runs_command_trains_nothing_and_keeps_its_answer(release, name, tmp_path):
    (verb, options), stored = command_of(release, name), dimscan.load(release / name)
    table, folder = cases.table_in(release), copied(release, name, tmp_path)
    if name == "faults":
        with refused("--missing drop, --outliers keep, --nodata none"):
            verb(table, folder, **options)
        options = options | {"missing": "drop", "outliers": "keep", "nodata": "none"}
    run = verb(table, folder, report=False, progress=Recorder(), **options)
    assert files_in(folder / "fits") == files_in(stored.path / "fits")
    if verb is dimscan.fit:  # which is returned as it is, where a scan is summarised anew
        assert files_in(folder) == files_in(stored.path)
        assert run.summary == stored.summary
        return
    assert_holds(without_noise_verdict(run.summary), without_noise_verdict(stored.summary))
    for variable, values in stored.observables.variables.items():
        if values.dtype.kind == "f":
            np.testing.assert_allclose(run.observables[variable], values, **CLOSE, err_msg=variable)
        else:
            np.testing.assert_array_equal(run.observables[variable], values, err_msg=variable)
    assert_as_expected(cases.run_outputs(run, table), release, name)


def test_a_setting_that_is_newer_than_a_run_has_its_default_there(release, tmp_path, monkeypatch):
    @dataclass(frozen=True)
    class Later(FitSettings):
        polish: bool = False

    folder = copied(release, "unfinished", tmp_path)
    stored = json.loads((folder / "manifest.json").read_text())
    monkeypatch.setitem(SETTINGS, "fit", Later)

    def asking(**more):
        return stored | {"settings": plain({"kind": "fit", **asdict(Later("quick", 0.01, **more))})}

    with locked(folder, asking()) as found:
        assert found == stored
    with refused("polish is False there and True here"), locked(folder, asking(polish=True)):
        pass


def test_shards_merge_to_the_scan(release, tmp_path):
    shards = [copied(release, f"shard{shard[0]}", tmp_path) for shard in cases.SHARDS]
    run = dimscan.merge(shards, tmp_path / "merged", report=False, progress=Recorder())
    assert_holds(run.summary, dimscan.load(release / "scan").summary)
    assert_as_expected(cases.run_outputs(run, cases.table_in(release)), release, "scan")
