"""--validation and --test: the user's own held-out rows."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from helpers import cli, refused, relative_error, small_fit, write_raster

import dimscan
from dimscan.intake.dataset import Dataset
from dimscan.intake.prepare import prepare
from dimscan.intake.read import read, read_like
from dimscan.read_options import ReadOptions


@pytest.fixture
def parts(rng):
    return [Dataset(rng.normal(size=(rows, 3)), ("a", "b", "c")) for rows in (100, 30, 40)]


def sizes(prepared):
    return [len(rows.values) for rows in prepared.data.parts]


def test_a_part_that_is_given_is_used_whole_and_the_other_is_drawn(parts):
    train, validation, test = parts
    assert sizes(prepare(train, 0, True, validation, test)) == [100, 30, 40]
    assert sizes(prepare(train, 0, True, validation, None)) == [85, 30, 15]
    assert sizes(prepare(train, 0, True, None, test)) == [85, 15, 40]
    prepared = prepare(train, 0, True, validation, test)
    expected = (test.values - train.values.mean(axis=0)) / train.values.std(axis=0)
    np.testing.assert_allclose(prepared.data.parts.test.values, expected, atol=1e-6)
    assert (
        prepared.provenance.fingerprint
        != prepare(train, 0, True, test, validation).provenance.fingerprint
    )


def test_rows_with_no_counts_are_tallied_over_all_the_inputs(parts):
    train, validation, test = (replace(each, dropped_rows=2, empty_rows=2) for each in parts)
    provenance = prepare(train, 0, True, validation, test).provenance
    assert (provenance.dropped_rows, provenance.empty_rows) == (6, 6)


def test_rows_that_would_leak_leave_training_and_are_counted(parts):
    train, validation, test = parts
    test.values[:7] = train.values[:7]
    prepared = prepare(train, 0, True, validation, test)
    assert (sizes(prepared), prepared.provenance.dropped_rows) == ([93, 30, 40], 7)
    assert "7 of the input's 100 rows are also among your own" in prepared.provenance.warnings[0]
    assert (
        "may be too low" in prepare(train, 0, True, validation, validation).provenance.warnings[0]
    )
    with refused("too few to train on"):
        prepare(train, 0, True, None, train)


def test_held_out_rasters_count_by_area(rng, tmp_path):
    stack = write_raster(tmp_path / "stack.tif", rng.normal(size=(2, 18, 36)))
    model = read(stack, ReadOptions())
    np.testing.assert_array_equal(read_like(stack, model, ReadOptions()).areas, model.areas)


@pytest.mark.parametrize("verb", ["fit", "scan --depths 0 --temperature 0.1 --steps 20"])
@pytest.mark.slow
def test_both_commands_match_the_files_by_name(parts, tmp_path, verb):
    frames = [pd.DataFrame(part.values[:90], columns=part.features) for part in parts]
    frames[1].loc[0, "b"] = np.nan
    frames[2] = frames[2][["c", "a", "b"]].rename(columns=str.upper).assign(site="north")
    paths = [tmp_path / f"{name}.csv" for name in ("train", "validation", "test")]
    for frame, path in zip(frames, paths, strict=True):
        frame.to_csv(path, index=False)
    options = "--no-report", "--missing=drop"
    held_out = ["--validation", paths[1], "--test", paths[2]]
    result = cli(*verb.split(), paths[0], "-o", tmp_path / "run", *held_out, *options)
    assert "validation.csv: Left out 1 of 30 rows" in result.stderr
    run = dimscan.load(tmp_path / "run")
    assert run.summary["rows"] == {"train": 90, "validation": 29, "test": 40}
    rebuilt = run.decode(run.encode(paths[2], rank=1))[["a", "b", "c"]].to_numpy()
    error = relative_error(run, parts[2].values, rebuilt)
    assert error == pytest.approx(run.summary["curves"]["best"][1], 1e-4)


def test_a_file_that_lacks_a_feature_is_refused_before_anything_is_written(parts, tmp_path):
    frame = pd.DataFrame(parts[0].values, columns=["rain", "sun", "wind"])
    with refused(r'lacks features of the model: wind. .*"winds"'):
        small_fit(frame, tmp_path / "run", test=frame.rename(columns={"wind": "winds"}))
    assert not (tmp_path / "run").exists()
