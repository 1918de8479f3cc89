"""Repeating the command of a run that an earlier release made."""

import json
import shutil
from pathlib import Path

import golden_cases as cases
import numpy as np
import pandas as pd
import pytest
from helpers import Recorder, files_in, refused

import dimscan
from dimscan.methods.kernel.base import KernelMethod
from dimscan.methods.registry import METHODS

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
GOLDEN = Path(__file__).parents[1] / "golden"
FIRST, SECOND = GOLDEN / "51fe2b1", GOLDEN / "894beb7"
CLOSE = {"rtol": 1e-3, "atol": 1e-4}  # as in test_golden.py


@pytest.fixture(autouse=True)
def linear_models_alone(request, monkeypatch):
    """What moves does not depend on what is trained. Every method can still load its models."""
    if not request.node.get_closest_marker("slow"):
        request.getfixturevalue("untrained")
        for method in (each for each in METHODS.values() if issubclass(each, KernelMethod)):
            monkeypatch.setattr(method, "supports", lambda problem: False)


def copied(release, name, tmp_path):
    return shutil.copytree(release / name, tmp_path / name)


def repeated(release, name, folder, data=None, **changes):
    verb, options = cases.RELEASES[release.name].runs[name]
    data = cases.table_in(release) if data is None else data
    return verb(data, folder, **options | {"report": False, "progress": Recorder()} | changes)


def assert_decodes_as_it_did(decoded, release, name, key):
    with np.load(release / f"{name}.expected.npz") as expected:
        wanted = expected[key]
    np.testing.assert_allclose(cases.numbers(decoded)[:, -wanted.shape[1] :], wanted, **CLOSE)


@pytest.mark.parametrize(("release", "name"), [(FIRST, "fit"), (SECOND, "raised")])
def test_a_finished_fit_is_returned_as_it_is(release, name, tmp_path):
    run = repeated(release, name, copied(release, name, tmp_path), progress=(heard := Recorder()))
    assert files_in(run.path) == files_in(release / name)
    assert run.summary == dimscan.load(release / name).summary
    assert "An earlier release finished this run, and it stays as it is." in heard.notices


def test_a_finished_fit_gets_the_report_that_it_lacks(tmp_path):
    run = repeated(SECOND, "holes", copied(SECOND, "holes", tmp_path), report=True)
    assert files_in(SECOND / "holes").items() < files_in(run.path).items()
    assert (run.path / "report.html").exists()


@pytest.mark.parametrize(
    ("release", "stored", "name", "changes"),
    [
        (FIRST, "fit", "fit", {"effort": "standard"}),
        (FIRST, "unfinished", "fit", {}),
        (SECOND, "unfinished", "fit", {}),
        (SECOND, "raised", "raised", {"effort": "standard"}),
        (SECOND, "classification", "classification", {"folds": 2}),
        (SECOND, "classification", "classification", {"repeats": 2}),
    ],
)
def test_more_work_moves_the_old_files_whole_and_gives_todays_run(
    release, stored, name, changes, tmp_path
):
    folder, heard = copied(release, stored, tmp_path), Recorder()
    run = repeated(release, name, folder, **changes, progress=heard)
    assert files_in(folder / "earlier") == files_in(release / stored)
    assert any(f"Its files are now in {folder / 'earlier'}" in line for line in heard.notices)
    fresh = repeated(release, name, tmp_path / "fresh", **changes)
    assert run.summary == fresh.summary
    assert {*files_in(folder)} == {*files_in(fresh.path)} | {
        f"earlier/{path}" for path in files_in(release / stored)
    }


@pytest.fixture(params=[FIRST, SECOND], ids=lambda release: release.name)
def moved(request, tmp_path):
    """A release, and its fit after a higher effort."""
    folder = copied(request.param, "fit", tmp_path)
    return request.param, repeated(request.param, "fit", folder, effort="standard")


def test_old_codes_decode_to_what_they_gave(moved):
    release, run = moved
    with_records = sorted(release.glob("codes_fit_[0-9].parquet"))
    assert len(with_records) == 2
    for path in with_records:
        assert_decodes_as_it_did(run.decode(path), release, "fit", f"z{path.stem[-1]}/decoded")

    with np.load(release / "fit.expected.npz") as expected:
        bare = pd.DataFrame(expected["z2/codes"], columns=["z1", "z2"])
    name = f"earlier/{dimscan.load(release / 'fit').summary['chosen']['best'][2]}"
    with refused(f"does not say which.*--model {name} if earlier"):
        run.decode(bare)
    assert_decodes_as_it_did(run.decode(bare, model=name), release, "fit", "z2/decoded")

    rows = cases.table_in(release)[cases.FEATURES][:12]
    run.encode_to(rows, new := run.path.parent / "new.csv", rank=2)
    np.testing.assert_allclose(run.decode(new), run.decode(run.encode(rows, rank=2)), **CLOSE)


def test_codes_that_were_already_superseded_still_decode(tmp_path):
    run = repeated(SECOND, "raised", copied(SECOND, "raised", tmp_path), effort="standard")
    decoded = run.decode(SECOND / "superseded.parquet")
    assert_decodes_as_it_did(decoded, SECOND, "superseded", "decoded")


def test_the_files_move_only_once(moved):
    release, run = moved
    repeated(release, "fit", run.path, effort="thorough", progress=(heard := Recorder()))
    assert files_in(run.path / "earlier") == files_in(release / "fit")
    assert not any("earlier release" in line for line in heard.notices)


@pytest.mark.parametrize("moves", [0, 1, 3, 4])
@pytest.mark.parametrize("then", ["quick", "instant"])
def test_a_move_that_is_cut_short_is_finished_by_the_next_command(
    moves, then, tmp_path, monkeypatch
):
    folder, move, made = copied(SECOND, "classification", tmp_path), Path.replace, []

    def interrupted(path, target):
        if len(made) == moves:
            raise KeyboardInterrupt
        made.append(move(path, target))

    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", interrupted)
        with pytest.raises(KeyboardInterrupt):
            repeated(SECOND, "classification", folder, effort="quick")
    assert all(path.parent.name == "earlier" for path in made)
    run = repeated(SECOND, "classification", folder, effort=then)
    if (moves, then) == (0, "instant"):  # nothing had moved, so it is still the finished run
        assert files_in(SECOND / "classification").items() <= files_in(folder).items()
    else:
        assert files_in(folder / "earlier") == files_in(SECOND / "classification")
    decoded = run.decode(SECOND / "codes_classification_1.parquet")
    assert_decodes_as_it_did(decoded, SECOND, "classification", "z1/decoded")


def test_the_same_file_and_options_start_again_where_the_defaults_have_changed(tmp_path):
    folder, path = copied(SECOND, "faults", tmp_path), SECOND / "table.parquet"
    # The stored run read a frame. This is what its manifest would say had it read the file.
    fresh = repeated(SECOND, "faults", tmp_path / "fresh", path)
    manifest = json.loads((folder / "manifest.json").read_text())
    manifest["data"]["reading"]["files"] = fresh.summary["reading"]["files"]
    (folder / "manifest.json").write_text(json.dumps(manifest))
    before = files_in(folder)

    with refused("holds another run.*whose defaults were"):
        repeated(SECOND, "faults", folder, path, columns=["a_coded", "b_gappy", "d"])
    assert files_in(folder) == before

    run = repeated(SECOND, "faults", folder, path)
    assert run.summary == fresh.summary
    assert run.summary["fingerprint"] != manifest["data"]["fingerprint"]
    assert files_in(folder / "earlier") == before
    decoded = run.decode(SECOND / "codes_faults_1.parquet")
    assert_decodes_as_it_did(decoded, SECOND, "faults", "z1/decoded")


def test_a_users_own_files_stay_where_they_are(tmp_path):
    folder = copied(SECOND, "classification", tmp_path)
    own = {"notes.txt": b"mine", "codes.csv": b"z1\n0\n", "onnx/encoder.onnx": b"a graph"}
    for name, content in own.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_bytes(content)
    repeated(SECOND, "classification", folder, effort="quick")
    assert own.items() < files_in(folder).items()
    assert files_in(folder / "earlier") == files_in(SECOND / "classification")


@pytest.mark.slow
@pytest.mark.parametrize("release", [FIRST, SECOND], ids=lambda release: release.name)
def test_a_scan_carries_on_in_place(release, tmp_path):
    folder = copied(release, "scan", tmp_path)
    min((folder / "fits").iterdir()).unlink()
    kept, heard = files_in(folder / "fits"), Recorder()
    repeated(release, "scan", folder, progress=heard)
    assert "Resuming: 3 fits are already stored." in heard.notices
    assert kept.items() < files_in(folder / "fits").items()
    assert not (folder / "earlier").exists()


@pytest.mark.slow
def test_an_unfinished_fit_is_finished_by_todays_search(brief, tmp_path):
    run = repeated(SECOND, "fit", copied(SECOND, "unfinished", tmp_path))
    assert not run.summary["unfinished"]
    assert run.summary["fits"]["total"] > 0
    assert run.effective_dimension("1%") == 2
    assert files_in(run.path / "earlier") == files_in(SECOND / "unfinished")


def test_the_notice_of_what_holds_rows_names_the_earlier_files(tmp_path):
    folder = copied(SECOND, "holes", tmp_path)
    (folder / "explain").mkdir()
    repeated(SECOND, "holes", folder, repeats=2, progress=(heard := Recorder()))
    assert "a sample of your rows, and so may earlier/" in heard.notices[-1]
    assert [path.parent.name for path in folder.rglob("explain")] == ["earlier"]
