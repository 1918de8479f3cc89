"""Codes reach only their own decoder, and only codes that mean something are written."""

import os
import shutil
import signal
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pytest
from helpers import Recorder, instant, planted, refusal, refused, small_fit, wait_until

import dimscan
from dimscan import EffectiveVariables
from dimscan.datasets.synthetic import curved
from dimscan.io.atomic import PARTIAL_SUFFIX, write_atomically

UNTAGGED = ["csv", "tsv.gz", "npy"]


@pytest.fixture(scope="module")
def rows():
    return pd.DataFrame(curved(600, 2, 8, 0.01, seed=0)).add_prefix("v")


@pytest.fixture(scope="module")
def first(rows, tmp_path_factory):
    return instant(rows, tmp_path_factory.mktemp("first"))


@pytest.fixture(scope="module")
def raised(rows, first, tmp_path_factory):
    """The first run at a higher effort, whose projections need no network."""
    folder = shutil.copytree(first.path, tmp_path_factory.mktemp("raised") / "run")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("dimscan.methods.network.method.NetworkMethod.rounds", lambda _: iter(()))
        run = instant(rows, folder, effort="quick")
    assert run.summary["chosen"]["best"][2] != first.summary["chosen"]["best"][2]
    return run


@pytest.fixture(scope="module")
def other(rows, tmp_path_factory):
    return instant(rows, tmp_path_factory.mktemp("other"), seed=1)


@pytest.mark.parametrize("suffix", UNTAGGED)
def test_codes_keep_their_decoder_after_a_higher_effort(rows, first, raised, suffix, tmp_path):
    for run in (first, raised):
        codes = run.encode(rows, path := tmp_path / f"codes.{suffix}", rank=2)
        np.testing.assert_allclose(raised.decode(path), run.decode(codes))


@pytest.mark.parametrize("suffix", UNTAGGED)
def test_another_runs_codes_are_refused(rows, first, other, suffix, tmp_path):
    first.encode_to(rows, path := tmp_path / f"codes.{suffix}", rank=2)
    for codes in (path, first.encode(pl.from_pandas(rows), rank=2)):
        with refused("was not made by the model"):
            other.decode(codes)


def test_codes_made_by_hand_decode_where_only_one_model_can_be_meant(
    first, raised, tmp_path, capsys
):
    codes = pd.DataFrame({"z1": [0.0, 1.0], "z2": [0.5, -1.0]})
    codes.to_csv(path := tmp_path / "own.csv", index=False)
    old, new = (run.summary["chosen"]["best"][2] for run in (first, raised))
    message = refusal(capsys, "decode", raised.path, path, "-o", tmp_path / "back.csv")
    assert f"--model {new} if the codes are from its latest training, or --model {old}" in message
    np.testing.assert_allclose(raised.decode(path, model=old), first.decode(path))
    with refused("is none of them"):
        first.decode(path, model=new)


def test_a_record_that_its_file_has_outlived_misleads_nobody(rows, first, raised, other, tmp_path):
    codes = first.encode(rows, path := tmp_path / "codes.csv", rank=2)
    (codes / 2).to_csv(path, index=False)
    np.testing.assert_allclose(first.decode(path), first.decode(codes / 2))
    with refused("does not say which"):
        raised.decode(path)
    with refused(r"delete .*codes\.csv\.dimscan\.json"):
        other.decode(path)
    first.decode_to(codes, path)
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize(
    "name", ["basis.safetensors", "fits/weights02.safetensors", "excerpt.safetensors"]
)
def test_a_file_of_another_run_is_refused(rows, first, other, name, tmp_path):
    folder = shutil.copytree(first.path, tmp_path / "run")
    shutil.copy(other.path / name, folder / name)
    with refused("from another run"):
        dimscan.load(folder).encode(rows, rank=2, novelty=True)
    mended = instant(rows, folder)
    pd.testing.assert_frame_equal(mended.encode(rows, rank=2), first.encode(rows, rank=2))


def test_rows_in_other_units_are_refused_unless_they_are_asked_about(rng, tmp_path, capsys):
    table = pd.DataFrame(5 + planted(rng, 90, [9, 4, 0.01, 0.01])).add_prefix("v")
    run, tenths = small_fit(table, tmp_path / "run"), table.assign(v0=10 * table.v0)
    tenths.to_csv(path := tmp_path / "tenths.csv", index=False)
    words = "encode", run.path, path, "--rank=2", "-o", tmp_path / "codes.csv"
    assert '"v0"' in refusal(capsys, *words).rpartition("Most to blame")[2]
    assert not (tmp_path / "codes.csv").exists()
    with refused("--force"):
        run.impute(tenths.assign(v1=tenths.v1[1:]), progress=Recorder())
    for option in ("force", "novelty", "errors"):
        run.encode(tenths, rank=2, progress=(heard := Recorder()), **{option: True})
        assert "Check the units" in heard.warnings[-1]
    with pytest.warns(UserWarning, match="Check the units"):
        EffectiveVariables(effort="instant", outliers="keep").fit(table).transform(tenths)


@pytest.mark.parametrize("encoder", [None, "pca", "columns"])
def test_codes_far_outside_the_training_rows_are_counted(rows, first, encoder, tmp_path):
    codes, heard = first.encode(rows, rank=2, encoder=encoder), Recorder()
    first.decode(codes, progress=heard)
    assert heard.warnings == []
    codes.iloc[:7, 1] = 50
    bare = shutil.copytree(first.path, tmp_path / "run", ignore=shutil.ignore_patterns("excerpt*"))
    for run in (first, dimscan.load(bare)):
        run.decode(codes, progress=heard)
        assert heard.warnings.pop().startswith("7 row(s) have codes far outside")


def test_an_estimator_counts_them_too(rows):
    model = EffectiveVariables(0.05, "instant").fit(rows)
    with pytest.warns(UserWarning, match=r"3 row\(s\) have codes far outside"):
        model.inverse_transform(np.full((3, model.n_components_), 50))


WRITER = """
import pathlib, sys, time
from dimscan.io.atomic import atomically
with atomically(pathlib.Path(sys.argv[1])):
    time.sleep(60)
"""


def test_the_next_write_removes_what_a_killed_one_left_and_no_live_ones(tmp_path):
    writers = [subprocess.Popen([sys.executable, "-c", WRITER, tmp_path / n]) for n in "ab"]
    try:
        wait_until(lambda: len(list(tmp_path.iterdir())) == 2)
        os.kill(writers[0].pid, signal.SIGKILL)
        writers[0].wait()
        (tmp_path / f".c.0123abcd-1{PARTIAL_SUFFIX}").touch()  # from another machine
        (tmp_path / f".d.0123abcd-1{PARTIAL_SUFFIX}").touch()
        write_atomically(tmp_path / "c", b"")
        assert sorted(path.name[:2] for path in tmp_path.iterdir()) == [".b", ".d", "c"]
    finally:
        for each in writers:
            each.kill()
            each.wait()
