"""Reading targets: from a column or a file, as numbers or classes, and never as features."""

import anndata
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from helpers import refusal, refused, small_fit, write_raster
from hypothesis import given
from hypothesis import strategies as st

import dimscan
from dimscan.columns.targets import TargetNames
from dimscan.intake.dataset import Dataset
from dimscan.intake.read import read
from dimscan.intake.splits import folded, split
from dimscan.numerics.arrays import block_rows
from dimscan.read_options import ReadOptions

pytestmark = pytest.mark.usefixtures("untrained")


@pytest.fixture
def table(rng):
    frame = pd.DataFrame(rng.normal(size=(120, 3)), columns=["a", "b", "c"])
    kinds = np.where(frame.b > 0, "wet", "dry")
    return frame.assign(y=frame.a + rng.normal(0, 0.1, 120), kind=kinds)


@pytest.fixture
def path(table, tmp_path):
    table.to_csv(tmp_path / "sites.csv", index=False)
    return tmp_path / "sites.csv"


def dataset_of(data, **options):
    return read(data, ReadOptions.of(options))


@pytest.mark.parametrize("options", [{}, {"columns": "*"}, {"columns": ["a", "b", "c"]}])
def test_a_target_is_no_feature(table, path, options):
    dataset = dataset_of(path, target="y", **options)
    assert (dataset.features, dataset.dropped_columns["y"]) == (("a", "b", "c"), "--target")
    np.testing.assert_allclose(dataset.targets[:, 0], table.y)


def test_nor_is_it_one_when_it_comes_from_a_file_too(table, path):
    assert dataset_of(path, target=table.y).features == ("a", "b", "c")
    assert dataset_of(path, target_file=path, target="y").features == ("a", "b", "c")
    np.save(array := path.with_suffix(".npy"), table[["a", "b"]])
    with refused("no column is left"):
        dataset_of(array, target_file=array)


def test_a_copy_of_the_target_under_another_name_is_pointed_out(table):
    for target, copy in (("y", 32 + 1.8 * table.y), ("kind", 7.5 * (table.kind == "wet"))):
        warnings = dataset_of(table.assign(twin=copy), target=target).warnings
        assert [each for each in warnings if '--exclude "twin"' in each]
        assert not dataset_of(table, target=target).warnings


def test_predictions_ignore_a_target_that_new_rows_hold(table, tmp_path):
    run = small_fit(table, tmp_path / "run", target="y")
    expected = run.predict(table.drop(columns="y")).y_predicted
    for other in (table, table.assign(y=np.nan), table.assign(y="?")):
        pd.testing.assert_series_equal(run.predict(other).y_predicted, expected)
    pd.testing.assert_series_equal(run.predict(table, by_position=True).y_predicted, expected)


@pytest.mark.parametrize(
    ("target", "blanks"), [("y", ["", "NA", "-9"]), ("kind", ["", " n/a", "-9"])]
)
def test_rows_with_no_target_are_counted_and_left_out(table, path, target, blanks):
    table = table.astype({target: object})
    table.loc[[3, 50, 119], target], table.loc[7, "a"] = blanks, np.nan
    table.to_csv(path, index=False)
    summary = small_fit(path, path.parent / "run", target=target, nodata=-9, missing="drop").summary
    assert (summary["task"]["missing_rows"], summary["dropped_rows"]) == (3, 4)
    assert sum(summary["rows"].values()) == 116
    assert "Left out 3 row(s) whose target is missing." in summary["warnings"]


@pytest.mark.parametrize(
    ("values", "task", "classes"),
    [
        (["b10", "b9", " b9 "], "auto", ["b9", "b10"]),
        ([True, False], "auto", [False, True]),
        ([1.0, 0.0], "auto", [0, 1]),
        ([10, 2, 3], "auto", [2, 3, 10]),
        ([10, 2, 3], "regression", []),
        (range(15), "auto", []),
        ([0.5, 1.5], "auto", []),
        ([0.5, 1.5], "classification", [0.5, 1.5]),
        (["007", "7", "x"], "classification", ["007", "7", "x"]),
    ],
)
def test_labels_and_few_whole_numbers_are_classes(table, values, task, classes):
    target = np.resize(np.array(values), 120)
    for given_as in ({"target": "y"}, {"target": target}):
        found = dimscan.inspect(table.assign(y=target), task=task, **given_as)
        assert found["task"]["classes"] == classes
        guessed = task == "auto" and target.dtype.kind in "if" and not np.any(target % 1)
        assert any("task=" in warning for warning in found["warnings"]) == guessed


@pytest.mark.parametrize(
    ("change", "words", "message"),
    [
        ({"y": 3.5}, ["--target", "y"], 'The target "y" is constant: it is always 3.5'),
        ({"c": 0}, ["--target", "y,c"], 'The target "c" is constant'),
        ({"kind": "wet"}, ["--target", "kind"], 'it has one class, "wet"'),
        (
            {"kind": ["odd"] * 2 + ["x", "z"] * 59},
            ["--target", "kind"],
            'too rare to split: "odd" (2)',
        ),
        ({"y": np.nan}, ["--target", "y"], "no complete row has a target"),
        ({"y": ["1..2"] + ["0.5"] * 119}, ["--target", "y"], 'row 2: "1..2" is not a number'),
        ({"y": [np.inf] + [0.5] * 119}, ["--target", "y"], "which is no measurement"),
        ({}, ["--target", "kinds"], "Give --target one of its names, such as kind"),
        ({}, ["--target", "y,kind"], "either numbers or one column of classes"),
        ({}, ["--target", "kind", "--task", "regression"], "a regression needs numbers"),
        (
            {},
            ["--target", "y", "--columns", "a,y"],
            '"y" is a target, and --columns is for features',
        ),
        ({}, ["--target", "y", "--log", "y"], '"y" is a target, and --log is for features'),
        ({}, ["--target", "kind", "--group", "kind"], "2 distinct group(s)"),
        ({}, ["--target", ""], "--target is empty"),
        ({}, ["--encoder", "pca", "--target", "y"], "no notice of a target"),
        ({}, ["--task", "regression"], "Give --target"),
    ],
)
def test_a_target_that_cannot_be_used_is_refused(table, path, capsys, change, words, message):
    table.assign(**change).to_csv(path, index=False)
    assert message in refusal(capsys, "fit", path, "-o", path.parent / "run", *words)
    assert not (path.parent / "run").exists()


@given(st.lists(st.integers(3, 60), min_size=2, max_size=6), st.integers(0, 1000))
def test_every_class_is_in_every_part(sizes, seed):
    labels = np.repeat(np.arange(len(sizes) + 1.0), [*sizes, 20])
    values = np.random.default_rng(seed).normal(size=(len(labels), 2))
    task = TargetNames(("y",), tuple(range(len(sizes) + 1)))
    dataset = Dataset(values, ("a", "b"), task=task, targets=labels[:, None])
    drawn = split(dataset, seed)
    parts = drawn.train, drawn.validation, drawn.test
    assert all(set(labels[rows]) == set(labels) for rows in parts)
    assert sorted(np.concatenate(parts)) == list(range(len(labels)))
    assert all(set(labels[fold.train]) == set(labels) for fold in folded(dataset, seed, 5))


def test_labels_that_differ_only_in_spelling_are_pointed_out(table):
    labels = np.resize(["Wet", "wet", "dry", "fore\u0302t", "for\u00eat"], 120)
    (warning,) = dataset_of(table, target=labels).warnings
    assert "look alike" in warning
    assert ("Wet, wet" in warning, warning.count("for"), "dry" in warning) == (True, 2, False)


def test_groups_stay_whole_when_classes_are_stratified(table):
    dataset = dataset_of(table.assign(site=np.arange(120) // 4), target="kind", group="site")
    drawn = split(dataset, 0)
    groups = [set(dataset.groups[rows]) for rows in (drawn.train, drawn.validation, drawn.test)]
    assert sum(map(len, groups)) == 30 == len(set.union(*groups))


def test_held_out_files_are_read_with_the_inputs_classes(table, tmp_path):
    table = table.assign(kind=1 * (table.kind == "wet"))
    table[90:].astype({"kind": float}).to_csv(test := tmp_path / "test.csv", index=False)
    run = small_fit(table[:90], tmp_path / "run", target="kind", test=test)
    assert run.summary["task"]["scores"]["best"]["accuracy"][1] > 0.9
    with refused('has the class "2", which the training input lacks'):
        small_fit(table[:90], tmp_path / "new", target="kind", test=table[90:].assign(kind=2))
    with refused("covers the input's rows"):
        small_fit(table[:90], tmp_path / "new", target=table.y[:90], test=test)


@pytest.mark.parametrize("form", ["flat.npy", "text.npy", "one.csv", "ids.csv"])
def test_a_target_file_is_matched_by_order_across_blocks(table, tmp_path, form):
    table = table.sample(2 * block_rows(1) + 7, replace=True, random_state=0, ignore_index=True)
    features, file = table[["a", "b", "c"]].to_numpy(copy=True), tmp_path / form
    features[5, 0] = np.nan

    def write(rows):
        if form.endswith(".npy"):
            np.save(file, rows.y if form == "flat.npy" else rows.kind.to_numpy(str))
        else:
            rows[["y"]].to_csv(file, index=form == "ids.csv")

    write(table)
    expected = table.kind == "wet" if form == "text.npy" else table.y
    found = dataset_of(features, target_file=file, missing="drop").targets[:, 0]
    np.testing.assert_allclose(found, expected.drop(5).astype(float))
    for rows in (table[:-1], pd.concat([table, table[:9]], ignore_index=True)):
        write(rows)
        with refused(f"has {len(table):,} rows, and .* has {len(rows):,}"):
            dataset_of(features, target_file=file)


def test_a_series_in_another_order_is_joined_by_its_labels_or_else_refused(table):
    named = table.set_axis([f"site {number}" for number in range(120)])
    np.testing.assert_array_equal(dataset_of(named, target=named.y[::-1]).targets[:, 0], table.y)
    table = table.set_axis(range(500, 620))
    with refused("different indexes"):
        dataset_of(table, target=table.y[::-1])


def test_a_target_raster_is_matched_by_cell_and_is_no_layer_of_its_folder(rng, tmp_path):
    layers = rng.normal(size=(3, 30, 40))
    target = layers[0] * layers[1]
    layers[:, :4], target[10:20, ::2] = np.nan, np.nan
    for number, layer in enumerate(layers):
        write_raster(tmp_path / f"layer{number}.tif", layer)
    file = write_raster(tmp_path / "yield.tif", target)
    for options in ({"target_file": file}, {"target": "yield"}):
        dataset = dataset_of(tmp_path, bounds=(-90, -60, 90, 90), **options)
        assert dataset.features == ("layer0", "layer1", "layer2")
        assert dataset.untargeted_rows == 100
        np.testing.assert_allclose(dataset.targets[:, 0], dataset.values[:, :2].prod(axis=1))

    write_raster(file, target, bounds=(0, 0, 40, 30))
    with refused("The target is on another grid"):
        dataset_of(tmp_path, target_file=file)
    with refused(r"Only one of .* is a raster"):
        dataset_of(tmp_path, target=np.zeros(1200))


def test_a_variable_of_a_cube_or_a_column_of_obs_is_a_target(table, rng):
    values = rng.normal(size=(3, 8, 9))
    maps = {name: (("lat", "lon"), each) for name, each in zip("pqr", values, strict=True)}
    cube = xr.Dataset(maps, {"lat": np.arange(8.0), "lon": np.arange(9.0)})
    for options in ({"target": "r"}, {"target": "r", "columns": ["p", "q"]}, {"target": cube.r}):
        dataset = dataset_of(cube, **options)
        assert dataset.features == ("p", "q")
        np.testing.assert_array_equal(dataset.targets[:, 0], values[2].ravel())
    with refused("different indexes or coordinates"):
        dataset_of(cube, target=cube.r[::-1])

    obs = table[["y", "kind"]].astype({"kind": "category"}).rename(index=str)
    cells = anndata.AnnData(table[["a", "b", "c"]].to_numpy(), obs)
    assert dataset_of(cells, target="kind").task.classes == ("dry", "wet")
    np.testing.assert_array_equal(dataset_of(cells, target="y").targets[:, 0], table.y)


def test_another_target_or_encoder_is_another_run(table, tmp_path):
    first = small_fit(table, tmp_path, target="y")
    assert small_fit(table, tmp_path, target="y").summary == first.summary
    for data, options in ((table.assign(y=-table.y), {}), (table, {"encoder": "linear"})):
        with refused("holds another run"):
            small_fit(data, tmp_path, target="y", **options)


def test_a_run_whose_manifest_names_no_encoder_resumes(table, tmp_path):
    first = small_fit(table[:60], tmp_path)
    manifest = tmp_path / "manifest.json"
    older = manifest.read_text().replace(',\n  "encoder": "network"', "")
    assert '"encoder"' not in older
    manifest.write_text(older)
    assert small_fit(table[:60], tmp_path).summary == first.summary
